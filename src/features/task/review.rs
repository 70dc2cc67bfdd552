//! A second agent's judgement of a task's diff.

use super::Context;
use super::record::{Outcome, Review, Task};
use super::worker::{self, Prompt, able};
use super::workspace::{Side, Workspace};
use crate::base::changes::Changes;
use crate::base::clip::clip;
use crate::base::error::Result;

const REVIEWED_DIFF: usize = 200 << 10;
const KEPT_WORDS: usize = 8 << 10;

/// Once an agent has said anything, the review is that agent's: no other is asked, now or later.
pub async fn review(
    context: &Context<'_>,
    task: &Task,
    workspace: &mut Workspace,
    changes: &Changes,
    outcome: &mut Outcome,
) -> Result<Option<Review>> {
    let anyone = Task { options: super::Options::default(), ..task.clone() };
    let mut others = match &task.review {
        Some(earlier) => vec![earlier.agent.clone()],
        None => able(context.home, &anyone, "review this diff").unwrap_or_default(),
    };
    others.retain(|agent| {
        !outcome
            .history
            .iter()
            .chain([&outcome.latest])
            .any(|own| own.agent.as_ref() == Some(agent))
    });
    let diff = crate::base::secrets::hide(&String::from_utf8_lossy(&super::patch::patch(
        changes,
        &context.objects,
    )?));
    let earlier = task
        .review
        .as_ref()
        .map(|review| format!("\n\nYour review of an earlier version:\n{}", review.said));
    let request =
        [&task.task].into_iter().chain(&task.replies).cloned().collect::<Vec<_>>().join("\n\n");
    let prompt = format!(
        "Judge whether this diff does what the request asks, and nothing harmful. The files of this folder have it applied. \
         Change nothing. Begin your answer with the one word APPROVE or OBJECT, and then say why.{}\n\nThe diff:\n{}\n\nThe request:\n{request}",
        earlier.unwrap_or_default(),
        clip(&diff, REVIEWED_DIFF),
    );
    for agent in others {
        context.progress.note(&format!("{agent} reviews the change"));
        let (stage, mut spent) =
            (workspace.stage(context, task, changes, Side::Agent)?, Outcome::default());
        let report = worker::ask(
            context,
            task,
            &stage,
            Prompt::for_reading(&agent, prompt.clone()),
            &mut spent,
        )
        .await;
        spent.sessions.extend(report.session.clone());
        outcome.add(&spent);
        context.progress.go_on()?;
        if !report.text.trim().is_empty() {
            let is_whole = report.stop_reason.as_deref() == Some("end_turn");
            let (early, closing) = report.text.split_at(report.closing_at);
            let answer = if closing.trim().is_empty() { early } else { closing };
            let approves = is_whole && approves(answer) && !report.text.contains("OBJECT");
            return Ok(Some(Review {
                agent,
                approves,
                cause: super::attempts::shortfall(&report),
                said: clip(report.text.trim(), KEPT_WORDS),
            }));
        }
    }
    Ok(None)
}

/// The word has to come first, stand by itself, and carry no condition.
fn approves(answer: &str) -> bool {
    const RESERVATIONS: [&str; 12] = [
        "but", "if", "only", "once", "after", "provided", "unless", "except", "not", "cannot",
        "pending", "however",
    ];
    let answer = answer.trim_start_matches(|c: char| c.is_whitespace() || "*#_`".contains(c));
    let (word, rest) =
        answer.split_at(answer.find(|c: char| !c.is_alphabetic()).unwrap_or(answer.len()));
    let rest = rest.trim_start_matches([' ', '*', '_', '`']);
    let stands_alone =
        rest.is_empty() || rest.starts_with(['\n', '\r', '.', ':', ',', '!', '-', '—', '–', '。']);
    let reason = rest.trim_start_matches(|c: char| !c.is_alphanumeric()).to_lowercase();
    let next = reason.split(|c: char| !c.is_alphabetic()).next().unwrap_or_default();
    let is_taken_back = ["cannot approve", "can't approve", "not approve", "don't approve"]
        .iter()
        .any(|own| reason.contains(own));
    ["APPROVE", "APPROVED"].contains(&&*word.to_uppercase())
        && stands_alone
        && !is_taken_back
        && !(RESERVATIONS.contains(&next) && !rest.starts_with(['\n', '.'])
            || ["but", "however"].contains(&next))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_plain_approval_counts() {
        for text in [
            "APPROVE",
            "**APPROVE**\n\nOnly the parser changes.",
            "Approve: it is right.",
            "APPROVE — no issue",
        ] {
            assert!(super::approves(text), "{text}");
        }
        for text in [
            "I cannot APPROVE this",
            "APPROVE? No.",
            "APPROVE is out of the question",
            "APPROVE, if the key goes",
            "APPROVE. But it drops the table",
            "> APPROVE",
            "DISAPPROVE",
            "",
        ] {
            assert!(!super::approves(text), "{text}");
        }
    }
}
