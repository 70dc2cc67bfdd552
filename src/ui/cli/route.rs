//! `tower router route`.

use std::io::IsTerminal;
use std::path::Path;

use serde::Serialize;
use serde_json::json;

use super::args::Route;
use super::output::Output;
use crate::base::config::{AUTO, Config};
use crate::base::error::Result;
use crate::base::home::Home;
use crate::base::permissions::Policy;
use crate::catalog::Registry;
use crate::catalog::project::{Project, working_folder};
use crate::client::prompt::{self, STDIN};
use crate::client::{self, Asks, Job, Keyboard, Print, Report, Style, named, queued};
use crate::features::herdr::Reporter;
use crate::router::outline;
use crate::router::routing::{self, Address, Decision, MENTIONED, Request, TARGETED};
use crate::store::Store;

/// The last line of `--events`.
#[derive(Serialize)]
#[serde(tag = "type", rename = "result")]
struct ResultEvent<'a> {
    #[serde(flatten)]
    report: &'a Report,
}

pub async fn run(home: &Home, route: Route, output: &mut Output) -> Result<()> {
    let style = match route {
        _ if output.json => Style::Json,
        Route { events: true, .. } => Style::Events,
        Route { quiet: true, .. } => Style::Quiet,
        _ => Style::Text,
    };
    if route.explain {
        return explain(home, &route, output);
    }
    let report = send(home, &route, style).await.unwrap_or_else(Report::failed);
    match style {
        Style::Json => output.document(&report)?,
        Style::Events => output.document(&ResultEvent { report: &report })?,
        Style::Text if report.queued => {
            output.result(&(), || "Queued; `tower session show` will have the answer".into())?
        }
        Style::Text | Style::Quiet | Style::Task => {}
    }
    report.error.map_or(Ok(()), Err)
}

async fn send(home: &Home, route: &Route, style: Style) -> Result<Report> {
    let (job, keyboard) = job(route, style)?;
    let timeout = job.timeout;
    let (cwd, display) = (job.permissions.folder.clone(), Reporter::in_this_pane());
    let Some(name) = &route.session else {
        let services = crate::features::mcp::services(home);
        return client::attend(timeout, keyboard, display, async |line| {
            Ok(client::alone(home, services, &cwd, job, line).await)
        })
        .await;
    };
    Config::load(home)?;
    let mut store = Store::open(home)?;
    let session = store.named(&crate::base::repository::root(&cwd), name, &cwd)?;
    let send = async |line: client::Line| {
        line.prints.send(named::unreported(&mut store, &session.id)).await.ok();
        let is_elsewhere = style == Style::Text && Path::new(&session.cwd) != cwd;
        let folders = || {
            format!(
                "note: this session's agent works in {}, and your flag covers {}",
                session.cwd,
                cwd.display()
            )
        };
        line.prints
            .send(
                is_elsewhere
                    .then(|| Print::Note(crate::base::text::reveal(&folders())))
                    .into_iter()
                    .collect(),
            )
            .await
            .ok();
        if !route.no_wait {
            return Ok(named::send(home, &mut store, &session, job, line).await);
        }
        let report = queued::hand_in(&session.id, job)?;
        let place = report
            .ahead
            .filter(|ahead| *ahead > 0 && style == Style::Text)
            .map(Print::queued_behind);
        line.prints.send(place.into_iter().collect()).await.ok();
        Ok(report)
    };
    let report =
        client::attend(timeout.filter(|_| !route.no_wait), keyboard, display, send).await?;
    Ok(Report { session: Some(session.id), ..report })
}

fn job(route: &Route, style: Style) -> Result<(Job, Option<Keyboard>)> {
    let asked_for = route.prompt.iter().any(|word| word == STDIN)
        || route.file.as_deref() == Some(Path::new(STDIN));
    let stdin = asked_for
        || (route.prompt.is_empty() && route.file.is_none() && !std::io::stdin().is_terminal());
    let text = prompt::text(&route.prompt, route.file.as_deref(), stdin)?;
    let permissions = route.permissions.for_folder(working_folder(route.cwd.clone())?)?;
    let keyboard =
        Keyboard::find(stdin).filter(|_| permissions.policy != Policy::DenyAll && !route.no_wait);
    let job = Job {
        activity: None,
        permissions,
        prompt: prompt::blocks(&text, &route.attach)?,
        target: route.target.clone().filter(|name| name != AUTO),
        model: route.model.clone(),
        no_memory: route.no_memory,
        waits_for_reset: route.wait_for_reset,
        asks: match (&keyboard, route.no_wait) {
            (Some(_), _) => Asks::Person("a prompt in a terminal".into()),
            (None, true) => Asks::Approvals("a queued prompt".into()),
            (None, false) => Asks::Nobody,
        },
        depth: 0,
        is_queued: false,
        timeout: route.timeout,
        style,
    };
    Ok((job, keyboard))
}

fn explain(home: &Home, route: &Route, output: &mut Output) -> Result<()> {
    let (config, (job, _)) = (&Config::load(home)?, job(route, Style::Quiet)?);
    let registry = &Registry::load(home, config);
    let session = route.session.as_ref().map(|name| {
        Store::open(home)?.find(&crate::base::repository::root(&job.permissions.folder), name)
    });
    let last = session.and_then(Result::ok).and_then(|session| session.summary.agent);
    let current = last
        .as_deref()
        .filter(|name| registry.usable(name).is_ok_and(|agent| !agent.manifest.read_only));
    let (project, blocks) =
        (Project::load(&job.permissions.folder)?, json!(job.prompt).to_string());
    let (text, attached) = outline(&blocks);
    let address = Address::parse(&text, registry);
    let mentioned = address.as_ref().map(Address::name).filter(|name| !["", AUTO].contains(name));
    let named = mentioned
        .map(|name| (name, MENTIONED))
        .or(job.target.as_deref().map(|name| (name, TARGETED)));
    let text = address.as_ref().map_or(&*text, Address::rest);
    let request =
        Request { named, current, ..Request::new(registry, config, &project, text, &attached) };
    let Decision { agent, reason, .. } = routing::choose(&request)?;
    let mut candidates = routing::rank(&request);
    // A name or a rule goes before the ranking.
    if let Some(at) = candidates
        .iter()
        .position(|candidate| candidate.agent == agent && candidate.reason != reason)
    {
        candidates[..=at].rotate_right(1);
        (candidates[0].able, candidates[0].reason) = (true, reason.clone());
        candidates[1..]
            .iter_mut()
            .filter(|own| own.able)
            .for_each(|own| own.reason = "it was not asked for".into());
    }
    let rows: Vec<_> = candidates
        .iter()
        .map(|candidate| json!({"name": candidate.agent.name, "able": candidate.able, "reason": candidate.reason}))
        .collect();
    output.result(&json!({"agent": agent.name, "reason": reason, "candidates": rows}), || {
        let others =
            candidates[1..].iter().map(|own| format!("\n  not {}: {}", own.agent.name, own.reason));
        format!("{}: {reason}{}", agent.name, others.collect::<String>())
    })
}
