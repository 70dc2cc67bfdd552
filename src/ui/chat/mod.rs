//! `tower` on a terminal: a conversation, as one more client of a host.

mod commands;
mod completion;
mod controls;
mod conversation;
mod display;
mod editor;
mod form;
mod screen;
mod tty;

use std::io::IsTerminal;

use serde_json::json;

use self::conversation::{Conversation, Next};
use self::display::Display;
use self::screen::{Message, Screen};
use crate::base::config::Config;
use crate::base::error::{Error, Result};
use crate::base::home::Home;
use crate::base::permissions::Policy;
use crate::base::signals::StopSignals;
use crate::catalog::{Level, Registry};
use crate::client::{self, Asks, Connection, Job};
use crate::host::background;
use crate::router::{ClientKind, Lifetime};
use crate::store::{Listed, Store};

/// A host may be leaving just as it is called.
const TRIES: u32 = 8;

pub struct Chat {
    home: Home,
    display: Display,
    /// The pattern for each prompt's, with what the user has allowed so far.
    job: Job,
    /// Instructions, and what has happened behind the agent's back. They go with the next prompt.
    news_for_the_agent: Vec<String>,
    session: Option<String>,
    is_host: bool,
    /// What it has shown of a session whose host has gone.
    seen: Option<crate::router::extension::Reached>,
    is_detached: bool,
}

pub struct Start {
    pub job: Job,
    pub mode: Level,
    pub earlier: Option<Listed>,
    pub prompt: Option<String>,
    pub instructions: Option<String>,
}

pub fn is_possible() -> bool {
    std::io::stdin().is_terminal()
        && std::io::stdout().is_terminal()
        && std::env::var("TERM").is_ok_and(|kind| kind != "dumb")
}

pub fn mode_of(job: &Job) -> Level {
    match job.permissions.policy {
        _ if job.plans => Level::Plan,
        Policy::DenyAll | Policy::Reads => Level::Ask,
        Policy::Edits => Level::Edit,
        Policy::All => Level::Full,
    }
}

pub async fn run(home: &Home, start: Start) -> Result<()> {
    let signals = StopSignals::new()?;
    let screen = Screen::open().map_err(|cause| Error::system("use the terminal", cause))?;
    let mut chat = Chat {
        home: home.clone(),
        display: Display::new(screen, signals, start.mode),
        job: start.job,
        news_for_the_agent: Vec::from_iter(start.instructions),
        session: None,
        is_host: false,
        seen: None,
        is_detached: false,
    };
    chat.display.queue.extend(start.prompt);
    chat.display.say("Type a prompt, or /help.");
    chat.display.draw();
    chat.display.screen.send(Message::History(
        Store::open(home).and_then(|mut store| store.typed_history()).unwrap_or_default(),
    ));
    let outcome = chat.converse(start.earlier).await;
    let is_kept = |id: &&String| Store::open(home).is_ok_and(|mut store| store.host(id).is_ok());
    if let Some(id) = chat.session.as_ref().filter(is_kept) {
        chat.display.say(&format!(
            "`tower --session {id:.8}` goes on with this conversation, and so can your editor."
        ));
    }
    chat.display.draw();
    outcome
}

impl Chat {
    async fn converse(&mut self, mut earlier: Option<Listed>) -> Result<()> {
        let (mut replays, mut tries, first) = (true, 0, self.job.permissions.clone());
        loop {
            if let Some(session) = earlier
                .as_ref()
                .filter(|session| self.job.permissions.folder.as_os_str() != session.cwd.as_str())
            {
                self.display.say(&format!("This conversation works in {}.", session.cwd));
                self.job.permissions.folder = session.cwd.clone().into();
            }
            self.display.screen.send(Message::Folder(self.job.permissions.folder.clone()));
            let began = std::time::Instant::now();
            let next = self.join(earlier.as_ref(), replays).await?;
            tries = if began.elapsed().as_secs() > 2 || !matches!(next, Next::Rejoin) {
                0
            } else {
                tries + 1
            };
            replays = matches!(next, Next::Open(_)) || (replays && self.session.is_none());
            let id = match next {
                Next::Quit => return Ok(()),
                Next::Rejoin if tries == TRIES => {
                    return Err(crate::base::presence::not_answering());
                }
                Next::Rejoin => {
                    tokio::time::sleep(std::time::Duration::from_millis(30) * tries * tries).await;
                    self.session.clone().or(earlier.map(|session| session.id))
                }
                Next::Detach => {
                    self.is_detached = true;
                    self.display.say("Your prompts now go on when you quit. A question that nobody sees waits for `tower approve`.");
                    self.session.clone()
                }
                Next::Open(id) => {
                    self.seen = None;
                    // What was allowed held for one conversation.
                    (self.is_detached, self.session, self.job.permissions) =
                        (false, None, first.clone());
                    self.display.controls = Default::default();
                    self.set_mode(mode_of(&self.job));
                    self.display.say(if id.is_some() {
                        "Opening that conversation."
                    } else {
                        "This is a new conversation."
                    });
                    id
                }
            };
            earlier = id.map(|id| Store::open(&self.home)?.find("".as_ref(), &id)).transpose()?;
        }
    }

    /// Through the session's host if it has one, and otherwise as that.
    async fn join(&mut self, earlier: Option<&Listed>, replays: bool) -> Result<Next> {
        let home = &self.home.clone();
        let host = earlier.map(|session| match self.is_detached {
            true => background::host_for(
                home,
                &mut Store::open(home)?,
                &session.id,
                None,
                Lifetime::Named,
            )
            .map(Some),
            false => Store::open(home)?.host(&session.id),
        });
        let host = host.transpose()?.flatten();
        self.is_host = host.is_none();
        if let Some(host) = host {
            let Some(host) = Connection::to(home, &host, ClientKind::Chat)? else {
                return Ok(Next::Rejoin);
            };
            return Conversation::hold(self, host, earlier, replays).await;
        }
        let (config, services) = (Config::load(home)?, crate::features::mcp::services(home));
        let registry = Registry::load(home, &config);
        registry
            .problems
            .iter()
            .for_each(|(_, problem)| self.display.drawing.note(&problem.in_sentences()));
        let hold = async |host| Conversation::hold(self, host, earlier, replays).await;
        match client::with_host(home, services, config, registry, ClientKind::Chat, hold).await.0 {
            // Another client of the host that has ended was quicker.
            Err(error) if error == crate::base::presence::in_use() => Ok(Next::Rejoin),
            next => next,
        }
    }

    fn set_mode(&mut self, mode: Level) {
        (self.job.permissions.policy, self.job.plans, self.display.mode) =
            (Policy::for_mode(mode), mode == Level::Plan, mode);
        self.display.controls_have_changed();
    }

    fn job_for(&mut self, text: &str) -> Result<Job> {
        let mut job = Job { prompt: client::prompt::blocks(text.into(), &[])?, ..self.job.clone() };
        if job.plans {
            (job.permissions, job.asks) = (job.permissions.for_reading(), Asks::Nobody);
        }
        if !text.trim_start().starts_with('/') {
            let folder = &self.job.permissions.folder;
            let mentioned = text
                .split_whitespace()
                .filter_map(|word| word.strip_prefix('@'))
                .filter(|name| folder.join(name).is_file());
            let link = |name| {
                Some(
                    json!({"type": "resource_link", "name": name, "uri": url::Url::from_file_path(folder.join(name)).ok()?.as_str()}),
                )
            };
            job.prompt.extend(mentioned.filter_map(link));
            job.prompt.extend(
                self.news_for_the_agent.drain(..).map(|text| client::prompt::instructions(&text)),
            );
        }
        Ok(job)
    }

    /// A store that fails has been reported with the turn.
    fn remember(&self, session: &str, text: &str) {
        Store::open(&self.home)
            .and_then(|mut store| store.add_to_history(session, &crate::base::secrets::hide(text)))
            .ok();
    }
}
