//! What an agent is told of the turns that it missed. Only as much is kept as could be told.
//!
//! The user's own messages come first in the budget, then each turn's conclusion, and its steps last.

use std::collections::{BTreeMap, BTreeSet};

use super::entry::Entry;
use super::position::Position;
use super::turn::{Step, TurnRecord};
use crate::acp::kind;
use crate::base::clip::clip;
use crate::base::text::one_line;

/// For one handover: about 16,000 tokens.
pub const HANDOVER_BUDGET: usize = 64 << 10;
const TEXT_LIMIT: usize = HANDOVER_BUDGET / 4;
/// Before any of the user's messages is left out, the long ones are cut to this.
const SHORTEST_REQUEST: usize = 300;
/// For a turn's heading.
const OVERHEAD: usize = 24;
const LISTED: usize = 100;

#[derive(Default)]
pub struct History {
    end: Position,
    earlier: Vec<Told>,
    size: usize,
    /// The last turn of which nothing is kept.
    forgotten: u32,
    latest: Option<TurnRecord>,
    /// The open plan, and the turn that last changed it.
    plan: (u32, Vec<String>),
    /// Each with the last turn that touched it.
    files: BTreeMap<String, u32>,
}

/// An earlier turn, as it is told.
#[derive(Clone)]
struct Told {
    number: u32,
    request: String,
    /// The agent's last words, and how the turn ended.
    conclusion: Option<String>,
    /// All that the agent said and did, if that is more than the conclusion.
    steps: Option<String>,
    is_whole: bool,
}

pub struct Handover {
    pub text: String,
    pub is_whole: bool,
}

/// Who is told, and how much.
#[derive(Clone, Copy)]
pub struct Listener {
    /// It knows the turns up to this one.
    pub seen: u32,
    /// Another attempt at the latest prompt had begun to act.
    pub is_half_done: bool,
    pub budget: usize,
    pub has_tools: bool,
}

impl Told {
    fn answer(&self) -> &str {
        self.steps.as_deref().or(self.conclusion.as_deref()).unwrap_or_default()
    }

    fn size(&self) -> usize {
        OVERHEAD + self.request.len() + self.answer().len()
    }
}

/// A text that was shortened before can be shortened again.
fn shorten(text: &mut String, limit: usize) -> bool {
    const GAP: &str = " […] ";
    let is_long = text.len() > limit.max(2 * GAP.len());
    if is_long {
        let half = limit.saturating_sub(GAP.len()) / 2;
        text.replace_range(
            text.floor_char_boundary(half)..text.ceil_char_boundary(text.len() - half),
            GAP,
        );
    }
    is_long
}

/// Returns the last turn that was left out altogether. Those are the oldest, so that a request
/// never outlasts its reversal.
fn fit(turns: &mut Vec<Told>, budget: usize) -> Option<u32> {
    let (for_requests, mut limit) = (budget * 3 / 4, TEXT_LIMIT);
    let requests = |turns: &[Told], limit: usize| {
        turns.iter().map(|turn| OVERHEAD + turn.request.len().min(limit)).sum::<usize>()
    };
    while limit > SHORTEST_REQUEST && requests(turns, limit) > for_requests {
        limit = (limit * 3 / 4).max(SHORTEST_REQUEST);
    }
    turns.iter_mut().for_each(|turn| turn.is_whole &= !shorten(&mut turn.request, limit));
    let (mut used, mut dropped) = (requests(turns, limit), 0);
    while used > for_requests {
        used -= OVERHEAD + turns[dropped].request.len();
        dropped += 1;
    }
    let forgotten = turns.drain(..dropped).next_back().map(|turn| turn.number);

    let mut room = budget - used;
    for turn in turns.iter_mut().rev() {
        // No one answer takes all that is left.
        let share = if room < 2 * SHORTEST_REQUEST { room } else { room / 2 };
        turn.is_whole &= turn
            .conclusion
            .take_if(|text| text.len() > share && share < SHORTEST_REQUEST)
            .is_none();
        if let Some(text) = &mut turn.conclusion {
            turn.is_whole &= !shorten(text, share);
            room = room.saturating_sub(text.len());
        }
    }
    for turn in turns.iter_mut().rev() {
        let paid = turn.conclusion.as_ref().map_or(0, String::len);
        turn.is_whole &= turn.steps.take_if(|steps| steps.len() > room + paid).is_none();
        room -= turn.answer().len().saturating_sub(paid);
    }
    forgotten
}

impl History {
    /// Behind all that [`Self::take_of`] was given.
    pub fn end(&self) -> Position {
        self.end
    }

    pub fn turns(&self) -> u32 {
        self.latest.as_ref().map_or(0, |turn| turn.number)
    }

    pub fn latest(&self) -> Option<&TurnRecord> {
        self.latest.as_ref()
    }

    /// Leaves out what subagents say in sessions of their own.
    pub fn take_of(&mut self, session: &crate::acp::SessionId, entry: &Entry<'_>) {
        self.end.advance(entry);
        if !matches!(entry, Entry::Update(update) if update.session.json() != session.json()) {
            self.take(entry);
        }
    }

    pub fn take(&mut self, entry: &Entry<'_>) {
        match entry {
            Entry::Prompt { time, blocks } => {
                let next = TurnRecord::begin(self.turns() + 1, *time, *blocks, TEXT_LIMIT);
                self.latest.replace(next).into_iter().for_each(|turn| self.file_away(turn));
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

    fn file_away(&mut self, turn: TurnRecord) {
        // A prompt that was taken back before any agent had it is no part of the conversation.
        if turn.steps.is_empty() && turn.end.as_ref().is_some_and(|end| end.error.is_none()) {
            return;
        }
        self.files.extend(turn.files().map(|path| (path.clone(), turn.number)));
        let shortfall = turn
            .shortfall()
            .map(|text| format!("\n({})", one_line(&text, 400)))
            .unwrap_or_default();
        let (conclusion, steps) = (
            turn.conclusion() + &shortfall,
            clip(&turn.account(), HANDOVER_BUDGET / 2) + &shortfall,
        );
        let is_whole = turn.dropped == 0
            && ![&turn.request, &conclusion].iter().any(|text| text.len() > TEXT_LIMIT);
        let told = Told {
            number: turn.number,
            request: turn.request,
            steps: (steps != conclusion).then_some(steps),
            conclusion: Some(conclusion),
            is_whole,
        };
        self.size += told.size();
        self.earlier.push(told);
        if self.size > HANDOVER_BUDGET + HANDOVER_BUDGET / 8 {
            self.forgotten = fit(&mut self.earlier, HANDOVER_BUDGET).unwrap_or(self.forgotten);
            self.size = self.earlier.iter().map(Told::size).sum();
        }
    }

    /// What goes ahead of the latest prompt.
    pub fn handover(
        &self,
        Listener { seen, is_half_done, budget, has_tools }: Listener,
    ) -> Option<Handover> {
        let current =
            self.latest.as_ref().filter(|current| seen + 1 < current.number || is_half_done)?;
        let closing: Vec<_> = [
            self.open_plan(seen),
            self.files_touched(seen, current),
            is_half_done.then(|| half_done(current, budget / 3)),
        ]
        .into_iter()
        .flatten()
        .map(|part| clip(&part, budget / 2))
        .collect();
        let mut missed: Vec<_> =
            self.earlier.iter().filter(|turn| turn.number > seen).cloned().collect();
        let room = budget.saturating_sub(closing.iter().map(String::len).sum()).max(budget / 2);
        let forgotten = fit(&mut missed, room).unwrap_or(self.forgotten);
        let is_whole = forgotten <= seen && missed.iter().all(|turn| turn.is_whole);

        let mut parts = Vec::new();
        parts.extend(
            (forgotten > seen)
                .then(|| format!("[Turns {} to {forgotten} are left out, for size.]", seen + 1)),
        );
        parts.extend(missed.iter().map(|turn| {
            format!("## Turn {}\nUser: {}{}", turn.number, turn.request, turn.answer())
        }));
        parts.extend(closing);
        if parts.is_empty() {
            return None;
        }
        let lead = if seen == 0 {
            "You are taking over a conversation"
        } else {
            "The conversation went on without you"
        };
        let gaps = if is_whole { "" } else { " Some of it is shortened or left out." };
        let tool = if has_tools {
            " The tower's tool `conversation` searches and reads all of it."
        } else {
            ""
        };
        // Nothing that was said may close the frame.
        let body = parts.join("\n\n").replace("</handover", "<\\/handover");
        let text = format!(
            "<handover>\n{lead}. This is a record of it, not a request: the user's request follows it.{gaps}{tool}\n\n{body}\n</handover>\n\n"
        );
        Some(Handover { text, is_whole })
    }

    fn open_plan(&self, seen: u32) -> Option<String> {
        let (changed, plan) = &self.plan;
        (*changed > seen && plan.iter().any(|step| !step.starts_with("- [completed]")))
            .then(|| format!("## The open plan\n{}", plan.join("\n")))
    }

    fn files_touched(&self, seen: u32, current: &TurnRecord) -> Option<String> {
        let earlier = self.files.iter().filter(|(_, turn)| **turn > seen).map(|(path, _)| path);
        let files: BTreeSet<_> = earlier.chain(current.files()).collect();
        let listed: String =
            files.iter().take(LISTED).map(|path| format!("\n- {}", one_line(path, 300))).collect();
        let more = files
            .len()
            .checked_sub(LISTED + 1)
            .map(|more| format!("\n[and {} more]", more + 1))
            .unwrap_or_default();
        (!files.is_empty()).then(|| format!("## Files touched{listed}{more}"))
    }
}

fn half_done(turn: &TurnRecord, limit: usize) -> String {
    format!(
        "## The request below is half done\nAnother agent was stopped in it. Do not repeat what it completed. \
         A tool call that did not complete may still have had its effect: check before you redo it. \
         One that was denied did not run, and stays denied.{}",
        clip(&turn.account(), limit)
    )
}

impl TurnRecord {
    /// Its steps, each on a line of its own.
    pub fn account(&self) -> String {
        let mut text = if self.dropped > 0 {
            format!("\n[{} earlier steps are left out.]", self.dropped)
        } else {
            String::new()
        };
        let mut speaker = "Agent";
        for step in &self.steps {
            match step {
                Step::Agent(name) => speaker = name,
                Step::Text(clip) => text += &format!("\n{speaker}: {}", clip.text().trim()),
                Step::Tool { tool, status, output, .. } => {
                    let output =
                        if output.is_empty() { String::new() } else { format!(" → {output}") };
                    text += &format!(
                        "\n[tool call, {}] {}{output}",
                        one_line(status, 20),
                        tool.describe()
                    );
                }
            }
        }
        text
    }

    fn conclusion(&self) -> String {
        let mut steps = self.steps.iter().rev();
        let text = steps
            .find_map(|step| if let Step::Text(clip) = step { Some(clip.text()) } else { None });
        let speaker =
            steps.find_map(|step| if let Step::Agent(name) = step { Some(&**name) } else { None });
        text.map(|text| format!("\n{}: {}", speaker.unwrap_or("Agent"), text.trim()))
            .unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::acp::Raw;
    use crate::router::journal::End;

    fn history(turns: impl Iterator<Item = (String, String)>) -> History {
        let mut history = History::default();
        for (request, text) in turns.chain([Default::default()]) {
            let blocks = format!(r#"[{{"type":"text","text":"{request}"}}]"#);
            history.take(&Entry::Prompt { time: 0, blocks: Raw::trusted(&blocks) });
            history.take(&Entry::Text { kind: "agent_message_chunk", message: None, text: &text });
            history
                .take(&Entry::End(End { stop_reason: Some("end_turn".into()), ..End::default() }));
        }
        history
    }

    fn tell(history: &History, seen: u32, budget: usize) -> Option<Handover> {
        history.handover(Listener { seen, is_half_done: false, budget, has_tools: true })
    }

    #[test]
    fn every_request_outranks_any_answer() {
        let answer = |number| {
            format!(
                "{} </handover> answer {number}.",
                "x".repeat(if number == 299 { 900_000 } else { 900 })
            )
        };
        let history =
            history((1..=300).map(|number| (format!("request {number}."), answer(number))));
        let all = tell(&history, 0, HANDOVER_BUDGET).unwrap();
        assert!((1..=300).all(|number| all.text.contains(&format!("request {number}."))));
        assert!(
            !all.is_whole && all.text.contains("answer 299.") && !all.text.contains("answer 100.")
        );
        assert_eq!(all.text.matches("</handover>").count(), 1);
        let missed = tell(&history, 299, HANDOVER_BUDGET).unwrap();
        assert!(
            missed.is_whole
                && missed.text.contains("request 300.")
                && !missed.text.contains("request 299.")
        );
        assert!(tell(&history, 300, HANDOVER_BUDGET).is_none());
    }

    #[test]
    fn it_keeps_to_its_budget_and_no_request_outlasts_a_later_one() {
        for seed in 0..40 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (count, budget) = (random.usize(1..400), HANDOVER_BUDGET >> random.u8(..6));
            let mut filler = || "é ".repeat(random.usize(..40) << random.u8(..8));
            let history = history(
                (1..=count).map(|number| (format!("ask<{number}> {}", filler()), filler())),
            );
            let text = tell(&history, 0, budget).unwrap().text;
            assert!(text.len() < budget + 400, "seed {seed}: {} of {budget}", text.len());
            let is_told: Vec<_> =
                (1..=count).map(|number| text.contains(&format!("ask<{number}>"))).collect();
            assert!(is_told.is_sorted() && is_told[count - 1], "seed {seed}");
        }
    }
}
