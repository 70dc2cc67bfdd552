//! What an editor shows beside the prompt: the agent picker, the mode, one agent's options, and
//! the slash commands.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::commands::{COMMANDS, is_the_towers};
use super::from_client::Call;
use super::{BindingKey, ClientKey, Router, SessionKey};
use crate::acp::controls::PICKER;
use crate::acp::messages::{OwnUpdate, config_options, update_line};
use crate::acp::{Raw, array, capability, field, quote};
use crate::base::config::AUTO;
use crate::base::error::{Error, Result};
use crate::base::markdown;
use crate::base::text::local_time;
use crate::catalog::Agent;

/// Zed misses updates that come right behind the answer that opens a thread, and refuses a command
/// that it has not been told of. So all is sent again after each of these pauses.
const REPEATS: [Duration; 2] = [Duration::from_millis(300), Duration::from_millis(1500)];

/// What a member was last told, so that only changes are sent.
#[derive(Default)]
pub struct Shown {
    pub options: String,
    pub commands: String,
    /// The ids of the modes, which are fixed at setup.
    pub modes: Vec<String>,
    pub mode: String,
    /// When all is to be sent again, the earliest last.
    pub repeats: Vec<Instant>,
}

impl Shown {
    pub fn repeats_from(now: Instant) -> Vec<Instant> {
        REPEATS.iter().rev().map(|pause| now + *pause).collect()
    }
}

impl Router {
    /// The binding whose options the editors see: that of the agent which the picker names.
    pub(super) fn binding_in_view(&self, key: SessionKey) -> Option<BindingKey> {
        let session = &self.sessions[key];
        match &session.pick {
            Some((name, _)) => session
                .bindings
                .iter()
                .copied()
                .find(|binding| self.bindings[*binding].agent.name == *name),
            None => session.in_view.or(session.active),
        }
    }

    /// Real agents first.
    fn agents_on_offer(&self, picked: Option<&str>) -> Vec<&Agent> {
        let offered = self
            .registry
            .all()
            .filter(|agent| agent.program.is_some() || picked == Some(&agent.name));
        let mut agents: Vec<_> = offered.map(|agent| &**agent).collect();
        agents.sort_by_key(|agent| (agent.is_builtin(), agent.manifest.by_name_only));
        agents
    }

    /// What holds an agent back, such as `rests until 14:30`.
    fn standing_of(&self, agent: &Agent) -> Option<String> {
        if let Some(rest) = self.registry.rest(agent, self.unix_time) {
            return Some(format!("rests until {}", local_time(rest.until)));
        }
        let used = self.registry.quota_used(agent, self.unix_time)?;
        Some(format!("{:.0}% left", (100.0 - used).max(0.0)))
    }

    /// The JSON of each config option: the picker, the mode, and then one agent's own.
    pub(super) fn options_of(&self, key: SessionKey, client: ClientKey) -> Vec<String> {
        let picked = self.sessions[key].picked().map(|(name, _)| name);
        let in_view = self.binding_in_view(key).map(|binding| &self.bindings[binding]);
        let auto = match in_view.filter(|_| picked.is_none()) {
            Some(binding) => format!("Auto ({})", binding.agent.name),
            None => "Auto".into(),
        };
        let mut choices = vec![
            json!({"value": AUTO, "name": auto, "description": "The tower chooses the agent"}),
        ];
        choices.extend(self.agents_on_offer(picked).into_iter().map(|agent| {
            let standing = self.standing_of(agent).map(|standing| format!(" ({standing})"));
            let name = agent.name.clone() + &standing.unwrap_or_default();
            json!({"value": agent.name, "name": name, "description": agent.manifest.description})
        }));
        let editor = self.clients.about(client).map(|about| about.offer.editor).unwrap_or_default();
        let picker = json!({
            "id": PICKER, "name": "Agent", "category": editor.category_of_the_agent_picker(), "type": "select",
            field::CURRENT_VALUE: picked.unwrap_or(AUTO), "options": choices,
            field::META: {"agent": in_view.map(|binding| &binding.agent.name)},
        });
        let booleans = self.clients.offers(client, capability::BOOLEAN_OPTIONS);
        let is_own = self.clients.is_own(client);
        let agents = in_view.map(|binding| {
            if is_own { &binding.controls } else { binding.editors_controls() }
                .shown_options(booleans)
        });
        let towers = [picker, self.shown_modes(key).as_option()].map(|option| option.to_string());
        towers.into_iter().chain(agents.into_iter().flatten()).collect()
    }

    /// An agent's command whose name the tower has taken is `AGENT:NAME`.
    pub(super) fn commands_of(&self, key: SessionKey) -> String {
        let towers = COMMANDS.map(|[name, hint, description]| {
            let input = (!hint.is_empty()).then(|| json!({"hint": hint}));
            json!({"name": name, "description": description, "input": input}).to_string()
        });
        let in_view = self.binding_in_view(key).map(|binding| &self.bindings[binding]);
        let agents = in_view.into_iter().flat_map(|binding| {
            binding.commands.iter().map(|json| {
                let command = Raw::trusted(json).fields();
                match command.text("name").filter(|name| is_the_towers(name)) {
                    Some(name) => command
                        .with(&[("name", Some(&quote(&format!("{}:{name}", binding.agent.name))))]),
                    None => json.clone(),
                }
            })
        });
        array(towers.into_iter().chain(agents))
    }

    /// The members that show options and commands, and have been told of the session.
    pub(super) fn editors_of(&self, key: SessionKey) -> Vec<ClientKey> {
        let mut members = self.sessions[key].members.live();
        members.retain(|member| {
            self.clients.about(*member).is_some_and(|about| about.kind.shows_controls())
        });
        members
    }

    /// Brings each editor's options, mode and commands up to date.
    pub(super) fn show_controls(&mut self, key: SessionKey) {
        let mut next = None;
        for client in self.editors_of(key) {
            let (options, commands) = (array(self.options_of(key, client)), self.commands_of(key));
            let mode = self.shown_modes(key).current;
            let session = &mut self.sessions[key];
            let Some((member, out)) =
                session.members.get_mut(client).zip(self.clients.outbox(client))
            else {
                continue;
            };
            let (shown, mut show) = (&mut member.shown, |update: OwnUpdate<'_>| {
                out.line(update_line(&session.id, update))
            });
            let repeats = shown.repeats.pop_if(|at| *at <= self.now).is_some();
            if repeats || options != shown.options {
                show(OwnUpdate::Options { json: &options });
            }
            if repeats || commands != shown.commands {
                show(OwnUpdate::Commands { json: &commands });
            }
            (shown.options, shown.commands) = (options, commands);
            if mode != shown.mode && shown.modes.contains(&mode) {
                show(OwnUpdate::Mode(&mode));
                shown.mode = mode;
            }
            let repeat = shown.repeats.last().copied();
            next = [next, repeat, self.end_of_first_rest()].into_iter().flatten().min();
        }
        self.sessions[key].controls_due = next;
        next.into_iter().for_each(|at| self.wake_at(at));
    }

    fn end_of_first_rest(&self) -> Option<Instant> {
        let rests =
            self.registry.installed().filter_map(|agent| self.registry.rest(agent, self.unix_time));
        let seconds = rests.map(|rest| (rest.until - self.unix_time).clamp(1, 3600)).min()?;
        Some(self.now + Duration::from_secs(seconds.unsigned_abs()))
    }

    pub(super) fn set_picker(&mut self, key: SessionKey, call: &Call<'_>) -> Result<()> {
        let before = self.options_of(key, call.client);
        let picked = self.pick(key, &call.text("value")?, "you picked it");
        picked.map_err(|error| Error::usage(error.message, error.hint))?;
        self.answer_setting(key, &call.request(), &before);
        self.due.push_back(key);
        Ok(())
    }

    /// The answer must keep the id of every option in `before`. One that is gone is left empty there,
    /// and removed by the update that follows.
    pub(super) fn answer_setting(
        &mut self,
        key: SessionKey,
        request: &super::clients::ClientRequest,
        before: &[String],
    ) {
        let mut options = self.options_of(key, request.client);
        let id_of = |option: &String| Raw::trusted(option).get("id").and_then(Raw::parse::<Value>);
        let ids: Vec<_> = options.iter().map(id_of).collect();
        let gone = before.iter().filter(|option| !ids.contains(&id_of(option)));
        let count = options.len();
        options.extend(gone.map(|option| {
            let empty = [
                ("type", r#""select""#),
                (field::CURRENT_VALUE, r#""none""#),
                ("options", r#"[{"value":"none","name":"–"}]"#),
            ];
            Raw::trusted(option).fields().with(&empty.map(|(key, value)| (key, Some(value))))
        }));
        let (has_gaps, options) = (options.len() > count, array(options));
        self.clients.result(request, config_options(&options));
        if let Some(member) = self.sessions[key].members.get_mut(request.client) {
            member.shown.options = options;
            if has_gaps {
                member.shown.repeats = Shown::repeats_from(self.now);
            }
        }
        self.show_controls(key);
    }

    pub(super) fn pick(&mut self, key: SessionKey, name: &str, how: &'static str) -> Result<()> {
        let agent = (!name.eq_ignore_ascii_case(AUTO))
            .then(|| self.registry.reachable(name).cloned())
            .transpose()?;
        if let Some(agent) = &agent {
            self.binding_for(key, agent);
        }
        self.sessions[key].pick = agent.map(|agent| (agent.name.clone(), how));
        self.save_state(key);
        Ok(())
    }

    /// The answer to `/agent` with no prompt behind it.
    pub(super) fn describe_pick(&self, key: SessionKey, list: bool) -> String {
        let in_view = self.binding_in_view(key).map(|binding| &self.bindings[binding].agent.name);
        let mut text = match (&self.sessions[key].pick, in_view) {
            (Some((name, _)), _) => format!("Prompts go to {name}.\n"),
            (None, Some(name)) => format!("The tower chooses the agent, and has {name} now.\n"),
            (None, None) => "The tower chooses the agent.\n".into(),
        };
        if list {
            text.push_str("\nChoose with `/agent NAME` or `/agent auto`, or start one prompt with `@NAME`:\n\n");
            for agent in self.agents_on_offer(None) {
                let standing = self.standing_of(agent).map(|standing| format!(" ({standing})"));
                let about =
                    markdown::escaped(&agent.manifest.description) + &standing.unwrap_or_default();
                text.push_str(format!("- `{}` {}", agent.name, about.trim_start()).trim_end());
                text.push('\n');
            }
        }
        text
    }
}
