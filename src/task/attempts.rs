//! The loop: an agent works, the tower checks, and what failed goes back.

use std::time::Instant;

use super::checks::{self, all_pass};
use super::integrity;
use super::progress::Progress;
use super::record::{Outcome, Task, Verdict};
use super::worker::{Worker, with_worker};
use super::worktree::Worktree;
use crate::error::{Kind, Result};
use crate::home::Home;
use crate::store::Store;

pub struct Run<'a> {
    pub home: &'a Home,
    pub task: &'a Task,
    pub worktree: &'a Worktree,
    pub progress: &'a Progress,
    /// In the order in which they take over.
    pub agents: &'a [String],
    /// Gets the outcome after each attempt.
    pub save: &'a dyn Fn(&Outcome),
}

pub fn briefing(task: &Task, request: &str) -> String {
    let checks: String = task.options.checks.iter().map(|check| format!("\n    {check}")).collect();
    let checks = if checks.is_empty() {
        checks
    } else {
        format!(" The work is done when these pass, which you may run:{checks}")
    };
    format!(
        "{request}\n\nMake the change in the files of this folder, and do not commit it. Do not weaken or remove existing tests.{checks}"
    )
}

impl Run<'_> {
    /// Goes on from `outcome`, whose tree the worktree has. The outcome comes back even with an error.
    pub async fn until_judged(&self, mut outcome: Outcome) -> (Outcome, Result<()>) {
        let started = Instant::now();
        let (result, spent) =
            with_worker(self.home, self.task, self.worktree, self.progress, async |worker| {
                self.attempt(worker, &mut outcome).await
            })
            .await;
        outcome.add(&spent);
        outcome.seconds += started.elapsed().as_secs_f64();
        (outcome, result)
    }

    async fn attempt(&self, worker: &mut Worker<'_>, outcome: &mut Outcome) -> Result<()> {
        let (mut agents, mut is_new) = (self.agents.iter(), true);
        let mut agent = agents.next();
        let mut verdict =
            if outcome.attempts > 0 { Some(self.judge(outcome).await?) } else { None };
        while verdict.is_none_or(|verdict| verdict == Verdict::Failed)
            && outcome.attempts < self.task.options.attempts
        {
            let complaint = verdict.map(|_| complaint(outcome));
            let request = is_new.then(|| briefing(self.task, &self.task.task));
            let prompt = request.into_iter().chain(complaint).collect::<Vec<_>>().join("\n\n");
            self.progress.note(&format!(
                "attempt {} of {}: {}",
                outcome.attempts + 1,
                self.task.options.attempts,
                agent.map_or("", String::as_str)
            ));
            let report = worker.ask(agent.map(String::as_str), &prompt, false).await?;
            let before = (outcome.tree.clone(), symptoms(outcome));
            (outcome.tree, outcome.agent, is_new) =
                (self.worktree.work(self.task)?, report.agent.or(agent.cloned()), false);
            // A denial or an answer without words does not end the task: the files say what was done.
            let failure = report.error.clone().filter(|error| {
                !matches!(
                    error.kind,
                    Kind::PermissionDenied | Kind::EmptyTurn | Kind::CutShort | Kind::Refused
                )
            });
            if let Some(error) = failure.filter(|_| outcome.tree == before.0) {
                self.progress.note(&error.message);
                (agent, is_new) = (agents.next(), true);
                match agent {
                    None if outcome.files.is_empty() => return Err(error),
                    None => break,
                    Some(_) => continue,
                }
            }
            outcome.attempts += 1;
            (self.save)(outcome);
            verdict = Some(self.judge(outcome).await?);
            outcome.notes.extend(
                report
                    .error
                    .filter(|_| verdict == Some(Verdict::Failed))
                    .map(|error| error.to_string()),
            );
            let is_stuck =
                outcome.tree == before.0 || (outcome.attempts > 1 && symptoms(outcome) == before.1);
            if let Some(next) = agents.clone().next().filter(|_| {
                is_stuck
                    && verdict == Some(Verdict::Failed)
                    && outcome.attempts < self.task.options.attempts
            }) {
                self.count(outcome, false);
                self.progress.note(&format!("no progress, so {next} takes over"));
                (agent, is_new) = (agents.next(), true);
            }
        }
        outcome.verdict = verdict;
        if verdict != Some(Verdict::Unverified) {
            self.count(outcome, verdict == Some(Verdict::Verified));
        }
        Ok(())
    }

    fn count(&self, outcome: &Outcome, verified: bool) {
        let (agent, capability) = (
            outcome.agent.as_deref().unwrap_or_default(),
            crate::routing::capability_of(&self.task.task),
        );
        Store::open(self.home)
            .and_then(|mut store| store.count_verdict(agent, capability, verified))
            .unwrap_or_else(|error| tracing::warn!("{error}"));
    }

    async fn judge(&self, outcome: &mut Outcome) -> Result<Verdict> {
        let (task, git, tree) = (self.task, &self.worktree.git, outcome.tree.clone());
        let changes = git.changes(&task.base, &tree)?;
        outcome.files = changes.iter().map(|change| change.path.clone()).collect();
        let counts = git.run(&["diff-tree", "-r", "--numstat", &task.base, &tree])?;
        outcome.lines = counts
            .lines()
            .flat_map(|row| row.split('\t').take(2))
            .filter_map(|count| count.parse::<u64>().ok())
            .sum();
        let submodules = self.worktree.changed_submodules().join(", ");
        let lost = (!submodules.is_empty())
            .then(|| format!("Changes inside a submodule are not kept: {submodules}."));
        outcome.notes = lost.iter().cloned().collect();
        if changes.is_empty() {
            outcome.checks = task.baseline.clone().unwrap_or_default();
            outcome.notes.push("No file was changed.".into());
            return Ok(Verdict::Failed);
        } else if task.options.checks.is_empty() {
            outcome
                .notes
                .push("There is no check to run. Give one with --check, or in .tower.toml.".into());
            return Ok(Verdict::Unverified);
        }

        self.worktree.drop_unkept_changes(task)?;
        outcome.checks = checks::run(self.home, task, self.worktree, self.progress).await?;
        if let Some(failed) = outcome.checks.iter().find(|check| !check.passed) {
            self.worktree.reset(task, &tree)?;
            self.progress.note(&format!("`{}` {}", failed.command, failed.ending));
            return Ok(Verdict::Failed);
        }
        if task.baseline.as_deref().is_some_and(all_pass)
            && !integrity::adds_a_test(git, task, &tree, &changes)
        {
            outcome.notes.push("The checks were already passing and no test was added, so they show only that nothing broke.".into());
        }
        let originals = integrity::originals(git, task, &tree, &changes);
        let touched = originals.iter().map(|(path, _)| &**path).collect::<Vec<_>>().join(", ");
        if !originals.is_empty() {
            // The user's own files are never swapped, not even for a moment.
            if self.worktree.is_in_place() {
                outcome
                    .notes
                    .push(format!("Tests or the checks' own files were changed: {touched}."));
                return Ok(Verdict::NeedsReview);
            }
            self.worktree.reset(task, &integrity::with_originals(git, task, &tree, &originals)?)?;
            let as_they_were = checks::run(self.home, task, self.worktree, self.progress).await;
            self.worktree.reset(task, &tree)?;
            if !all_pass(&as_they_were?) {
                outcome.notes.push(format!(
                    "The checks pass only with these changed or removed: {touched}."
                ));
                return Ok(Verdict::NeedsReview);
            }
        }
        Ok(if lost.is_some() { Verdict::NeedsReview } else { Verdict::Verified })
    }
}

impl Outcome {
    pub fn add(&mut self, spent: &Self) {
        self.tokens += spent.tokens;
        spent.cost.iter().for_each(|(currency, amount)| {
            *self.cost.entry(currency.clone()).or_default() += amount
        });
    }
}

/// The failures without their numbers, since times and addresses differ on every run.
fn symptoms(outcome: &Outcome) -> String {
    outcome
        .checks
        .iter()
        .flat_map(|check| check.output.chars())
        .filter(|c| !c.is_ascii_digit())
        .collect()
}

fn complaint(outcome: &Outcome) -> String {
    let failed = outcome.checks.iter().filter(|check| !check.passed);
    let failed =
        failed.map(|check| format!("`{}` {}:\n\n{}", check.command, check.ending, check.output));
    let parts: Vec<_> = ["The task is not done yet. Go on with it.".into()]
        .into_iter()
        .chain(outcome.notes.clone())
        .chain(failed)
        .collect();
    parts.join("\n\n")
}
