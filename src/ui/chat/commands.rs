//! The commands that the terminal carries out by itself. Any other goes to the host as a prompt.

use serde_json::json;

use super::completion::Choice;
use super::conversation::{Conversation, Next};
use super::screen::Message;
use crate::acp::{field, method};
use crate::base::changes::{Conflicts, listed};
use crate::base::error::{Error, Kind, Result};
use crate::base::text::one_line;
use crate::catalog::Level;
use crate::features::conversations;
use crate::features::turns::{ChangedTurn, Which};
use crate::store::Store;
use crate::ui::transcript::question::patch_rows;
use crate::ui::transcript::rows::{ACCENT, PLAIN, Row};

pub const COMMANDS: [[&str; 2]; 10] = [
    ["help", "Show the keys and commands"],
    ["agent", "Choose the agent"],
    ["model", "Choose the agent's model"],
    ["mode", "Choose what the agent may do unasked"],
    ["diff", "Show what the last turn changed"],
    ["undo", "Take that back; `/undo all` also takes what may be yours"],
    ["resume", "Open an earlier conversation"],
    ["new", "Start a new conversation"],
    ["detach", "Let the turns from now on outlive this terminal"],
    ["quit", "Leave; the conversation is kept"],
];

const KEYS: &str = "Enter sends, and during a turn it queues. Alt-Enter, Ctrl-J or \\ and Enter start a new line. \
    Tab completes /commands, @agents and @files. Esc cancels a turn. Ctrl-D quits.";

pub fn about_mode(level: Level) -> &'static str {
    match level {
        Level::Plan => "The agent only plans",
        Level::Ask => "You are asked before each edit and command",
        Level::Edit | Level::Auto => {
            "Edits in this folder are allowed; you are asked about commands"
        }
        Level::Full => "Everything is allowed",
    }
}

impl Conversation<'_> {
    /// `Ok(None)` when the conversation goes on.
    pub(super) async fn obey(&mut self, text: &str) -> Result<Option<Next>> {
        let (command, rest) =
            text.trim().split_once(char::is_whitespace).unwrap_or((text.trim(), ""));
        match (command.strip_prefix('/').unwrap_or_default(), rest.trim()) {
            ("quit" | "exit", "") => return Ok(Some(Next::Quit)),
            ("new" | "clear", "") => return Ok(Some(Next::Open(None))),
            ("help", "") => self.help(),
            (name @ ("agent" | "model" | "mode" | "resume"), "") => self.offer(name)?,
            ("agent", name) if !name.contains(char::is_whitespace) => {
                self.set(crate::acp::controls::PICKER, name).await?;
                self.warm();
            }
            ("model", model) => self.set_model(model).await?,
            ("mode", mode) => {
                self.chat.set_mode(
                    mode.parse()
                        .map_err(|cause: &str| Error::usage(cause, "choose one of them"))?,
                );
                self.chat.display.say(&format!("{}.", about_mode(self.chat.display.mode)));
            }
            ("resume", wanted) => {
                let project = crate::base::repository::root(&self.chat.job.permissions.folder);
                return Ok(Some(Next::Open(Some(
                    Store::open(&self.chat.home)?.find(&project, wanted)?.id,
                ))));
            }
            ("diff", turn) => self.diff(turn)?,
            ("undo", all @ ("" | "all")) => self.undo(all == "all")?,
            ("undo", _) => {
                return Err(Error::usage(
                    "/undo takes only `all`",
                    "for an earlier turn, use `tower undo --turn N`",
                ));
            }
            ("detach", "") => {
                Store::open(&self.chat.home)?.host(&self.session).map_err(|_| {
                    Error::usage("this conversation has had no prompt yet", "send one first")
                })?;
                return Ok(Some(Next::Detach));
            }
            _ => return self.send(text).await,
        }
        Ok(None)
    }

    fn help(&mut self) {
        let display = &mut self.chat.display;
        let (commands, width) = (display.controls.vocabulary().commands, display.drawing.width());
        let row = |command: &Choice| {
            Row::of(ACCENT, &format!("/{:10}", command.value))
                .and(PLAIN, &one_line(&command.about, 200))
                .cut(width)
        };
        display.drawing.show(commands.iter().map(row).collect());
        display.say(KEYS);
    }

    fn offer(&mut self, command: &str) -> Result<()> {
        let choices = match command {
            "resume" => {
                let sessions = conversations::recent(
                    &mut Store::open(&self.chat.home)?,
                    &self.chat.job.permissions.folder,
                    1000,
                )?;
                let choice = |session: crate::store::Listed| {
                    let title = [session.name, session.title]
                        .into_iter()
                        .flatten()
                        .collect::<Vec<_>>()
                        .join(": ");
                    Choice::new(
                        &session.id[..8],
                        format!(
                            "{:>7}  {}",
                            crate::base::text::ago(session.updated),
                            one_line(&title, 200)
                        ),
                    )
                };
                sessions
                    .into_iter()
                    .filter(|session| session.id != self.session)
                    .map(choice)
                    .collect()
            }
            _ => self.chat.display.controls.vocabulary().arguments_of(command).to_vec(),
        };
        if choices.is_empty() {
            let hint = if command == "resume" {
                "`tower session list --all` has those of other projects"
            } else {
                "the agent offers none, or has not started yet"
            };
            return Err(Error::new(Kind::NotFound, "there is nothing to choose from", hint));
        }
        self.listed_for = command.into();
        self.chat.display.screen.send(Message::List(choices));
        Ok(())
    }

    pub(super) async fn set(&mut self, option: &str, value: &str) -> Result<()> {
        self.stop_warming();
        let request = self.host.request(
            method::SET_CONFIG_OPTION,
            json!({field::SESSION_ID: self.session, field::CONFIG_ID: option, "value": value}),
        );
        self.wait_for(request).await.map(drop)
    }

    pub(super) async fn set_model(&mut self, wanted: &str) -> Result<()> {
        // An agent that is started for a setting would have no sandbox.
        self.stop_warming();
        let warming = crate::client::warm(&mut self.host, &self.session, self.chat.job.clone());
        self.wait_for(warming).await?;
        let controls = &self.chat.display.controls;
        let vocabulary = controls.vocabulary();
        let is_it = |model: &&Choice| {
            [&model.value, &model.about].iter().any(|name| name.eq_ignore_ascii_case(wanted))
        };
        let Some((option, model)) =
            controls.model_option().zip(vocabulary.arguments_of("model").iter().find(is_it))
        else {
            return Err(Error::usage(
                format!("this agent has no model `{}`", one_line(wanted, 80)),
                "send `/model` to see those that it has",
            ));
        };
        self.set(&option, &model.value).await
    }

    fn which(&self, turn: Option<u32>) -> Which<'_> {
        Which { session: Some(&self.session), turn, by_undoing: false }
    }

    fn diff(&mut self, turn: &str) -> Result<()> {
        let number = (!turn.is_empty()).then(|| turn.parse()).transpose().map_err(|_| {
            Error::usage("/diff takes a turn's number", "leave it out for the last")
        })?;
        let folder = &self.chat.job.permissions.folder;
        let turn = ChangedTurn::to_show(&self.chat.home, folder, &self.which(number))?;
        self.chat.display.drawing.show(patch_rows(&String::from_utf8_lossy(&turn.patch()?)));
        turn.caveats().iter().for_each(|caveat| self.chat.display.drawing.note(caveat));
        Ok(())
    }

    fn undo(&mut self, all: bool) -> Result<()> {
        let (folder, which) = (&self.chat.job.permissions.folder, self.which(None));
        let mut turn =
            ChangedTurn::find(&self.chat.home, folder, &which, |turn| turn.can_be_undone(all))?;
        let files = turn.undo(&self.chat.home, all, Conflicts::Refuse)?;
        if !files.is_empty() {
            self.chat.display.say(&format!("Took back turn {}: {}.", turn.turn, listed(&files)));
            self.chat
                .news_for_the_agent
                .push(format!("The user has taken back your changes to {}.", listed(&files)));
        }
        turn.outside_caveat().iter().for_each(|caveat| self.chat.display.drawing.note(caveat));
        let left = turn.uncertain();
        if !left.is_empty() {
            let text = format!(
                "These changed during a command, and may be your own work: {}. Take them back too? Then send `/undo all`.",
                listed(left)
            );
            self.chat.display.drawing.note(&text);
        }
        Ok(())
    }
}
