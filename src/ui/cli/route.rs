//! `tower ask`, which is also `tower router route`.

use std::io::IsTerminal;
use std::path::Path;

use serde::Serialize;
use serde_json::json;

use super::args::Route;
use super::output::Output;
use crate::base::changes::listed;
use crate::base::config::{AUTO, Config};
use crate::base::error::Result;
use crate::base::home::Home;
use crate::base::permissions::Policy;
use crate::base::presence;
use crate::catalog::Registry;
use crate::catalog::project::Project;
use crate::client::prompt::{self, STDIN};
use crate::client::{self, Asks, Job, Keyboard, Print, Renderer, Report, Style, named, queued};
use crate::features::herdr::Reporter;
use crate::router::outline;
use crate::router::routing::{self, Address, Decision, MENTIONED, Request, TARGETED};
use crate::store::{Listed, Store};
use crate::ui::transcript::rows::terminal_width;
use crate::ui::transcript::terminal::Drawing;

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
        _ if std::io::stdout().is_terminal() && std::io::stderr().is_terminal() => Style::Rich,
        _ => Style::Text,
    };
    if route.explain {
        return explain(home, &route, output);
    } else if !route.compare.is_empty() {
        return super::compare::run(home, &route.compare, job(&route, style)?.0, output).await;
    }
    let report = send(home, &route, style).await.unwrap_or_else(Report::failed);
    match style {
        Style::Json => output.document(&report)?,
        Style::Events => output.document(&ResultEvent { report: &report })?,
        Style::Text | Style::Rich if report.queued => {
            let session = report.session.as_deref().unwrap_or_default();
            output.result(&(), || {
                format!("Queued; `tower session show {session:.8}` will have the answer")
            })?
        }
        Style::Text | Style::Rich if !report.changed.is_empty() => super::output::remark(&format!(
            "changed {}; see `tower diff` and `tower undo`",
            listed(&report.changed)
        )),
        _ => {}
    }
    report.error.map_or(Ok(()), Err)
}

async fn send(home: &Home, route: &Route, style: Style) -> Result<Report> {
    let (job, keyboard) = job(route, style)?;
    let timeout = job.timeout;
    let (cwd, display) = (job.permissions.folder.clone(), Reporter::in_this_pane());
    let renderer = (style == Style::Rich)
        .then(|| Box::new(Drawing::new(terminal_width())) as Box<dyn Renderer>);
    let shows_notes = matches!(style, Style::Text | Style::Rich);
    let earlier = route.conversation.earlier(home, &cwd)?;
    let is_hosted = |session: &&Listed| {
        session.owner.as_ref().is_some_and(|owner| presence::lives(home, owner))
    };
    // Only a name or a queue asks for a host that stays.
    let Some(session) = earlier
        .as_ref()
        .filter(|session| !route.conversation.continues || route.no_wait || is_hosted(session))
    else {
        let (services, folder) = (
            crate::features::mcp::services(home),
            earlier.as_ref().map_or(&*cwd, |session| session.cwd.as_ref()),
        );
        return client::attend(timeout, keyboard, display, renderer, async |line| {
            Ok(client::alone(
                home,
                services,
                folder,
                earlier.as_ref().map(|session| &*session.id),
                job,
                line,
            )
            .await)
        })
        .await;
    };
    Config::load(home)?;
    let mut store = Store::open(home)?;
    let send = async |line: client::Line| {
        line.prints.send(named::unreported(&mut store, &session.id)).await.ok();
        let is_elsewhere = shows_notes && Path::new(&session.cwd) != cwd;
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
            return Ok(named::send(home, &mut store, session, job, line).await);
        }
        let report = queued::hand_in(&session.id, job)?;
        let place =
            report.ahead.filter(|ahead| *ahead > 0 && shows_notes).map(Print::queued_behind);
        line.prints.send(place.into_iter().collect()).await.ok();
        Ok(report)
    };
    let report =
        client::attend(timeout.filter(|_| !route.no_wait), keyboard, display, renderer, send)
            .await?;
    Ok(Report { session: Some(session.id.clone()), ..report })
}

fn job(route: &Route, style: Style) -> Result<(Job, Option<Keyboard>)> {
    let asked_for = route.prompt.iter().any(|word| word == STDIN)
        || route.file.as_deref() == Some(Path::new(STDIN));
    let is_piped = !route.no_stdin && !std::io::stdin().is_terminal();
    let has_other_text = !route.prompt.is_empty() || route.file.is_some();
    let stdin = asked_for || (is_piped && (!has_other_text || stdin_speaks()));
    let (text, has_read_stdin) = prompt::text(&route.prompt, route.file.as_deref(), stdin)?;
    let mut job = route.conversation.job(None, style)?;
    let keyboard = Keyboard::find(has_read_stdin)
        .filter(|_| job.permissions.policy != Policy::DenyAll && !route.no_wait && !job.plans);
    job.asks = match (&keyboard, route.no_wait && !job.plans) {
        (Some(_), _) => Asks::Person("a prompt in a terminal".into()),
        (None, true) => Asks::Approvals("a queued prompt".into()),
        (None, false) => Asks::Nobody,
    };
    job.prompt = prompt::blocks(text, &route.attach)?;
    job.prompt.extend(route.conversation.instructions.as_deref().map(prompt::instructions));
    let permissions = if job.plans { job.permissions.for_reading() } else { job.permissions };
    Ok((
        Job {
            permissions,
            is_quoted: route.prompt.iter().all(|word| word == STDIN),
            timeout: route.timeout,
            options: route.option.clone(),
            most_tool_calls: route.max_turns,
            ..job
        },
        keyboard,
    ))
}

fn stdin_speaks() -> bool {
    let is_ready = prompt::stdin_is_ready();
    if !is_ready {
        let seconds = prompt::PIPE_PATIENCE.as_secs();
        super::output::remark(&format!(
            "nothing came on stdin within {seconds} s, so the prompt goes without it. Add `-` to wait for it, or --no-stdin"
        ));
    }
    is_ready
}

fn explain(home: &Home, route: &Route, output: &mut Output) -> Result<()> {
    let (config, (job, _)) = (&Config::load(home)?, job(route, Style::Quiet)?);
    let registry = &Registry::load(home, config);
    let (folder, earlier) = (&job.permissions.folder, &route.conversation);
    let session = match &earlier.session {
        Some(name) => Some(Store::open(home)?.find(&crate::base::repository::root(folder), name)),
        None => earlier.earlier(home, folder).transpose(),
    };
    let last = session.and_then(Result::ok).and_then(|session| session.summary.agent);
    let current = last
        .as_deref()
        .filter(|name| registry.usable(name).is_ok_and(|agent| !agent.manifest.read_only));
    let (project, blocks) =
        (Project::load(&job.permissions.folder)?, json!(job.prompt).to_string());
    let (text, attached) = outline(&blocks);
    let address =
        Address::parse_quoted(&text, registry, job.target.as_deref().filter(|_| job.is_quoted));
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
            .for_each(|own| own.reason = "a name or a rule goes first".into());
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
