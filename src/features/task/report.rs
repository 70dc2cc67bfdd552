//! A task's result in plain words.

use super::checks::Check;
use super::record::{Attempt, Outcome, State, Task, Verdict};
use crate::base::changes::listed;
use crate::base::error::{Error, Kind};
use crate::base::text::{counted, one_line, word};
use crate::features::memory::Draft;

const SHOWN_ROWS: usize = 15;
const SHOWN_DIFF: usize = 256 << 10;

impl Task {
    /// What later agents are told of it.
    pub fn note(&self) -> Draft {
        let Attempt { verdict, agent, files, .. } = &self.outcome.latest;
        let fate = match self.state {
            State::Applied => "applied",
            State::Undone => "undone by the user, so not in the files",
            _ => "not applied",
        };
        let by = agent.as_ref().map(|agent| format!(" by {agent}")).unwrap_or_default();
        let files = if files.is_empty() { "nothing".into() } else { files.join(", ") };
        let result = format!("- {}{by}, {fate}; changed {files}", word(verdict));
        Draft::outcome("task", &["Task:", &self.task, &result])
    }

    /// Why `tower run` does not exit 0.
    pub fn shortfall(&self) -> Option<Error> {
        let (id, outcome) = (&self.id, &self.outcome);
        let show = format!("see `tower task show {id}`");
        let (message, hint) = match outcome.verdict {
            Some(verdict)
                if verdict.is_applied() && self.state == State::Kept && self.options.apply =>
            {
                let cause = outcome.cause.clone().unwrap_or(Error::new(
                    Kind::Conflict,
                    "it was not tried",
                    show,
                ));
                let message = format!(
                    "the checks pass, but the work could not be applied: {}",
                    cause.message
                );
                return Some(Error::new(Kind::Conflict, message, cause.hint));
            }
            Some(verdict) if verdict.is_applied() => return None,
            _ if outcome.question.is_some() => {
                ("the agent has a question", format!("answer it with `tower task reply {id} TEXT`"))
            }
            Some(Verdict::NeedsReview) => ("the work needs your review", show),
            Some(Verdict::Unverified) => ("no check could judge the work", show),
            Some(_) => {
                ("the task failed", format!("{show}, and go on with `tower task reply {id} TEXT`"))
            }
            None => {
                let stopped = Error::new(Kind::NotVerified, "the task was interrupted", "");
                return Some(Error {
                    hint: format!("`tower task resume {id}` goes on"),
                    ..outcome.cause.clone().unwrap_or(stopped)
                });
            }
        };
        Some(Error::new(Kind::NotVerified, message, hint))
    }

    pub fn headline(&self) -> String {
        let verdict = match self.outcome.verdict {
            _ if self.state == State::Running => "Running",
            _ if self.outcome.question.is_some() => "Waiting for your reply",
            Some(Verdict::Verified) => "Verified",
            Some(Verdict::Passing) => {
                "Passing, but the checks passed before too, so nothing shows that it is done"
            }
            Some(Verdict::NeedsReview) => "Needs your review",
            Some(Verdict::Unverified) => "Not verified",
            Some(Verdict::Failed) => "Failed",
            None => "Interrupted",
        };
        format!("{verdict}: {}", one_line(&self.task, 100))
    }

    /// Its JSON, in which each attempt has its diff.
    pub fn document(&self, home: &crate::base::home::Home) -> serde_json::Value {
        let mut document = serde_json::json!(self);
        for (at, attempt) in document["history"].as_array_mut().into_iter().flatten().enumerate() {
            let patch = self.patch(home, Some(at + 1)).unwrap_or_default();
            attempt["diff"] = crate::base::secrets::hide(&crate::base::clip::clip(
                &String::from_utf8_lossy(&patch),
                SHOWN_DIFF,
            ))
            .into();
        }
        document
    }
}

fn spent(outcome: &Outcome) -> String {
    let costs = outcome.cost.iter().map(|(currency, amount)| format!("{amount:.4} {currency}"));
    let tokens = (outcome.tokens > 0).then(|| format!("{} tokens", outcome.tokens));
    [format!("{:.1} s", outcome.seconds)]
        .into_iter()
        .chain(tokens)
        .chain(costs)
        .collect::<Vec<_>>()
        .join(", ")
}

fn result(check: &Check) -> String {
    let ending = if check.passed && check.tests.failed == 0 { "passed" } else { &check.ending };
    let counts = [
        (check.tests.passed, "passed"),
        (check.tests.failed, "failed"),
        (check.tests.skipped, "skipped"),
    ];
    let counts: Vec<_> = counts
        .iter()
        .filter(|(number, _)| *number > 0)
        .map(|(number, word)| format!("{number} {word}"))
        .collect();
    if counts.is_empty() { ending.into() } else { format!("{ending} ({})", counts.join(", ")) }
}

/// The last rows of a text, set off under the row before.
fn quoted(text: &str) -> impl Iterator<Item = String> {
    let rows: Vec<_> = text.lines().collect();
    let gap = (rows.len() > SHOWN_ROWS).then_some("[…]");
    let shown = rows[rows.len().saturating_sub(SHOWN_ROWS)..].to_vec();
    gap.into_iter().chain(shown).map(|row| format!("         | {row}").trim_end().into())
}

pub fn report(task: &Task) -> String {
    format!("{}\n\n{}\n\n{}", task.headline(), details(task).join("\n"), next_steps(task))
}

/// What was done, and how it was checked.
pub fn details(task: &Task) -> Vec<String> {
    let (outcome, mut rows) = (&task.outcome, Vec::new());
    rows.extend(task.doing.iter().map(|doing| format!("Now      {doing}")));
    rows.extend(task.replies.iter().map(|reply| format!("Reply    {}", one_line(reply, 100))));
    rows.extend(task.steps.iter().flatten().map(|step| {
        format!(
            "Step     {} ({}): {}",
            step.id,
            step.agent.as_deref().unwrap_or("not done"),
            one_line(&step.task, 80)
        )
    }));
    let attempts = outcome.history.iter().enumerate().filter(|(_, own)| own.agent.is_some());
    for (at, own) in attempts.filter(|_| outcome.history.len() > 1) {
        let (agent, verdict) =
            (own.agent.as_deref().unwrap_or_default(), word(own.verdict).replace('_', " "));
        let why = own
            .checks
            .iter()
            .find(|check| !check.passed)
            .map(|check| format!("; `{}` {}", check.command, result(check)));
        rows.push(format!(
            "Attempt  {}: {agent}, {}, {verdict}{}",
            at + 1,
            counted(own.lines, "line"),
            why.unwrap_or_default()
        ));
    }
    if !outcome.files.is_empty() {
        rows.push(format!(
            "Changed  {} ({})",
            listed(&outcome.files),
            counted(outcome.lines, "line")
        ));
    }
    if !outcome.undelivered.is_empty() {
        rows.push(format!(
            "Left out {}: ignored or made by tools, so not delivered",
            listed(&outcome.undelivered)
        ));
    }
    if !outcome.uncertain.is_empty() {
        rows.push(format!(
            "Unsure   {} may be your work, so `undo` takes that back only with --all",
            listed(outcome.uncertain.iter().map(|own| &own.0))
        ));
    }
    let place = match task.check_folder.as_os_str().is_empty() {
        true => String::new(),
        false => format!(" in {}", task.check_folder.display()),
    };
    for check in &outcome.checks {
        let own = || task.baseline.iter().flatten().find(|own| own.command == check.command);
        let before = check.before.as_deref().or_else(own);
        rows.push(format!(
            "Checked  `{}`{place} {}{}",
            check.command,
            result(check),
            before.map_or(String::new(), |own| format!("; before the change it {}", result(own)))
        ));
        rows.extend(quoted(&check.output).filter(|_| outcome.question.is_none()));
    }
    if let Some((commit, branch)) = task.commit.as_ref().zip(task.commit_branch.as_ref()) {
        rows.push(format!("Commit   {commit:.8} on {branch}"));
    }
    let agent = outcome.agent.as_deref().unwrap_or_default();
    if !outcome.said.is_empty() {
        rows.push(format!(
            "{} {agent}",
            if outcome.question.is_some() { "Asks    " } else { "Said    " }
        ));
        rows.extend(quoted(&outcome.said));
    }
    rows.extend(outcome.cause.iter().map(|cause| format!("Cause    {cause}")));
    let by = if agent.is_empty() { String::new() } else { format!("{agent}, ") };
    rows.push(format!("Took     {by}{}, {}", counted(outcome.attempts, "attempt"), spent(outcome)));
    let width = task
        .racers
        .iter()
        .filter_map(|racer| racer.agent.as_ref().map(String::len))
        .max()
        .unwrap_or(0);
    rows.extend(task.racers.iter().map(|racer| {
        let verdict = racer.verdict.map_or("cancelled".into(), word);
        format!(
            "Racer    {:width$}  {verdict:12} {:6.1} s {:8} tokens {:5} lines",
            racer.agent.as_deref().unwrap_or_default(),
            racer.seconds,
            racer.tokens,
            racer.lines
        )
    }));
    rows.extend(outcome.notes.iter().map(|note| format!("Note     {note}")));
    rows
}

fn next_steps(task: &Task) -> String {
    let id = &task.id;
    match task.state {
        _ if task.commit.is_some() && task.state == State::Applied => {
            format!(
                "The changes are in your files, and in the commit {:.8}.",
                task.commit.as_deref().unwrap_or_default()
            )
        }
        State::Applied => format!(
            "The changes are in your files, uncommitted. `tower task undo {id}` takes them back, and `tower task commit {id}` commits them."
        ),
        State::Undone => {
            format!("The changes were taken back. `tower task apply {id}` brings them in again.")
        }
        State::Interrupted => format!("`tower task resume {id}` goes on with it."),
        State::Running => format!("`tower task log {id} --follow` follows it."),
        State::Kept if task.outcome.files.is_empty() => {
            format!("`tower task reply {id} TEXT` goes on with it.")
        }
        State::Kept => {
            let files =
                if task.untouched { "Your files are untouched." } else { "Nothing was applied." };
            let place = task
                .branch
                .as_ref()
                .map_or("kept".into(), |branch| format!("on the branch {branch}"));
            format!(
                "{files} The changes are {place}:\n  tower task diff {id}        to look at them\n  tower task apply {id}       to take them\n  tower task reply {id} TEXT  to have the agent go on"
            )
        }
    }
}
