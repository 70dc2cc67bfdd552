//! The examples in the README and the manual. Blocks marked `console` need Herdr or an editor.

use std::path::Path;

use crate::server::client::Server;
use crate::support::*;

/// Those that build and test the tower itself.
fn is_for_developers(line: &str) -> bool {
    ["cargo ", ".ci/", "tests/", "TOWER_RIG=", "SOAK_"].iter().any(|start| line.starts_with(start))
}

fn run_page(page: &Path) -> usize {
    let (text, mut count) = (std::fs::read_to_string(page).unwrap(), 0);
    let world = crate::tasks::repository(&[
        ("task.md", "add paging"),
        (".tower.toml", "checks = ['test -f done.txt']"),
        ("policy.rs", "fn enforce_permission_policy() {}"),
    ]);
    std::os::unix::fs::symlink(world.tower_path(), world.root.join("bin/tower")).unwrap();
    for tool in ["curl", "head", "cat"] {
        std::os::unix::fs::symlink(
            which::which(tool).expect(tool),
            world.root.join("bin").join(tool),
        )
        .unwrap();
    }
    world.script("bin/my-agent", &format!("exec {}", test_agent("chaos").display()));
    ["claude", "codex"].iter().for_each(|name| world.chaos_agent(name));
    let server = Server::start(&world);
    for block in text.split("\n```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", script) => {
                let script: Vec<_> =
                    script.lines().filter(|line| !is_for_developers(line)).collect();
                let script = script.join("\n").replace("127.0.0.1:8427", &server.host);
                let outcome = Running::of(world.program("/bin/sh").args(["-ec", &script])).finish();
                assert_eq!(outcome.code, 0, "{}:\n{script}\n{outcome:?}", page.display());
                count += script.matches("tower ").count();
            }
            ("toml", manifest) if manifest.starts_with("command") => {
                world.write("tower/agents/example.toml", manifest);
                assert_has(world.run(&["router", "list", "--json"]).exits(0).stdout, "\"example\"");
            }
            ("toml", settings) => {
                world.config(settings);
                world.json(&["router", "list"]);
                world.config("");
            }
            ("json", json) => drop(json.parse::<Value>().unwrap()),
            _ => {}
        }
    }
    for link in text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next()) {
        assert!(
            link.contains("://") || page.with_file_name(link).exists(),
            "{}: {link}",
            page.display()
        );
    }
    count
}

#[test]
fn the_examples_run() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let pages = root.join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let pages = pages
        .filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .chain(["README.md", "CONTRIBUTING.md"].map(|name| root.join(name)));
    assert!(pages.map(|page| run_page(&page)).sum::<usize>() > 40);
}
