//! Asking [`routing`] for an agent, and following changes in what it has to choose from.

use std::borrow::Cow;

use super::members::{Audience, Tone};
use super::process::Standing;
use super::{Router, SessionKey};
use crate::acp::Raw;
use crate::base::config::Config;
use crate::base::error::{Error, Kind, Result};
use crate::catalog::Registry;
use crate::router::routing::{self, Decision};

const GIST: usize = 32 << 10;

/// A prompt as the router sees it: its text, and the type of each other block.
pub fn outline(blocks: &str) -> (Cow<'_, str>, Vec<String>) {
    let (mut text, mut attached) = (Cow::from(""), Vec::new());
    for block in Raw::trusted(blocks).items() {
        let block = block.fields();
        match block.text("text") {
            Some(words) if text.is_empty() => text = words,
            Some(words) => text.to_mut().extend(["\n", &words]),
            None => attached.push(block.text("type").unwrap_or_default().into()),
        }
    }
    (text, attached)
}

/// Its text, with only the ends of a long block: enough to see what it asks for.
pub fn gist(blocks: &str) -> String {
    let texts = crate::acp::typed(Raw::trusted(blocks)).filter_map(|block| block.get("text"));
    texts.map(|text| crate::base::clip::ends_of(text, GIST)).collect::<Vec<_>>().join("\n")
}

impl Router {
    /// `blocks` is the prompt's JSON.
    pub(super) fn choose(
        &self,
        key: SessionKey,
        named: Option<(&str, &'static str)>,
        blocks: &str,
        tried: &[String],
    ) -> Result<Decision> {
        self.ask_routing(key, named, blocks, tried, routing::choose).flatten()
    }

    pub(super) fn able_agents(
        &self,
        key: SessionKey,
        blocks: &str,
        tried: &[String],
    ) -> Vec<String> {
        let candidates =
            self.ask_routing(key, None, blocks, tried, routing::rank).unwrap_or_default();
        candidates
            .into_iter()
            .filter(|candidate| candidate.able)
            .map(|candidate| candidate.agent.name.clone())
            .collect()
    }

    fn ask_routing<T>(
        &self,
        key: SessionKey,
        named: Option<(&str, &'static str)>,
        blocks: &str,
        tried: &[String],
        ask: fn(&routing::Request<'_>) -> T,
    ) -> Result<T> {
        let session = &self.sessions[key];
        let (text, attached) = outline(if named.is_some() { "[]" } else { blocks });
        Ok(ask(&routing::Request {
            registry: &self.registry,
            config: &self.config,
            project: &(self.project_of)(&session.opening.cwd)?,
            now: self.unix_time,
            named,
            current: session.current_agent.as_deref(),
            text: &text,
            attached: &attached,
            tried,
            must_change: false,
        }))
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Running turns go on with the agent as it was.
    pub fn reconfigure(&mut self, config: Config, registry: Registry) {
        self.config = config;
        let earlier = std::mem::replace(&mut self.registry, registry);
        let start = |registry: &Registry, name: &str| {
            registry
                .usable(name)
                .ok()
                .map(|agent| (agent.launch(true).ok(), agent.manifest.writes.clone()))
        };
        for process in self.processes.values_mut() {
            if start(&earlier, &process.agent.name) != start(&self.registry, &process.agent.name) {
                process.standing = Standing::Outdated;
            }
        }
        let problems = self.registry.problems.iter().filter(|own| !earlier.problems.contains(own));
        let problems: Vec<_> = problems.map(|(_, error)| error.in_sentences()).collect();
        self.registry.remember(earlier);
        for key in self.sessions.keys().collect::<Vec<_>>() {
            problems.iter().for_each(|text| self.tell(key, Audience::All, Tone::Warning, text));
            let is_gone = |(name, _): &mut (String, _)| !self.registry.can_be_picked(name);
            if let Some((name, _)) = self.sessions[key].pick.take_if(is_gone) {
                self.greet(key);
                self.tell(
                    key,
                    Audience::All,
                    Tone::Warning,
                    &format!("{name} is gone, so the tower chooses the agent again."),
                );
            }
            self.show_controls(key);
            self.due.push_back(key);
        }
        self.settle();
    }

    /// Between turns, moves the session's agents out of processes that are no longer wanted.
    pub(super) fn leave_outdated(&mut self, key: SessionKey) {
        let replaced = Error::new(Kind::Failed, "the agent was changed or removed", "try again");
        for binding in self.sessions[key].bindings.clone() {
            let process = self.bindings[binding].process().map(|process| &self.processes[process]);
            if process.is_some_and(|process| process.standing == Standing::Outdated) {
                self.release(binding, &replaced);
            }
        }
    }
}
