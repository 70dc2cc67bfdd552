//! A transcript's entries and the waiting questions, as the API gives them.

use serde_json::{Value, json};

use crate::acp::{Object, Raw, kind, typed};
use crate::base::clip::{clip, is_clipped};
use crate::base::text::sanitize;
use crate::client::approvals::Question;
use crate::router::journal::{Entry, ToolOutput, tool_output};
use crate::store::Batch;
use crate::ui::transcript::content::{Change, Content};
use crate::ui::transcript::{Item, Reader, question};

/// For a prompt and for a tool's output. `tower session export` has the whole.
const TEXT_LIMIT: usize = 256 << 10;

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
    let update = if let Entry::Update(update) = entry { Some(update) } else { None };
    let body = update.map(|update| update.body().fields()).unwrap_or_default();
    let is_attachment = update
        .is_some_and(|update| update.kind == kind::AGENT_MESSAGE_CHUNK && update.text.is_none());
    match (item, entry) {
        (Item::Prompt { text, .. }, Entry::Prompt { time, blocks }) => {
            let blocks = typed(*blocks);
            let images = blocks
                .map(|block| Content::of_block(&block.fields()))
                .filter(|content| matches!(content, Content::Image { .. }));
            let time = crate::base::text::time(time.saturating_mul(1000));
            json!({"type": "prompt", "text": clip(&text, TEXT_LIMIT), "time": time, "content": Vec::from_iter(images)})
        }
        (Item::Prompt { text, .. }, _) => json!({"type": "said", "text": clip(&text, TEXT_LIMIT)}),
        (Item::Agent(name), _) => {
            let reason = if let Entry::Agent { reason, .. } = entry { Some(reason) } else { None };
            json!({"type": "agent", "name": name, "text": reason})
        }
        (Item::Note(text), _) => json!({"type": "note", "text": text}),
        (Item::Text { text, .. }, _) if is_attachment => {
            let content = body.get("content").map(|block| Content::of_block(&block.fields()));
            json!({"type": "attachment", "text": text, "content": Vec::from_iter(content)})
        }
        (Item::Text { text, .. }, _) => json!({"type": "text", "id": message, "text": text}),
        (Item::Thought(text), _) => json!({"type": "thought", "id": message, "text": text}),
        (Item::End(end), _) => {
            let text = end.error.as_ref().map(ToString::to_string);
            json!({"type": "end", "status": end.stop_reason, "text": text})
        }
        (Item::Plan(steps), _) => {
            let lines = steps.iter().map(|(status, step)| format!("[{}] {step}\n", status.word()));
            let text = String::from_iter(lines);
            let steps = steps.iter().map(|(status, step)| (status.word(), step));
            json!({"type": "plan", "text": text, "steps": Vec::from_iter(steps)})
        }
        (Item::Tool { id, tool, .. }, _) => {
            let name = (!tool.title.is_empty()).then(|| tool.describe());
            let (content, more) = output_of(&body);
            let status = body.get("status").and_then(Raw::text);
            json!({"type": "tool", "id": id, "name": name, "status": status, "command": tool.command, "content": content, "text": more})
        }
        (Item::Refusal(refusal), _) => {
            json!({"type": "refusal", "id": refusal.id, "name": refusal.title, "status": refusal.why})
        }
    }
}

/// What takes the place of a tool call's content, and the text that follows its output so far.
fn output_of(update: &Object<'_>) -> (Vec<Content>, Option<String>) {
    let mut content = Content::of_tool(update);
    match tool_output(update) {
        Some(ToolOutput::Streamed(text)) => {
            return (content, Some(sanitize(&clip(&text, TEXT_LIMIT))));
        }
        Some(ToolOutput::Whole(text) | ToolOutput::Data(text)) if content.is_empty() => {
            content.push(Content::text(&text))
        }
        _ => {}
    }
    (content, None)
}

/// Each with its headline, its changes by file, and whether a part of it was too large to keep.
pub fn questions(questions: &[Question]) -> Value {
    let shown = |question: &Question| {
        let mut document = json!(question);
        document["headline"] = json!(question::headline(question));
        document["changes"] = json!(Change::in_question(&question.detail));
        document["is_cut"] = json!(is_clipped(&question.detail));
        document
    };
    questions.iter().map(shown).collect()
}
