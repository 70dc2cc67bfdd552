//! The modules of the crate depend one way.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

#[test]
fn no_module_depends_on_itself_through_others() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let path = regex::Regex::new(r"crate::(\{[^}]*\}|\w+)").unwrap();
    let mut uses = BTreeMap::<String, BTreeSet<String>>::new();
    for file in ignore::WalkBuilder::new(root.join("src")).add(root.join("agents")).build() {
        let file = file.unwrap().into_path();
        if file.extension().is_none_or(|own| own != "rs") {
            continue;
        }
        let below = file.strip_prefix(root.join("src")).or(file.strip_prefix(root)).unwrap();
        let module = below.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        let text = std::fs::read_to_string(&file).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests").next().unwrap();
        let named = path
            .captures_iter(code)
            .flat_map(|found| found.get(1).unwrap().as_str().split(['{', '}', ',']));
        uses.entry(module.into())
            .or_default()
            .extend(named.map(str::trim).filter(|own| *own != module).map(String::from));
    }
    assert!(uses["core"].contains("wire"));
    // What uses nothing, or what nothing uses, is on no cycle.
    while let Some(end) = uses.keys().find(|own| {
        !uses[*own].iter().any(|used| uses.contains_key(used))
            || !uses.values().any(|used| used.contains(*own))
    }) {
        uses.remove(&end.clone());
    }
    assert!(uses.is_empty(), "a cycle runs through {uses:?}");
}
