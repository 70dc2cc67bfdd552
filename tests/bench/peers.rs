//! Times the tower beside its peers, a bare pipe and another release. See docs/performance.md.

mod agent;
mod commands;
mod editor;
mod heavy;
mod memory;
mod real;
mod relay;
mod scripts;
mod server;
mod sharing;
mod tasks;

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Instant;

const ROUNDS: usize = 5;
const NOTES: usize = 1000;
const TOWER: &str = env!("CARGO_BIN_EXE_tower");

struct Bench {
    home: tempfile::TempDir,
    tower: PathBuf,
    /// The tower that `TOWER_BASELINE` names. It has a home of its own, since its store may be older.
    baseline: Option<Box<Self>>,
    /// The command line of the instant agent.
    agent: String,
}

impl Bench {
    fn new() -> Self {
        Self::of(TOWER.into())
    }

    fn with_notes_and_baseline() -> Self {
        let baseline = std::env::var_os("TOWER_BASELINE").map(|tower| Self::of(tower.into()));
        if let Some(baseline) = &baseline {
            heavy::notes(NOTES)
                .for_each(|text| drop(baseline.json(&["memory", "add", "--", &text])));
        }
        let bench = Self { baseline: baseline.map(Box::new), ..Self::new() };
        heavy::add_notes(&bench, NOTES);
        bench
    }

    fn of(tower: PathBuf) -> Self {
        let program = std::env::current_exe().unwrap().display().to_string();
        let bench = Self {
            home: tempfile::tempdir().unwrap(),
            tower,
            baseline: None,
            agent: shell_words::join([&program, "--be-the-agent"]),
        };
        bench.register("instant", &[]);
        bench
    }

    fn root(&self) -> PathBuf {
        self.home.path().join("tower")
    }

    fn tower_home(&self) -> acp_tower::Home {
        acp_tower::Home::under(self.root())
    }

    fn register(&self, name: &str, options: &[&str]) {
        let agent = shell_words::split(&self.agent).unwrap();
        self.json(
            &[&["router", "register", name], options, &["--", &agent[0], &agent[1]]].concat(),
        );
    }

    fn json(&self, args: &[&str]) -> serde_json::Value {
        let output = self.command(&self.tower, &[&["--json"], args].concat()).output().unwrap();
        assert!(output.status.success(), "{args:?}: {output:?}");
        serde_json::from_slice(&output.stdout).unwrap()
    }

    fn command(&self, program: impl AsRef<OsStr>, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(args).env_clear().env("HOME", self.home.path()).env("PATH", "/usr/bin:/bin");
        command
            .env("TOWER_HOME", self.root())
            .current_dir(self.home.path())
            .stdin(Stdio::null())
            .stderr(Stdio::null());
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

    /// As an editor starts it.
    fn relay(&self) -> Command {
        self.command(&self.tower, &["router", "start", "--target", "instant"])
    }

    fn relays(&self) -> [Option<Command>; 4] {
        let conductor = which::which("agent-client-protocol-conductor").ok();
        [
            Some(self.relay()),
            conductor.map(|conductor| self.command(conductor, &["agent", &self.agent])),
            self.baseline.as_deref().map(Self::relay),
            Some(self.command("/bin/sh", &["-c", &format!("cat | {} | cat", self.agent)])),
        ]
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}

/// The first argument names a part, and the second a word of its rows.
fn argument(at: usize) -> Option<String> {
    std::env::args().filter(|word| word != "--bench").nth(at)
}

fn is_wanted(title: &str) -> bool {
    argument(2).is_none_or(|word| title.contains(&word))
}

/// The peers take turns in each round, so that a busy moment hits all alike.
fn row<P, const N: usize>(title: &str, mut peers: [Option<P>; N], measure: impl Fn(&mut P) -> f64) {
    if !is_wanted(title) {
        return;
    }
    let mut samples = [const { Vec::new() }; N];
    for _ in 0..ROUNDS {
        for (peer, samples) in peers.iter_mut().zip(&mut samples) {
            samples.extend(peer.as_mut().map(&measure));
        }
    }
    print_row(title, samples.map(median));
}

/// With the ratio of the first figure to the second.
fn print_row<const N: usize>(title: &str, figures: [f64; N]) {
    let cells = figures.map(|figure| match figure {
        _ if figure.is_nan() => "not run".into(),
        ..1.0 => format!("{figure:.2}"),
        ..100.0 => format!("{figure:.1}"),
        _ => format!("{figure:.0}"),
    });
    let ratio = match figures[0] / figures[1] {
        ratio if ratio.is_nan() => String::new(),
        ratio @ 1.0.. => format!("{ratio:.1}x"),
        ratio => format!("1/{:.1}", 1.0 / ratio),
    };
    println!("| {title} | {} | {ratio} |", cells.join(" | "));
}

/// In milliseconds.
fn time<T>(work: impl FnOnce() -> T) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64() * 1e3
}

fn milliseconds(command: &mut Command) -> f64 {
    time(|| {
        let output = command.output().unwrap();
        assert!(output.status.success() && !output.stdout.is_empty(), "{command:?} failed");
    })
}

fn main() {
    match argument(1).as_deref() {
        Some("--be-the-agent") => return agent::serve().unwrap_or_default(),
        Some(real::INSIDE) => return real::inside(),
        _ => {}
    }
    let has = |part: &str| argument(1).is_none_or(|wanted| wanted == part);
    let bench = Bench::with_notes_and_baseline();
    let parts: [(_, fn(&Bench)); 4] = [
        ("scripts", scripts::run),
        ("relay", relay::editors),
        ("clients", sharing::run),
        ("tasks", tasks::run),
    ];
    parts.iter().filter(|(part, _)| has(part)).for_each(|(_, run)| run(&bench));
    if has("store") {
        let (heavy, fresh) = (Bench::new(), Bench::new());
        let homes = [
            (&heavy, heavy::fill(&heavy, 10_000, 1000, 100_000, 200)),
            (&fresh, heavy::fill(&fresh, 1, 1, 1, 0)),
        ];
        commands::run(&homes);
        server::run(&homes);
    }
    if has("real") {
        real::run();
    }
}
