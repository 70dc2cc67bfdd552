//! One prompt to the task runner.

use std::path::Path;

use agent_client_protocol::v1::schema::{
    SessionUpdate, ToolCall, ToolCallStatus, ToolCallUpdateFields, ToolKind,
};
use tokio::sync::{mpsc, oneshot};

use super::order::{self, Order};
use super::show;
use crate::agents::conversation::Conversation;
use crate::base::changes::Conflicts;
use crate::base::error::Result;
use crate::base::home::Home;
use crate::base::markdown::{escaped_around_code, fenced, verbatim};
use crate::features::task::{self, Event, Progress, Task};
use crate::router::extension::Thread;

pub struct Turn {
    pub home: Home,
    pub conversation: Conversation,
    pub thread: Thread,
}

impl Turn {
    pub async fn take(
        &self,
        text: &str,
        folder: &Path,
        progress: Progress,
        events: mpsc::UnboundedReceiver<Event>,
    ) -> Result<()> {
        let Self { home, thread, conversation } = self;
        let order = Order::parse(home, text, folder, thread)?;
        if let Some(question) =
            order.question(thread, std::env::var_os("TOWER_RUN_ASKS").is_some())?
        {
            let (allow, allowed) = oneshot::channel();
            show::ask(
                conversation,
                ToolCallUpdateFields::new().title(question).kind(ToolKind::Other),
                allow,
            );
            if !tokio::select! { allowed = allowed => allowed == Ok(true), () = progress.stopped() => false }
            {
                conversation.say("Nothing was done.\n");
                return Ok(());
            }
        }
        let last = || order::last_task(home, thread);
        let mut task = match order {
            Order::New(task) => {
                task.keep_conversation(home, &thread.conversation).map(|()| *task)?
            }
            Order::Reply(text) => last()?.reply(home, text)?,
            Order::Resume => last()?.if_interrupted()?,
            Order::Show => {
                let task = last()?;
                if !thread.is_editor {
                    conversation
                        .say(&fenced("diff", &String::from_utf8_lossy(&task.patch(home, None)?)));
                }
                self.report(&task);
                return Ok(());
            }
            Order::Apply => {
                last()?.apply(home, Conflicts::Refuse)?;
                conversation
                    .say("The task's changes are in your files. `/task undo` takes them back.\n");
                return Ok(());
            }
            Order::Undo => {
                last()?.undo(home, false, Conflicts::Refuse)?;
                conversation.say(
                    "The task's changes were taken back. `/task apply` brings them in again.\n",
                );
                return Ok(());
            }
        };
        // The mode may have changed since the task began.
        task.options.policy = order::policy_of(thread);
        self.run(&mut task, progress, events).await?;
        self.report(&task);
        task.shortfall().map_or(Ok(()), Err)
    }

    async fn run(
        &self,
        task: &mut Task,
        progress: Progress,
        mut events: mpsc::UnboundedReceiver<Event>,
    ) -> Result<()> {
        let (conversation, mut steps) = (&self.conversation, Vec::new());
        let (call, title) = (uuid::Uuid::new_v4().to_string(), format!("Task {}", task.id));
        let begun = ToolCall::new(call.clone(), &title)
            .kind(ToolKind::Other)
            .status(ToolCallStatus::InProgress);
        conversation.update(SessionUpdate::ToolCall(begun));
        let follow = async {
            while let Some(event) = events.recv().await {
                match event {
                    Event::Steps(all, running) => {
                        show::plan(conversation, &all, &running);
                        steps = all;
                    }
                    // A script's stdout is for the result.
                    Event::Note(text) if !self.thread.is_editor => {
                        conversation.think(&(text + "\n\n"))
                    }
                    Event::Note(text) if text.eq_ignore_ascii_case(&title) => {}
                    Event::Note(text) => {
                        let line = if text.contains('`') { escaped_around_code } else { verbatim };
                        conversation.say(&format!("- {}\n", line(&text)))
                    }
                    Event::Status { part, text: Some(text) } => conversation.update_tool(
                        &call,
                        ToolCallUpdateFields::new().title(verbatim(&(part + &text))),
                    ),
                    Event::Status { .. } => {}
                    Event::Question { call, allow, .. } if !self.thread.is_editor => show::ask(
                        conversation,
                        serde_json::from_str(&call).unwrap_or_default(),
                        allow,
                    ),
                    Event::Question { text, call, allow } => {
                        show::ask(conversation, show::question_of(&text, &call), allow)
                    }
                }
            }
        };
        let (outcome, ()) = tokio::join!(task::run(&self.home, task, progress), follow);
        let is_good = outcome.is_ok() && task.shortfall().is_none();
        // An editor shows a plan for as long as a step of it is open.
        steps.retain_mut(|step| {
            step.done |= is_good;
            step.done
        });
        show::plan(conversation, &steps, &[]);
        let status = if is_good { ToolCallStatus::Completed } else { ToolCallStatus::Failed };
        conversation.update_tool(&call, ToolCallUpdateFields::new().title(title).status(status));
        outcome
    }

    fn report(&self, task: &Task) {
        if self.thread.is_editor {
            return show::result(&self.conversation, &self.home, task);
        }
        self.conversation
            .say(&task::report(task).lines().map(|row| format!("    {row}\n")).collect::<String>());
    }
}
