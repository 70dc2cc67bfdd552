//! `/run TASK` in an editor: the task runner as a built-in ACP agent.

use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::{JoinSet, LocalSet};

use super::progress::{Event, Progress};
use super::record::{Options, Step, Task};
use crate::acp::own::{self, answer, send, update};
use crate::acp::{field, kind, method};
use crate::base::error::{Error, Result};
use crate::base::home::Home;

/// A question for the editor, on its way to the table of open ones.
type Asked = (String, oneshot::Sender<bool>);

pub async fn serve(home: &Home) -> Result<()> {
    LocalSet::new().run_until(listen(Rc::new(home.clone()))).await;
    Ok(())
}

async fn listen(home: Rc<Home>) {
    let (mut folders, mut stoppers) =
        (HashMap::<String, PathBuf>::new(), HashMap::<String, watch::Sender<bool>>::new());
    let (mut questions, (asker, mut asked), mut turns) =
        (HashMap::new(), mpsc::unbounded_channel::<Asked>(), JoinSet::new());
    let mut lines = BufReader::new(tokio::io::stdin()).lines();
    while let Ok(Some(line)) = lines.next_line().await {
        let Some(message) = own::read(&line) else { continue };
        let (id, params) = (&message["id"], &message["params"]);
        let session = params[field::SESSION_ID]
            .as_str()
            .map_or_else(|| uuid::Uuid::new_v4().to_string(), String::from);
        match message["method"].as_str() {
            Some(method::INITIALIZE) => answer(
                id,
                Ok(
                    json!({field::PROTOCOL_VERSION: 1, field::AGENT_CAPABILITIES: {field::SESSION_CAPABILITIES: {"resume": {}}}}),
                ),
            ),
            Some(method::NEW | method::RESUME) => {
                let folder = PathBuf::from(params["cwd"].as_str().unwrap_or_default());
                folders.insert(session.clone(), folder.canonicalize().unwrap_or(folder));
                answer(id, Ok(json!({field::SESSION_ID: session})));
            }
            Some(method::PROMPT) => {
                let (progress, events, stopper) = Progress::open(crate::client::Asks::Caller);
                stoppers.insert(session.clone(), stopper);
                let task = Task::new(
                    &home,
                    own::prompt_text(&params["prompt"]),
                    &folders.get(&session).cloned().unwrap_or_default(),
                    Options::default(),
                );
                let (home, id, asker) = (home.clone(), id.clone(), asker.clone());
                turns.spawn_local(async move {
                    answer(&id, turn(&home, &session, task, progress, events, asker).await)
                });
            }
            Some(method::CANCEL) => {
                stoppers.get(&session).map(|stopper| stopper.send_replace(true));
            }
            Some(_) if !id.is_null() => own::refuse_method(id),
            Some(_) => {}
            None => {
                questions.extend(std::iter::from_fn(|| asked.try_recv().ok()));
                let allow = id.as_str().and_then(|id| questions.remove(id));
                allow.map(|allow| {
                    allow.send(message["result"]["outcome"][field::OPTION_ID] == "allow")
                });
            }
        }
    }
    for stopper in stoppers.values() {
        stopper.send_replace(true);
    }
    turns.join_all().await;
}

async fn turn(
    home: &Home,
    session: &str,
    task: Result<Task>,
    progress: Progress,
    mut events: mpsc::UnboundedReceiver<Event>,
    asker: mpsc::UnboundedSender<Asked>,
) -> Result<Value> {
    let mut task = task?;
    if task.task.trim().is_empty() {
        return Err(Error::usage("the task is empty", "write it after /run"));
    }
    if std::env::var_os("TOWER_RUN_ASKS").is_some() {
        let (allow, allowed) = oneshot::channel();
        ask(
            session,
            "Run a task, which changes files and runs the project's checks",
            allow,
            &asker,
        );
        if !tokio::select! { allowed = allowed => allowed == Ok(true), () = progress.stopped() => false }
        {
            return Ok(json!({field::STOP_REASON: "end_turn"}));
        }
    }
    let (call, mut plan) = (task.id.clone(), Vec::new());
    update(
        session,
        json!({field::SESSION_UPDATE: kind::TOOL_CALL, field::TOOL_CALL_ID: call, "title": format!("Task {call}"), "kind": "think", "status": "in_progress"}),
    );
    let show = async {
        while let Some(event) = events.recv().await {
            match event {
                Event::Steps(steps, running) => {
                    show_plan(session, &steps, &running);
                    plan = steps;
                }
                Event::Note(text) => update(
                    session,
                    json!({field::SESSION_UPDATE: kind::AGENT_THOUGHT_CHUNK, "content": {"type": "text", "text": text + "\n\n"}}),
                ),
                Event::Status { part, text: Some(text) } => update(
                    session,
                    json!({field::SESSION_UPDATE: kind::TOOL_CALL_UPDATE, field::TOOL_CALL_ID: call, "title": part + &text}),
                ),
                Event::Status { .. } => {}
                Event::Question { text, allow } => {
                    let title = text.rsplit_once('\n').map_or(&*text, |(question, _)| question);
                    ask(session, title, allow, &asker);
                }
            }
        }
    };
    tokio::join!(super::run(home, &mut task, progress), show).0?;
    let is_good = task.shortfall().is_none();
    plan.iter_mut().for_each(|step| step.done |= is_good);
    show_plan(session, &plan, &[]);
    update(
        session,
        json!({field::SESSION_UPDATE: kind::TOOL_CALL_UPDATE, field::TOOL_CALL_ID: call, "title": format!("Task {call}"), "status": if is_good { "completed" } else { "failed" }}),
    );
    let report: String = super::report(&task).lines().map(|row| format!("    {row}\n")).collect();
    update(
        session,
        json!({field::SESSION_UPDATE: kind::AGENT_MESSAGE_CHUNK, "content": {"type": "text", "text": report}}),
    );
    task.shortfall().map_or(Ok(json!({field::STOP_REASON: "end_turn"})), Err)
}

fn ask(
    session: &str,
    title: &str,
    allow: oneshot::Sender<bool>,
    asker: &mpsc::UnboundedSender<Asked>,
) {
    let id = uuid::Uuid::new_v4().to_string();
    let options = crate::acp::tool::once_options();
    let call = json!({field::TOOL_CALL_ID: id, "title": title, "kind": "other"});
    let params = json!({field::SESSION_ID: session, field::TOOL_CALL: call, "options": options});
    asker.send((id.clone(), allow)).ok();
    send(json!({"id": id, "method": method::REQUEST_PERMISSION, "params": params}));
}

fn show_plan(session: &str, steps: &[Step], running: &[String]) {
    let entry = |step: &Step| {
        let status = if step.done {
            "completed"
        } else if running.contains(&step.id) {
            "in_progress"
        } else {
            "pending"
        };
        json!({"content": step.task, "priority": "medium", "status": status})
    };
    update(
        session,
        json!({field::SESSION_UPDATE: "plan", "entries": steps.iter().map(entry).collect::<Vec<_>>()}),
    );
}
