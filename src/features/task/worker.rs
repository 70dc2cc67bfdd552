//! One turn of an agent in a workspace, through a host of its own.

use tokio::sync::oneshot;

use super::Context;
use super::progress::Event;
use super::record::{Outcome, Task};
use super::workspace::Stage;
use crate::base::changes::Activity;
use crate::base::config::Config;
use crate::base::error::Result;
use crate::base::home::Home;
use crate::catalog::Registry;
use crate::catalog::project::Project;
use crate::client::{self, Asks, Connection, Job, Print, Report};
use crate::router::ClientKind;
use crate::router::routing::{self, Request};
use crate::store::Store;

pub struct Prompt<'a> {
    pub agent: &'a str,
    pub model: Option<&'a String>,
    /// The conversation to go on with.
    pub session: Option<&'a String>,
    /// What the agent needs to know first, and whether it knows that already.
    pub briefing: String,
    pub is_briefed: bool,
    pub words: Option<&'a str>,
    /// Without this the agent can only read.
    pub activity: Option<Activity>,
}

impl<'a> Prompt<'a> {
    pub fn for_reading(agent: &'a str, briefing: String) -> Self {
        Self {
            agent,
            model: None,
            session: None,
            briefing,
            is_briefed: false,
            words: None,
            activity: None,
        }
    }
}

/// Nothing that the agent started is left when this returns. Its session and its cost go into `outcome`.
pub async fn ask(
    context: &Context<'_>,
    task: &Task,
    stage: &Stage,
    prompt: Prompt<'_>,
    outcome: &mut Outcome,
) -> Report {
    let (home, progress, cwd) =
        (context.home, &context.progress, stage.permissions.folder.join(&task.folder));
    let spent = |session: Option<&String>| {
        let found = session
            .and_then(|id| Store::open(home).and_then(|mut store| store.find(&task.root, id)).ok());
        found.map(|session| session.summary).unwrap_or_default()
    };
    let (earlier, before) = (prompt.session, spent(prompt.session));
    let serve = async |mut host: Connection| {
        progress.go_on()?;
        host.initialize().await?;
        let (session, is_resumed) = match earlier {
            Some(id) if host.resume(id, &cwd.to_string_lossy()).await.is_ok() => (id.clone(), true),
            _ => (host.new_session(&cwd).await?, false),
        };
        let briefing = Some(&*prompt.briefing).filter(|_| !(is_resumed && prompt.is_briefed));
        let conversation = task.conversation(home).filter(|_| !is_resumed);
        let text = stage.relocate(
            &conversation
                .as_deref()
                .into_iter()
                .chain(briefing)
                .chain(prompt.words)
                .collect::<Vec<_>>()
                .join("\n\n"),
        );
        let job = match prompt.activity {
            None => Job::new(stage.permissions.clone().for_reading(), &text, Asks::Nobody),
            activity => Job {
                activity,
                ..Job::new(stage.permissions.clone(), &text, progress.asks.clone())
            },
        };
        let job = Job {
            target: Some(prompt.agent.into()),
            model: prompt.model.cloned(),
            no_memory: task.options.no_memory,
            ..job
        };
        let show = |print| match print {
            Print::Status(text) => progress.status(&stage.for_the_user(&text)),
            Print::Note(text) => progress.note(&stage.for_the_user(&text)),
            _ => {}
        };
        let ask = |text, call| {
            let (allow, answer) = oneshot::channel();
            progress.send(Event::Question { text, call, allow });
            async { answer.await.unwrap_or(false) }
        };
        let stop = async {
            progress.stopped().await;
            client::cancelled()
        };
        let turn = async |mut line| client::run(&mut host, &session, &cwd, job, &mut line).await;
        let report = client::oversee(turn, stop, show, ask).await;
        host.close(&session).await;
        Ok(report)
    };
    let (config, services) = (context.config.clone(), crate::features::mcp::services(home));
    let registry = Registry::load(home, &config);
    let mut report = client::with_host(home, services, config, registry, ClientKind::SCRIPT, serve)
        .await
        .0
        .unwrap_or_else(Report::failed);
    progress.finish();

    let (after, before) = (
        spent(report.session.as_ref()),
        if report.session.as_ref() == earlier { before } else { Default::default() },
    );
    outcome.tokens += (after.input_tokens + after.output_tokens)
        .saturating_sub(before.input_tokens + before.output_tokens);
    for (currency, amount) in &after.cost {
        *outcome.cost.entry(currency.clone()).or_default() +=
            amount - before.cost.get(currency).unwrap_or(&0.0);
    }
    outcome.sandbox = report.sandbox.or(outcome.sandbox);
    // Its words go into the task's record, and on to other agents.
    let [early, closing] = [&report.text[..report.closing_at], &report.text[report.closing_at..]]
        .map(|own| stage.for_the_user(&crate::base::secrets::hide(own)));
    (report.closing_at, report.text) = (early.len(), early + &closing);
    report
}

/// The agents that can change files for this request, the best first.
pub fn able(home: &Home, task: &Task, text: &str) -> Result<Vec<String>> {
    let (config, project) = (Config::load(home)?, Project::load(&task.root.join(&task.folder))?);
    let registry = Registry::load(home, &config);
    let request =
        Request { must_change: true, ..Request::new(&registry, &config, &project, text, &[]) };
    if !task.options.targets.is_empty() {
        let name = |name: &String| {
            routing::choose(&Request { named: Some((name, "")), ..request })
                .map(|own| own.agent.name.clone())
        };
        return task.options.targets.iter().map(name).collect();
    }
    let first = routing::choose(&request)?.agent.name.clone();
    let others =
        routing::rank(&request).into_iter().filter(|own| own.able && own.agent.name != first);
    Ok([first.clone()].into_iter().chain(others.map(|other| other.agent.name.clone())).collect())
}

/// Nothing confines a pane, so it sees no mounts.
pub fn has_pane(home: &Home, config: &Config, agents: &[String]) -> bool {
    let registry = Registry::load(home, config);
    agents.iter().any(|name| registry.reachable(name).is_ok_and(|agent| agent.is_pane()))
}
