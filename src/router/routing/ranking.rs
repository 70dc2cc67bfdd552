//! Ordering the agents for a prompt that nobody has claimed.

use std::sync::Arc;

use super::Request;
use super::intent::Reading;
use crate::catalog::{Agent, Quota, Status};

/// After this long an agent that failed gets another chance: the user may have mended it.
const GRUDGE_SECONDS: i64 = 3600;

pub struct Candidate {
    pub agent: Arc<Agent>,
    pub able: bool,
    /// For the first, why it wins. For the others, what they lack.
    pub reason: String,
}

/// From best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    /// The prompt names a capability that the user gave it.
    Named,
    Exact,
    Coder,
    Generalist,
    LastResort,
}

/// Compared field by field, and the least wins.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Standing {
    last_resort: bool,
    cannot_take: Option<String>,
    trouble: Option<&'static str>,
    fit: Fit,
    preference: usize,
    not_default: bool,
}

fn fit(agent: &Agent, reading: &Reading) -> Option<Fit> {
    let wanted = reading.intent.map(|intent| intent.capability);
    let only_asks =
        !reading.changes && matches!(wanted, Some("search" | "research" | "review" | "general"));
    if agent.manifest.read_only && !only_asks {
        None
    } else if agent.manifest.read_only
        && wanted == Some("search")
        && reading.needs_judgement()
        && !agent.can("research")
    {
        agent.can("search").then_some(Fit::LastResort)
    } else if agent.manifest.capabilities.iter().any(|word| reading.mentions(word)) {
        Some(Fit::Named)
    } else if agent.can(wanted.unwrap_or("code")) {
        Some(Fit::Exact)
    } else if agent.can("code") {
        Some(Fit::Coder)
    } else if agent.can("general") || (wanted == Some("search") && agent.can("research")) {
        Some(Fit::Generalist)
    } else {
        agent
            .manifest
            .last_resort_for
            .iter()
            .any(|own| Some(&**own) == wanted)
            .then_some(Fit::LastResort)
    }
}

/// A prompt that says nothing clear, such as "and the other one", is a follow-up too.
pub(super) fn can_follow_up(agent: &Agent, reading: &Reading) -> bool {
    fit(agent, reading).is_some() || (reading.intent.is_none() && !reading.changes)
}

fn standing(request: &Request<'_>, reading: &Reading, agent: &Agent) -> Result<Standing, String> {
    let is_default = request
        .config
        .default_agent
        .as_ref()
        .is_some_and(|name| name.trim().eq_ignore_ascii_case(&agent.name));
    if let Some(bar) = request
        .bar(agent)
        .or((agent.manifest.by_name_only && !is_default).then_some("it is used only by name"))
    {
        return Err(bar.into());
    }
    let barred = agent.manifest.read_only && reading.changes;
    let by_default = if reading.intent.is_some() { Fit::Coder } else { Fit::Exact };
    let fit =
        fit(agent, reading).or((is_default && !barred).then_some(by_default)).ok_or_else(|| {
            match reading.intent {
                _ if barred => "it cannot change files".into(),
                intent => format!(
                    "it lacks the capability `{}`",
                    intent.map_or("code", |intent| intent.capability)
                ),
            }
        })?;
    let learned =
        request.registry.profile(&agent.name).and_then(|profile| profile.accepts.as_ref());
    let accepts = learned.unwrap_or(&agent.manifest.accepts);
    let health = request.registry.health(agent);
    let trouble = match health.status {
        Status::Ready | Status::Unchecked if request.rests(agent) => Some("is resting"),
        Status::NeedsSignIn if request.now - health.seen <= GRUDGE_SECONDS => Some("needs sign-in"),
        Status::Broken if request.now - health.seen <= GRUDGE_SECONDS => Some("failed to start"),
        _ => request
            .registry
            .quota(agent, request.now)
            .any(Quota::is_all_but_spent)
            .then_some("has all but spent its quota"),
    };
    let mut media = request.attached.iter().filter(|kind| matches!(&***kind, "image" | "audio"));
    let prefer = &request.project.prefer;
    Ok(Standing {
        last_resort: fit == Fit::LastResort,
        cannot_take: media.find(|kind| !accepts.contains(kind)).cloned(),
        trouble,
        fit,
        preference: prefer.chunks(1).position(|name| agent.is_among(name)).unwrap_or(usize::MAX),
        not_default: !is_default,
    })
}

/// Every installed agent, the best first. Priority, then the track record, breaks ties.
pub fn rank(request: &Request<'_>) -> Vec<Candidate> {
    let reading = request.reading();
    let mut all: Vec<_> = request
        .registry
        .installed()
        .map(|agent| (agent, standing(request, &reading, agent)))
        .collect();
    let record = |agent: &Agent| {
        request.registry.track_record.get(&agent.name)?.get(reading.capability()).copied()
    };
    // In thousandths. An agent with no record counts as right half the time.
    let success = |agent: &Agent| {
        record(agent).map_or(500, |[verified, tried]| (verified + 1) * 1000 / (tried + 2))
    };
    all.sort_by(|a, b| {
        a.1.cmp(&b.1)
            .then(b.0.priority().cmp(&a.0.priority()))
            .then(success(b.0).cmp(&success(a.0)))
    });
    let able: Vec<_> = all
        .iter()
        .filter_map(|(agent, standing)| Some((&***agent, standing.as_ref().ok()?)))
        .collect();
    let candidate =
        |(place, (agent, standing)): (usize, &(&Arc<Agent>, Result<Standing, String>))| {
            let reason = match standing {
                Ok(_) if place == 0 => why_it_wins(
                    &reading,
                    &able,
                    able.get(1).is_some_and(|next| success(next.0) < success(agent)),
                ),
                Ok(standing) => format!("it {}", standing.shortfall(able[0].1)),
                Err(bar) => bar.clone(),
            };
            let tally = record(agent).map(|[verified, tried]| {
                format!(" ({verified} of its {tried} such tasks were verified)")
            });
            let reason = reason + &tally.unwrap_or_default();
            Candidate { agent: Arc::clone(agent), able: standing.is_ok(), reason }
        };
    all.iter().enumerate().map(candidate).collect()
}

impl Standing {
    fn handicap(&self) -> Option<String> {
        let content = self.cannot_take.as_ref().map(|kind| format!("cannot take the {kind}"));
        content.or(self.trouble.map(String::from))
    }

    fn shortfall(&self, best: &Self) -> String {
        self.handicap().unwrap_or_else(|| match self {
            _ if self.fit > best.fit => "fits less well".into(),
            _ if self.preference > best.preference => "is not the project's first choice".into(),
            _ if self > best => "is not your default_agent".into(),
            _ => "is behind in priority or track record".into(),
        })
    }
}

fn why_it_wins(reading: &Reading, able: &[(&Agent, &Standing)], has_better_record: bool) -> String {
    let (agent, best) = able[0];
    let capabilities = &agent.manifest.capabilities;
    let task = match (capabilities.iter().find(|word| reading.mentions(word)), reading.intent) {
        (Some(word), _) => format!("the prompt is about {word}"),
        (None, Some(intent)) => format!("this looks like {}", intent.name),
        (None, None) => "any coding agent can take this".into(),
    };
    let outranks = |(other, own): &&(&Agent, &Standing)| {
        own.fit <= best.fit && (other.priority() >= agent.priority() || !own.not_default)
    };
    let passed_over = able[1..]
        .iter()
        .filter(outranks)
        .find_map(|(other, own)| Some((&other.name, own.handicap()?)));
    let edge = match (passed_over.filter(|_| best.handicap().is_none()), able.get(1)) {
        (Some((other, handicap)), _) => format!("{other} {handicap}"),
        _ if best.preference < usize::MAX && best.fit != Fit::Named => {
            "the project prefers it".into()
        }
        _ if !best.not_default => "it is your default_agent".into(),
        (_, None) => "it is the only able agent".into(),
        (_, Some((next, own))) if *own == best && next.priority() < agent.priority() => {
            "it has the highest priority".into()
        }
        (_, Some((_, own))) if *own == best && has_better_record => {
            "it has the better track record".into()
        }
        (_, Some((_, own))) if *own == best => "it is the first by name among equals".into(),
        _ => "it fits that best".into(),
    };
    format!("{task}, and {edge}")
}
