//! A whole session as Markdown or JSON, for `tower session show` and `export`.

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::output::Output;
use crate::base::error::Result;
use crate::base::home::Home;
use crate::base::presence;
use crate::base::text::one_line;
use crate::router::journal::{End, Entry, Step, TurnRecord};
use crate::store::{Queued, Store};
use crate::ui::overview::SessionRow as Row;

pub struct Transcript {
    session: Row,
    entries: Vec<String>,
    queued: Vec<Queued>,
}

/// With the prompt's blocks and the updates as they were, so that nothing is lost in an export.
struct Turn<'a> {
    record: TurnRecord,
    blocks: &'a str,
    updates: Vec<String>,
}

#[derive(Serialize)]
struct TurnJson<'a> {
    #[serde(flatten)]
    digest: Value,
    blocks: Option<&'a RawValue>,
    updates: Vec<&'a RawValue>,
}

impl Transcript {
    pub fn load(home: &Home, store: &mut Store, id: &str) -> Result<Self> {
        let (loaded, queued) = (store.load(id)?, store.queued(Some(id))?);
        Ok(Self {
            session: Row::of(loaded.session, &presence::all(home)),
            entries: loaded.entries,
            queued,
        })
    }

    pub fn print(&self, output: &mut Output) -> Result<()> {
        #[derive(Serialize)]
        struct Document<'a> {
            #[serde(flatten)]
            session: &'a Row,
            transcript: Vec<TurnJson<'a>>,
            queued: &'a [Queued],
        }
        let turns = self.turns(output.json);
        let transcript =
            turns.iter().filter(|_| output.json).map(|turn| self.json(turn, turns.len())).collect();
        output
            .result(&Document { session: &self.session, transcript, queued: &self.queued }, || {
                self.markdown(&turns)
            })
    }

    fn turns(&self, with_updates: bool) -> Vec<Turn<'_>> {
        let mut turns: Vec<Turn<'_>> = Vec::new();
        for entry in Entry::all(&self.entries) {
            if let Entry::Prompt { time, blocks } = entry {
                let record = TurnRecord::begin(turns.len() as u32 + 1, time, blocks, usize::MAX);
                turns.push(Turn { record, blocks: blocks.json(), updates: Vec::new() });
            } else if let Some(turn) = turns.last_mut() {
                if !matches!(&entry, Entry::Update(update) if !update.session.is(&self.session.id))
                {
                    turn.record.take(&entry);
                }
                turn.updates.extend(with_updates.then(|| entry.update_json()).flatten());
            }
        }
        turns
    }

    fn is_running(&self, turn: &TurnRecord, count: usize) -> bool {
        turn.end.is_none() && turn.number as usize == count && self.session.state == "running"
    }

    fn json<'a>(&self, turn: &'a Turn<'_>, count: usize) -> TurnJson<'a> {
        let record = &turn.record;
        let (mut agent, mut texts, mut tools, mut notes) =
            (None, Vec::new(), Vec::new(), Vec::new());
        for step in &record.steps {
            match step {
                Step::Agent(name) => (agent, texts) = (Some(name), Vec::new()),
                Step::Text(clip) => texts.push(clip.text()),
                Step::Tool { tool, status, output, .. } => {
                    tools.push(json!({"title": tool.title, "kind": tool.kind, "paths": tool.paths, "status": status, "output": output}))
                }
                Step::Note(text) => notes.push(text),
            }
        }
        let End { stop_reason, error, usage } = record.end.clone().unwrap_or_default();
        let digest = json!({
            "started": crate::base::text::time(record.time.saturating_mul(1000)), "prompt": record.request, "agent": agent,
            "text": texts.join("\n\n"), "tools": tools, "notes": notes, "stop_reason": stop_reason, "error": error,
            "cut_off": record.end.is_none() && !self.is_running(record, count), "usage": usage,
        });
        let raw = |json: &'a str| serde_json::from_str(json).ok();
        TurnJson {
            digest,
            blocks: raw(turn.blocks),
            updates: turn.updates.iter().filter_map(|update| raw(update)).collect(),
        }
    }

    fn markdown(&self, turns: &[Turn<'_>]) -> String {
        let Row { id, name, title, cwd, created, state, .. } = &self.session;
        let mut parts = vec![format!("# {}", title.as_ref().or(name.as_ref()).unwrap_or(id))];
        let facts = [
            format!("Session {id}"),
            format!("in {cwd}"),
            format!("begun {created}"),
            state.replace('_', " "),
            self.session.usage(),
        ];
        parts
            .push(facts.into_iter().filter(|fact| !fact.is_empty()).collect::<Vec<_>>().join(", "));
        for Turn { record, .. } in turns {
            parts.push(format!("## You\n\n{}", record.request.trim_end()));
            parts.extend(record.steps.iter().map(|step| match step {
                Step::Agent(name) => format!("## {name}"),
                Step::Text(clip) => clip.text().trim_matches('\n').into(),
                Step::Tool { tool, status, .. } => {
                    format!("- {} ({})", tool.describe(), one_line(status, 20))
                }
                Step::Note(text) => format!("> Tower: {text}"),
            }));
            let end = if self.is_running(record, turns.len()) {
                Some("This turn is running.".into())
            } else {
                record.shortfall()
            };
            parts.extend(end.map(|text| format!("> Tower: {text}")));
        }
        for Queued { prompt, error, .. } in &self.queued {
            let fate = error.as_ref().map_or("It is not done yet.".into(), |error| {
                format!("It did not go through: {error}")
            });
            parts.push(format!("## Queued\n\n{prompt}\n\n> Tower: {fate}"));
        }
        parts.join("\n\n")
    }
}
