//! Leaving a session, and closing, deleting or detaching it.

use super::clients::ClientRequest;
use super::from_client::Call;
use super::jobs::Job;
use super::members::Following;
use super::relay::Joining;
use super::saving::Expected;
use super::{ClientKey, Effect, Lifetime, Router, SessionKey, Stage};
use crate::acp::{SessionId, field};
use crate::base::error::{Error, Kind, Result};

use super::session::{Session, Work};

/// What becomes of a session once its running turn has ended.
pub enum Fate {
    Close(Option<ClientRequest>),
    Delete(ClientRequest),
    Detach(ClientRequest),
}

impl Router {
    pub(super) fn close_session(&mut self, call: &Call<'_>) -> Result<()> {
        call.text(field::SESSION_ID)?;
        match self.session_of(call) {
            Some(key) => self.leave(key, call.client, Some(call.request())),
            None => self.clients.result(&call.request(), "{}"),
        }
        Ok(())
    }

    /// `request` is answered once the client is out, and the session is free if that closes it.
    pub(super) fn leave(
        &mut self,
        key: SessionKey,
        client: ClientKey,
        request: Option<ClientRequest>,
    ) {
        self.greet(key);
        let session = &mut self.sessions[key];
        let is_last = session.members.iter().all(|member| member.client == client);
        if is_last && self.lifetime == Lifetime::Foreground && session.fate.is_none() {
            return self.seal(key, Fate::Close(request));
        }
        self.dismiss_member(key, client);
        let session = &self.sessions[key];
        // A script's turn cannot go on without it, since the script decides what is allowed.
        let is_script = session.sender.is_own && session.sender.client == client;
        if self.lifetime != Lifetime::Detached || is_script {
            self.cancel_turns(key, Some(client));
        } else {
            self.sessions[key].queue.cancel_scripts_prompts(client);
        }
        if let Work::Idle { since } = &mut self.sessions[key].work {
            *since = self.now;
        }
        request.iter().for_each(|request| self.clients.result(request, "{}"));
        self.due.push_back(key);
    }

    fn dismiss_member(&mut self, key: SessionKey, client: ClientKey) {
        if let Some(Following::CatchingUp(state)) =
            self.sessions[key].members.remove(client).map(|own| own.state)
        {
            state
                .request
                .iter()
                .for_each(|request| self.clients.fail(request, &super::stored::in_motion()));
        }
        self.sessions[key].queue.give_up_place(Some(client));
        self.take_back_from(client, |own| own.session == Some(key));
    }

    /// From now on the session takes no requests, and it meets its fate after its running turn.
    pub(super) fn seal(&mut self, key: SessionKey, fate: Fate) {
        self.greet(key);
        self.session_keys.remove(&self.sessions[key].id);
        self.cancel_turns(key, None);
        self.sessions[key].fate = Some(fate);
    }

    /// `/detach`.
    pub(super) fn detach(&mut self, key: SessionKey, request: ClientRequest) -> Result<()> {
        let session = &self.sessions[key];
        if self.lifetime != Lifetime::Foreground {
            self.lifetime = Lifetime::Detached;
            self.detached(&request, &session.id.clone(), Ok(()));
        } else if self.clients.is_own(request.client) {
            return Err(Error::usage(
                "/detach is for an editor",
                "in a script, use --session NAME --no-wait",
            ));
        } else if !session.queue.is_empty() {
            return Err(Error::new(
                Kind::Conflict,
                "other prompts wait in this session",
                "send /detach again once they are done",
            ));
        } else {
            self.seal(key, Fate::Detach(request));
        }
        Ok(())
    }

    pub(super) fn detached(
        &mut self,
        request: &ClientRequest,
        session: &SessionId,
        outcome: Result<()>,
    ) {
        if let Err(error) = outcome {
            return self.clients.fail(request, &error);
        }
        let text = format!(
            "This conversation now runs in the background, so a turn goes on when you close the editor. \
             Open it again from the history, or with `tower session follow {:.8}`.\n",
            session.as_str()
        );
        self.say(request.client, session, &text);
        self.clients.result(request, crate::acp::messages::END_TURN);
    }

    pub(super) fn remove_session(&mut self, key: SessionKey) {
        let closed = Error::new(Kind::Cancelled, "the session was closed", "start a new one");
        let (bindings, members) =
            (self.sessions[key].bindings.clone(), self.sessions[key].members.clients());
        bindings.iter().for_each(|binding| self.release(*binding, &closed));
        // Its settings are failed above, or find no session here.
        while !self.sessions[key].queue.is_empty() {
            self.sessions[key].queue.setting_ended();
            self.sessions[key]
                .queue
                .next_setting()
                .iter()
                .for_each(|own| self.fail_deferred(own, &closed));
        }
        members.iter().for_each(|client| self.dismiss_member(key, *client));
        self.withdraw(|_, own| own.session == Some(key));
        let is_freed = !matches!(self.sessions[key].fate, Some(Fate::Detach(_)));
        self.save_state(key);
        self.save(is_freed.then_some(key));
        bindings.iter().for_each(|binding| drop(self.bindings.remove(*binding)));
        let Some(Session { id, fate, opening, .. }) = self.sessions.remove(key) else { return };
        self.saving.outdate_openings(&id);
        self.effects.push_back(Effect::Closed(id.clone()));
        // The answer waits for the store, so that another tower can then open the session.
        match fate {
            Some(Fate::Close(Some(request))) => {
                self.ask_store(Job::Save(Vec::new()), Expected::Closed(request))
            }
            Some(Fate::Delete(request)) => {
                self.ask_store(Job::Delete(id.to_string()), Expected::Nothing(request))
            }
            Some(Fate::Detach(request)) => {
                let (guests, own): (Vec<_>, Vec<_>) =
                    members.into_iter().partition(|member| self.clients.is_guest(*member));
                self.ask_store(
                    Job::Detach(id.clone()),
                    Expected::Detached { request, session: id.clone(), guests },
                );
                for client in own {
                    let joining = Joining {
                        client,
                        session: id.clone(),
                        opening: opening.clone(),
                        request: None,
                        replays: false,
                        seen: None,
                        tries: 0,
                    };
                    self.relays.seek(&joining);
                    self.open_stored(joining);
                }
            }
            Some(Fate::Close(None)) | None => {}
        }
        if self.lifetime != Lifetime::Foreground
            && self.sessions.is_empty()
            && self.stage == Stage::Serving
        {
            self.stage = Stage::Finished;
        }
    }
}
