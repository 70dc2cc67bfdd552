//! Giving a member a session's past from the store, page by page, and then the live updates.
//!
//! Everything recorded is saved before a page is asked for, and what happens while that page is on
//! its way is held beside it. So the last page and what was held meet with no gap and no overlap.
//!
//! An editor's tower or a terminal that is a guest is told how far it has got. When its host goes, it
//! catches up from there.

use super::clients::{About, ClientRequest};
use super::evidence::Evidence;
use super::extension::{REACHED, Reached};
use super::jobs::{Job, Reply};
use super::journal::{End, Entry, Position};
use super::members::{Following, Tone, aside, write_notice};
use super::saving::Expected;
use super::{ClientKey, Router, SessionKey};
use crate::acp::messages::{OwnUpdate, update_line};
use crate::acp::{Outbox, SessionId, Splice, capability, kind};
use crate::base::error::Result;

/// A member other than the sender that is owed this much gets no more until it has read it.
const LAG_LIMIT: usize = 8 << 20;

pub const CUT_OFF: &str = "This turn was cut off.";

pub struct CatchUp {
    /// The `session/load` to answer at the end. A member that has fallen behind has none.
    pub request: Option<ClientRequest>,
    step: Step,
    replay: Replay,
}

enum Step {
    /// Its next page starts behind the batch of this key.
    Resting(i64),
    /// `is_whole` unless something has happened that neither the page nor `held` will have.
    Asking { number: u64, after: i64, held: Outbox, is_whole: bool, was_running: bool },
}

#[derive(Default)]
struct Replay {
    position: Position,
    /// The client has had everything up to there from another host.
    seen: Option<Reached>,
    in_turn: bool,
    tools: Evidence,
}

impl CatchUp {
    /// With nothing `seen`, it is from the start.
    pub fn begin(request: Option<ClientRequest>, seen: Option<Reached>) -> Following {
        Following::CatchingUp(Box::new(Self {
            request,
            step: Step::Resting(0),
            replay: Replay { seen, ..Replay::default() },
        }))
    }

    /// Where live updates go. With `None`, a later page will have them.
    pub fn meanwhile(&mut self) -> Option<&mut Outbox> {
        let Step::Asking { held, is_whole, .. } = &mut self.step else { return None };
        *is_whole &= held.pending().len() < LAG_LIMIT;
        is_whole.then_some(held)
    }
}

impl Replay {
    fn reached(&self) -> Reached {
        let replayed = Reached { position: self.position, is_running: self.in_turn };
        self.seen.filter(|seen| seen.position >= self.position).unwrap_or(replayed)
    }

    /// Leaves out what the client has seen.
    fn take(&mut self, entry: &Entry<'_>, about: &About, out: &mut Outbox, session: &SessionId) {
        if matches!(entry, Entry::Prompt { .. }) {
            self.end_open_turn(out, session);
        }
        let start = self.position;
        self.position.advance(entry);
        let seen = self.seen.map(|seen| seen.position).filter(|seen| start < *seen);
        match (entry, seen) {
            (Entry::Text { .. }, Some(seen)) if self.position <= seen => {}
            (&Entry::Text { kind, message, text }, Some(seen)) => {
                let rest = Entry::Text { kind, message, text: start.rest_of(text, seen) };
                self.write(&rest, about, out, session)
            }
            // It may still open or end a turn or a tool call.
            (_, Some(seen)) if self.position <= seen => {
                self.write(entry, about, &mut Outbox::default(), session)
            }
            _ => self.write(entry, about, out, session),
        }
    }

    /// Only what this client can take, which need not be what the recording one could.
    fn write(&mut self, entry: &Entry<'_>, about: &About, out: &mut Outbox, session: &SessionId) {
        let mut say = |text: &str| {
            out.line(update_line(
                session,
                OwnUpdate::Say { kind: kind::AGENT_MESSAGE_CHUNK, text: &aside(text) },
            ))
        };
        match entry {
            Entry::Prompt { blocks, .. } => {
                self.in_turn = true;
                for block in crate::acp::typed(*blocks) {
                    out.line(update_line(
                        session,
                        OwnUpdate::Prompt { turn: self.position.turn, block_json: block.json() },
                    ));
                }
            }
            Entry::Text { kind, message, text } => {
                out.line(update_line(session, OwnUpdate::Chunk { kind, message: *message, text }))
            }
            Entry::Update(update) => {
                let is_own = update.session.json() == session.json();
                if is_own && matches!(update.kind, kind::TOOL_CALL | kind::TOOL_CALL_UPDATE) {
                    self.tools.tool(&update.body().fields(), update.kind == kind::TOOL_CALL, "");
                }
                if about.offer.takes_update(update.kind)
                    && (is_own || about.offer.has(capability::SUBAGENTS))
                {
                    let mut splice = Splice::new(update.line);
                    about.offer.leave_out_content(&mut splice, &update.body().fields(), true);
                    out.relay(&splice);
                }
            }
            Entry::Note(text) => say(text),
            Entry::End(End { error, .. }) => {
                error.iter().for_each(|error| say(&format!("This turn failed: {}", error.message)));
                (self.in_turn, self.tools) = Default::default();
            }
            Entry::Agent { .. } | Entry::Refusal(_) => {}
        }
    }

    fn end_open_turn(&mut self, out: &mut Outbox, session: &SessionId) {
        let is_known = self.seen.is_some_and(|Reached { position, is_running }| {
            position.turn > self.position.turn
                || (position.turn == self.position.turn && !is_running)
        });
        let tools = std::mem::take(&mut self.tools);
        if std::mem::take(&mut self.in_turn) && !is_known {
            tools.failures().for_each(|update| out.line(update_line(session, update)));
            out.line(update_line(
                session,
                OwnUpdate::Say { kind: kind::AGENT_MESSAGE_CHUNK, text: &aside(CUT_OFF) },
            ));
        }
    }
}

impl Router {
    /// Called when the clients have been sent what they would take.
    pub fn on_sent(&mut self) {
        for client in self.clients.with_unsent(LAG_LIMIT).collect::<Vec<_>>() {
            let lags = |session: &super::Session| {
                session.sender.client != client
                    && session
                        .members
                        .get(client)
                        .is_some_and(|own| matches!(own.state, Following::Live))
            };
            let lagging = self
                .sessions
                .iter()
                .filter(|(_, session)| lags(session) && session.log.is_settled());
            for key in lagging.map(|(key, _)| key).collect::<Vec<_>>() {
                self.fall_behind(key, client);
            }
        }
        for key in std::mem::take(&mut self.behind) {
            let Some(session) = self.sessions.get(key) else { continue };
            let catching_up = session.members.iter().filter_map(|member| match &member.state {
                Following::CatchingUp(state) => Some((
                    member.client,
                    if let Step::Resting(after) = state.step { Some(after) } else { None },
                )),
                _ => None,
            });
            for (client, after) in catching_up.collect::<Vec<_>>() {
                self.note_as_behind(key);
                if let Some(after) = after.filter(|_| !self.clients.is_congested(client)) {
                    self.ask_for(
                        key,
                        client,
                        after,
                        Job::Page(self.sessions[key].id.clone(), after),
                    );
                }
            }
        }
    }

    /// Ends what such a guest is about to be sent with how far that brings it.
    pub(super) fn tell_how_far(&mut self, client: ClientKey) {
        let Some((visit, out)) = self.clients.visit(client) else { return };
        let Some(session) = self.sessions.get(visit.session) else { return };
        let reached = match session.members.get(client).map(|member| &member.state) {
            Some(Following::CatchingUp(state)) => state.replay.reached(),
            Some(_) => session.reached(),
            None => return,
        };
        if visit.told != Some((reached, out.unsent().end)) {
            out.notify(REACHED, serde_json::to_string(&reached).unwrap_or_default());
            visit.told = Some((reached, out.unsent().end));
        }
    }

    pub(super) fn note_as_behind(&mut self, key: SessionKey) {
        if !self.behind.contains(&key) {
            self.behind.push(key);
        }
    }

    fn fall_behind(&mut self, key: SessionKey, client: ClientKey) {
        let session = &mut self.sessions[key];
        let replay = Replay {
            position: session.log.history.end(),
            in_turn: session.turn().is_some(),
            ..Replay::default()
        };
        let Some(member) = session.members.get_mut(client) else { return };
        member.state = Following::CatchingUp(Box::new(CatchUp {
            request: None,
            step: Step::Resting(0),
            replay,
        }));
        let job = Job::End(session.id.clone());
        self.note_as_behind(key);
        self.ask_for(key, client, 0, job);
    }

    fn ask_for(&mut self, key: SessionKey, client: ClientKey, after: i64, job: Job) {
        let (number, session) = (self.next_serial(), &mut self.sessions[key]);
        let (is_whole, was_running) = (session.log.is_settled(), session.turn().is_some());
        if let Some(Following::CatchingUp(state)) =
            session.members.get_mut(client).map(|own| &mut own.state)
        {
            state.step =
                Step::Asking { number, after, held: Outbox::default(), is_whole, was_running };
            self.ask_store(job, Expected::Page { session: key, client, number });
        }
    }

    pub(super) fn on_page(
        &mut self,
        key: SessionKey,
        client: ClientKey,
        asked: u64,
        reply: Result<Reply>,
    ) {
        let Some(session) = self.sessions.get_mut(key) else { return };
        let Some((member, (about, out))) =
            session.members.get_mut(client).zip(self.clients.parts(client))
        else {
            return;
        };
        let Following::CatchingUp(state) = &mut member.state else { return };
        let CatchUp { request, step, replay } = &mut **state;
        let Step::Asking { number, after, held, is_whole, was_running } = step else { return };
        match reply {
            _ if *number != asked => return,
            Ok(Reply::Page { batches, has_more }) => {
                batches
                    .iter()
                    .flat_map(|batch| Entry::all(&batch.text))
                    .for_each(|entry| replay.take(&entry, about, out, &session.id));
                if has_more || !*is_whole {
                    return *step = Step::Resting(batches.last().map_or(*after, |batch| batch.key));
                } else if !*was_running {
                    replay.end_open_turn(out, &session.id);
                }
                out.append(held);
            }
            Ok(Reply::End(last)) => return *step = Step::Resting(last),
            Ok(_) => {}
            Err(error) => match request.take() {
                Some(request) => {
                    self.clients.fail(&request, &error);
                    return self.leave(key, client, None);
                }
                None => write_notice(
                    about,
                    out,
                    &session.id,
                    Tone::Warning,
                    &format!("A part of this conversation is not shown here: {error}."),
                ),
            },
        }
        let request = request.take();
        member.state = Following::Live;
        session
            .log
            .title()
            .into_iter()
            .for_each(|title| out.line(update_line(&session.id, OwnUpdate::Title(title))));
        match request {
            Some(request) => self.welcome(key, request, false),
            None => self.bring_up_to_date(key, client),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::acp::{Offer, Raw, Update};
    use crate::router::ClientKind;
    use crate::router::journal::Recorder;

    /// The text of all that a client is shown, and how far that has brought it.
    fn shown(batches: &str, seen: Option<Reached>) -> (String, Reached) {
        let kind = ClientKind::Editor { target: None };
        let about = About { kind, is_guest: true, offer: Offer::default() };
        let (mut replay, mut out) = (Replay { seen, ..Replay::default() }, Outbox::default());
        let session = SessionId::random();
        Entry::all(batches).for_each(|entry| replay.take(&entry, &about, &mut out, &session));
        let lines = str::from_utf8(out.pending()).unwrap().lines();
        let texts = lines.map(|line| Update::of_line(line).unwrap().text.unwrap().text().unwrap());
        (texts.collect(), replay.reached())
    }

    fn stored(entries: &[Entry<'_>], random: &mut fastrand::Rng) -> String {
        let (mut recorder, mut batches) = (Recorder::default(), String::new());
        for entry in entries {
            recorder.add(entry);
            batches.extend((random.u8(..4) == 0).then(|| recorder.take()));
        }
        batches + &recorder.take()
    }

    #[test]
    fn going_on_from_any_place_shows_everything_once() {
        for seed in 0..1000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let entry = |at| match random.u8(..10) {
                roll if at == 0 || roll == 0 => Entry::Prompt {
                    time: 0,
                    blocks: Raw::trusted(r#"[{"type":"text","text":"go"}]"#),
                },
                1 => Entry::Note("a note".into()),
                2 => Entry::End(End::default()),
                roll => {
                    let text = ["word ", r"\n", "é", r"\u4e2d"][usize::from(roll) % 4];
                    Entry::Text { kind: kind::AGENT_MESSAGE_CHUNK, message: None, text }
                }
            };
            let entries: Vec<_> = (0..30).map(entry).collect();
            let first_part = stored(&entries[..random.usize(..=entries.len())], &mut random);
            let whole = stored(&entries, &mut random);
            let (before, reached) = shown(&first_part, None);
            let after = shown(&whole, Some(reached)).0;
            assert_eq!(before + &after, shown(&whole, None).0, "seed {seed}");
        }
    }
}
