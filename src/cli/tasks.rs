//! `tower run` and `tower task`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};
use serde_json::json;

use super::args::timeout;
use super::output::{self, Output};
use super::permissions::PermissionFlags;
use crate::client::prompt::{self, STDIN};
use crate::error::{Error, Kind, Result};
use crate::home::Home;
use crate::project::working_folder;
use crate::task::{self, Checkout, Options, State, Task};
use crate::text::{one_line, word};

#[derive(Args)]
pub struct Run {
    /// What you want done; `-` adds stdin
    #[arg(required = true)]
    task: Vec<String>,
    /// A command that has to pass; may be repeated [default: the project's own]
    #[arg(long, value_name = "CMD")]
    check: Vec<String>,
    #[arg(long, value_name = "TIME", default_value = "15m", value_parser = timeout)]
    check_timeout: Duration,
    /// The agent to use; several race
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    target: Vec<String>,
    /// Give it to this many agents at once, and take the first verified result
    #[arg(long, value_name = "N", default_value = "1", value_parser = clap::value_parser!(u8).range(1..=8))]
    race: u8,
    #[arg(long, value_name = "N", default_value = "3", value_parser = clap::value_parser!(u32).range(1..=100))]
    attempts: u32,
    /// Break it into steps first
    #[arg(long, conflicts_with_all = ["no_plan", "race"])]
    plan: bool,
    /// Do not, even if it has several parts
    #[arg(long)]
    no_plan: bool,
    /// Have another agent judge the change
    #[arg(long)]
    review: bool,
    /// Work in the folder itself, as when it has no git repository
    #[arg(long, conflicts_with = "no_apply")]
    in_place: bool,
    /// Leave even a verified result on its branch
    #[arg(long)]
    no_apply: bool,
    /// Show the agent, checks and steps, and change nothing
    #[arg(long, conflicts_with = "detach")]
    dry_run: bool,
    /// Run in the background
    #[arg(long)]
    detach: bool,
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    #[command(flatten)]
    permissions: PermissionFlags,
}

/// ID is the start of a task's id; by default, this project's latest
#[derive(Subcommand)]
pub enum Command {
    /// List tasks, the latest first
    List {
        #[arg(long, value_name = "N", default_value = "50")]
        limit: u32,
    },
    /// Print a task's report
    Show { id: Option<String> },
    /// Print its changes as a patch
    Diff { id: Option<String> },
    /// Bring its changes into your files, whatever its verdict
    Apply { id: Option<String> },
    /// Take its changes out of your files, and leave your own
    Undo { id: Option<String> },
    /// Stop a running task; it can be resumed
    Cancel { id: Option<String> },
    /// Go on with an interrupted task
    Resume {
        id: Option<String>,
        #[arg(long, hide = true)]
        detached: bool,
    },
    /// Forget this project's finished tasks and their branches
    Clean {
        id: Option<String>,
        /// Also those whose changes were never applied
        #[arg(long)]
        yes: bool,
    },
}

pub async fn run(home: &Home, run: Run, output: &mut Output) -> Result<()> {
    let text = prompt::text(&run.task, None, run.task.iter().any(|word| word == STDIN))?;
    let permissions = run.permissions.for_folder(working_folder(run.cwd)?)?;
    let options = Options {
        checks: run.check,
        targets: run.target.into_iter().filter(|name| name != crate::config::AUTO).collect(),
        race: run.race.into(),
        attempts: run.attempts,
        plan: (run.plan || run.no_plan).then_some(run.plan),
        review: run.review,
        in_place: run.in_place,
        apply: !run.no_apply,
        policy: permissions.policy,
        allow: permissions.allow,
        add_dirs: permissions.extra_folders,
        trust: permissions.trusts_project,
        check_timeout: run.check_timeout,
    };
    let mut task = Task::new(home, text, &permissions.folder, options)?;
    let mut agents = task::able(home, &task, &task.task)?;
    agents.truncate(task.options.race);
    if run.dry_run {
        let steps = if task.wants_a_plan() { "planned by the agent when it runs" } else { "one" };
        let checks = &task.options.checks;
        let document = json!({"agent": agents[0], "agents": agents, "checks": checks, "plan": task.wants_a_plan(), "folder": task.root});
        let checks = if checks.is_empty() {
            "none, so the result cannot be verified".into()
        } else {
            checks.join("\n        ")
        };
        return output.result(&document, || {
            format!("Agent   {}\nChecks  {checks}\nSteps   {steps}", agents.join(", "))
        });
    }
    if run.detach {
        let task = task.detach(home)?;
        return output.result(&task, || {
            format!("{0}\nIt runs in the background: see `tower task show {0}`.", task.id)
        });
    }
    conclude(task::on_terminal(home, &mut task, false, || {}).await, &task, output)
}

fn conclude(ran: Result<()>, task: &Task, output: &mut Output) -> Result<()> {
    let (error, mut document) = (ran.clone().err().or_else(|| task.shortfall()), json!(task));
    error.iter().for_each(|error| document["error"] = json!(error));
    if output.json || ran.is_ok() {
        output.result(&document, || task::report(task))?;
    }
    error.map_or(Ok(()), Err)
}

pub async fn manage(home: &Home, command: Command, output: &mut Output) -> Result<()> {
    let cwd = std::env::current_dir().unwrap_or_default();
    let find = |id: &Option<String>| Task::find(home, id.as_deref(), &cwd);
    match &command {
        Command::List { limit } => {
            let tasks = Task::list(home, "", *limit)?;
            let cells = |task: &Task| {
                [
                    task.id.clone(),
                    word(task.state),
                    word(task.outcome.verdict),
                    task.outcome.agent.clone().unwrap_or_default(),
                    task.created.clone(),
                    one_line(&task.task, 60),
                ]
            };
            output.result(&tasks, || {
                output::table(
                    ["ID", "STATE", "VERDICT", "AGENT", "BEGUN", "TASK"],
                    tasks.iter().map(cells),
                )
            })
        }
        Command::Show { id } => {
            find(id).and_then(|task| output.result(&task, || task::report(&task)))
        }
        Command::Diff { id } => {
            let task = find(id)?;
            output.patch(&Checkout::of(home, &task)?.diff(&task)?)
        }
        Command::Apply { id } | Command::Undo { id } => {
            let undo = matches!(command, Command::Undo { .. });
            let task = find(id)?.apply(home, undo)?;
            output.result(&task, || {
                format!("{} the changes of {}", if undo { "Took back" } else { "Applied" }, task.id)
            })
        }
        Command::Cancel { id } => {
            let task = find(id)?;
            let text = if task.cancel(home)? {
                "Cancelled; `tower task resume` goes on with it"
            } else {
                "It is not running"
            };
            output.result(&find(&Some(task.id))?, || text.into())
        }
        Command::Resume { id, detached } => {
            let mut task = find(id)?;
            if task.state != State::Interrupted {
                return Err(Error::new(
                    Kind::Conflict,
                    format!("the task is {}, not interrupted", word(task.state)),
                    "see `tower task show`",
                ));
            }
            if *detached {
                rustix::process::setsid().ok();
            }
            let hang_up = || {
                if *detached {
                    rustix::stdio::dup2_stdout(std::io::stderr()).ok();
                }
            };
            conclude(task::on_terminal(home, &mut task, *detached, hang_up).await, &task, output)
        }
        Command::Clean { id, yes } => {
            let mut tasks =
                if id.is_some() { vec![find(id)?] } else { Task::list(home, "", u32::MAX)? };
            tasks.retain(|task| id.is_some() || cwd.starts_with(&task.root));
            let has_work = |task: &Task| {
                task.state == State::Interrupted
                    || (task.state == State::Kept && !task.outcome.files.is_empty())
            };
            let (gone, kept): (Vec<_>, Vec<_>) = tasks
                .iter()
                .partition(|task| task.state != State::Running && (*yes || !has_work(task)));
            gone.iter().try_for_each(|task| task::clean(home, task))?;
            let [gone, kept] = [gone, kept]
                .map(|tasks| tasks.iter().map(|task| task.id.clone()).collect::<Vec<_>>());
            let left = if kept.is_empty() {
                String::new()
            } else {
                format!("\nRunning, or with work that --yes would remove: {}", kept.join(", "))
            };
            output.result(&json!({"removed": gone, "kept": kept}), || {
                format!("Removed {} tasks{left}", gone.len())
            })
        }
    }
}
