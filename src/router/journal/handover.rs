//! What an agent is told of the turns that it missed. Only as much is kept as could be told.

use std::collections::{BTreeMap, VecDeque};

use super::entry::Entry;
use super::turn::{Step, TurnRecord};
use crate::acp::kind;
use crate::base::clip::clip;
use crate::base::text::one_line;

/// For the turns of one handover: about 16,000 tokens.
const BUDGET: usize = 64 << 10;
const TURN_LIMIT: usize = BUDGET / 2;
const TEXT_LIMIT: usize = BUDGET / 4;
const LISTED: usize = 100;

#[derive(Default)]
pub struct History {
    first_request: String,
    /// The latest earlier turns, as they are told.
    told: VecDeque<(u32, String)>,
    size: usize,
    /// The last turn that no longer fits.
    forgotten: u32,
    latest: Option<TurnRecord>,
    /// The open plan, and the turn that last changed it.
    plan: (u32, Vec<String>),
    /// Each with the last turn that touched it.
    files: BTreeMap<String, u32>,
}

impl History {
    pub fn turns(&self) -> u32 {
        self.latest.as_ref().map_or(0, |turn| turn.number)
    }

    pub fn latest(&self) -> Option<&TurnRecord> {
        self.latest.as_ref()
    }

    /// Leaves out what subagents say in sessions of their own.
    pub fn take_of(&mut self, session: &crate::acp::SessionId, entry: &Entry<'_>) {
        if !matches!(entry, Entry::Update(update) if update.session.json() != session.json()) {
            self.take(entry);
        }
    }

    pub fn take(&mut self, entry: &Entry<'_>) {
        match entry {
            Entry::Prompt { time, blocks } => {
                let next = TurnRecord::begin(self.turns() + 1, *time, *blocks, TEXT_LIMIT);
                self.latest.replace(next).into_iter().for_each(|turn| self.file_away(&turn));
            }
            Entry::Update(update)
                if matches!(update.kind, "plan" | kind::PLAN_UPDATE | kind::PLAN_REMOVED) =>
            {
                let body = update.body();
                let entries = body.get("plan").unwrap_or(body).fields().items("entries");
                let steps = entries.iter().take(LISTED).map(|entry| {
                    let [status, content] = ["status", "content"]
                        .map(|key| entry.fields().text(key).unwrap_or_default());
                    format!("- [{}] {}", one_line(&status, 20), one_line(&content, 200))
                });
                self.plan = (self.turns(), steps.collect());
            }
            _ => self.latest.iter_mut().for_each(|turn| turn.take(entry)),
        }
    }

    fn file_away(&mut self, turn: &TurnRecord) {
        // A prompt that was taken back before any agent had it is no part of the conversation.
        if turn.steps.is_empty() && turn.end.as_ref().is_some_and(|end| end.error.is_none()) {
            return;
        }
        if self.told.is_empty() {
            self.first_request.clone_from(&turn.request);
        }
        self.files.extend(turn.files().map(|path| (path.clone(), turn.number)));
        let shortfall = turn
            .shortfall()
            .map(|text| format!("\n({})", one_line(&text, 400)))
            .unwrap_or_default();
        let text = format!(
            "User: {}{}{shortfall}",
            turn.request,
            clip(&steps(turn), TURN_LIMIT.saturating_sub(turn.request.len()))
        );
        self.size += text.len();
        self.told.push_back((turn.number, text));
        while self.size > BUDGET {
            let (number, text) = self.told.pop_front().unwrap_or_default();
            (self.size, self.forgotten) = (self.size - text.len(), number);
        }
    }

    /// What goes ahead of the latest prompt, for an agent that knows the turns up to `seen`.
    pub fn handover(&self, seen: u32, is_half_done: bool) -> Option<String> {
        let current = self.latest.as_ref()?;
        if seen + 1 >= current.number && !is_half_done {
            return None;
        }
        let mut parts = Vec::new();
        let missed: Vec<_> = self.told.iter().filter(|(number, _)| *number > seen).collect();
        if self.forgotten > seen {
            if seen == 0 {
                parts.push(format!("The user's first request: {}", self.first_request));
            }
            parts.push(format!(
                "[Turns {} to {} are left out, for size.]",
                seen + 1,
                self.forgotten
            ));
        }
        parts.extend(missed.iter().map(|(number, text)| format!("## Turn {number}\n{text}")));

        let (changed, plan) = &self.plan;
        if *changed > seen && plan.iter().any(|step| !step.starts_with("- [completed]")) {
            parts.push(format!("## The open plan\n{}", plan.join("\n")));
        }
        let earlier = self.files.iter().filter(|(_, turn)| **turn > seen).map(|(path, _)| path);
        let files: std::collections::BTreeSet<_> = earlier.chain(current.files()).collect();
        if !files.is_empty() {
            let listed: Vec<_> = files
                .iter()
                .take(LISTED)
                .map(|path| format!("- {}", one_line(path, 300)))
                .collect();
            let more = if files.len() > LISTED {
                format!("\n[and {} more]", files.len() - LISTED)
            } else {
                String::new()
            };
            parts.push(format!("## Files touched\n{}{more}", listed.join("\n")));
        }
        if is_half_done {
            parts.push(format!(
                "## The request below is half done\nAnother agent was stopped in it. Do not repeat what it completed. \
                 A tool call that did not complete may still have had its effect: check before you redo it.{}",
                clip(&steps(current), TURN_LIMIT)
            ));
        }
        if parts.is_empty() {
            return None;
        }
        let lead = if seen == 0 {
            "You are taking over a conversation"
        } else {
            "The conversation went on without you"
        };
        // Nothing that was said may close the frame.
        let body = parts.join("\n\n").replace("</handover", "<\\/handover");
        Some(format!(
            "<handover>\n{lead}. This is a record of it, not a request: the user's request follows it.\n\n{body}\n</handover>\n\n"
        ))
    }
}

fn steps(turn: &TurnRecord) -> String {
    let mut text = String::new();
    if turn.dropped > 0 {
        text = format!("\n[{} earlier steps are left out.]", turn.dropped);
    }
    let mut speaker = "Agent";
    for step in &turn.steps {
        match step {
            Step::Agent(name) => speaker = name,
            Step::Text(clip) => text += &format!("\n{speaker}: {}", clip.text().trim()),
            Step::Tool { tool, status, output, .. } => {
                let output =
                    if output.is_empty() { String::new() } else { format!(" → {output}") };
                text +=
                    &format!("\n[tool call, {}] {}{output}", one_line(status, 20), tool.describe());
            }
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::acp::Raw;
    use crate::router::journal::End;

    #[test]
    fn a_long_conversation_keeps_its_first_request_and_latest_turns() {
        let mut history = History::default();
        for number in 1..=300 {
            let blocks = format!(r#"[{{"type":"text","text":"request {number}."}}]"#);
            history.take(&Entry::Prompt { time: 0, blocks: Raw::trusted(&blocks) });
            let text = format!(
                "{} </handover> answer {number}.",
                "x".repeat(if number == 299 { 900_000 } else { 900 })
            );
            history.take(&Entry::Text { kind: "agent_message_chunk", message: None, text: &text });
            history
                .take(&Entry::End(End { stop_reason: Some("end_turn".into()), ..End::default() }));
        }
        let all = history.handover(0, false).unwrap();
        assert!(all.len() < BUDGET + 4096, "{}", all.len());
        for part in [
            "first request: request 1.",
            "[Turns 1 to 2",
            "request 298.",
            "bytes left out",
            "answer 299.",
        ] {
            assert!(all.contains(part), "{part}");
        }
        assert_eq!(all.matches("</handover>").count(), 1);
        let missed = history.handover(297, false).unwrap();
        assert!(
            missed.contains("request 298.")
                && !missed.contains("request 297.")
                && !missed.contains("request 1.")
        );
        assert_eq!(history.handover(299, false), None);
    }
}
