//! A turn that cannot go on by itself: offering another agent, or waiting until one returns.

use std::time::Duration;

use serde_json::json;

use super::extension::Attempt;
use super::members::{Audience, Tone};
use super::routing::Decision;
use super::turn::{Turn, TurnState};
use super::turn_end::Failure;
use super::{Router, SessionKey};
use crate::base::error::Error;
use crate::base::text::local_time;

/// The clock of the alarms stops while the machine sleeps, so a long wait looks at the real one.
const LONGEST_NAP: i64 = 60;

#[derive(Clone)]
pub enum Offer {
    GoOn(Decision),
    /// Until then, in Unix seconds.
    Wait(Decision, i64),
}

impl Router {
    /// The first agent whose limit ends, of those that the turn may go to.
    pub(super) fn first_to_return(&self, key: SessionKey, turn: &Turn) -> Option<(Decision, i64)> {
        let able = if self.may_move(key, turn) {
            self.able_agents(key, turn.prompt.request_blocks(), &[])
        } else {
            vec![turn.decision.agent.name.clone()]
        };
        let resting = able.iter().filter_map(|name| {
            let agent = self.registry.usable(name).ok()?;
            Some((
                agent,
                self.registry
                    .rest(agent, self.unix_time)
                    .filter(|rest| rest.is_for_a_limit())?
                    .until,
            ))
        });
        let (agent, until) = resting.min_by_key(|(_, until)| *until)?;
        Some((
            Decision {
                agent: agent.clone(),
                reason: "its rest is over".into(),
                is_news: true,
                ..turn.decision.clone()
            },
            until,
        ))
    }

    /// Returns the error if there is nobody to ask, and the turn is not to wait unasked.
    pub(super) fn offer(
        &mut self,
        key: SessionKey,
        offers: Vec<Offer>,
        cause: &Error,
        error: Error,
    ) -> Option<Error> {
        let session = &self.sessions[key];
        let waits = session.turn()?.prompt.terms.waits_for_reset;
        if let Some(wait) = offers.iter().find(|offer| waits && matches!(offer, Offer::Wait(..))) {
            self.accept(key, wait.clone(), cause.clone());
            return None;
        }
        let has_person = session
            .members
            .get(session.sender.client)
            .and(self.clients.about(session.sender.client))
            .is_some_and(|about| about.kind.answers());
        let Some(offer) = offers.into_iter().next().filter(|_| has_person) else {
            return Some(error);
        };
        let question = match &offer {
            Offer::GoOn(next) => format!("Go on with {}?", next.agent.name),
            Offer::Wait(next, until) => {
                format!("Wait until {} for {}?", local_time(*until), next.agent.name)
            }
        };
        let turn = self.sessions[key].turn_mut()?;
        let (binding, title) =
            (turn.binding, format!("{}. {question}", cause.message.trim_end_matches('.')));
        turn.state = TurnState::Offering(Box::new((offer, cause.clone(), error)));
        self.ask_for_turn(key, binding, &json!({"title": title, "kind": "other"}).to_string());
        None
    }

    pub(super) fn offer_answered(&mut self, key: SessionKey, is_accepted: bool) {
        let Some(turn) = self.sessions.get_mut(key).and_then(|session| session.turn_mut()) else {
            return;
        };
        let TurnState::Offering(offered) = &turn.state else { return };
        let (offer, cause, error) = *offered.clone();
        turn.state = TurnState::Failed(if is_accepted {
            Failure::Accepted(Box::new((offer, cause)))
        } else {
            Failure::Final(error)
        });
        self.due.push_back(key);
    }

    pub(super) fn accept(&mut self, key: SessionKey, offer: Offer, cause: Error) {
        match offer {
            Offer::GoOn(next) => self.go_on_with(
                key,
                Decision {
                    is_news: true,
                    named: false,
                    reason: "you chose to go on with it".into(),
                    ..next
                },
                cause,
            ),
            Offer::Wait(next, until) => {
                let text = format!(
                    "{}. Waiting until {} for {}; cancel to stop waiting.",
                    cause.message.trim_end_matches('.'),
                    local_time(until),
                    next.agent.name
                );
                self.note(key, Audience::All, Tone::Warning, &text);
                self.sessions[key].turn_mut().into_iter().for_each(|turn| {
                    turn.state = TurnState::Waiting(Box::new((next.clone(), until, cause.clone())))
                });
                self.check_wait(key);
            }
        }
    }

    pub(super) fn check_wait(&mut self, key: SessionKey) {
        let Some(TurnState::Waiting(waiting)) = self.sessions[key].turn().map(|turn| &turn.state)
        else {
            return;
        };
        let (next, until, cause) = *waiting.clone();
        if until > self.unix_time {
            return self.wake_at(
                self.now + Duration::from_secs((until - self.unix_time).min(LONGEST_NAP) as u64),
            );
        }
        let Some(mut turn) = self.take_failed_turn(key) else { return };
        turn.prompt
            .attempts
            .push(Attempt { agent: turn.decision.agent.name.clone(), error: Some(cause) });
        turn.prompt.forgiven = turn.prompt.attempts.len();
        self.note(
            key,
            Audience::All,
            Tone::Info,
            &format!("Going on with {}, whose rest is over.", next.agent.name),
        );
        self.assign(key, turn.prompt, next);
        self.due.push_back(key);
    }
}
