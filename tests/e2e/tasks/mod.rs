//! `tower run` and `tower task`.

mod played;
mod real;

use std::fs;
use std::path::PathBuf;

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
