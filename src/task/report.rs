//! A task's result in plain words.

use super::record::{Outcome, State, Task, Verdict};
use crate::error::{Error, Kind};
use crate::memory::Draft;
use crate::text::{one_line, word};

const LISTED_FILES: usize = 30;
const SHOWN_ROWS: usize = 15;

impl Task {
    /// What later agents are told of it.
    pub fn note(&self) -> Draft {
        let Outcome { verdict, agent, files, .. } = &self.outcome;
        let fate = if self.state == State::Applied { "applied" } else { "not applied" };
        let by = agent.as_ref().map(|agent| format!(" by {agent}")).unwrap_or_default();
        let files = if files.is_empty() { "nothing".into() } else { files.join(", ") };
        let result = format!("- {}{by}, {fate}; changed {files}", word(verdict));
        Draft::outcome("task", &["Task:", &self.task, &result])
    }

    /// Why `tower run` does not exit 0.
    pub fn shortfall(&self) -> Option<Error> {
        let hint = format!("see `tower task show {}`", self.id);
        match self.outcome.verdict {
            Some(Verdict::Verified) if self.state == State::Kept && self.options.apply => Some(
                Error::new(Kind::Conflict, "the work is verified, but could not be applied", hint),
            ),
            Some(Verdict::Verified) => None,
            verdict => Some(Error::new(
                Kind::NotVerified,
                format!("the work is not verified: {}", word(verdict)),
                hint,
            )),
        }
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

pub fn report(task: &Task) -> String {
    let (outcome, id) = (&task.outcome, &task.id);
    let headline = match outcome.verdict {
        Some(Verdict::Verified) => "Verified",
        Some(Verdict::NeedsReview) => "Needs your review",
        Some(Verdict::Unverified) => "Not verified",
        Some(Verdict::Failed) => "Failed",
        None if task.state == State::Running => "Running",
        None => "Interrupted",
    };
    let mut rows = vec![format!("{headline}: {}", one_line(&task.task, 100)), String::new()];
    let steps = task.steps.iter().flatten();
    rows.extend(steps.map(|step| {
        format!(
            "Step     {} ({}): {}",
            step.id,
            step.agent.as_deref().unwrap_or("not done"),
            one_line(&step.task, 80)
        )
    }));
    if !outcome.files.is_empty() {
        let more = if outcome.files.len() > LISTED_FILES {
            format!(" and {} more", outcome.files.len() - LISTED_FILES)
        } else {
            String::new()
        };
        rows.push(format!(
            "Changed  {}{more} ({} line{})",
            outcome.files[..outcome.files.len().min(LISTED_FILES)].join(", "),
            outcome.lines,
            if outcome.lines == 1 { "" } else { "s" }
        ));
    }
    for (check, before) in outcome.checks.iter().zip(task.baseline.iter().flatten()) {
        let [now, before] =
            [check, before].map(|check| if check.passed { "passed" } else { &check.ending });
        rows.push(format!("Checked  `{}` {now}; before the change it {before}", check.command));
        let output: Vec<_> = check.output.lines().collect();
        rows.extend(
            output[output.len().saturating_sub(SHOWN_ROWS)..]
                .iter()
                .map(|row| format!("         | {row}")),
        );
    }
    let attempts =
        format!("{} attempt{}", outcome.attempts, if outcome.attempts == 1 { "" } else { "s" });
    rows.push(format!(
        "Took     {}{attempts}, {}",
        outcome.agent.as_ref().map(|agent| format!("{agent}, ")).unwrap_or_default(),
        spent(outcome)
    ));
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
    rows.push(match (task.state, &task.branch) {
        (State::Applied, _) => format!("\nThe changes are in your files, uncommitted. `tower task undo {id}` takes them back."),
        (State::Undone, _) => format!("\nThe changes were taken back. `tower task apply {id}` brings them in again."),
        (State::Interrupted, _) => format!("\n`tower task resume {id}` goes on with it."),
        (State::Kept, Some(branch)) => {
            format!("\nYour files are untouched. The changes are on the branch {branch}:\n  tower task diff {id}     to look at them\n  tower task apply {id}    to take them")
        }
        (State::Running | State::Kept, _) => String::new(),
    });
    rows.join("\n").trim_end().into()
}
