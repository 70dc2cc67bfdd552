//! The loop: an agent works, the tower checks, and what failed goes back.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::checks::Check;
use super::record::{Attempt, Outcome, Task, Verdict};
use super::verdict::{Judge, Judgement};
use super::worker::{self, Prompt};
use super::workspace::{Harvest, Workspace};
use super::{Context, discarded};
use crate::base::changes::{Activity, AnyPath, Changes, listed};
use crate::base::clip::clip;
use crate::base::error::{Error, Kind, Result};
use crate::base::permissions::Policy;
use crate::catalog::{BRANDS, Registry};
use crate::client::Report;
use crate::store::Store;

const KEPT_WORDS: usize = 16 << 10;
const SHOWN_FAILURE: usize = 6 << 10;
const HALF_DONE: &str = "Another agent was cut off in the middle of this. What it has changed so far is in the files. Finish the task.";

/// One worker's way to a verdict.
pub struct Run<'a> {
    context: &'a Context<'a>,
    task: &'a Task,
    pub workspace: &'a mut Workspace,
    /// Gets the outcome whenever there is something in it to lose.
    save: &'a dyn Fn(&Outcome) -> Result<()>,
    pub outcome: Outcome,
    pub changes: Changes,
    /// The agent that has had the request in this conversation.
    briefed: Option<String>,
    /// How the agent has failed in the last turn.
    interruption: Option<Error>,
    may_have_installed: bool,
    /// Agent settings that a command has written, with nobody's consent.
    unapproved: Vec<PathBuf>,
    /// Files that the agent's commands have changed in passing.
    side_effects: BTreeSet<PathBuf>,
}

pub fn briefing(task: &Task, request: &str) -> String {
    let mut text = format!(
        "{request}\n\nMake the change in the files of this folder, and do not commit it. Do not weaken or remove existing tests."
    );
    if !task.options.checks.is_empty() {
        text.push_str(" If it is new behaviour, add a test that fails without it, where the checks will run it. The work is done when these pass, which you may run:");
        task.options.checks.iter().for_each(|check| text.extend(["\n    ", check]));
    }
    for check in task.baseline.iter().flatten().filter(|check| !check.passed) {
        let output = clip(&check.output, SHOWN_FAILURE);
        text.push_str(&format!("\n\nBefore any change, `{}` {}. What has nothing to do with the request may stay so.\n\n{output}", check.command, check.ending));
    }
    text.trim_end().into()
}

/// A denial or an answer without words does not end the task: the files say what was done.
fn failure(report: &Report) -> Option<Error> {
    let is_mild = |kind| {
        matches!(kind, Kind::PermissionDenied | Kind::EmptyTurn | Kind::CutShort | Kind::Refused)
    };
    // Without a sandbox's level, the agent was refused before it began.
    report.error.clone().filter(|error| {
        !is_mild(error.kind) || (error.kind == Kind::PermissionDenied && report.sandbox.is_none())
    })
}

/// Why the agent has stopped short of the end, if it has.
pub fn shortfall(report: &Report) -> Option<Error> {
    let has_stopped = |error: &Error| matches!(error.kind, Kind::CutShort | Kind::Refused);
    failure(report).or(report.error.clone().filter(has_stopped))
}

impl<'a> Run<'a> {
    /// `changes` are the outcome's, as they fit this workspace.
    pub fn new(
        context: &'a Context<'a>,
        task: &'a Task,
        workspace: &'a mut Workspace,
        outcome: Outcome,
        changes: Changes,
        save: &'a dyn Fn(&Outcome) -> Result<()>,
    ) -> Self {
        let briefed = outcome.agent.clone().filter(|_| outcome.reply.is_some());
        Self {
            context,
            task,
            workspace,
            save,
            outcome,
            changes,
            briefed,
            interruption: None,
            may_have_installed: false,
            unapproved: Vec::new(),
            side_effects: BTreeSet::new(),
        }
    }

    /// `agents` are in the order in which they take over.
    pub async fn until_judged(&mut self, agents: &[String]) -> Result<()> {
        let started = Instant::now();
        let result = self.attempt(agents).await;
        self.outcome.seconds += started.elapsed().as_secs_f64();
        result
    }

    async fn attempt(&mut self, agents: &[String]) -> Result<()> {
        let (progress, limit) =
            (&self.context.progress, self.task.attempts_before + self.task.options.attempts);
        let mut agents = agents.iter().peekable();
        let Some(mut agent) = agents.next() else { return Ok(()) };
        let is_waiting = self.outcome.attempts > 0 && self.outcome.reply.is_none();
        let mut judgement = if is_waiting { Some(self.judge().await?) } else { None };
        // The changes as they were last judged.
        let mut earlier = self.changes.clone();
        while judgement
            .as_ref()
            .is_none_or(|judgement| judgement.is_worth_retrying && self.outcome.attempts < limit)
        {
            let reply =
                self.outcome.reply.as_deref().map(|reply| self.task.as_typed(reply).to_owned());
            let words = reply.or(judgement.as_ref().map(|_| complaint(&self.outcome)));
            let half_done = (self.changes != earlier).then(|| HALF_DONE.to_owned());
            let words = words.into_iter().chain(half_done).reduce(|all, more| all + "\n\n" + &more);
            progress
                .note(&format!("{agent} starts attempt {} of {limit}", self.outcome.attempts + 1));
            let symptoms_before = symptoms(&self.outcome.checks);
            let report = self.turn(agent, &self.request(), words.as_deref()).await?;
            if let Some(error) = self.interruption.clone() {
                progress.note(&error.message);
                match agents.next_if(|_| self.may_fail_over(agent, &error, &report)) {
                    Some(next) => {
                        agent = next;
                        continue;
                    }
                    None if self.changes != earlier => {}
                    None if self.changes.is_empty() || judgement.is_none() => return Err(error),
                    None => break,
                }
            }
            let mut own = self.count_and_judge().await?;
            if !own.verdict.is_applied() && (self.changes == earlier || own.is_worth_retrying) {
                self.outcome.question = closing_question(&report);
            }
            if self.outcome.question.is_some() {
                (own.is_worth_retrying, own.credit) = (false, None);
            }
            let is_stuck = self.changes == earlier
                || (judgement.is_some() && symptoms(&own.checks) == symptoms_before);
            let can_go_on = own.is_worth_retrying && self.outcome.attempts < limit;
            if let Some(next) = agents.next_if(|_| is_stuck && can_go_on) {
                self.credit(own.credit.take());
                progress.note(&format!("no progress, so {next} takes over"));
                agent = next;
            }
            (judgement, earlier) = (Some(own), self.changes.clone());
        }
        self.credit(judgement.and_then(|judgement| judgement.credit));
        Ok(())
    }

    /// The user's own list of agents holds, whatever the setting says.
    fn may_fail_over(&self, agent: &str, error: &Error, report: &Report) -> bool {
        let Context { home, config, .. } = self.context;
        let has_acted =
            report.activity.has_calls || !report.text.is_empty() || self.outcome.is_half_done;
        let is_final = || {
            Registry::load(home, config).reachable(agent).is_ok_and(|own| own.manifest.never_repeat)
        };
        (config.failover || !self.task.options.targets.is_empty())
            && (!has_acted || error.kind.is_limit() || !is_final())
    }

    fn request(&self) -> String {
        let answered =
            self.task.replies.len().saturating_sub(usize::from(self.outcome.reply.is_some()));
        let parts = [&self.task.task].into_iter().chain(&self.task.replies[..answered]);
        parts.map(|part| self.task.as_typed(part)).collect::<Vec<_>>().join("\n\n")
    }

    /// One more turn on a reviewer's words. Says whether that has changed anything.
    pub async fn answer(&mut self, objection: &str) -> Result<bool> {
        let (agent, earlier, kept) = (
            self.outcome.agent.clone().unwrap_or_default(),
            self.changes.clone(),
            self.outcome.latest.clone(),
        );
        self.context.progress.note(&format!("the objection goes back to {agent}"));
        let words = format!(
            "A reviewer objects to your change. Mend what is right in this, or say why it is not:\n\n{objection}"
        );
        let report = self.turn(&agent, &self.request(), Some(&words)).await?;
        if self.changes == earlier {
            self.outcome.latest =
                Attempt { said: self.outcome.said.clone(), cause: report.error, ..kept };
            return Ok(false);
        }
        self.count_and_judge().await.map(|_| true)
    }

    /// What the agent leaves is kept, however the turn ends.
    pub async fn turn(
        &mut self,
        agent: &str,
        request: &str,
        words: Option<&str>,
    ) -> Result<Report> {
        let (context, task) = (self.context, self.task);
        let (stage, activity) = self.workspace.begin_turn(context, task, &self.changes)?;
        let session = self.outcome.sessions.last().cloned();
        let prompt = Prompt {
            agent,
            // A model's name means nothing to an agent that takes over.
            model: task
                .options
                .model
                .as_ref()
                .filter(|_| self.outcome.agent.as_ref().is_none_or(|own| own == agent)),
            session: session.as_ref(),
            briefing: briefing(task, request),
            is_briefed: self.briefed.as_deref() == Some(agent),
            words,
            activity: Some(activity),
        };
        let report = worker::ask(context, task, &stage, prompt, &mut self.outcome).await;
        let (outcome, save) = (&mut self.outcome, self.save);
        outcome.sessions.extend(report.session.clone().filter(|own| Some(own) != session.as_ref()));
        (outcome.agent, outcome.question) = (report.agent.clone().or(Some(agent.into())), None);
        (outcome.said, outcome.cause) =
            (clip(report.text.trim(), KEPT_WORDS), report.error.clone());
        self.briefed.clone_from(&outcome.agent);
        self.interruption = failure(&report);
        let earlier = std::mem::take(&mut self.changes);
        let keep = |harvest: &Harvest| {
            let has_changed = harvest.changes != earlier;
            outcome.is_half_done = match shortfall(&report) {
                Some(_) => outcome.is_half_done || has_changed,
                None => outcome.is_half_done && !has_changed && closing_question(&report).is_some(),
            };
            keep(context, harvest, outcome).and_then(|()| save(outcome))
        };
        self.changes = self.workspace.end_turn(context, task, &earlier, &report.activity, keep)?;
        self.take_note_of(&report.activity, &earlier, &stage.permissions.folder);
        context.progress.go_on().map(|()| report)
    }

    fn take_note_of(&mut self, activity: &Activity, earlier: &Changes, folder: &Path) {
        let installs = |word: &str| ["install", "add", "sync", "i", "ci", "uv"].contains(&word);
        self.may_have_installed |= activity
            .commands
            .iter()
            .any(|command| command.text.split([' ', ';', '\n', '\'', '"']).any(installs));
        // In place, what is stashed stays in the user's own repository.
        let changed = self.changes.files().filter(|(path, change)| {
            !self.task.options.in_place && earlier.get(path) != Some(change)
        });
        self.side_effects.extend(discarded::side_effects(
            changed.map(|(path, _)| path),
            activity,
            folder,
        ));
        let names: Vec<_> = BRANDS.values().flat_map(|brand| &brand.project.settings).collect();
        let is_settings = |path: &Path| {
            path.ancestors().any(|folder| names.iter().any(|name| folder.ends_with(name)))
        };
        let unasked = self.changes.files().filter(|(path, change)| {
            self.task.options.policy < Policy::All
                && earlier.get(path) != Some(change)
                && !activity.edits.contains_key(&folder.join(path))
        });
        self.unapproved
            .extend(unasked.map(|(path, _)| path).filter(|path| is_settings(path)).map(Into::into));
    }

    async fn count_and_judge(&mut self) -> Result<Judgement> {
        (self.outcome.attempts, self.outcome.reply, self.outcome.verdict) =
            (self.outcome.attempts + 1, None, None);
        (self.save)(&self.outcome)?;
        self.judge().await
    }

    pub async fn judge(&mut self) -> Result<Judgement> {
        let Self { context, task, may_have_installed, .. } = *self;
        let mut judgement = Judge {
            context,
            task,
            workspace: self.workspace,
            changes: &self.changes,
            may_have_installed,
        }
        .judge()
        .await?;
        // Checks that passed before cannot show that the agent had got far enough.
        if self.outcome.is_half_done && judgement.verdict == Verdict::Passing {
            judgement.hold_back("The agent was cut off, so the work may be half done.".into());
            judgement.is_worth_retrying = true;
        }
        if let Some(error) = &self.interruption {
            judgement.is_worth_retrying &= !error.kind.is_limit();
            judgement.credit = None;
        }
        self.unapproved.retain(|path| self.changes.get(path).is_some());
        if !self.unapproved.is_empty() && judgement.verdict.is_applied() {
            judgement.hold_back(format!(
                "A command wrote settings that agents run: {}.",
                listed(&self.unapproved)
            ));
        }
        let lost = discarded::lost_work(
            task,
            &self.request(),
            &self.changes,
            &context.objects,
            &self.side_effects,
        );
        if !lost.is_empty() {
            judgement.hold_back(format!(
                "A command threw away your uncommitted work in {}, and applying this would too.",
                listed(lost)
            ));
        }
        if let Some(failed) =
            judgement.checks.iter().find(|check| !check.passed).filter(|_| !self.changes.is_empty())
        {
            context.progress.note(&format!("`{}` {}", failed.command, failed.ending));
        }
        let outcome = &mut self.outcome;
        (outcome.verdict, outcome.checks, outcome.notes) =
            (Some(judgement.verdict), judgement.checks.clone(), judgement.notes.clone());
        if judgement.verdict != Verdict::Failed {
            let was_resumed = |kind| {
                matches!(kind, Kind::Cancelled | Kind::NotVerified | Kind::Conflict)
                    && self.interruption.is_none()
            };
            outcome.cause.take_if(|cause| cause.kind == Kind::EmptyTurn || was_resumed(cause.kind));
        }
        outcome.history.resize(outcome.attempts.max(1) as usize - 1, Attempt::default());
        outcome.history.push(outcome.latest.clone());
        Ok(judgement)
    }

    fn credit(&self, is_good: Option<bool>) {
        let Some((agent, is_good)) = self.outcome.agent.as_deref().zip(is_good) else { return };
        let capability = crate::router::routing::capability_of(&self.task.task);
        Store::open(self.context.home)
            .and_then(|mut store| store.count_verdict(agent, capability, is_good))
            .unwrap_or_else(|error| tracing::warn!("{error}"));
    }
}

/// Puts the work into the outcome. It needs no git; only the patch does, and can be made later.
pub fn keep(context: &Context<'_>, harvest: &Harvest, outcome: &mut Outcome) -> Result<()> {
    let (objects, changes) = (&context.objects, &harvest.changes);
    let digest = objects
        .add_changes(changes)
        .map_err(|cause| Error::file("write in", &context.home.tasks(), cause))?;
    outcome.undelivered =
        harvest.undelivered.iter().map(|path| path.display().to_string()).collect();
    let uncertain = std::mem::take(&mut outcome.uncertain)
        .into_iter()
        .map(|own| own.0)
        .chain(harvest.uncertain.iter().cloned());
    outcome.uncertain = uncertain
        .filter(|path| changes.get(path).is_some())
        .collect::<BTreeSet<_>>()
        .into_iter()
        .map(AnyPath)
        .collect();
    if outcome.changes.replace(digest.clone()) != Some(digest) {
        let patch = super::patch::patch(changes, objects).ok();
        outcome.files = changes.files().map(|(path, _)| path.display().to_string()).collect();
        outcome.lines = patch.as_deref().map_or(0, super::patch::count_lines);
        outcome.patch = patch.and_then(|patch| objects.add(&patch[..]).ok());
    }
    Ok(())
}

impl Outcome {
    pub fn add(&mut self, spent: &Self) {
        self.tokens += spent.tokens;
        spent.cost.iter().for_each(|(currency, amount)| {
            *self.cost.entry(currency.clone()).or_default() += amount
        });
        // Ahead of its own, since the last is the one that goes on.
        let others: Vec<_> = spent
            .sessions
            .iter()
            .filter(|session| !self.sessions.contains(session))
            .cloned()
            .collect();
        self.sessions.splice(..0, others);
        self.sandbox = self.sandbox.or(spent.sandbox);
    }
}

/// The last paragraph if it asks something, with the choices that may follow it.
pub fn closing_question(report: &Report) -> Option<String> {
    let prose: String = report.text[report.closing_at..].split("```").step_by(2).collect();
    let paragraphs: Vec<_> =
        prose.split("\n\n").map(str::trim).filter(|own| !own.is_empty()).collect();
    let is_list =
        |own: &&&str| own.starts_with(['-', '*']) || own.starts_with(|c: char| c.is_ascii_digit());
    let start =
        paragraphs.len().saturating_sub(1 + paragraphs.iter().rev().take_while(is_list).count());
    let end = paragraphs[start..].join("\n\n");
    let asks = end.split_whitespace().any(|word| {
        word.trim_end_matches(['*', '"', ')']).ends_with('?')
            && word.contains(char::is_alphanumeric)
    });
    (asks || end.contains('？')).then(|| clip(&end, KEPT_WORDS))
}

/// The failures without their numbers, since times and addresses differ on every run.
fn symptoms(checks: &[Check]) -> String {
    checks.iter().flat_map(|check| check.output.chars()).filter(|c| !c.is_ascii_digit()).collect()
}

fn complaint(outcome: &Outcome) -> String {
    let failed = outcome.checks.iter().filter(|check| !check.passed);
    let failed =
        failed.map(|check| format!("`{}` {}:\n\n{}", check.command, check.ending, check.output));
    let undelivered = (!outcome.undelivered.is_empty()).then(|| {
        format!(
            "These are not part of the result, so the checks ran without your changes to them: {}.",
            listed(&outcome.undelivered)
        )
    });
    let parts = ["The task is not done yet. Go on with it.".into()]
        .into_iter()
        .chain(outcome.notes.clone())
        .chain(undelivered)
        .chain(failed);
    parts.collect::<Vec<_>>().join("\n\n")
}
