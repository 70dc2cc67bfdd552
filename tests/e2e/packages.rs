//! What `packaging/build` makes, installed and used on a `PATH` that has no Rust.

use std::path::{Path, PathBuf};

use crate::support::*;

crate::real::once!(the_archive_and_the_npm_package_run_without_rust);

/// The archive, the npm package and the registry's entry.
fn build(world: &World) -> [PathBuf; 3] {
    let mut command = world.program(concat!(env!("CARGO_MANIFEST_DIR"), "/packaging/build"));
    command.arg(world.root.join("dist")).env("TOWER_PROGRAM", world.tower_path());
    let made = Running::of(&mut command).finish().exits(0).stdout;
    made.lines().map(PathBuf::from).collect::<Vec<_>>().try_into().unwrap()
}

fn assert_answers(world: &World, tower: &Path) {
    world.write("project/policy.rs", "fn enforce_permission_policy() {}");
    let mut command = world.program(tower);
    command.env("PATH", world.root.join("bin")).args(["ask", "where is the permission policy?"]);
    assert_has(Running::of(&mut command).finish().exits(0).stdout, "policy.rs:1");
}

fn the_archive_and_the_npm_package_run_without_rust(world: &World) {
    let ([archive, package, entry], prefix) = (build(world), world.root.join("prefix"));
    let release = concat!("acp-tower-", env!("CARGO_PKG_VERSION"));

    let archive = flate2::read::GzDecoder::new(std::fs::File::open(archive).unwrap());
    tar::Archive::new(archive).unpack(&world.root).unwrap();
    assert_answers(world, &world.root.join(release).join("bin/tower"));

    let mut install = world.program("npm");
    install.args(["install", "--global", "--offline", "--prefix"]).arg(&prefix).arg(&package);
    Running::of(&mut install).finish().exits(0);
    assert_answers(world, &prefix.join("bin/tower"));

    let entry: Value = std::fs::read_to_string(entry).unwrap().parse().unwrap();
    let start = &entry["distribution"]["npx"];
    assert_eq!(start["package"], concat!("acp-tower@", env!("CARGO_PKG_VERSION")));
    let mut npx = world.program("npx");
    npx.args(["--yes", "--offline", &format!("file:{}", package.display())]);
    npx.args(start["args"].as_array().unwrap().iter().flat_map(Value::as_str));
    let mut editor = Editor::of(world, &mut npx);
    // As the registry's own check does, which wants a way to sign in.
    editor.initialize(json!({"_meta": {"terminal-auth": true}}));
    assert!(editor.greeting["authMethods"][0]["id"].is_string());
    let session = editor.session();
    assert_has(editor.ask(&session, "@echo packed").text(), "packed");
    editor.hang_up().exits(0);
}
