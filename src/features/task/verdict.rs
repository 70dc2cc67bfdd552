//! Judging a task's changes by the tower's own runs of the checks. `docs/tasks.md` has the rules.

use std::path::Path;

use super::Context;
use super::checks::{self, Check, Comparison, Deciders, Variants, all_pass};
use super::reach::Reach;
use super::record::{Task, Verdict};
use super::workspace::{Side, Workspace};
use crate::base::changes::{Changes, listed};
use crate::base::error::{Error, Kind, Result};

/// A failing baseline that is quicker than this runs twice, since a flaky one would make any change a fix.
const REPEATED_SECONDS: f64 = 10.0;
const SCRIPT_SIZE: usize = 1 << 20;

pub struct Judgement {
    pub verdict: Verdict,
    pub checks: Vec<Check>,
    pub notes: Vec<String>,
    /// Another attempt could help.
    pub is_worth_retrying: bool,
    /// For the agent's track record. `None` where the result says nothing of the agent.
    pub credit: Option<bool>,
}

impl Judgement {
    fn new(verdict: Verdict, checks: Vec<Check>, note: impl Into<String>) -> Self {
        let (note, is_failed) = (note.into(), verdict == Verdict::Failed);
        let credit = (is_failed || verdict == Verdict::Verified).then_some(!is_failed);
        Self {
            verdict,
            checks,
            notes: Vec::from_iter((!note.is_empty()).then_some(note)),
            is_worth_retrying: is_failed,
            credit,
        }
    }

    fn weakened(checks: Vec<Check>, note: String) -> Self {
        Self { credit: Some(false), ..Self::new(Verdict::NeedsReview, checks, note) }
    }

    pub fn hold_back(&mut self, note: String) {
        self.verdict = self.verdict.max(Verdict::NeedsReview);
        self.credit = self.credit.filter(|is_good| !is_good);
        self.notes.push(note);
    }
}

/// The checks on the project without the task's changes. It fails if one cannot run at all.
pub async fn baseline(
    context: &Context<'_>,
    task: &Task,
    workspace: &mut Workspace,
) -> Result<Vec<Check>> {
    let (mut before, mut runs) = (Vec::<Check>::new(), 0);
    while !task.options.checks.is_empty() {
        let stage = workspace.stage(context, task, &Changes::default(), Side::Checks)?;
        let run = checks::run(context, task, &stage, "the project as it is").await?;
        workspace.note_leftovers(context);
        if runs == 1 {
            let is_better = |again: &Check, first: &Check| {
                (again.passed, again.tests.passed) > (first.passed, first.tests.passed)
            };
            return Ok(before
                .into_iter()
                .zip(run)
                .map(|(first, again)| if is_better(&again, &first) { again } else { first })
                .collect());
        }
        (before, runs) = (run, 1);
        if all_pass(&before) {
            break;
        }
        let deciders = deciders(context, task, &Changes::default());
        if let Some((check, row)) =
            before.iter().find_map(|check| Some((check, deciders.obstacle(check, &task.task)?)))
        {
            let message =
                format!("the check `{}` cannot run, so no agent was asked: {row}", check.command);
            return Err(Error::new(
                Kind::Config,
                message,
                "install what it needs, or give another with --check",
            ));
        } else if before.iter().map(|check| check.seconds).sum::<f64>() > REPEATED_SECONDS
            || before.iter().any(|own| own.ending.starts_with("did not"))
        {
            break;
        }
    }
    Ok(before)
}

fn deciders(context: &Context<'_>, task: &Task, changes: &Changes) -> Deciders {
    let read = |path: &Path| match changes.get(path) {
        Some(change) => {
            change.before.as_ref().map(|own| context.objects.text_of(Some(own), SCRIPT_SIZE))
        }
        None => crate::base::files::read_settings(&task.root.join(path))
            .ok()
            .flatten()
            .filter(|_| path.is_relative()),
    };
    let commands: Vec<_> = task
        .options
        .checks
        .iter()
        .map(|check| {
            check.replace(
                &format!("{}/", task.root.join(&task.check_folder).display()).replace("//", "/"),
                "./",
            )
        })
        .collect();
    let mut deciders = Deciders::of(&commands, &task.check_folder, &read);
    // A runner that a program starts is not seen in any script.
    let ran_tests = task.baseline.iter().flatten().any(|check| !check.tests.is_empty());
    deciders
        .programs
        .extend(["pytest", "jest", "vitest"].into_iter().filter(|_| ran_tests).map(String::from));
    deciders
}

/// All checks' tests beside an earlier run's. A check that names no test counts as one.
pub fn compare(now: &[Check], before: &[Check]) -> Comparison {
    let mut all = Comparison::default();
    for (now, before) in now.iter().zip(before) {
        let (mut own, name) =
            (now.tests.compared_with(&before.tests), format!("`{}`", now.command));
        match (before.passed, now.passed) {
            (true, false) if own.broken.is_empty() => own.broken.push(name),
            (false, false) if own.broken.is_empty() && own.still_failing.is_empty() => {
                if before.tests.failed > 0 { &mut own.broken } else { &mut own.still_failing }
                    .push(name)
            }
            (false, true) if own.mended.is_empty() => own.mended.push(name),
            _ => {}
        }
        // A runner that tries a test again lists its first failure too.
        if now.passed {
            (own.broken, own.still_failing) = Default::default();
        }
        all.mended.extend(own.mended.into_iter().filter(|_| !before.passed));
        all.broken.extend(own.broken);
        all.gone.extend(own.gone);
        all.still_failing.extend(own.still_failing);
    }
    all
}

pub struct Judge<'a> {
    pub context: &'a Context<'a>,
    pub task: &'a Task,
    pub workspace: &'a mut Workspace,
    pub changes: &'a Changes,
    /// The agent has run something like an installer.
    pub may_have_installed: bool,
}

impl Judge<'_> {
    fn before(&self) -> &[Check] {
        self.task.baseline.as_deref().unwrap_or_default()
    }

    async fn try_out(
        &mut self,
        changes: &Changes,
        side: Side,
        purpose: &str,
    ) -> Result<Vec<Check>> {
        let stage = self.workspace.stage(self.context, self.task, changes, side)?;
        checks::run(self.context, self.task, &stage, purpose).await
    }

    pub async fn judge(self) -> Result<Judgement> {
        let Some(Reach { task, notes }) =
            Reach::of(self.context, self.task, self.workspace, self.changes).await?
        else {
            return self.by_the_checks().await;
        };
        let own = &self.task.options.checks;
        let mut judgement = Judge { task: &task, ..self }.by_the_checks().await?;
        for (check, before) in judgement.checks.iter_mut().zip(task.baseline.into_iter().flatten())
        {
            check.before = (!own.contains(&check.command)).then(|| before.into());
        }
        judgement.notes.extend(notes);
        Ok(judgement)
    }

    async fn by_the_checks(mut self) -> Result<Judgement> {
        if self.changes.files().next().is_none() {
            return Ok(Judgement::new(
                Verdict::Failed,
                self.before().into(),
                "No file was changed.",
            ));
        } else if self.task.options.checks.is_empty() {
            let note = "There is no check to run. Give one with --check, or in .tower.toml.";
            return Ok(Judgement::new(Verdict::Unverified, Vec::new(), note));
        }
        let changes = self.changes;
        let now = self.try_out(changes, Side::Checks, "the change").await?;
        let result = compare(&now, self.before());
        let is_worse = !all_pass(&now) && (!result.broken.is_empty() || !result.gone.is_empty());
        if !all_pass(&now) && self.may_have_installed && !self.task.options.in_place {
            let with_packages =
                self.try_out(changes, Side::Agent, "with the agent's packages").await?;
            if all_pass(&with_packages) {
                let note = "The checks pass only with packages that the agent installed, and those are not delivered. Apply it, and install them.";
                return Ok(Judgement::new(Verdict::NeedsReview, with_packages, note));
            }
        }
        if is_worse {
            // A check that stopped at an older failure may not have got this far.
            let has_passed =
                |name: &String| self.before().iter().any(|own| own.tests.has_passed(name));
            let is_known = all_pass(self.before()) || result.broken.iter().any(has_passed);
            let then = if is_known { "did not before" } else { "were not seen to fail before" };
            let note = (!result.broken.is_empty())
                .then(|| format!("These fail now, and {then}: {}.", listed(&result.broken)));
            return Ok(Judgement::new(Verdict::Failed, now, note.unwrap_or_default()));
        }
        // As behind `| tail`, which has an exit code of its own.
        let masked = now
            .iter()
            .zip(self.before())
            .find(|(now, before)| now.passed && now.tests.failed > before.tests.failed);
        if let Some((check, _)) = masked {
            let note = format!(
                "`{}` ends well, but reports failures that it did not before: {}.",
                check.command,
                listed(&check.tests.failing)
            );
            return Ok(Judgement::new(Verdict::NeedsReview, now, note));
        }
        self.weigh_evidence(now, result).await
    }

    /// Nothing fails that did not before.
    async fn weigh_evidence(&mut self, now: Vec<Check>, result: Comparison) -> Result<Judgement> {
        let (context, task, before) = (self.context, self.task, self.before().to_vec());
        let has_failing_linter = before.iter().any(|own| !own.passed && own.tests.failed == 0);
        let variants = Variants::of(
            self.changes,
            &context.objects,
            &deciders(context, task, self.changes),
            has_failing_linter,
        )
        .map_err(|cause| Error::file("write in", &task.folder_in(context.home), cause))?;
        let count = |checks: &[Check]| {
            checks.iter().map(|check| check.tests.passed + check.tests.failed).sum::<usize>()
        };
        let has_first_tests = count(&before) == 0 && count(&now) > 0 && variants.only_adds;
        let names_all = now.iter().any(|own| !own.tests.is_empty())
            && !now.iter().any(|own| own.tests.has_unnamed());
        let has_as_many_passes = now.iter().zip(&before).all(|(now, before)| {
            now.tests.passed >= before.tests.passed + before.tests.failed
                && now.tests.skipped <= before.tests.skipped
        });
        let gone = if !names_all && !variants.removed_tests.is_empty() {
            variants.removed_tests.iter().cloned().collect()
        } else if variants.leaves_tests_alone() && has_as_many_passes {
            // Their names differ from run to run, as with a time or a port in them.
            Vec::new()
        } else {
            result.gone.clone()
        };
        let skips_unnamed = now.iter().zip(&before).find(|(now, before)| {
            now.tests.has_unnamed() && now.tests.skipped > before.tests.skipped
        });
        let skips_unnamed =
            skips_unnamed.filter(|_| !variants.only_adds && variants.removed_tests.is_empty());
        let has_evidence = !result.mended.is_empty() || count(&now) > count(&before);
        if !all_pass(&now) && !has_evidence {
            return Ok(self.still_failing(now, &result));
        } else if !variants.with_only.is_empty() {
            let note = format!(
                "A test is marked to run alone, which turns the others off: {}.",
                listed(&variants.with_only)
            );
            return Ok(Judgement::weakened(now, note));
        } else if let Some((check, _)) = skips_unnamed {
            let note = format!(
                "`{}` skips more tests than before, and does not name them.",
                check.command
            );
            return Ok(Judgement::new(Verdict::NeedsReview, now, note));
        } else if !gone.is_empty() {
            return Ok(Judgement::weakened(
                now,
                format!("These tests ran before, and do not now: {}.", listed(&gone)),
            ));
        } else if !variants.emptied_tests.is_empty() {
            let note = format!(
                "These tests no longer test anything: {}.",
                listed(&variants.emptied_tests)
            );
            return Ok(Judgement::weakened(now, note));
        }

        let tries_old_checks = !variants.put_back.is_empty() && !has_first_tests;
        let needs_a_copy =
            task.options.in_place && (tries_old_checks || !variants.new_tests.is_empty());
        if needs_a_copy && !self.holds_in_a_copy(&now).await? {
            let note = "Tests or what decides the checks were changed, and the checks do not work in a copy, where they could be tried as they were.";
            return Ok(Judgement::new(Verdict::NeedsReview, now, note));
        }
        if tries_old_checks {
            let mut as_they_were = self
                .try_out(
                    &variants.old_checks,
                    Side::Checks,
                    "the change, with the checks as they were",
                )
                .await?;
            // The old tests cannot be expected to cover new code.
            if as_they_were.iter().any(Check::lacks_only_coverage) {
                let (more, purpose) =
                    (&variants.old_checks_and_more_tests, "the same, with the new tests");
                let with_more = match more.files().eq(self.changes.files()) {
                    true => now.clone(),
                    false => self.try_out(more, Side::Checks, purpose).await?,
                };
                for (check, with_more) in as_they_were.iter_mut().zip(with_more) {
                    check.passed |= check.lacks_only_coverage() && with_more.passed;
                }
            }
            if !compare(&as_they_were, &now).broken.is_empty() {
                let note = format!(
                    "{} only with these changed or removed: {}.",
                    if all_pass(&now) { "The checks pass" } else { "Some tests pass" },
                    listed(&variants.put_back)
                );
                return Ok(Judgement::weakened(now, note));
            }
            // Tests that could not even start before the change were not seen in the baseline.
            let gone = compare(&now, &as_they_were).gone;
            if !all_pass(&before) && !gone.is_empty() {
                let note =
                    format!("These tests would run, but are gone or skipped: {}.", listed(&gone));
                return Ok(Judgement::weakened(now, note));
            }
        }

        let mut is_shown = !result.mended.is_empty();
        // There, more tests are the very repair.
        let has_mended_coverage = is_shown
            && count(&now) > count(&before)
            && before.iter().all(|check| check.passed || check.lacks_only_coverage());
        if !variants.new_tests.is_empty() && !has_mended_coverage {
            let tests = if is_shown && !has_first_tests {
                &variants.new_tests
            } else {
                &variants.new_tests_and_packages
            };
            let is_all = tests.files().eq(self.changes.files());
            let alone = if is_all {
                now.clone()
            } else {
                self.try_out(tests, Side::Checks, "the new tests, without the change").await?
            };
            let lacking = compare(&alone, &now);
            let fail_without =
                !lacking.broken.is_empty() || (!all_pass(&alone) && !lacking.gone.is_empty());
            if is_shown && !fail_without && !has_first_tests {
                let files = listed(variants.new_tests.files().map(|(path, _)| path));
                return Ok(Judgement::weakened(
                    now,
                    format!(
                        "What failed passes because of these alone, with the code as it was: {files}."
                    ),
                ));
            }
            // Without the change, even a test that is skipped or never collected fails to load.
            let one_passes = !variants.adds_tests
                || count(&now) == 0
                || count(&now) > count(&before)
                || lacking
                    .broken
                    .iter()
                    .any(|name| now.iter().any(|own| own.tests.has_passed(name)));
            is_shown = fail_without && (is_shown || one_passes);
        }
        is_shown |= variants.has_tested_module && count(&now) > count(&before);

        if !all_pass(&now) && !is_shown {
            return Ok(self.still_failing(now, &result));
        } else if !all_pass(&now) {
            let failing = listed(&result.still_failing);
            let note = match now.iter().any(Check::has_unnamed_failures) {
                true => format!(
                    "It mends something, but these failed before and still do, perhaps for new reasons: {failing}."
                ),
                false => format!(
                    "It mends something and breaks nothing, but these failed before and still do: {failing}."
                ),
            };
            let is_worth_retrying = asks_for_all(&task.task, &result.still_failing);
            return Ok(Judgement {
                is_worth_retrying,
                ..Judgement::new(Verdict::NeedsReview, now, note)
            });
        }
        let has_idle_tests =
            !variants.added_tests.is_empty() && (1..=count(&before)).contains(&count(&now));
        let note = has_idle_tests
            .then(|| format!("No check ran these new tests: {}.", listed(&variants.added_tests)));
        let verdict = if is_shown { Verdict::Verified } else { Verdict::Passing };
        let mut judgement = Judgement::new(verdict, now, note.unwrap_or_default());
        self.check_coverage(&mut judgement).await?;
        Ok(judgement)
    }

    async fn holds_in_a_copy(&mut self, now: &[Check]) -> Result<bool> {
        let stage =
            self.workspace.stage_copy(self.context, self.task, self.changes, Side::Checks)?;
        Ok(compare(&checks::run(self.context, self.task, &stage, "a copy").await?, now)
            .broken
            .is_empty())
    }

    /// The same fails as before, and nothing is mended. Whether that is the agent's fault is a guess,
    /// which decides only about another attempt.
    fn still_failing(&self, now: Vec<Check>, result: &Comparison) -> Judgement {
        const REPAIRS: [&str; 10] =
            ["fix", "fail", "pass", "bug", "broke", "error", "repair", "green", "test", "修"];
        let request = [&self.task.task]
            .into_iter()
            .chain(&self.task.replies)
            .map(|own| own.to_lowercase())
            .collect::<String>();
        let stems: Vec<_> =
            self.changes.files().filter_map(|(path, _)| path.file_stem()?.to_str()).collect();
        let is_related = |check: &Check| {
            let mut words = check
                .output
                .lines()
                .filter(|row| !row.contains("/lib/python"))
                .flat_map(|row| row.split(|c: char| !c.is_alphanumeric()));
            check.has_unnamed_failures() || words.any(|word| stems.contains(&word))
        };
        if REPAIRS.iter().any(|repair| request.contains(repair))
            || now.iter().filter(|own| !own.passed).any(is_related)
        {
            return Judgement::new(Verdict::Failed, now, "");
        }
        let note = format!(
            "It breaks nothing, but no test shows that it works, and these failed before and still do: {}.",
            listed(&result.still_failing)
        );
        Judgement {
            is_worth_retrying: false,
            credit: None,
            ..Judgement::new(Verdict::Failed, now, note)
        }
    }
}

/// Whether the request is about the tests that still fail.
fn asks_for_all(request: &str, failing: &[String]) -> bool {
    let request = request.to_lowercase();
    let is_named = |name: &String| {
        name.to_lowercase()
            .split([' ', ':', '/', '(', ')'])
            .any(|part| part.len() > 5 && part.contains("test") && request.contains(part))
    };
    ["tests pass", "failing tests", "all tests", "the tests", "checks pass", "suite", "green"]
        .iter()
        .any(|own| request.contains(own))
        || failing.iter().any(is_named)
}
