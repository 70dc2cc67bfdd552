//! One session, for as long as one host has it.

use std::pin::pin;

use serde_json::{Value, json};

use super::Chat;
use super::display::Happening;
use super::screen::Message;
use crate::acp::messages::cancel_request;
use crate::acp::{field, method};
use crate::base::changes::listed;
use crate::base::error::{Error, Kind, Result};
use crate::client::{self, Asks, Connection, Follower, Heard, Input, Job, Line, Report, Style};
use crate::router::extension::CANCEL;
use crate::router::extension::REACHED;
use crate::store::Listed;
use crate::ui::transcript::Item;

/// How many of its last turns an earlier conversation opens with.
const REPLAYED_TURNS: u32 = 5;

pub enum Next {
    Quit,
    /// That session, or a new one.
    Open(Option<String>),
    /// The same session: in a host in the background, or wherever it is now.
    Detach,
    Rejoin,
}

pub struct Conversation<'a> {
    pub chat: &'a mut Chat,
    pub host: Connection,
    pub session: String,
    /// The command whose list is on the screen.
    pub listed_for: String,
    follower: Follower,
    /// The request that starts the agent ahead of the first prompt.
    warming: Option<u64>,
    /// A key has asked to leave while something else was being waited for.
    must_quit: bool,
}

impl<'a> Conversation<'a> {
    /// With `replays`, an earlier session's last turns are shown.
    pub async fn hold(
        chat: &'a mut Chat,
        mut host: Connection,
        earlier: Option<&Listed>,
        replays: bool,
    ) -> Result<Next> {
        host.initialize_in_time().await?;
        let session = earlier.map(|session| session.id.clone()).unwrap_or_default();
        let mut conversation = Self {
            chat,
            host,
            session,
            listed_for: String::new(),
            follower: Follower::new(Style::Rich),
            warming: None,
            must_quit: false,
        };
        let next = match conversation.open(earlier, replays).await {
            Ok(()) => conversation.go_on().await,
            Err(error) => Err(error),
        };
        let seen = conversation.host.reached().or(conversation.chat.seen);
        conversation.chat.seen = seen.filter(|_| conversation.host.is_lost());
        match next {
            _ if conversation.must_quit => conversation.leave(Ok(Next::Quit)).await,
            Err(_) if conversation.host.is_lost() => Ok(Next::Rejoin),
            next => conversation.leave(next).await,
        }
    }

    async fn leave(mut self, next: Result<Next>) -> Result<Next> {
        self.chat.display.end_turn();
        self.chat.display.draw();
        tokio::time::timeout(std::time::Duration::from_secs(10), self.host.close(&self.session))
            .await
            .ok();
        next
    }

    async fn open(&mut self, earlier: Option<&Listed>, replays: bool) -> Result<()> {
        let mut params = json!({"cwd": self.chat.job.permissions.folder.to_string_lossy(), field::MCP_SERVERS: self.chat.job.servers});
        if let Some(session) = earlier {
            params[field::SESSION_ID] = json!(session.id);
            params[REACHED] = json!(self.chat.seen);
            self.chat.display.skips_to =
                if replays { session.summary.turns.saturating_sub(REPLAYED_TURNS) } else { 0 };
        }
        if self.chat.display.skips_to > 0 {
            let left_out = crate::base::text::counted(self.chat.display.skips_to, "earlier turn");
            self.chat
                .display
                .say(&format!("`tower session show {:.8}` also has the {left_out}.", self.session));
        }
        let request = self.host.request(
            earlier.map_or(method::NEW, |_| if replays { method::LOAD } else { method::RESUME }),
            params,
        );
        let result = self.wait_for(request).await?;
        self.chat.display.skips_to = 0;
        self.session = result[field::SESSION_ID].as_str().unwrap_or(&self.session).into();
        self.chat.session = Some(self.session.clone());
        if let Some(agent) = self.chat.job.target.take() {
            self.set(crate::acp::controls::PICKER, &agent).await?;
        }
        match self.chat.job.model.take() {
            Some(model) => self.set_model(&model).await?,
            None => self.warm(),
        }
        Ok(())
    }

    /// In another's host that would move the agent into a sandbox, for a prompt that may never come.
    pub fn warm(&mut self) {
        if self.chat.is_host && self.chat.display.queue.is_empty() {
            self.warming = Some(client::warm(&mut self.host, &self.session, self.chat.job.clone()));
        }
    }

    /// The agent goes on starting, but nothing waits behind it.
    pub fn stop_warming(&mut self) {
        if let Some(request) = self.warming.take() {
            self.host.out.notify(method::CANCEL_REQUEST, cancel_request(request));
        }
    }

    async fn go_on(&mut self) -> Result<Next> {
        loop {
            let Some(text) = self.chat.display.queue.pop_front() else {
                self.listen(None).await?;
                continue;
            };
            if !self.chat.is_detached || text.trim_start().starts_with('/') {
                self.chat.display.drawing.take(Item::Prompt { text: text.clone(), is_start: true });
            }
            match self.obey(&text).await {
                Ok(Some(next)) => return Ok(next),
                Ok(None) => {}
                Err(error) if self.host.is_lost() || self.must_quit => return Err(error),
                Err(error) => self.chat.display.fail(&error),
            }
            self.chat.remember(&self.session, &text);
        }
    }

    pub async fn wait_for(&mut self, request: u64) -> Result<Value> {
        self.chat.display.set_busy("one moment");
        let answer = self.listen(Some(request)).await;
        self.chat.display.busy = None;
        answer
    }

    /// Shows what others do in the session, until that request is answered or else something is entered.
    async fn listen(&mut self, request: Option<u64>) -> Result<Value> {
        let mut has_changed = true;
        loop {
            let display = &mut self.chat.display;
            let has_room = display.has_room();
            let line = tokio::select! {
                biased;
                happening = display.next(&mut has_changed) => {
                    match (happening, request) {
                        (Happening::Entered, None) => return Ok(Value::Null),
                        (Happening::Picked(value), _) => display.queue.push_back(format!("/{} {value}", self.listed_for)),
                        (Happening::Quit, _) => {
                            self.must_quit = true;
                            return Err(client::cancelled());
                        }
                        (Happening::Cancel, Some(request)) => self.host.out.notify(method::CANCEL_REQUEST, cancel_request(request)),
                        (Happening::Cancel, None) if display.busy.is_some() && self.chat.is_detached => drop(self.host.request(CANCEL, json!({field::SESSION_ID: self.session}))),
                        (Happening::Cancel, None) if display.busy.is_some() => display.drawing.note("This turn is another client's. `tower session cancel` ends it."),
                        (Happening::Answer { question, allowed, .. }, _) => self.follower.answer(question, allowed, &mut self.host),
                        _ => {}
                    }
                    None
                }
                line = self.host.next(), if has_room => Some(line?),
            };
            let heard = line.and_then(|line| {
                self.follower.hear(&line).or_else(|| {
                    has_changed = true;
                    None
                })
            });
            self.follower.prints().into_iter().for_each(|print| display.print(print));
            match heard {
                Some(Heard::Answer(number, answer)) => {
                    answer.iter().for_each(|result| display.controls.take_options(result));
                    display.controls_have_changed();
                    self.warming.take_if(|warming| Some(*warming) == number);
                    match answer {
                        answer if number == request => return answer,
                        Err(error) => display.fail(&error),
                        Ok(_) => {}
                    }
                }
                Some(Heard::Idle) if request.is_none() => display.end_turn(),
                None if request.is_none() && !display.queue.is_empty() => return Ok(Value::Null),
                _ => continue,
            }
            has_changed = true;
        }
    }

    pub(super) async fn send(&mut self, text: &str) -> Result<Option<Next>> {
        self.stop_warming();
        let job = self.chat.job_for(text)?;
        if self.chat.is_detached {
            let job = Job {
                asks: if job.plans {
                    Asks::Nobody
                } else {
                    Asks::Approvals("a detached prompt".into())
                },
                style: Style::Quiet,
                ..job
            };
            return client::queued::hand_in(&self.session, job).map(|_| None);
        }
        self.chat.display.set_busy("starting");
        let report = self.take_turn(job).await;
        let display = &mut self.chat.display;
        display.end_turn();
        if !report.changed.is_empty() {
            display.say(&format!(
                "Changed {}. /diff shows that, and /undo takes it back.",
                listed(&report.changed)
            ));
        }
        match report.error {
            _ if self.must_quit => return Ok(Some(Next::Quit)),
            Some(error) if error.kind == Kind::Cancelled => {
                display.say("Cancelled.");
                // What waited may have built on the turn.
                display
                    .screen
                    .send(Message::Draft(Vec::from(std::mem::take(&mut display.queue)).join("\n")));
            }
            // The user has said no, and needs no flag for that.
            Some(error) if error.code.as_deref() == Some(client::DENIED_CODE) => {}
            Some(error) if self.host.is_lost() => {
                display
                    .fail(&Error { hint: "send it again if it is still needed".into(), ..error });
                return Ok(Some(Next::Rejoin));
            }
            Some(error) => display.fail(&error),
            None => {}
        }
        Ok(None)
    }

    async fn take_turn(&mut self, job: Job) -> Report {
        let (Chat { display, job: standing, .. }, folder) =
            (&mut *self.chat, job.permissions.folder.clone());
        let (mut line, mut prints, inputs) = Line::open();
        let mut turn = pin!(client::run(&mut self.host, &self.session, &folder, job, &mut line));
        let (mut has_changed, mut cancels) = (true, 0);
        let report = loop {
            let has_room = display.has_room() || self.must_quit;
            tokio::select! {
                biased;
                happening = display.next(&mut has_changed), if !self.must_quit => match happening {
                    happening @ (Happening::Cancel | Happening::Quit) => {
                        self.must_quit = matches!(happening, Happening::Quit);
                        cancels += 1;
                        display.set_busy("cancelling");
                        inputs.send(Input::Stop(client::cancelled())).ok();
                    }
                    Happening::Answer { question, allowed, grant } => {
                        if let Some(grant) = grant {
                            grant.clone().add_to(&mut standing.permissions);
                            display.mode = display.mode.max(super::mode_of(standing));
                            display.controls_have_changed();
                            inputs.send(Input::Grant(grant)).ok();
                        }
                        inputs.send(Input::Answer { question, allowed }).ok();
                    }
                    _ => {}
                },
                Some(batch) = prints.recv(), if has_room => {
                    batch.into_iter().filter(|print| cancels == 0 || !matches!(print, client::Print::Status(_))).for_each(|print| display.print(print));
                    has_changed = true;
                }
                report = &mut turn => break report,
            }
        };
        std::iter::from_fn(|| prints.try_recv().ok())
            .flatten()
            .for_each(|print| display.print(print));
        report
    }
}
