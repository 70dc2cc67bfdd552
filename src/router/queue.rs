//! A session's prompts and settings, which take effect in the order in which they came.

use std::collections::VecDeque;

use super::ClientKey;
use super::binding::has_room;
use super::clients::ClientRequest;
use super::from_client::{Deferred, too_many};
use super::turn::Prompt;
use crate::base::error::Result;

pub enum Waiting {
    Prompt(Box<Prompt>),
    Setting { message: Deferred, is_mode: bool },
}

#[derive(Default)]
pub struct Queue {
    waiting: VecDeque<Waiting>,
    /// The setting that is on its way: whose it is, and whether it is a mode.
    setting: Option<(ClientKey, bool)>,
    /// Prompts that were cancelled while they waited. They are answered after the running turn.
    cancelled: Vec<ClientRequest>,
    /// This client's next prompt comes first, and all else waits for it.
    kept_for: Option<ClientKey>,
}

impl Waiting {
    fn text(&self) -> &String {
        match self {
            Self::Prompt(prompt) => &prompt.blocks,
            Self::Setting { message, .. } => &message.line,
        }
    }
}

impl Queue {
    pub fn keep_place(&mut self, client: ClientKey) {
        self.kept_for = Some(client);
    }

    /// That client's, or with `None` anyone's.
    pub fn give_up_place(&mut self, client: Option<ClientKey>) {
        self.kept_for.take_if(|own| client.is_none_or(|client| client == *own));
    }

    pub fn prompts_ahead_of(&self, client: ClientKey) -> usize {
        if self.kept_for == Some(client) { 0 } else { self.prompts().count() }
    }

    pub fn push(&mut self, next: Waiting) -> Result<()> {
        if matches!(&next, Waiting::Prompt(prompt) if self.kept_for == Some(prompt.request.client))
        {
            self.kept_for = None;
            self.waiting.push_front(next);
            return Ok(());
        }
        if !has_room(self.waiting.iter().map(Waiting::text), next.text()) {
            return Err(too_many("prompts wait in this session"));
        }
        self.waiting.push_back(next);
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.is_free()
    }

    fn is_free(&self) -> bool {
        self.setting.is_none() && self.kept_for.is_none()
    }

    pub fn prompts(&self) -> impl Iterator<Item = &Prompt> {
        self.waiting.iter().filter_map(|waiting| match waiting {
            Waiting::Prompt(prompt) => Some(&**prompt),
            Waiting::Setting { .. } => None,
        })
    }

    /// Nothing follows it until [`Self::setting_ended`].
    pub fn next_setting(&mut self) -> Option<Deferred> {
        let is_free = self.is_free();
        let is_due = |waiting: &mut Waiting| is_free && matches!(waiting, Waiting::Setting { .. });
        let Some(Waiting::Setting { message, is_mode }) = self.waiting.pop_front_if(is_due) else {
            return None;
        };
        self.setting = Some((message.client, is_mode));
        Some(message)
    }

    pub fn is_setting(&self) -> bool {
        self.setting.is_some()
    }

    pub fn setting_ended(&mut self) -> Option<(ClientKey, bool)> {
        self.setting.take()
    }

    pub fn next_prompt(&mut self, is_ready: impl Fn(ClientKey) -> bool) -> Option<Prompt> {
        let is_free = self.is_free();
        let is_due = |waiting: &mut Waiting| {
            is_free && matches!(waiting, Waiting::Prompt(prompt) if is_ready(prompt.request.client))
        };
        let Some(Waiting::Prompt(prompt)) = self.waiting.pop_front_if(is_due) else { return None };
        Some(*prompt)
    }

    /// Whoever takes them answers them.
    pub fn take_prompts(&mut self, which: impl Fn(&ClientRequest) -> bool) -> Vec<ClientRequest> {
        let mut taken = Vec::new();
        self.waiting.retain(|own| match own {
            Waiting::Prompt(prompt) if which(&prompt.request) => {
                taken.push(prompt.request.clone());
                false
            }
            _ => true,
        });
        taken
    }

    pub fn cancel_prompts(&mut self, which: impl Fn(&ClientRequest) -> bool) {
        let taken = self.take_prompts(which);
        self.cancelled.extend(taken);
    }

    pub fn cancel_scripts_prompts(&mut self, client: ClientKey) {
        let is_script = |waiting: &Waiting| matches!(waiting, Waiting::Prompt(prompt) if prompt.sender.client == client && prompt.sender.is_own);
        if self.waiting.iter().any(is_script) {
            self.cancel_prompts(|request| request.client == client);
        }
    }

    pub fn take_cancelled(&mut self) -> Vec<ClientRequest> {
        std::mem::take(&mut self.cancelled)
    }
}
