//! `tower router route`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::json;

use super::args::Route;
use super::output::{self, Output};
use crate::client::prompt::{self, STDIN};
use crate::client::{self, Job, Report, Style};
use crate::config::Config;
use crate::core::outline;
use crate::error::{Error, Result};
use crate::home::Home;
use crate::project::Project;
use crate::registry::{AUTO, Registry};
use crate::routing::{self, Address, Decision, MENTIONED, Request, TARGETED};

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
    let explains = route.explain;
    let prepared = prepare(home, route, style);
    if explains {
        return prepared
            .and_then(|(config, registry, job)| explain(&config, &registry, &job, output));
    }
    let report = async {
        let (config, registry, job) = prepared?;
        client::with_core(home, config, registry, async |core| client::run(core, job).await).await.0
    };
    let report =
        report.await.unwrap_or_else(|error| Report { error: Some(error), ..Report::default() });
    match style {
        Style::Json => output.document(&report)?,
        Style::Events => output.document(&ResultEvent { report: &report })?,
        Style::Text | Style::Quiet => {}
    }
    report.error.map_or(Ok(()), Err)
}

fn prepare(home: &Home, route: Route, style: Style) -> Result<(Config, Registry, Job)> {
    let config = Config::load(home)?;
    let registry = Registry::load(home, &config);
    let target = route.target.filter(|name| name != AUTO);
    if target.is_none() {
        // A manifest that is broken may be the agent that the user expects.
        let manifests = registry.problems.iter().filter(|(name, _)| name.is_some());
        manifests.for_each(|(_, problem)| output::warn(problem));
    }
    let asked_for = route.prompt.iter().any(|word| word == STDIN)
        || route.file.as_deref() == Some(Path::new(STDIN));
    let stdin = asked_for
        || (route.prompt.is_empty() && route.file.is_none() && !std::io::stdin().is_terminal());
    let text = prompt::text(&route.prompt, route.file.as_deref(), stdin)?;
    let job = Job {
        cwd: working_folder(route.cwd)?,
        prompt: prompt::blocks(&text, &route.attach)?,
        stdin_was_prompt: stdin,
        target,
        model: route.model,
        policy: route.permissions.policy(),
        timeout: route.timeout,
        style,
    };
    Ok((config, registry, job))
}

fn explain(config: &Config, registry: &Registry, job: &Job, output: &mut Output) -> Result<()> {
    let (project, blocks) = (Project::load(&job.cwd)?, json!(job.prompt).to_string());
    let (text, attached) = outline(&blocks);
    let address = Address::parse(&text, registry);
    let mentioned = address.as_ref().map(Address::name).filter(|name| !["", AUTO].contains(name));
    let named = mentioned
        .map(|name| (name, MENTIONED))
        .or(job.target.as_deref().map(|name| (name, TARGETED)));
    let text = address.as_ref().map_or(&*text, Address::rest);
    let request = Request { named, ..Request::new(registry, config, &project, text, &attached) };
    let Decision { agent, reason, .. } = routing::choose(&request)?;
    let mut candidates = routing::rank(&request);
    // A name or a rule goes before the ranking.
    if let Some(at) = candidates.iter().position(|own| own.agent == agent && own.reason != reason) {
        candidates[..=at].rotate_right(1);
        (candidates[0].able, candidates[0].reason) = (true, reason.clone());
        candidates[1..]
            .iter_mut()
            .filter(|own| own.able)
            .for_each(|own| own.reason = "it was not asked for".into());
    }
    let rows: Vec<_> = candidates
        .iter()
        .map(|own| json!({"name": own.agent.name, "able": own.able, "reason": own.reason}))
        .collect();
    output.result(&json!({"agent": agent.name, "reason": reason, "candidates": rows}), || {
        let others =
            candidates[1..].iter().map(|own| format!("\n  not {}: {}", own.agent.name, own.reason));
        format!("{}: {reason}{}", agent.name, others.collect::<String>())
    })
}

fn working_folder(given: Option<PathBuf>) -> Result<PathBuf> {
    let folder = given.unwrap_or_else(|| ".".into());
    let unusable = |cause: &str| {
        Error::usage(
            format!("cannot work in {}: {cause}", folder.display()),
            "give an existing folder with --cwd",
        )
    };
    match folder.canonicalize() {
        Ok(path) if !path.is_dir() => Err(unusable("it is not a folder")),
        Ok(path) if path.to_str().is_none() => {
            Err(unusable("its path is not UTF-8, which ACP needs"))
        }
        found => found.map_err(|cause| unusable(&cause.to_string())),
    }
}
