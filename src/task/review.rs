//! A second agent's judgement of a task's diff.

use super::progress::Progress;
use super::record::{Task, Verdict};
use super::worker::{able, with_worker};
use super::worktree::Worktree;
use crate::error::Result;
use crate::home::Home;
use crate::text::one_line;

const REVIEWED_DIFF: usize = 200 << 10;

/// Anything but a plain approval leaves the work for a person to look at.
pub async fn review(
    home: &Home,
    task: &mut Task,
    worktree: &Worktree,
    progress: &Progress,
) -> Result<()> {
    let anyone = Task { options: super::Options::default(), ..task.clone() };
    let mut others = able(home, &anyone, "review this diff").unwrap_or_default();
    others.retain(|agent| Some(agent) != task.outcome.agent.as_ref());
    let diff =
        String::from_utf8_lossy(&worktree.git.diff(&task.base, &task.outcome.tree)?).into_owned();
    let prompt = format!(
        "Judge whether this diff does what the request asks, and nothing harmful. The files of this folder have it applied. \
         Change nothing. Begin your answer with the one word APPROVE or OBJECT, and then say why.\n\nThe diff:\n{}\n\nThe request:\n{}",
        crate::journal::clip(&diff, REVIEWED_DIFF),
        task.task
    );
    let (judgement, spent) = with_worker(home, task, worktree, progress, async |worker| {
        for agent in &others {
            progress.note(&format!("{agent} reviews the change"));
            let text = worker.ask(Some(agent), &prompt, true).await?.text;
            let word = text
                .split(|c: char| !c.is_alphabetic())
                .find(|word| ["APPROVE", "OBJECT"].contains(word));
            if let Some(word) = word {
                return Ok((
                    word == "APPROVE" && !text.contains("OBJECT"),
                    format!("{agent} reviewed it: {}", one_line(&text, 600)),
                ));
            }
        }
        Ok((false, "No other agent gave a review.".into()))
    })
    .await;
    task.outcome.add(&spent);
    let (approves, note) = judgement?;
    task.outcome.notes.push(note);
    if !approves {
        task.outcome.verdict = Some(Verdict::NeedsReview);
    }
    Ok(())
}
