//! `tower run` and `tower task`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};
use serde_json::json;

use super::args::timeout;
use super::output::{self, Output};
use super::permissions::PermissionFlags;
use crate::base::changes::{Conflicts, listed};
use crate::base::error::{Error, Kind, Result};
use crate::base::home::Home;
use crate::base::text::{one_line, word};
use crate::catalog::project::working_folder;
use crate::client::prompt::{self};
use crate::features::task::{self, Log, Options, State, Task};
use crate::store::TaskFilter;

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
    /// The model for the agent that gets it first
    #[arg(long, value_name = "ID")]
    model: Option<String>,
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
#[command(defer = true)]
pub enum Command {
    /// List this project's tasks, the latest first
    List {
        /// Those of every project, as --json always gives
        #[arg(long)]
        all: bool,
        #[arg(long, value_name = "N", default_value = "50")]
        limit: u32,
    },
    /// Print a task's report
    Show { id: Option<String> },
    /// Print its changes as a patch
    Diff {
        id: Option<String>,
        /// As they stood after this attempt
        #[arg(long, value_name = "N")]
        attempt: Option<usize>,
    },
    /// Print what it has done, line by line
    Log {
        id: Option<String>,
        /// Go on until it ends
        #[arg(short, long)]
        follow: bool,
    },
    /// Wait for its end, print its report, and exit as `tower run` would
    Wait {
        id: Option<String>,
        /// Stop waiting after this long; the task goes on
        #[arg(long, value_name = "TIME", value_parser = timeout)]
        timeout: Option<Duration>,
    },
    /// Answer its agent's question, or ask for more
    Reply {
        /// The task's ID, if it is not the latest, and then your words; `-` adds stdin
        #[arg(required = true, value_name = "[ID] TEXT")]
        words: Vec<String>,
        /// Run in the background
        #[arg(long)]
        detach: bool,
    },
    /// Bring its changes into your files, whatever its verdict
    Apply {
        id: Option<String>,
        #[command(flatten)]
        merge: Merge,
    },
    /// Take its changes out of your files, and leave your own
    Undo {
        id: Option<String>,
        /// After --in-place: also the changes that may be yours
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        merge: Merge,
    },
    /// Commit its changes, and nothing else of yours
    Commit {
        id: Option<String>,
        /// On this new branch, leaving your files as they are [default: apply and commit here]
        #[arg(long, value_name = "B")]
        branch: Option<String>,
        /// [default: the task's words]
        #[arg(short, long)]
        message: Option<String>,
    },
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

#[derive(Args)]
pub struct Merge {
    /// Where your edits conflict, put both versions into the file, between markers
    #[arg(long)]
    merge: bool,
}

impl Merge {
    fn conflicts(&self) -> Conflicts {
        if self.merge { Conflicts::Mark } else { Conflicts::Refuse }
    }
}

pub async fn run(home: &Home, run: Run, output: &mut Output) -> Result<()> {
    let text = prompt::of_words(&run.task)?;
    let permissions = run.permissions.for_folder(working_folder(run.cwd)?)?;
    let options = Options {
        checks_by_convention: false,
        checks: run.check,
        targets: run.target.into_iter().filter(|name| name != crate::base::config::AUTO).collect(),
        model: run.model,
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
        no_memory: false,
    };
    let task = Task::new(home, text, &permissions.folder, options)?;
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
    start(home, task, run.detach, output).await
}

async fn start(home: &Home, mut task: Task, detach: bool, output: &mut Output) -> Result<()> {
    if detach {
        let task = task.detach(home)?;
        return output.result(&task, || {
            format!("{0}\nIt runs in the background: `tower task wait {0}` waits for it.", task.id)
        });
    }
    conclude(home, task::on_terminal(home, &mut task, false, || {}).await, &task, output)
}

fn conclude(home: &Home, ran: Result<()>, task: &Task, output: &mut Output) -> Result<()> {
    let error = ran.clone().err().or_else(|| task.shortfall());
    if output.json {
        let mut document = task.document(home);
        error.iter().for_each(|error| document["error"] = json!(error));
        output.document(&document)?;
    } else if ran.is_ok() || !task.outcome.said.is_empty() || !task.outcome.files.is_empty() {
        output.result(&(), || task::report(task))?;
    }
    error.map_or(Ok(()), Err)
}

/// A file that has got markers is no success yet.
fn landed(task: &Task, text: String, marked: &[PathBuf], output: &mut Output) -> Result<()> {
    let error = (!marked.is_empty()).then(|| {
        Error::new(
            Kind::Conflict,
            format!("these files now hold conflict markers: {}", listed(marked)),
            "edit them to keep what you want",
        )
    });
    let mut document = json!(task);
    error.iter().for_each(|error| document["error"] = json!(error));
    output.result(&document, || text)?;
    error.map_or(Ok(()), Err)
}

async fn log(home: &Home, task: &Task, follow: bool, output: &mut Output) -> Result<()> {
    let (log, mut shown) = (Log::of(home, task), 0);
    loop {
        let goes_on = follow && crate::base::files::is_locked(&task.lock_file(home));
        let lines = log.lines();
        if output.json && !follow {
            return output.document(&lines);
        }
        for line in lines.iter().skip(shown) {
            output.result(line, || format!("{}  {}", output::local(&line.time), line.text))?;
        }
        if !goes_on {
            return Ok(());
        }
        shown = lines.len();
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

pub async fn manage(home: &Home, command: Command, output: &mut Output) -> Result<()> {
    let cwd = std::env::current_dir().unwrap_or_default();
    let find = |id: &Option<String>| Task::find(home, id.as_deref(), &cwd);
    match &command {
        Command::List { all, limit } => {
            let tasks = match *all || output.json {
                true => Task::list(home, TaskFilter::ALL, *limit)?,
                false => Task::list_at(home, &cwd, *limit)?,
            };
            let cells = |task: &Task| {
                [
                    task.id.clone(),
                    word(task.state),
                    word(task.outcome.verdict),
                    task.outcome.agent.clone().unwrap_or_default(),
                    crate::base::text::age(&task.created),
                    one_line(&task.task, 60),
                ]
            };
            output.result(&tasks, || {
                if tasks.is_empty() {
                    return "No tasks here; --all lists every project's".into();
                }
                output::short_table(
                    ["ID", "STATE", "VERDICT", "AGENT", "AGE", "TASK"],
                    tasks.iter().map(cells),
                )
            })
        }
        Command::Show { id } => {
            find(id).and_then(|task| output.result(&task.document(home), || task::report(&task)))
        }
        Command::Diff { id, attempt } => output.patch(&find(id)?.patch(home, *attempt)?),
        Command::Log { id, follow } => log(home, &find(id)?, *follow, output).await,
        Command::Wait { id, timeout } => {
            conclude(home, Ok(()), &find(id)?.wait(home, *timeout)?, output)
        }
        Command::Reply { words, detach } => {
            let is_id = |word: &&String| {
                words.len() > 1
                    && word.len() >= 3
                    && word.bytes().all(|byte| byte.is_ascii_hexdigit())
            };
            let named = match words.first().filter(is_id).map(|id| (id, find(&Some(id.clone())))) {
                // A word such as "add" or "face" is no id.
                Some((id, Err(_)))
                    if !id.contains(|c: char| c.is_ascii_digit()) || id.len() < 6 =>
                {
                    None
                }
                named => named.map(|(_, task)| task).transpose()?,
            };
            let words = &words[usize::from(named.is_some())..];
            let text = prompt::of_words(words)?;
            start(home, named.map_or_else(|| find(&None), Ok)?.reply(home, text)?, *detach, output)
                .await
        }
        Command::Apply { id, merge } => {
            let (task, marked) = find(id)?.apply(home, merge.conflicts())?;
            landed(&task, format!("Applied the changes of {}", task.id), &marked, output)
        }
        Command::Undo { id, all, merge } => {
            let (task, undone) = find(id)?.undo(home, *all, merge.conflicts())?;
            if undone.was_absent {
                let text = format!(
                    "Your files do not have the changes of {}, so nothing was taken back. It now counts as undone",
                    task.id
                );
                return landed(&task, text, &[], output);
            }
            let is_all_left =
                !undone.left.is_empty() && undone.left.len() == task.outcome.files.len();
            let what = if is_all_left { "none of the changes" } else { "the changes" };
            let left = (!undone.left.is_empty()).then(|| format!(". These stay, since they may be your work: {}\n`tower task undo {} --all` takes them too", listed(&undone.left), task.id));
            landed(
                &task,
                format!("Took back {what} of {}{}", task.id, left.unwrap_or_default()),
                &undone.marked,
                output,
            )
        }
        Command::Commit { id, branch, message } => {
            let (task, left) = find(id)?.commit(home, branch.as_deref(), message.clone())?;
            let place = branch
                .as_ref()
                .map(|branch| format!(" on the branch {branch}"))
                .unwrap_or_default();
            let left = (!left.is_empty()).then(|| {
                format!("\nIt lacks these, which are ignored, in a submodule, or perhaps your own work: {}", listed(left))
            });
            output.result(&task, || {
                format!(
                    "Committed {:.8}{place}{}",
                    task.commit.as_deref().unwrap_or_default(),
                    left.unwrap_or_default()
                )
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
            let mut task = find(id)?.if_interrupted()?;
            if *detached {
                crate::process::background::let_go_of_starter();
                task.unhidden = std::io::read_to_string(std::io::stdin()).ok();
            }
            let hang_up = || {
                if *detached {
                    crate::process::background::close_stdout();
                }
            };
            conclude(
                home,
                task::on_terminal(home, &mut task, *detached, hang_up).await,
                &task,
                output,
            )
        }
        Command::Clean { id, yes } => {
            let tasks =
                if id.is_some() { vec![find(id)?] } else { Task::list_at(home, &cwd, u32::MAX)? };
            let has_work = |task: &Task| {
                (task.state == State::Interrupted
                    && (task.outcome.agent.is_some() || task.released.base.is_some()))
                    || (task.state == State::Kept && !task.outcome.files.is_empty())
            };
            let (gone, kept): (Vec<_>, Vec<_>) = tasks
                .iter()
                .partition(|task| task.state != State::Running && (*yes || !has_work(task)));
            gone.iter().try_for_each(|task| task.clean(home))?;
            let [gone, kept] = [gone, kept]
                .map(|tasks| tasks.iter().map(|task| task.id.clone()).collect::<Vec<_>>());
            let left = if kept.is_empty() {
                String::new()
            } else {
                format!("\nRunning, or with work that --yes would remove: {}", kept.join(", "))
            };
            output.result(&json!({"removed": gone, "kept": kept}), || {
                format!("Removed {}{left}", crate::base::text::counted(gone.len(), "task"))
            })
        }
    }
}
