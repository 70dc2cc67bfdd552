//! The order of the crate's layers, and where ACP's names may stand.

use std::path::{Path, PathBuf};

/// Each may use only those before it.
const LAYERS: [&str; 10] =
    ["base", "acp", "process", "catalog", "store", "router", "host", "client", "features", "ui"];

/// Each source file of a layer, without its tests.
fn sources(layer: &str) -> Vec<(PathBuf, String)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(layer);
    let files = ignore::Walk::new(folder).map(|file| file.unwrap().into_path());
    let files = files.filter(|file| file.extension().is_some_and(|ending| ending == "rs"));
    let code = |file: PathBuf| {
        let text = std::fs::read_to_string(&file).unwrap();
        (file, text.split("#[cfg(test)]\nmod tests").next().unwrap().into())
    };
    files.filter(|file| !file.iter().any(|part| part == "simulation")).map(code).collect()
}

#[test]
fn each_layer_uses_only_those_before_it() {
    let entries = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").read_dir().unwrap().count();
    assert_eq!(entries, LAYERS.len() + ["lib.rs", "main.rs"].len());
    let path = regex::Regex::new(r"crate::(\{|\w+)").unwrap();
    for (at, layer) in LAYERS.iter().enumerate() {
        for (file, code) in sources(layer) {
            for used in path.captures_iter(&code).map(|found| found[1].to_owned()) {
                let is_allowed =
                    LAYERS[..=at].contains(&&*used) || (*layer == "ui" && used == "agents");
                assert!(is_allowed, "{} uses {used}", file.display());
            }
        }
    }
}

#[test]
fn only_the_acp_layer_spells_its_names() {
    let name = regex::Regex::new(
        r#""((session|fs|terminal|elicitation)/\w+|\$/\w+|\w+_chunk|tool_call\w*|(session|tool|option|request|message|config|mode|method|raw|stop|protocol)[A-Z]\w+)\\?""#,
    );
    let name = name.unwrap();
    assert!(sources("acp").iter().any(|(_, code)| name.is_match(code)));
    // The catalog reads agents' own settings, some of whose keys look alike.
    for (file, code) in LAYERS
        .iter()
        .filter(|layer| !["acp", "catalog"].contains(layer))
        .flat_map(|layer| sources(layer))
    {
        assert_eq!(name.find(&code).map(|name| name.as_str()), None, "in {}", file.display());
    }
}
