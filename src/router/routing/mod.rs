//! Choosing the agent for a prompt. The answer depends on the [`Request`] alone.

mod address;
mod features;
mod intent;
mod prose;
mod ranking;

pub use features::hash;

use std::sync::Arc;

pub use address::{Address, RUN};
pub use ranking::rank;

use self::intent::Reading;
use self::ranking::Candidate;
use crate::base::config::Config;
use crate::base::error::{Error, Kind, Result};
use crate::base::text::one_line;
use crate::catalog::project::Project;
use crate::catalog::{Agent, Registry, Status};

pub const TARGETED: &str = "it was named as the target";
pub const MENTIONED: &str = "you mentioned it";

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub registry: &'a Registry,
    pub config: &'a Config,
    pub project: &'a Project,
    /// In Unix seconds.
    pub now: i64,
    /// The agent that the user named, and how.
    pub named: Option<(&'a str, &'static str)>,
    /// The agent of the conversation so far.
    pub current: Option<&'a str>,
    pub text: &'a str,
    /// The type of each of the prompt's other blocks.
    pub attached: &'a [String],
    /// The agents that have had this prompt already.
    pub tried: &'a [String],
    /// It is work on files, however it is worded.
    pub must_change: bool,
}

#[derive(Clone, Debug)]
pub struct Decision {
    pub agent: Arc<Agent>,
    pub reason: String,
    pub named: bool,
    /// The user did not ask for this very agent.
    pub is_news: bool,
}

impl<'a> Request<'a> {
    /// The first prompt of a conversation, now.
    pub fn new(
        registry: &'a Registry,
        config: &'a Config,
        project: &'a Project,
        text: &'a str,
        attached: &'a [String],
    ) -> Self {
        let now = jiff::Timestamp::now().as_second();
        Self {
            registry,
            config,
            project,
            now,
            named: None,
            current: None,
            text,
            attached,
            tried: &[],
            must_change: false,
        }
    }

    fn reading(&self) -> Reading {
        // In a conversation a question may lean on what was said, as on an attachment.
        let mut reading =
            Reading::of(self.text, !self.attached.is_empty() || self.current.is_some());
        reading.changes |= self.must_change;
        reading
    }

    /// Why the agent may not be used unless the user names it.
    fn bar(&self, agent: &Agent) -> Option<&'static str> {
        if !self.project.permits(agent) {
            Some("the project's .tower.toml rules it out")
        } else if agent.is_among(&self.config.exclude) {
            Some("config.toml excludes it")
        } else if agent
            .manifest
            .stands_in_for
            .as_ref()
            .is_some_and(|stands_in_for| self.works(stands_in_for))
        {
            Some("its ACP route is there")
        } else {
            self.is_spent(agent).then_some("it cannot take over this turn")
        }
    }

    fn works(&self, name: &str) -> bool {
        self.registry
            .usable(name)
            .is_ok_and(|agent| self.registry.health(agent).status != Status::Broken)
    }

    /// After a failure, only an agent that can do the work and is not resting is worth a try.
    fn is_spent(&self, agent: &Agent) -> bool {
        // A search that has found nothing is no failure.
        let has_failed =
            |name: &String| !self.registry.usable(name).is_ok_and(|own| own.manifest.read_only);
        !self.tried.is_empty()
            && (self.tried.contains(&agent.name)
                || agent.manifest.read_only
                || (self.rests(agent) && self.tried.iter().any(has_failed)))
    }

    fn rests(&self, agent: &Agent) -> bool {
        self.registry.rest(agent, self.now).is_some()
    }

    /// For an agent that a rule or the conversation points to. It gives way while it rests.
    fn keeps_to(&self, agent: &Agent) -> bool {
        let has_stand_in = || {
            rank(self)
                .iter()
                .any(|own| own.able && !self.rests(&own.agent) && !own.agent.manifest.read_only)
        };
        let is_excluded = !self.tried.is_empty() && self.bar(agent).is_some();
        self.project.permits(agent) && !is_excluded && !(self.rests(agent) && has_stand_in())
    }

    fn configured(&self, name: &str, key: &str) -> Result<&Arc<Agent>> {
        let usable = self.registry.reachable(name);
        usable.map_err(|error| Error {
            message: format!("{key} in config.toml: {}", error.message),
            ..error
        })
    }
}

/// What a verdict on this request counts towards.
pub fn capability_of(text: &str) -> &'static str {
    Reading::of(text, false).capability()
}

pub fn choose(request: &Request<'_>) -> Result<Decision> {
    let decision = |agent: &Arc<Agent>, reason: String| {
        let is_news =
            request.named.is_none_or(|(name, _)| !name.trim().eq_ignore_ascii_case(&agent.name));
        Ok(Decision { agent: agent.clone(), reason, named: request.named.is_some(), is_news })
    };
    if let Some((name, how)) = request.named {
        let agent = request.registry.reachable(name)?;
        if let Some(file) =
            request.project.file.as_ref().filter(|_| !request.project.permits(agent))
        {
            let message = format!("{} rules out {}", file.display(), agent.name);
            return Err(Error::new(
                Kind::NotFound,
                message,
                "choose another agent, or change `allow` or `exclude` there, which list agents",
            ));
        }
        let stands_in = agent
            .manifest
            .stands_in_for
            .as_ref()
            .filter(|stands_in_for| stands_in_for.eq_ignore_ascii_case(name));
        return decision(
            agent,
            stands_in.map_or(how.into(), |own| {
                format!("{own} has no ACP route here, so its TUI runs in a Herdr pane")
            }),
        );
    }
    for rule in request.config.rules.iter().filter(|rule| rule.matches(request.text)) {
        let agent = request.configured(&rule.target, "a rule")?;
        if request.keeps_to(agent) {
            return decision(
                agent,
                format!("your rule `{}` matches", one_line(rule.pattern.as_str(), 60)),
            );
        }
    }

    let current = request.current.and_then(|name| request.registry.usable(name).ok());
    let current = current.filter(|agent| request.keeps_to(agent));
    // A coding agent can follow up on anything, so the prompt need not be read.
    if let Some(agent) = current
        .filter(|agent| agent.can("code") || ranking::can_follow_up(agent, &request.reading()))
    {
        return decision(agent, "it has this conversation".into());
    }
    if let Some(name) = &request.config.default_agent {
        request.configured(name, "default_agent")?;
    }
    match rank(request).into_iter().next().filter(|best| best.able) {
        Some(Candidate { agent, reason, .. }) => match &agent.manifest.stands_in_for {
            Some(own) => decision(
                &agent,
                format!(
                    "{reason}; {own} has no working ACP route, so its TUI runs in a Herdr pane"
                ),
            ),
            None => decision(&agent, reason),
        },
        None => Err(no_agent(request)),
    }
}

fn no_agent(request: &Request<'_>) -> Error {
    let unable = |message: &str, hint: &str| Error::new(Kind::NotFound, message, hint);
    let mut coders = request.registry.installed().filter(|agent| agent.can("code"));
    if let Some((agent, bar)) = coders.find_map(|agent| Some((agent, request.bar(agent)?))) {
        let message = format!("no agent is able to take this prompt; as for {}, {bar}", agent.name);
        return unable(&message, "change that, or add an agent: see `tower router discover`");
    }
    if let Some(agent) = request.registry.all().find(|agent| agent.lacks_only_adapter().is_some()) {
        let error = agent.not_installed();
        return unable(&format!("this needs a coding agent, and {}", error.message), &error.hint);
    }
    let install = request.registry.all().find_map(|agent| agent.manifest.install.as_deref());
    let install =
        install.map(|command| format!("install one, as with `{command}`, or ")).unwrap_or_default();
    unable(
        "this needs a coding agent, and none is installed",
        &format!("{install}see `tower router discover --remote`"),
    )
}
