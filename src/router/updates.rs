//! Relays `session/update`, with ids mapped and the tower's own controls merged in.

use std::borrow::Cow;

use slotmap::Key;

use super::binding::Phase;
use super::process::{Process, Route};
use super::{BindingKey, ProcessKey, Router};
use crate::acp::controls::{Dial, Setting};
use crate::acp::{Object, Raw, Splice, Update, array, capability, field, kind, quote};
use crate::router::journal::Entry;

const CHILD_SESSION_LIMIT: usize = 100_000;

impl Router {
    pub(super) fn on_update(&mut self, key: ProcessKey, update: &Update<'_>) {
        let process = &self.processes[key];
        let Some(route) = process.route(update.session) else {
            return self.hold_early(key, update.line);
        };
        let (own, may_signal) = (route.binding, !route.is_child && update.message.is_none());
        if may_signal && self.takes_as_signal(own, update) {
            return;
        }
        self.relay_update(key, update);
    }

    fn relay_update(&mut self, key: ProcessKey, update: &Update<'_>) {
        let process = &self.processes[key];
        let Some(route) = process.route(update.session) else { return };
        let (binding, kind) = (&self.bindings[route.binding], update.kind);
        if !route.is_child
            && matches!(
                kind,
                kind::CONFIG_OPTION_UPDATE
                    | kind::CURRENT_MODE_UPDATE
                    | kind::AVAILABLE_COMMANDS_UPDATE
            )
        {
            return self.on_control_update(route.binding, update);
        }
        let is_state =
            matches!(kind, kind::SESSION_INFO_UPDATE | kind::USAGE_UPDATE | kind::SUBAGENT_UPDATE);
        let sender = self.sessions[binding.session].sender.client;
        if matches!(binding.phase, Phase::Reattaching { .. })
            || (binding.is_muted && !is_state)
            || self.clients.about(sender).is_some_and(|about| !about.offer.takes_update(kind))
        {
            return;
        }
        if kind == kind::SUBAGENT_UPDATE
            && process.routes.len() < CHILD_SESSION_LIMIT
            && let Some(child) = update.body().get(field::SESSION_ID).and_then(Raw::text)
            && !process.routes.contains_key(&*child)
        {
            let (binding, parent) = (route.binding, route.id.clone());
            let opening = self.sessions[self.bindings[binding].session].openings;
            let id = parent.child(opening, self.next_serial());
            self.processes[key]
                .routes
                .insert(child.into(), Route { binding, id, is_child: true, is_at_work: true });
            return self.on_update(key, update);
        }

        let mut turn = self.sessions[binding.session]
            .turn_on(route.binding)
            .filter(|turn| turn.state.is_with_agent());
        let is_late = turn.is_none() && kind == kind::AGENT_MESSAGE_CHUNK && !route.is_child;
        if let Some(turn) = turn.as_mut().filter(|_| !is_state) {
            // What it was retrying has got through.
            turn.evidence.trouble.take_if(|_| turn.silence.is_retrying);
            turn.silence = super::silence::Silence::since(self.now, process.stderr.total);
        } else if let Some(turn) = &mut turn {
            turn.silence.heard = self.now;
        }
        let evidence = turn.filter(|_| !route.is_child).map(|turn| &mut turn.evidence);
        let mut splice = Splice::new(update.line);
        splice.replace(update.session, route.id.json()).prefix(update.message, &binding.prefix);
        match kind {
            kind::AGENT_MESSAGE_CHUNK => {
                if let Some(evidence) = evidence {
                    evidence.chunk(update);
                }
            }
            kind::TOOL_CALL | kind::TOOL_CALL_UPDATE => {
                let tool = update.body().fields();
                if let Some(evidence) = evidence {
                    evidence.tool(&tool, kind == kind::TOOL_CALL, &binding.prefix);
                }
                map_tool_ids(&mut splice, &tool, process, &binding.prefix);
            }
            kind::PLAN_UPDATE => {
                splice.prefix(
                    update.body().get("plan").and_then(|plan| plan.get(field::PLAN_ID)),
                    &binding.prefix,
                );
            }
            kind::PLAN_REMOVED => {
                splice.prefix(update.body().get(field::PLAN_ID), &binding.prefix);
            }
            kind::COMPACTION_UPDATE | kind::COMPACTION_SUMMARY_CHUNK => {
                splice.prefix(update.body().get(field::COMPACTION_ID), &binding.prefix);
            }
            kind::SUBAGENT_UPDATE | kind::SESSION_MESSAGE => {
                let body = update.body().fields();
                for field in
                    [field::SESSION_ID, field::SENDER_SESSION_ID, field::RECIPIENT_SESSION_ID]
                {
                    map_session_id(&mut splice, body.get(field), process);
                }
                for field in [field::SENDER_MESSAGE_ID, field::RECIPIENT_MESSAGE_ID] {
                    splice.prefix(body.get(field), &binding.prefix);
                }
            }
            kind::SESSION_INFO_UPDATE if !route.is_child => {
                if let Some(title) = &self.sessions[binding.session].log.own_title {
                    splice.replace(update.body().fields().field("title"), quote(title));
                }
            }
            _ => {}
        }
        let is_tool = matches!(kind, kind::TOOL_CALL | kind::TOOL_CALL_UPDATE);
        let is_text = !route.is_child
            && matches!(kind, kind::AGENT_MESSAGE_CHUNK | kind::AGENT_THOUGHT_CHUNK);
        let likeness = update.envelope.map(|number| [number, route.binding.data().as_ffi()]);
        let joinable = update.text.zip(likeness).filter(|_| is_text);
        self.sessions[binding.session].members.send(
            &mut self.clients,
            sender,
            |about, is_sender, out| {
                if is_sender {
                    out.relay(&splice);
                } else if about.offer.takes_update(kind)
                    && (!route.is_child || about.offer.has(capability::SUBAGENTS))
                {
                    match joinable {
                        Some((text, likeness)) => out.relay_or_join(&splice, text, likeness),
                        None if is_tool => {
                            relay_others_tool_call(&splice.finish(), &about.offer, out)
                        }
                        None => out.relay(&splice),
                    }
                }
            },
        );

        let (session, own) = (binding.session, route.binding);
        if let Some(text) = update.text.filter(|_| is_text).and_then(Raw::escaped) {
            let id = update.message.and_then(Raw::escaped);
            let id = id.map(|id| {
                if binding.prefix.is_empty() {
                    Cow::from(id)
                } else {
                    [&binding.prefix, id].concat().into()
                }
            });
            self.record(session, &Entry::Text { kind, message: id.as_deref(), text });
            if is_late {
                self.note_late_chunk(own);
            }
            return;
        }
        let (relayed, counts_cost) =
            (splice.finish(), kind == kind::USAGE_UPDATE && !route.is_child);
        if kind == kind::SUBAGENT_UPDATE {
            self.note_childs_state(key, &update.body().fields());
        }
        if counts_cost {
            self.count_cost(own, update);
        }
        self.record_update(session, &relayed);
    }

    fn note_childs_state(&mut self, key: ProcessKey, update: &Object<'_>) {
        let child =
            update.text(field::SESSION_ID).and_then(|id| self.processes[key].routes.get_mut(&*id));
        if let Some((child, state)) = child.filter(|child| child.is_child).zip(update.get("state"))
        {
            child.is_at_work = !state.get("state").is_some_and(|word| word.is("idle"));
        }
    }

    /// Every agent's are recorded, and only those of the agent in view are shown.
    fn on_control_update(&mut self, key: BindingKey, update: &Update<'_>) {
        let body = update.body().fields();
        let binding = &mut self.bindings[key];
        let mode = body.text(field::CURRENT_MODE_ID).map(String::from);
        let before = (binding.controls.current(Dial::Mode), binding.level());
        match (update.kind, &mode) {
            (kind::CONFIG_OPTION_UPDATE, _) => binding.controls.take_options(&body),
            (kind::CURRENT_MODE_UPDATE, Some(mode)) => {
                binding.controls.apply(&Setting::Mode(mode.clone()))
            }
            (kind::CURRENT_MODE_UPDATE, None) => return,
            _ => {
                binding.commands = body
                    .items(field::AVAILABLE_COMMANDS)
                    .iter()
                    .map(|command| command.json().into())
                    .collect()
            }
        }
        let session = binding.session;
        if !binding.is_ready() {
            return;
        } else if binding.set_aside.is_some() {
            return self.show_controls(session);
        }
        // As when the user has approved its plan.
        if before != (binding.controls.current(Dial::Mode), binding.level())
            && self.sessions[session].active == Some(key)
        {
            self.sessions[session].mode = super::modes::ModeChoice::AgentsOwn;
            self.save_state(session);
        }
        if self.binding_in_view(session) != Some(key) {
            return;
        }
        let shown_mode = self.shown_modes(session).current;

        self.save_state(session);
        // The agent's own message goes on, with its `_meta`, around the lists as each editor has them.
        for client in self.editors_of(session) {
            let (options, commands) =
                (array(self.options_of(session, client)), self.commands_of(session));
            let super::Session { members, id, .. } = &mut self.sessions[session];
            let Some((member, out)) = members.get_mut(client).zip(self.clients.outbox(client))
            else {
                continue;
            };
            let (shown, mut splice) = (&mut member.shown, Splice::new(update.line));
            splice.replace(update.session, id.json());
            match (
                update.kind,
                body.get(field::CONFIG_OPTIONS),
                body.get(field::AVAILABLE_COMMANDS),
            ) {
                (kind::CONFIG_OPTION_UPDATE, Some(own), _) => {
                    out.relay(splice.replace(own, options.clone()));
                    shown.options = options;
                }
                (kind::AVAILABLE_COMMANDS_UPDATE, _, Some(own)) => {
                    out.relay(splice.replace(own, commands.clone()));
                    shown.commands = commands;
                }
                (kind::CURRENT_MODE_UPDATE, ..) if shown.modes.contains(&shown_mode) => {
                    out.relay(splice.replace(body.get(field::CURRENT_MODE_ID), quote(&shown_mode)));
                    shown.mode.clone_from(&shown_mode);
                }
                _ => {}
            }
        }
        self.show_controls(session);
    }
}

/// Without what only the sender can show, such as its terminals.
fn relay_others_tool_call(line: &str, offer: &crate::acp::Offer, out: &mut crate::acp::Outbox) {
    let mut splice = Splice::new(line);
    Update::of_line(line)
        .into_iter()
        .for_each(|own| offer.leave_out_content(&mut splice, &own.body().fields(), false));
    out.relay(&splice);
}

/// By known paths only: `rawInput`, `rawOutput` and `_meta` are the agent's own.
pub fn map_tool_ids<'a>(
    splice: &mut Splice<'a>,
    tool: &Object<'_>,
    process: &'a Process,
    prefix: &'a str,
) {
    splice.prefix(tool.get(field::TOOL_CALL_ID), prefix);
    for content in tool.items("content") {
        let content = content.fields();
        if content.get("type").is_some_and(|kind| kind.is("session")) {
            map_session_id(splice, content.get(field::SESSION_ID), process);
        }
    }
}

fn map_session_id<'a>(splice: &mut Splice<'a>, id: Option<Raw<'_>>, process: &'a Process) {
    if let Some((id, route)) = id.and_then(|id| Some((id, process.route(id)?))) {
        splice.replace(id, route.id.json());
    }
}
