//! A transcript's entries, as the API gives them.

use serde_json::{Value, json};

use crate::acp::Raw;
use crate::base::clip::clip;
use crate::router::journal::{Entry, Step, TurnRecord};
use crate::store::Batch;
use crate::ui::transcript::{Item, Reader};

/// For each text. `tower session export` has the whole.
const TEXT_LIMIT: usize = 256 << 10;
const OUTPUT_LIMIT: usize = 8 << 10;

pub fn of(session: &str, batch: &Batch) -> Value {
    let mut reader = Reader::default();
    let is_own =
        |entry: &Entry<'_>| !matches!(entry, Entry::Update(update) if !update.session.is(session));
    let entries = Entry::all(&batch.text).filter(is_own);
    let items = entries.filter_map(|entry| Some(to_json(reader.entry(&entry)?, &entry)));
    json!({"key": batch.key, "items": items.collect::<Value>()})
}

/// The page joins the items of several batches, so each keeps its ids from `entry`.
fn to_json(item: Item, entry: &Entry<'_>) -> Value {
    let message = if let Entry::Text { message, .. } = entry { *message } else { None };
    match item {
        Item::Prompt { text, .. } => {
            let time = if let Entry::Prompt { time, .. } = entry { *time } else { 0 };
            json!({"type": "prompt", "text": clip(&text, TEXT_LIMIT), "time": crate::base::text::time(time.saturating_mul(1000))})
        }
        Item::Agent(name) => {
            let reason =
                if let Entry::Agent { reason, .. } = entry { json!(reason) } else { Value::Null };
            json!({"type": "agent", "name": name, "text": reason})
        }
        Item::Note(text) => json!({"type": "note", "text": text}),
        Item::Text { text, .. } => {
            json!({"type": "text", "id": message, "text": clip(&text, TEXT_LIMIT)})
        }
        Item::Thought(text) => {
            json!({"type": "thought", "id": message, "text": clip(&text, TEXT_LIMIT)})
        }
        Item::End(end) => {
            json!({"type": "end", "status": end.stop_reason, "text": end.error.as_ref().map(ToString::to_string)})
        }
        Item::Plan(steps) => {
            let steps: String = steps
                .iter()
                .map(|(status, step)| format!("[{}] {step}\n", status.word()))
                .collect();
            json!({"type": "plan", "text": clip(&steps, OUTPUT_LIMIT)})
        }
        Item::Tool { id, tool, .. } => {
            let mut turn = TurnRecord::begin(0, 0, Raw::trusted("[]"), TEXT_LIMIT);
            turn.take(entry);
            let output = if let Some(Step::Tool { output, .. }) = turn.steps.pop_front() {
                json!(output)
            } else {
                Value::Null
            };
            let status = if let Entry::Update(update) = entry {
                update.body().get("status").and_then(Raw::text)
            } else {
                None
            };
            let name = (!tool.title.is_empty()).then(|| tool.describe());
            json!({"type": "tool", "id": id, "name": name, "status": status, "text": output})
        }
    }
}
