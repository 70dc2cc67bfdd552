//! One test's own home, PATH and project.

use std::ffi::OsStr;
use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use rustix::process::{Pid, Signal};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Editor, Level, PATIENCE, Stage};

pub const TOWER: &str = env!("CARGO_BIN_EXE_tower");

/// The agent of `tests/NAME`. `cargo test` builds it, but `cargo test --test e2e` does not.
pub fn test_agent(name: &str) -> PathBuf {
    let program = Path::new(TOWER).with_file_name("examples").join(name);
    assert!(program.exists(), "build the agent `{name}` with `cargo build --examples`");
    program
}

pub struct World {
    _scratch: TempDir,
    pub root: PathBuf,
    pub project: PathBuf,
    env: Vec<(String, String)>,
    lacks_landlock: bool,
}

/// Under `nohup` they would inherit that the signal is ignored. A handler is not inherited.
#[expect(unsafe_code)]
fn let_children_hear_hangups() {
    extern "C" fn ignore(_: libc::c_int) {}
    static ONCE: std::sync::Once = std::sync::Once::new();
    // SAFETY: the handler does nothing.
    ONCE.call_once(|| unsafe {
        if libc::signal(libc::SIGHUP, libc::SIG_DFL) == libc::SIG_IGN {
            libc::signal(libc::SIGHUP, ignore as *const () as libc::sighandler_t);
        }
    });
}

impl World {
    pub fn new() -> Self {
        let_children_hear_hangups();
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let mut env = Vec::new();
        for (name, folder) in [("HOME", "home"), ("PATH", "bin"), ("TMPDIR", "tmp")] {
            fs::create_dir(root.join(folder)).unwrap();
            env.push((name.into(), root.join(folder).display().to_string()));
        }
        env.push(("TOWER_HOME".into(), root.join("tower").display().to_string()));
        env.push(("TOWER_TOOL_FOLDERS".into(), String::new()));
        fs::create_dir(root.join("project")).unwrap();
        if let Ok(bubblewrap) = which::which("bwrap") {
            std::os::unix::fs::symlink(bubblewrap, root.join("bin/bwrap")).unwrap();
        }
        Self { _scratch: scratch, project: root.join("project"), root, env, lacks_landlock: false }
    }

    pub fn set_env(&mut self, name: &str, value: impl ToString) {
        self.env.push((name.into(), value.to_string()));
    }

    /// `path` is below the world's root.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap()
    }

    pub fn script(&self, path: &str, body: &str) -> PathBuf {
        // Written by a child: a file that another test's fork holds open could not be run.
        let path = self.write(path, "");
        let mut writer = Command::new("/bin/sh");
        writer.args(["-c", r#"/bin/rm "$1"; printf '#!/bin/sh\n%s\n' "$0" > "$1""#, body]);
        assert!(writer.arg(&path).status().unwrap().success());
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    /// Makes this machine look like one with that level, by the means that real ones lack the higher.
    pub fn lower_to(&mut self, level: Level) {
        let path = self.env.iter().rfind(|(name, _)| name == "PATH").unwrap().1.clone();
        self.set_env("PATH", format!("{}:{path}", self.root.join("bin").display()));
        self.lacks_landlock = level == Level::None;
        fs::remove_file(self.root.join("bin/bwrap")).ok();
        self.script("bin/bwrap", &level.bubblewrap());
    }

    pub fn config(&self, text: &str) {
        self.write("tower/config.toml", text);
    }

    /// Registers an agent that the test plays. Of two, the first by name has priority.
    pub fn agent(&self, name: &str) -> Stage {
        self.agent_with(name, "")
    }

    pub fn agent_with(&self, name: &str, manifest: &str) -> Stage {
        let stage = Stage::new(&self.root, name);
        let [program, socket] = stage.command().map(Value::from);
        let text =
            format!("command = {program}\nargs = [{socket}]\nask.by_itself = true\n{manifest}");
        self.write(&format!("tower/agents/{name}.toml"), text);
        stage
    }

    /// Registers the agent of `tests/chaos`, which needs no playing.
    pub fn chaos_agent(&self, name: &str) {
        let program = json!(test_agent("chaos"));
        self.write(
            &format!("tower/agents/{name}.toml"),
            format!("command = {program}\nask.by_itself = true"),
        );
    }

    /// Registers the agent of `tests/scripted`, which does what the lines of its prompt say.
    pub fn scripted_agent(&self, name: &str, manifest: &str) {
        let program = json!(test_agent("scripted"));
        self.write(
            &format!("tower/agents/{name}.toml"),
            format!("command = {program}\n{manifest}"),
        );
    }

    /// Puts this machine's own programs on the world's PATH.
    pub fn add_programs(&self, names: &[&str]) {
        for name in names {
            std::os::unix::fs::symlink(
                which::which(name).expect(name),
                self.root.join("bin").join(name),
            )
            .ok();
        }
    }

    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.env.clone()).current_dir(&self.project);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        if self.lacks_landlock {
            super::level::take_landlock_from(&mut command);
        }
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(TOWER);
        command.args(args);
        command
    }

    pub fn tower_path(&self) -> &'static Path {
        Path::new(TOWER)
    }

    pub fn start(&self, args: &[&str]) -> Running {
        Running::of(&mut self.command(args))
    }

    pub fn run(&self, args: &[&str]) -> Outcome {
        self.start(args).finish()
    }

    /// The document of a command that succeeds.
    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        self.run(&[&["--json"], args].concat()).exits(0).json()
    }

    /// The oldest question, once one waits.
    pub fn question(&self) -> Value {
        let mut questions = Value::Null;
        super::eventually(|| {
            questions = self.json(&["approve"]);
            questions[0].is_object()
        });
        questions[0].take()
    }

    pub fn route(&self, args: &[&str]) -> Running {
        self.start(&[&["router", "route"], args].concat())
    }

    pub fn run_with_input(&self, args: &[&str], input: &[u8]) -> Outcome {
        let mut running = Running::of(self.command(args).stdin(Stdio::piped()));
        running.child().stdin.take().unwrap().write_all(input).unwrap();
        running.finish()
    }

    /// Initialized, with every capability.
    pub fn editor(&self) -> Editor {
        self.editor_offering(json!({
            "fs": {"readTextFile": true, "writeTextFile": true},
            "terminal": true,
            "auth": {"terminal": true},
            "elicitation": {"form": {}, "url": {}},
            "subagents": {},
            "session": {"notices": {}},
        }))
    }

    pub fn editor_offering(&self, capabilities: Value) -> Editor {
        let mut editor = Editor::start(self, &[]);
        editor.initialize(capabilities);
        editor
    }
}

impl Drop for World {
    /// Holders run on by design.
    fn drop(&mut self) {
        let sessions = self.command(&["session", "list", "--json"]).output().unwrap().stdout;
        let sessions: Vec<Value> = serde_json::from_slice(&sessions).unwrap_or_default();
        for session in sessions.iter().filter(|session| session["name"].is_string()) {
            self.command(&["session", "close", session["id"].as_str().unwrap()]).output().unwrap();
        }
    }
}

/// Killed when dropped, so that a failing test leaves nothing behind.
pub struct Running(Option<Child>);

impl Running {
    pub fn of(command: &mut Command) -> Self {
        Self(Some(command.spawn().unwrap()))
    }

    pub fn child(&mut self) -> &mut Child {
        self.0.as_mut().unwrap()
    }

    pub fn signal(&mut self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(self.child()), signal).unwrap();
    }

    /// Reads stderr up to the text. What is read is not in the [`Outcome`].
    pub fn wait_for_note(&mut self, text: &str) {
        let (stderr, mut seen) = (self.child().stderr.as_mut().unwrap(), Vec::new());
        while !seen.ends_with(text.as_bytes()) {
            super::wait_readable(&*stderr);
            seen.push(0);
            let last = seen.len() - 1;
            stderr
                .read_exact(&mut seen[last..])
                .unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&seen)));
        }
    }

    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        let child = self.0.take().unwrap();
        let pid = Pid::from_child(&child);
        let (done, outcome) = mpsc::channel();
        std::thread::spawn(move || done.send(child.wait_with_output().unwrap()));
        let Ok(output) = outcome.recv_timeout(Duration::try_from(PATIENCE).unwrap()) else {
            rustix::process::kill_process(pid, Signal::KILL).ok();
            panic!("the command did not end");
        };
        Outcome {
            code: output.status.code().unwrap_or(-1),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            child.kill().ok();
            let status = child.wait();
            if let Some(mut stderr) = child.stderr.take().filter(|_| std::thread::panicking()) {
                let mut said = Vec::new();
                rustix::io::ioctl_fionbio(&stderr, true).ok();
                stderr.read_to_end(&mut said).ok();
                println!("{status:?}, having said: {}", String::from_utf8_lossy(&said));
            }
        }
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{self:?}");
        self
    }

    /// Checks that stderr holds `part`.
    #[track_caller]
    pub fn notes(self, part: &str) -> Self {
        super::assert_has(&self.stderr, part);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not one document: {self:?}"))
    }
}
