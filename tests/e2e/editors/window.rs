//! The real Zed on a virtual screen, with its traffic to the tower in a file.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::Stdio;

use rustix::process::Signal;

use crate::support::*;

pub struct Zed<'a> {
    world: &'a World,
    editor: Running,
    /// The window manager and the screen.
    helpers: [Running; 2],
    /// How many lines of each direction have been passed.
    seen: [usize; 2],
}

const NEW_THREAD: &str = "ctrl+alt+1";
const SEND: &str = "ctrl+alt+2";
pub const ALLOW: &str = "ctrl+alt+3";
pub const HISTORY: &str = "ctrl+alt+4";
const QUIT: &str = "ctrl+alt+5";
const DIRECTIONS: [&str; 2] = ["from-zed.jsonl", "to-zed.jsonl"];

impl<'a> Zed<'a> {
    /// `entry` is added to the tower's in Zed's settings. Each cue is a prompt, and the directives for
    /// the scripted model that are added to it behind Zed's back.
    pub fn start(world: &'a mut World, entry: Value, cues: &[[&str; 2]]) -> Self {
        let mut command = world.program("Xvfb");
        command.args(["-displayfd", "1", "-screen", "0", "1280x900x24", "-extension", "Composite"]);
        let mut screen = Running::of(
            command.args(["-nolisten", "tcp", "-nolisten", "unix"]).stderr(Stdio::null()),
        );
        let mut number = String::new();
        BufReader::new(screen.child().stdout.as_mut().unwrap()).read_line(&mut number).unwrap();
        let drivers = "/usr/share/vulkan/icd.d";
        world.set_env("DISPLAY", format!(":{}", number.trim()));
        world.set_env(
            "VK_ICD_FILENAMES",
            format!("{drivers}/lvp_icd.{}.json", std::env::consts::ARCH),
        );
        world.set_env("XDG_RUNTIME_DIR", world.root.join("tmp").display().to_string());
        for (name, value) in [
            ("ZED_ALLOW_EMULATED_GPU", "1"),
            ("ZED_ALLOW_ROOT", "true"),
            ("XKB_CONFIG_ROOT", "/usr/share/X11/xkb"),
        ] {
            world.set_env(name, value);
        }
        let manager =
            Running::of(world.program("openbox").stdout(Stdio::null()).stderr(Stdio::null()));
        configure(world, entry, cues);
        let program =
            PathBuf::from(std::env::var("TOWER_RIG").unwrap()).join("zed/lib/zed/zed-editor");
        let log = std::fs::File::create(world.root.join("zed.log")).unwrap();
        let editor = Running::of(
            world.program(program).arg(&world.project).stdout(log.try_clone().unwrap()).stderr(log),
        );
        let logs = [
            world.root.join("zed.log"),
            std::env::home_dir().unwrap().join(".local/share/zed/logs/Zed.log"),
        ];
        eventually(|| {
            logs.iter().any(|log| {
                std::fs::read_to_string(log).unwrap_or_default().contains("Rendered first frame")
            })
        });
        Self { world, editor, helpers: [manager, screen], seen: [0; 2] }
    }

    fn xdotool(&self, args: &[&str]) {
        Running::of(self.world.program("xdotool").args(args)).finish().exits(0);
    }

    pub fn press(&self, keys: &str) {
        self.xdotool(&["key", keys]);
    }

    /// Zed drops a key that comes before it is ready for it, and has no event for that. A busy Zed
    /// only takes it late, and would then act twice on keys that were repeated soon.
    pub fn press_until(&mut self, keys: &[&str], fits: impl Fn(&Value) -> bool) -> Value {
        for _ in 0..5 {
            keys.iter().for_each(|key| self.press(key));
            for _ in 0..10 {
                let since = std::time::Instant::now();
                eventually(|| self.find(0, &fits).is_some() || since.elapsed().as_secs() >= 2);
                if self.find(0, &fits).is_some() {
                    return self.sends(fits);
                }
                // Sending an empty box does nothing, and neither does allowing with no question.
                keys.last()
                    .filter(|key| [SEND, ALLOW].contains(key))
                    .inspect(|key| self.press(key));
            }
        }
        self.shoot("stuck");
        panic!("Zed did not take {keys:?}");
    }

    pub fn new_thread(&mut self) -> String {
        self.press_until(&[NEW_THREAD], |message| message["method"] == "initialize");
        let opened = self.gets(|message| message["result"]["sessionId"].is_string());
        opened["result"]["sessionId"].as_str().unwrap().into()
    }

    /// Pastes the text, since each typed key costs a frame. Returns the request's id.
    pub fn prompt(&mut self, text: &str) -> Value {
        let mut xclip = self.world.program("xclip");
        xclip.args(["-quiet", "-selection", "clipboard"]).stdin(Stdio::piped());
        let mut clipboard = Running::of(&mut xclip);
        clipboard.child().stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
        clipboard.wait_for_note("Waiting for selection");
        let is_it = |message: &Value| message["params"]["prompt"][0]["text"] == text;
        self.press_until(&["ctrl+a", "ctrl+v", SEND], is_it)["id"].take()
    }

    /// What the tower says up to its answer.
    pub fn turn(&mut self, id: &Value) -> Turn {
        let start = self.seen[1];
        let answer = self.gets(|message| message["id"] == *id && message["method"].is_null());
        let lines = self.lines(1).into_iter().take(self.seen[1]).skip(start);
        Turn { answer, updates: lines.map(|mut line| line["params"]["update"].take()).collect() }
    }

    pub fn sends(&mut self, fits: impl Fn(&Value) -> bool) -> Value {
        self.wait(0, fits)
    }

    pub fn gets(&mut self, fits: impl Fn(&Value) -> bool) -> Value {
        self.wait(1, fits)
    }

    fn wait(&mut self, direction: usize, fits: impl Fn(&Value) -> bool) -> Value {
        eventually(|| self.find(direction, &fits).is_some());
        let (at, message) = self.find(direction, &fits).unwrap();
        self.seen[direction] = at + 1;
        message
    }

    fn find(&self, direction: usize, fits: impl Fn(&Value) -> bool) -> Option<(usize, Value)> {
        self.lines(direction)
            .into_iter()
            .enumerate()
            .skip(self.seen[direction])
            .find(|(_, line)| fits(line))
    }

    fn lines(&self, direction: usize) -> Vec<Value> {
        let text = std::fs::read_to_string(self.world.root.join(DIRECTIONS[direction]))
            .unwrap_or_default();
        text.lines().map(|line| line.parse().unwrap_or_default()).collect()
    }

    /// With `TOWER_SHOTS`, once Zed has had time to draw.
    pub fn shoot(&self, name: &str) {
        if let Ok(folder) = std::env::var("TOWER_SHOTS") {
            let file = format!("{folder}/zed-{name}.png");
            Running::of(
                self.world.program("import").args(["-pause", "2", "-window", "root", &file]),
            )
            .finish()
            .exits(0);
        }
    }

    pub fn quit(mut self) {
        self.press(QUIT);
        eventually(|| self.editor.child().try_wait().unwrap().is_some());
        for mut helper in self.helpers {
            helper.signal(Signal::TERM);
            helper.child().wait().unwrap();
        }
    }
}

fn configure(world: &World, mut entry: Value, cues: &[[&str; 2]]) {
    let home = std::env::home_dir().unwrap();
    let [sent, received] = DIRECTIONS.map(|file| world.root.join(file).display().to_string());
    let tower = world.tower_path().display();
    let edits: String = cues.iter().map(|[prompt, cue]| format!("s|{prompt}|& {cue}|;")).collect();
    let wrapper = world.script(
        "bin/logged",
        &format!("tee -a {sent} | sed -u '{edits}' | {tower} router start | tee -a {received}"),
    );
    (entry["type"], entry["command"]) = (json!("custom"), json!(wrapper));
    let settings = json!({
        "agent_servers": {"tower": entry},
        "telemetry": {"diagnostics": false, "metrics": false},
        "auto_update": false, "enable_language_server": false, "cursor_blink": false,
        "auto_install_extensions": {"html": false},
        "session": {"trust_all_worktrees": true},
        "agent": {"default_width": 820, "notify_when_agent_waiting": "never"},
        "theme": "One Light",
    });
    let actions = [
        (
            NEW_THREAD,
            json!(["agent::NewExternalAgentThread", {"agent": {"custom": {"name": "tower"}}}]),
        ),
        (SEND, json!("agent::Chat")),
        (ALLOW, json!("agent::AllowOnce")),
        (HISTORY, json!("agent::OpenHistory")),
        (QUIT, json!("zed::Quit")),
    ];
    let bindings: Value =
        actions.into_iter().map(|(keys, action)| (keys.replace('+', "-"), action)).collect();
    let folder = home.join(".config/zed");
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join("settings.json"), settings.to_string()).unwrap();
    std::fs::write(folder.join("keymap.json"), json!([{"bindings": bindings}]).to_string())
        .unwrap();
    // Zed takes PATH from a login shell.
    std::fs::write(
        home.join(".bash_profile"),
        format!("export PATH={}\n", std::env::var("PATH").unwrap()),
    )
    .unwrap();
}
