//! `tower run` and `tower task`.

mod conversation;
mod copy;
mod landing;
mod monorepos;
mod played;
mod real;
mod runners;
mod thread;
mod verdicts;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::support::*;

pub fn world_with_git() -> World {
    let world = World::new();
    std::os::unix::fs::symlink(
        which::which("git").expect("install git"),
        world.root.join("bin/git"),
    )
    .unwrap();
    world
}

/// A world whose project is a repository with these files.
pub fn repository(files: &[(&str, &str)]) -> World {
    let world = world_with_git();
    files.iter().for_each(|(path, text)| drop(world.write(&format!("project/{path}"), text)));
    for args in ["init", "add .", "-c user.name=t -c user.email=t@t commit -m first"] {
        git(&world, &args.split(' ').collect::<Vec<_>>());
    }
    world
}

pub fn git(world: &World, args: &[&str]) {
    Running::of(world.program("git").args(args)).finish().exits(0);
}

/// The check of [`BROKEN`].
const FIXED: &str = "grep -q fixed app.txt";
const BROKEN: (&str, &str) = ("app.txt", "broken\n");

/// A repository with the scripted agent, the usual programs and a name for commits.
fn scripted(files: &[(&str, &str)]) -> World {
    let world = repository(files);
    equip(&world);
    world
}

fn equip(world: &World) {
    world.scripted_agent("alpha", "ask.by_itself = true");
    world.add_programs(&[
        "sh", "grep", "cat", "mkdir", "rm", "mv", "cp", "ln", "touch", "chmod", "head", "sed",
        "seq",
    ]);
    world.write("home/.gitconfig", "[user]\nname = User\nemail = user@example.com\n");
}

/// Runs it in the project, and returns what it printed.
#[track_caller]
pub fn shell(world: &World, script: &str) -> String {
    Running::of(world.program("/bin/sh").args(["-ec", script])).finish().exits(0).stdout
}

/// One attempt, in which the agent follows the lines of `script`.
fn task(world: &World, check: &str, flags: &[&str], script: &str) -> Outcome {
    let attempts: &[&str] = if flags.contains(&"--attempts") { &[] } else { &["--attempts", "1"] };
    let check: &[&str] = if check.is_empty() { &[] } else { &["--check", check] };
    world.run(&[&["run", "--json", "--no-plan"], check, attempts, flags, &[script]].concat())
}

/// Each path below the folder, with its mode and its bytes or its link's target.
fn picture(folder: &Path) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
    let mut all = BTreeMap::new();
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let about = path.symlink_metadata().unwrap();
        let link = path.read_link().map(|own| own.into_os_string().into_encoded_bytes());
        if about.is_dir() {
            all.extend(picture(&path));
        }
        all.insert(
            path.clone(),
            (about.mode(), link.or_else(|_| fs::read(&path)).unwrap_or_default()),
        );
    }
    all
}

/// The paths that differ from an earlier [`picture`].
fn differences(folder: &Path, before: &BTreeMap<PathBuf, (u32, Vec<u8>)>) -> Vec<String> {
    let now = picture(folder);
    let paths: std::collections::BTreeSet<_> = now.keys().chain(before.keys()).collect();
    let differing = paths.into_iter().filter(|path| now.get(*path) != before.get(*path));
    differing.map(|path| path.strip_prefix(folder).unwrap().display().to_string()).collect()
}

/// A repository in which the user has staged, unstaged and untracked work.
pub struct Repository<'a> {
    world: &'a World,
    folder: PathBuf,
    index: Vec<u8>,
}

impl<'a> Repository<'a> {
    fn new(world: &'a World, files: &[(&str, &str)]) -> Self {
        let mut repository = Self { world, folder: world.root.join("my prøject"), index: vec![] };
        files.iter().for_each(|(path, text)| repository.write(path, text));
        repository.write("notes ü.md", "committed\n");
        repository.git(&["init", "--quiet"]);
        repository.git(&["add", "."]);
        repository.git(&["-c", "user.name=t", "-c", "user.email=t@t", "commit", "-qm", "first"]);
        repository.write("notes ü.md", "staged\n");
        repository.git(&["add", "."]);
        repository.write("notes ü.md", "unstaged\n");
        repository.write("new 文.txt", "untracked\n");
        repository.index = fs::read(repository.folder.join(".git/index")).unwrap();
        repository
    }

    fn write(&self, path: &str, text: &str) {
        self.world.write(&format!("my prøject/{path}"), text);
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.folder.join(path)).unwrap_or_default()
    }

    fn git(&self, args: &[&str]) -> String {
        let mut git = self.world.program("git");
        Running::of(git.args(args).current_dir(&self.folder)).finish().exits(0).stdout
    }

    fn start(&self, args: &[&str]) -> Running {
        Running::of(self.world.command(args).current_dir(&self.folder))
    }

    fn task(&self, args: &[&str]) -> Outcome {
        self.start(&[&["task"], args].concat()).finish()
    }

    #[track_caller]
    fn is_intact(&self) {
        assert_eq!(self.read("notes ü.md") + &self.read("new 文.txt"), "unstaged\nuntracked\n");
        assert!(fs::read(self.folder.join(".git/index")).unwrap() == self.index);
        assert_eq!(self.git(&["worktree", "list"]).lines().count(), 1);
        assert_eq!(self.git(&["log", "--format=%s"]), "first\n");
    }
}

#[test]
fn a_projects_task_is_found_behind_any_number_of_other_projects() {
    let world = scripted(&[BROKEN]);
    let task = world.json(&["run", "--check", FIXED, "write app.txt fixed"]);
    let store = rusqlite::Connection::open(world.root.join("tower/store.db")).unwrap();
    let others = "WITH RECURSIVE n (i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 1100)
        INSERT INTO tasks SELECT i, created + i, json_set(record, '$.id', 'x', '$.root', '/other'), change + i
        FROM n, tasks";
    store.execute(others, []).unwrap();
    assert_has(world.run(&["task", "list"]).exits(0).stdout, task["id"].as_str().unwrap());
    assert_eq!(world.json(&["task", "show"])["id"], task["id"]);
}
