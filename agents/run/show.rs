//! A task as its thread shows it: questions, the plan, and the result.

use agent_client_protocol::v1::schema::{
    Diff, PermissionOptionKind, Plan, PlanEntry, PlanEntryPriority, PlanEntryStatus, SessionUpdate,
    ToolCall, ToolCallLocation, ToolCallStatus, ToolCallUpdate, ToolCallUpdateFields, ToolKind,
};
use tokio::sync::oneshot;

use crate::agents::conversation::{Conversation, allowing, rejecting};
use crate::base::home::Home;
use crate::base::markdown::{fenced, file_link, span, verbatim};
use crate::base::text::{counted, reveal};
use crate::features::task::{self, State, Step, Task};

const MOST_DIFFS: usize = 50;

pub fn ask(
    conversation: &Conversation,
    fields: ToolCallUpdateFields,
    allow: oneshot::Sender<bool>,
) {
    let id = uuid::Uuid::new_v4().to_string();
    let options =
        vec![allowing("Allow once", PermissionOptionKind::AllowOnce), rejecting("Reject")];
    let (title, thread) = (fields.title.clone(), conversation.clone());
    let call = ToolCallUpdate::new(id.clone(), fields);
    conversation.ask(call, options, move |allowed| {
        let status = if allowed { ToolCallStatus::Completed } else { ToolCallStatus::Failed };
        thread.update_tool(&id, ToolCallUpdateFields::new().title(title).status(status));
        allow.send(allowed).unwrap_or(())
    });
}

/// The question of a task's agent, with its own diff if it has one. `call` is the JSON of its tool call.
pub fn question_of(text: &str, call: &str) -> ToolCallUpdateFields {
    let fields: ToolCallUpdateFields = serde_json::from_str(call).unwrap_or_default();
    let command = fields.raw_input.as_ref().and_then(|input| input["command"].as_str());
    let revealed = |command: &str| command.split('\n').map(reveal).collect::<Vec<_>>().join("\n");
    match command.map(String::from) {
        // Zed draws a title as Markdown, and CodeCompanion shows nothing else.
        Some(command) => fields
            .title(format!("Run {}", span(&command)))
            .kind(ToolKind::Other)
            .content(vec![fenced("sh", &revealed(&command)).into()]),
        None => fields.title(verbatim(text.lines().next().unwrap_or_default())),
    }
}

pub fn plan(conversation: &Conversation, steps: &[Step], running: &[String]) {
    let entry = |step: &Step| {
        let status = match step.done {
            true => PlanEntryStatus::Completed,
            false if running.contains(&step.id) => PlanEntryStatus::InProgress,
            false => PlanEntryStatus::Pending,
        };
        PlanEntry::new(&step.task, PlanEntryPriority::Medium, status)
    };
    conversation.update(SessionUpdate::Plan(Plan::new(steps.iter().map(entry).collect())));
}

/// For an editor: the changes as diffs, and the report with links.
pub fn result(conversation: &Conversation, home: &Home, task: &Task) {
    let versions = task.versions(home, MOST_DIFFS).unwrap_or_default();
    for (path, before, after) in versions {
        let (file, fate) = (
            task.root.join(&path),
            if task.state == State::Applied { "" } else { ", not applied" },
        );
        let title = format!("{}{fate}", verbatim(&path.to_string_lossy()));
        let id = uuid::Uuid::new_v4().to_string();
        let call = ToolCall::new(id.clone(), title)
            .kind(ToolKind::Edit)
            .locations(vec![ToolCallLocation::new(&file)]);
        conversation.update(SessionUpdate::ToolCall(call.status(ToolCallStatus::InProgress)));
        // Zed opens the card only when an update brings the diff.
        let diff = vec![Diff::new(file, after).old_text(before).into()];
        conversation.update_tool(
            &id,
            ToolCallUpdateFields::new().status(ToolCallStatus::Completed).content(diff),
        );
    }
    let files = &task.outcome.files;
    let links: Vec<_> = files
        .iter()
        .take(MOST_DIFFS)
        .map(|file| file_link(file, &task.root.join(file), None))
        .collect();
    let more = files
        .len()
        .checked_sub(MOST_DIFFS + 1)
        .map(|more| format!(" and {}", counted(more + 1, "other file")));
    let changed = (!links.is_empty())
        .then(|| format!("Changed: {}{}\n\n", links.join(", "), more.unwrap_or_default()));
    conversation.say(&format!(
        "\n\n**{}**\n\n{}{}\n{}\n",
        task.headline()
            .split_once(": ")
            .map(|(verdict, words)| format!("{verdict}: {}", verbatim(words)))
            .unwrap_or_default(),
        changed.unwrap_or_default(),
        fenced("text", &task::details(task).join("\n")),
        next_steps(task)
    ));
}

fn next_steps(task: &Task) -> &'static str {
    match task.state {
        State::Applied => {
            "The changes are in your files. `/task undo` takes them back, and `/task reply TEXT` asks for more."
        }
        State::Undone => "The changes were taken back. `/task apply` brings them in again.",
        State::Interrupted => "`/task resume` goes on with it.",
        State::Running => "It is still running.",
        State::Kept if task.outcome.files.is_empty() => "`/task reply TEXT` goes on with it.",
        State::Kept => {
            "Nothing was applied. `/task apply` takes the changes, and `/task reply TEXT` has the agent go on."
        }
    }
}
