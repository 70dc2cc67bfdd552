//! `tower router route`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::args::Route;
use super::output::{self, Output};
use crate::client::prompt::{self, STDIN};
use crate::client::{self, Job, Report, Style};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::home::Home;
use crate::registry::{AUTO, Registry};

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
    let report = attempt(home, route, style)
        .await
        .unwrap_or_else(|error| Report { error: Some(error), ..Report::default() });
    match style {
        Style::Json => output.document(&report)?,
        Style::Events => output.document(&ResultEvent { report: &report })?,
        Style::Text | Style::Quiet => {}
    }
    report.error.map_or(Ok(()), Err)
}

async fn attempt(home: &Home, route: Route, style: Style) -> Result<Report> {
    let (config, registry) = (Config::load(home)?, Registry::load(home));
    let target = route.target.filter(|name| name != AUTO);
    if target.is_none() {
        registry.problems.values().for_each(output::warn);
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
    client::with_core(home, config, registry, async |core| client::run(core, job).await).await.0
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
