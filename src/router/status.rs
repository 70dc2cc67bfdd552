//! What the user's other processes may ask of a running core.

use serde::{Deserialize, Serialize};

use super::Core;
use crate::features::herdr::Activity;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    pub pid: u32,
    /// `editor`, `headless` or `holder`.
    pub role: String,
    /// The agents that have a process.
    pub agents: Vec<String>,
    pub sessions: Vec<SessionStatus>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SessionStatus {
    pub id: String,
    pub cwd: String,
    pub agent: Option<String>,
    /// `idle`, `starting`, `running` or `waiting`.
    pub state: String,
    pub prompt: Option<String>,
    pub seconds: Option<u64>,
    pub questions: Vec<String>,
}

impl Core {
    pub fn status(&self) -> Status {
        let session = |(key, session): (_, &super::Session)| {
            let turn = session.turn.as_ref();
            let mut questions: Vec<_> = self
                .editor
                .questions
                .iter()
                .filter(|(_, question)| {
                    question.is_open()
                        && question.is_dialog()
                        && question.binding.is_some_and(|own| self.bindings[own].session == key)
                })
                .collect();
            questions.sort_by_key(|(number, _)| **number);
            let state = match turn {
                _ if !questions.is_empty() => "waiting",
                Some(turn) if turn.was_sent => "running",
                Some(_) => "starting",
                None => "idle",
            };
            let record = turn.and(session.log.history.latest());
            SessionStatus {
                id: session.id.trim_matches('"').into(),
                cwd: session.cwd.to_string_lossy().into(),
                agent: session.active.map(|binding| self.bindings[binding].agent.name.clone()),
                state: state.into(),
                prompt: record.map(|record| crate::base::text::one_line(&record.request, 80)),
                seconds: record
                    .map(|record| self.unix_time.saturating_sub(record.time).max(0) as u64),
                questions: questions.iter().map(|(_, question)| question.about.clone()).collect(),
            }
        };
        Status {
            pid: 0,
            role: self.role.name().into(),
            agents: self.processes.values().map(|process| process.agent.name.clone()).collect(),
            sessions: self.sessions.iter().map(session).collect(),
        }
    }

    /// Cancels the running turn of that session, or of each. Says whether there was one.
    pub fn cancel_from_outside(&mut self, id: Option<&str>) -> bool {
        let fits =
            |session: &super::Session| id.is_none_or(|id| session.id.trim_matches('"') == id);
        let turns = self
            .sessions
            .values()
            .filter(|session| fits(session))
            .filter_map(|session| session.turn.as_ref());
        let prompts: Vec<_> = turns.map(|turn| turn.prompt.id.clone()).collect();
        for prompt in &prompts {
            self.cancel_prompt(prompt);
        }
        self.settle();
        !prompts.is_empty()
    }

    pub fn activity(&self) -> Activity {
        match self
            .editor
            .questions
            .values()
            .any(|question| question.is_open() && question.is_dialog())
        {
            true => Activity::Blocked,
            false if self.is_busy() => Activity::Working,
            false => Activity::Idle,
        }
    }

    pub fn is_busy(&self) -> bool {
        self.sessions.values().any(|session| session.turn.is_some() || session.log.held.is_some())
    }
}
