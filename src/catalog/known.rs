//! The manifests in `agents/` and `registry/`, compiled in.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use super::Manifest;

pub const BUILT_IN: [(&str, &str); 3] = [
    ("echo", include_str!("../../agents/echo.toml")),
    ("research", include_str!("../../agents/research.toml")),
    ("run", include_str!("../../agents/run.toml")),
];

pub static BRANDS: LazyLock<BTreeMap<&str, Manifest>> = LazyLock::new(|| {
    serde_json::from_str(include_str!(concat!(env!("OUT_DIR"), "/brands.json")))
        .expect("a test parses every manifest that is compiled in")
});

pub static ANY_AGENT: LazyLock<Manifest> =
    LazyLock::new(|| compiled_in(include_str!("../../registry/shared/any-agent.toml")));

pub fn compiled_in(text: &str) -> Manifest {
    toml::from_str(text).expect("a test parses every manifest that is compiled in")
}

/// The brand that a command line starts, directly or through a runner such as `npx`.
pub fn started_by(manifest: &Manifest) -> Option<&'static str> {
    let program = |word: &str| {
        let file = Path::new(word).file_name().and_then(|file| file.to_str()).unwrap_or_default();
        file.split('@').next().unwrap_or_default().to_owned()
    };
    let words: Vec<String> =
        [&manifest.command].into_iter().chain(&manifest.args).map(|word| program(word)).collect();
    let starts = |brand: &Manifest| {
        [&brand.command].into_iter().chain(&brand.other_commands).any(|own| words.contains(own))
            && brand.args.iter().all(|arg| manifest.args.contains(arg))
    };
    BRANDS.iter().find(|(_, brand)| starts(brand)).map(|(name, _)| *name)
}

/// The same for a wrapper script, by its last command.
pub fn started_by_script(script: &str, args: &[String]) -> Option<&'static str> {
    let last = script.lines().rfind(|line| !line.trim().is_empty())?;
    let args = shell_words::split(last).ok()?.into_iter().chain(args.iter().cloned()).collect();
    started_by(&Manifest { args, ..Manifest::default() })
}

pub fn identified_as(identity: &str) -> Option<&'static str> {
    BRANDS
        .iter()
        .find(|(_, brand)| brand.identity.as_deref() == Some(identity))
        .map(|(name, _)| *name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_manifest_is_complete_and_its_patterns_compile() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("registry");
        let files = folder.read_dir().unwrap().flatten().filter(|entry| entry.path().is_file());
        assert_eq!(BRANDS.len(), files.count());
        for (name, brand) in BRANDS.iter() {
            let file = folder.join(format!("{name}.toml"));
            assert_eq!(*brand, compiled_in(&std::fs::read_to_string(file).unwrap()));
            assert!(!brand.command.is_empty() && !brand.description.is_empty(), "{name}");
            brand.tui.iter().for_each(|tui| drop(crate::catalog::tui::Reader::new(tui).unwrap()));
        }
        for sign in BRANDS.values().chain([&*ANY_AGENT]).flat_map(|brand| &brand.signs) {
            sign.check().unwrap();
        }
    }

    #[test]
    fn a_brand_is_recognised_behind_a_runner() {
        let brand = |line: &str| {
            let mut words = line.split(' ').map(str::to_owned);
            let command = words.next().unwrap();
            started_by(&Manifest { command, args: words.collect(), ..Manifest::default() })
        };
        assert_eq!(brand("/opt/bin/opencode acp"), Some("opencode"));
        assert_eq!(brand("npx -y @agentclientprotocol/codex-acp@2.14.1"), Some("codex"));
        assert_eq!(brand("python3 agent.py --name gemini"), None);
    }
}
