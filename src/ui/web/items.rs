//! A transcript's entries, as the API gives them.

use serde_json::{Value, json};

use crate::acp::{Raw, kind};
use crate::base::clip::clip;
use crate::router::journal::{Entry, Step, TurnRecord};
use crate::store::Batch;

/// For each text. `tower session export` has the whole.
const TEXT_LIMIT: usize = 256 << 10;
const OUTPUT_LIMIT: usize = 8 << 10;

pub fn of(session: &str, batch: &Batch) -> Value {
    let entries = Entry::all(&batch.text);
    json!({"key": batch.key, "items": entries.filter_map(|entry| item(session, &entry)).collect::<Value>()})
}

fn item(session: &str, entry: &Entry<'_>) -> Option<Value> {
    Some(match entry {
        Entry::Prompt { time, blocks } => {
            let text = TurnRecord::begin(0, *time, *blocks, TEXT_LIMIT).request;
            json!({"type": "prompt", "text": text, "time": crate::base::text::time(time.saturating_mul(1000))})
        }
        Entry::Agent { name, reason } => json!({"type": "agent", "name": name, "text": reason}),
        Entry::Note(text) => json!({"type": "note", "text": text}),
        Entry::Text { kind, message, text } => {
            let text = clip(&Raw::trusted(&format!("\"{text}\"")).text()?, TEXT_LIMIT);
            json!({"type": if *kind == kind::AGENT_THOUGHT_CHUNK { "thought" } else { "text" }, "id": message, "text": text})
        }
        Entry::End(end) => {
            json!({"type": "end", "status": end.stop_reason, "text": end.error.as_ref().map(ToString::to_string)})
        }
        Entry::Update(update) if !update.session.is(session) => return None,
        Entry::Update(update) if update.kind == "plan" => {
            let step = |step: Raw<'_>| {
                let [status, content] =
                    ["status", "content"].map(|key| step.fields().text(key).unwrap_or_default());
                format!("[{status}] {content}\n")
            };
            let steps: String =
                update.body().fields().items("entries").into_iter().map(step).collect();
            json!({"type": "plan", "text": clip(&steps, OUTPUT_LIMIT)})
        }
        Entry::Update(update) => {
            let mut turn = TurnRecord::begin(0, 0, Raw::trusted("[]"), TEXT_LIMIT);
            turn.take(entry);
            let Some(Step::Tool { id, tool, output, .. }) = turn.steps.pop_front() else {
                return None;
            };
            let name = (!tool.title.is_empty()).then(|| tool.describe());
            json!({"type": "tool", "id": id, "name": name, "status": update.body().get("status").and_then(Raw::text), "text": output})
        }
    })
}
