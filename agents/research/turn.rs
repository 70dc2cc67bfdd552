//! One prompt: search, then read and cite each place. It blocks, so it runs on its own thread.

use agent_client_protocol::v1::schema::{
    ContentChunk, Meta, PromptResponse, SessionUpdate, StopReason, ToolCall, ToolCallLocation,
    ToolCallStatus, ToolCallUpdate, ToolCallUpdateFields, ToolKind,
};
use uuid::Uuid;

use super::findings::{Excerpt, Findings, Place};
use super::question::Question;
use super::workspace::Workspace;
use super::{answer, lookup, rank};
use crate::base::text::{one_line, reveal};

pub fn run(
    workspace: &Workspace,
    prompt: &str,
    is_editor: bool,
    send: impl Fn(SessionUpdate),
) -> PromptResponse {
    let say = |text: String| send(SessionUpdate::AgentMessageChunk(ContentChunk::new(text.into())));
    let question = Question::parse(prompt);
    let id = Uuid::new_v4().to_string();
    let call = ToolCall::new(id.clone(), format!("Search: {}", one_line(&question.text, 80)));
    send(SessionUpdate::ToolCall(call.kind(ToolKind::Search).status(ToolCallStatus::InProgress)));
    let findings = search(workspace, &question);
    let end_search = |fields| send(SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(id, fields)));
    if workspace.is_cancelled() {
        end_search(ToolCallUpdateFields::new().status(ToolCallStatus::Failed));
        return PromptResponse::new(StopReason::Cancelled);
    }
    let places = findings.iter().flat_map(|findings| &findings.places);
    let found: Vec<_> = places.flat_map(|place| locations(workspace, place)).collect();
    end_search(ToolCallUpdateFields::new().status(ToolCallStatus::Completed).locations(found));
    let Some(findings) = findings else {
        say(answer::NOTHING.into());
        let meta = Meta::from_iter([("inconclusive".into(), true.into())]);
        return PromptResponse::new(StopReason::EndTurn).meta(meta);
    };
    let mut message = answer::heading(&findings);
    let mut citations = Vec::new();
    // An editor that follows the reads ends up at the last, which should be the best place.
    for place in findings.places.iter().rev() {
        let mut text = Vec::new();
        if !matches!(place.excerpt, Excerpt::None)
            && workspace.read(&place.path, &mut text).is_none()
        {
            text.clear();
        }
        if matches!(place.excerpt, Excerpt::Passage) {
            send(read_call(workspace, place));
        }
        citations.push(answer::citation(
            place,
            &String::from_utf8_lossy(&text),
            is_editor.then_some(&workspace.root),
        ));
    }
    message.extend(citations.into_iter().rev().chain(answer::footer(&findings)));
    say(message + &answer::how_to_ask_a_model(is_editor));
    PromptResponse::new(StopReason::EndTurn)
}

fn search(workspace: &Workspace, question: &Question) -> Option<Findings> {
    let exact = question.lookup.as_ref().and_then(|lookup| lookup::run(workspace, lookup));
    exact.or_else(|| question.may_be_ranked().then(|| rank::run(workspace, question))?)
}

fn read_call(workspace: &Workspace, place: &Place) -> SessionUpdate {
    let call = ToolCall::new(Uuid::new_v4().to_string(), format!("Read {}", reveal(&place.path)));
    let call = call.kind(ToolKind::Read).status(ToolCallStatus::Completed);
    SessionUpdate::ToolCall(call.locations(locations(workspace, place)))
}

fn locations(workspace: &Workspace, place: &Place) -> Vec<ToolCallLocation> {
    let path = workspace.root.join(&place.path);
    place.lines.iter().map(|line| ToolCallLocation::new(&path).line(*line)).collect()
}
