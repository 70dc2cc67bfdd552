//! Times the tower beside a bare pipe, the official conductor and acpx. See docs/performance.md.

mod agent;
mod editor;
mod journal;
mod tasks;

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use editor::Editor;

const ROUNDS: usize = 5;
const TOWER: &str = env!("CARGO_BIN_EXE_tower");

struct Bench {
    home: tempfile::TempDir,
    /// The command line of the instant agent.
    agent: String,
}

impl Bench {
    fn command(&self, program: impl AsRef<OsStr>, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(args).env_clear().env("HOME", self.home.path()).env("PATH", "/usr/bin:/bin");
        command.current_dir(self.home.path()).stdin(Stdio::null()).stderr(Stdio::null());
        command
    }

    /// acpx runs on the rig's Node.
    fn acpx(&self, args: &[&str]) -> Option<Command> {
        let tools = PathBuf::from(std::env::var_os("TOWER_RIG")?).join("node_modules/.bin");
        let mut command =
            self.command(tools.join("acpx"), &["--agent", &self.agent, "--format", "quiet"]);
        command.args(args).env("PATH", format!("{}:/usr/bin:/bin", tools.display()));
        Some(command)
    }

    fn relays(&self) -> [Option<Command>; 3] {
        let conductor = which::which("agent-client-protocol-conductor").ok();
        [
            Some(self.command(TOWER, &["router", "start", "--target", "instant"])),
            conductor.map(|conductor| self.command(conductor, &["agent", &self.agent])),
            Some(self.command("/bin/sh", &["-c", &format!("cat | {} | cat", self.agent)])),
        ]
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}

fn is_wanted(title: &str) -> bool {
    std::env::args().nth(1).is_none_or(|word| word == "--bench" || title.contains(&word))
}

/// The peers take turns in each round, so that a busy moment hits all alike.
fn row<const N: usize>(
    title: &str,
    mut peers: [Option<Command>; N],
    measure: impl Fn(&mut Command) -> f64,
) {
    if !is_wanted(title) {
        return;
    }
    let mut samples = [const { Vec::new() }; N];
    for _ in 0..ROUNDS {
        for (peer, samples) in peers.iter_mut().zip(&mut samples) {
            samples.extend(peer.as_mut().map(&measure));
        }
    }
    let figures = samples.map(median);
    let cells = figures.map(|figure| match figure {
        _ if figure.is_nan() => "not run".into(),
        ..100.0 => format!("{figure:.1}"),
        _ => format!("{figure:.0}"),
    });
    let ratio = figures.get(1).map(|peer| match figures[0] / peer {
        ratio @ 1.0.. => format!("{ratio:.1}x"),
        ratio => format!("1/{:.1}", 1.0 / ratio),
    });
    println!("| {title} | {} |", cells.into_iter().chain(ratio).collect::<Vec<_>>().join(" | "));
}

fn warm(relay: &mut Command) -> Editor {
    let mut editor = Editor::connect(relay);
    editor.time(1, 20);
    editor
}

fn milliseconds(command: &mut Command) -> f64 {
    let start = Instant::now();
    let output = command.output().unwrap();
    assert!(output.status.success() && !output.stdout.is_empty(), "{command:?} failed");
    start.elapsed().as_secs_f64() * 1e3
}

fn main() {
    if std::env::args().any(|arg| arg == "--be-the-agent") {
        return agent::serve().unwrap_or_default();
    }
    let program = std::env::current_exe().unwrap().display().to_string();
    let agent = shell_words::join([&program, "--be-the-agent"]);
    let bench = Bench { home: tempfile::tempdir().unwrap(), agent };
    milliseconds(
        &mut bench
            .command(TOWER, &["router", "register", "instant", "--", &program, "--be-the-agent"]),
    );

    println!(
        "| Relay | tower | conductor | bare pipe | tower to conductor |\n|---|---|---|---|---|"
    );
    row("small chunks, thousands a second", bench.relays(), |relay| {
        200.0 / warm(relay).time(200_000, 20).as_secs_f64()
    });
    row("256 KiB chunks, MB a second", bench.relays(), |relay| {
        (400 << 18) as f64 / 1e6 / warm(relay).time(400, 256 << 10).as_secs_f64()
    });
    row("one turn, µs", bench.relays(), |relay| {
        let mut editor = warm(relay);
        median((0..2000).map(|_| editor.time(1, 20).as_secs_f64() * 1e6).collect())
    });
    row("from start to the first answer, ms", bench.relays(), |relay| {
        let start = Instant::now();
        let _editor = warm(relay);
        start.elapsed().as_secs_f64() * 1e3
    });
    row("memory while the editor does not read for 3 s, MiB", bench.relays(), |relay| {
        let mut editor = warm(relay);
        editor.prompt("flood 200000 200");
        std::thread::sleep(Duration::from_secs(3));
        editor.peak_mib()
    });

    println!("\n| Headless | tower | acpx | tower to acpx |\n|---|---|---|---|");
    let headless = |prompt: &str| {
        let route = bench.command(TOWER, &["router", "route", "--target", "instant", prompt]);
        [Some(route), bench.acpx(&["exec", prompt])]
    };
    row("one prompt, ms", headless("hello"), milliseconds);
    row("an answer of 100,000 chunks, ms", headless("flood 100000 20"), milliseconds);

    let title = "a prompt to a warm named session, ms";
    if is_wanted(title) {
        let named = || {
            let route = bench.command(
                TOWER,
                &["router", "route", "--target", "instant", "--session", "work", "hello"],
            );
            [Some(route), bench.acpx(&["--ttl", "10", "prompt", "--session", "work", "hello"])]
        };
        bench
            .acpx(&["sessions", "new", "--name", "work"])
            .iter_mut()
            .chain(named().iter_mut().flatten())
            .for_each(|first| {
                milliseconds(first);
            });
        row(title, named(), milliseconds);
        milliseconds(&mut bench.command(TOWER, &["session", "close", "work"]));
        bench.acpx(&["sessions", "close", "work"]).map(|mut close| close.status());
    }
    journal::run(&bench);
    tasks::run(&bench);
}
