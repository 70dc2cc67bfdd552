//! The editor's requests that the journal answers, whatever the agents support.

use serde_json::{Value, json};

use super::from_editor::{Call, too_many};
use super::record::Open;
use super::session::{Closing, Opening};
use super::{Core, Effect, SessionKey};
use crate::acp::{Raw, capability, code, field, kind, method, quote};
use crate::base::error::{Error, Kind, Result};
use crate::base::text::one_line;
use crate::host::writer::{Job, Reply};
use crate::router::journal::{End, Entry};
use crate::store::{Filter, Listed, Loaded};

const PAGE: usize = 100;
const OPEN_JOB_LIMIT: usize = 20_000;

pub enum Asked {
    List,
    Load {
        session: String,
        opening: Opening,
        replay: bool,
        was_open: bool,
    },
    Title {
        session: String,
        title: String,
    },
    Remember(SessionKey),
    /// The answer is empty.
    Nothing,
    /// The same, even if the store has failed.
    Closed,
}

impl Core {
    /// What is recorded is saved first, so that the job sees it.
    pub(super) fn ask_store(&mut self, id: &str, job: Job, asked: Asked) {
        self.save(None);
        self.ledger.open.push_back(Open::Request(id.into(), asked));
        self.effects.push_back(Effect::Store(job));
    }

    pub(super) fn stored_request(&mut self, call: &Call<'_>) -> Result<()> {
        if self.ledger.open.len() >= OPEN_JOB_LIMIT {
            return Err(too_many("requests wait for the store"));
        }
        if call.method == method::LIST {
            let cursor = |cursor: std::borrow::Cow<'_, str>| {
                let place = cursor
                    .split_once('.')
                    .and_then(|(time, key)| time.parse().ok().zip(key.parse().ok()));
                place.ok_or_else(|| call.invalid("a `cursor` from its last answer"))
            };
            let before = call.params.text("cursor").map(cursor).transpose()?;
            let cwd = call.params.text("cwd").map(|cwd| tidy(cwd.as_ref()));
            self.ask_store(
                call.id(),
                Job::List(Filter { cwd, before, limit: Some(PAGE + 1), ..Filter::default() }),
                Asked::List,
            );
            return Ok(());
        }
        let session = call.text(field::SESSION_ID)?;
        let open = self.session_of(call);
        match call.method {
            method::DELETE => match open {
                Some(key) => {
                    self.begin_closing(key, Closing { id: call.id().into(), delete: true })
                }
                None => self.ask_store(call.id(), Job::Delete(session), Asked::Nothing),
            },
            method::SET_TITLE => {
                let title = Some(one_line(&crate::base::secrets::hide(&call.text("title")?), 500))
                    .filter(|title| !title.is_empty());
                let title = title.ok_or_else(|| call.invalid("a `title` that is not blank"))?;
                self.ask_store(
                    call.id(),
                    Job::SetTitle(session.clone(), title.clone()),
                    Asked::Title { session, title },
                );
            }
            method => {
                let (opening, replay) = (self.opening(call)?, method == method::LOAD);
                let asked = Asked::Load {
                    session: session.clone(),
                    opening,
                    replay,
                    was_open: open.is_some() || self.is_closing(&session),
                };
                self.ask_store(call.id(), Job::Load(session), asked);
            }
        }
        Ok(())
    }

    fn is_closing(&self, id: &str) -> bool {
        let id = quote(id);
        self.sessions.values().any(|session| session.closing.is_some() && session.id == id)
    }

    pub(super) fn answer_from_store(&mut self, id: &str, asked: Asked, reply: Result<Reply>) {
        match (asked, reply) {
            (Asked::Load { session, .. } | Asked::Title { session, .. }, Err(error))
                if error.kind == Kind::NotFound =>
            {
                self.no_such_session(id, &session)
            }
            (Asked::Closed, _) => self.editor.out.result(id, "{}"),
            (_, Err(error)) => self.editor.fail(id, &error),
            (_, Ok(Reply::Listed(sessions))) => self.editor.out.result(id, page(&sessions)),
            (Asked::Load { session, opening, replay, was_open }, Ok(Reply::Loaded(loaded))) => {
                let key = match self.session_keys.get(&session).copied() {
                    Some(key) if self.sessions[key].greeting.is_none() => {
                        match self.reopen(key, opening) {
                            Ok(()) => key,
                            Err(error) => return self.editor.fail(id, &error),
                        }
                    }
                    None if !was_open && !self.is_closing(&session) => {
                        self.restore(opening, &loaded)
                    }
                    _ => {
                        let error = Error::new(
                            Kind::Conflict,
                            "the session is being opened or closed",
                            "try again",
                        );
                        return self.editor.fail(id, &error);
                    }
                };
                if replay {
                    self.replay(key, &loaded);
                }
                self.welcome(key, id, false);
            }
            (Asked::Remember(key), Ok(Reply::Remembered(added))) => {
                self.remembered(key, id, &added)
            }
            (Asked::Title { session, title }, _) => {
                self.editor.out.result(id, json!({"title": title}));
                if let Some(open) =
                    self.session_keys.get(&session).map(|key| &mut self.sessions[*key])
                {
                    self.editor.update(
                        &open.id,
                        json!({field::SESSION_UPDATE: kind::SESSION_INFO_UPDATE, "title": title}),
                    );
                    open.own_title = Some(title);
                }
            }
            _ => self.editor.out.result(id, "{}"),
        }
    }

    pub(super) fn no_such_session(&mut self, id: &str, session: &str) {
        let message = "there is no such session; start a new one";
        self.editor.out.error(
            id,
            json!({"code": code::NOT_FOUND, "message": message, "data": {field::SESSION_ID: session}}),
        );
    }

    /// Only what this editor can take, which need not be what the recording one could.
    fn replay(&mut self, key: SessionKey, loaded: &Loaded) {
        let session = self.sessions[key].id.clone();
        let (mut open_tools, mut in_turn) = (super::evidence::Evidence::default(), false);
        let mut turns = 0;
        for entry in Entry::all(&loaded.entries).map(Some).chain([None]) {
            let is_running = entry.is_none() && self.sessions[key].turn.is_some();
            if matches!(entry, None | Some(Entry::Prompt { .. })) && in_turn && !is_running {
                self.fail_tools(key, &open_tools);
                self.say_aside(key, kind::AGENT_MESSAGE_CHUNK, "This turn was cut off.");
            }
            match entry {
                Some(Entry::Prompt { blocks, .. }) => {
                    (open_tools, in_turn, turns) = (Default::default(), true, turns + 1);
                    for block in blocks.items().into_iter().map(Raw::json) {
                        let chunk = format_args!(
                            r#"{{"sessionUpdate":"user_message_chunk","messageId":"tower-prompt-{turns}","content":{block}}}"#
                        );
                        self.editor.update(&session, chunk);
                    }
                }
                Some(text @ Entry::Text { .. }) => {
                    self.editor.update(&session, text.update_json().unwrap_or_default())
                }
                Some(Entry::Update(update)) => {
                    let is_own = update.session.json() == session;
                    if is_own && matches!(update.kind, kind::TOOL_CALL | kind::TOOL_CALL_UPDATE) {
                        open_tools.tool(
                            &update.body().fields(),
                            update.kind == kind::TOOL_CALL,
                            "",
                        );
                    }
                    if self.editor.takes_update(update.kind)
                        && (is_own || self.editor.offers(capability::SUBAGENTS))
                    {
                        let mut splice = crate::acp::Splice::new(update.line);
                        self.editor.leave_out_content(&mut splice, &update.body().fields());
                        self.editor.out.relay(&splice);
                    }
                }
                Some(Entry::Note(text)) => self.say_aside(key, kind::AGENT_MESSAGE_CHUNK, &text),
                Some(Entry::End(End { error, .. })) => {
                    in_turn = false;
                    if let Some(error) = error {
                        self.say_aside(
                            key,
                            kind::AGENT_MESSAGE_CHUNK,
                            &format!("This turn failed: {}", error.message),
                        );
                    }
                }
                Some(Entry::Agent { .. }) | None => {}
            }
        }
        if let Some(title) = &loaded.session.title {
            self.editor.update(
                &session,
                json!({field::SESSION_UPDATE: kind::SESSION_INFO_UPDATE, "title": title}),
            );
        }
    }
}

/// So that `/a/b/` finds the sessions of `/a/b`.
pub fn tidy(folder: &str) -> String {
    std::path::Path::new(folder)
        .components()
        .collect::<std::path::PathBuf>()
        .to_string_lossy()
        .into()
}

fn page(sessions: &[Listed]) -> Value {
    let info = |session: &Listed| {
        let updated = jiff::Timestamp::from_millisecond(session.updated).unwrap_or_default();
        json!({field::SESSION_ID: session.id, "cwd": session.cwd, "title": session.title.as_ref().or(session.name.as_ref()), field::UPDATED_AT: updated.to_string()})
    };
    let mut page = json!({"sessions": sessions.iter().take(PAGE).map(info).collect::<Vec<_>>()});
    if sessions.len() > PAGE {
        page[field::NEXT_CURSOR] =
            json!(format!("{}.{}", sessions[PAGE - 1].updated, sessions[PAGE - 1].key));
    }
    page
}
