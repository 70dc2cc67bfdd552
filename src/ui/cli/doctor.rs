//! `tower doctor`: looks at everything that the tower depends on, and names each fix.

use serde::Serialize;

use super::listing::is_unknown_here;
use super::output::Output;
use crate::base::config::Config;
use crate::base::error::{Error, Kind, Result};
use crate::base::home::Home;
use crate::base::text::word;
use crate::catalog::project::Project;
use crate::catalog::{Agent, Registry, SearchPath, Source};
use crate::client::probe::probe_all;
use crate::features::herdr::Herdr;
use crate::process::sandbox::{Level, Support};
use crate::router::routing;

#[derive(Serialize)]
struct Finding {
    check: String,
    ok: bool,
    detail: String,
    fix: Option<String>,
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    fn add(&mut self, check: &str, outcome: Result<String>) {
        let (detail, fix) =
            outcome.map_or_else(|error| (error.message, Some(error.hint)), |detail| (detail, None));
        self.0.push(Finding { check: check.into(), ok: fix.is_none(), detail, fix });
    }
}

pub async fn run(home: &Home, output: &mut Output) -> Result<()> {
    let mut findings = Findings::default();
    let (config, file) = (Config::load(home), home.config_file());
    let state = if file.exists() { "" } else { " is not there, so the defaults hold" };
    findings.add("config", config.clone().map(|_| format!("{}{state}", file.display())));
    let config = config.unwrap_or_default();
    let project = Project::load(&std::env::current_dir().unwrap_or_default());
    if let Some(outcome) = project.clone().map(|project| project.file).transpose() {
        findings.add("project", outcome.map(|file| file.display().to_string()));
    }
    findings.add("store", store(home));
    if let Err(other) = crate::base::presence::check_releases(home, "and cannot share its sessions")
    {
        findings.add("release", Err(other));
    }
    findings.0.push(sandbox(&crate::catalog::confine::support(home, &config, true)));
    findings.add("PATH", Ok(search_path()));

    let mut registry = Registry::load(home, &config);
    probe_all(home, &config, &mut registry, |_, agent| {
        agent.source != Source::Builtin && agent.manifest.stands_in_for.is_none()
    })
    .await;
    for (_, problem) in &registry.problems {
        findings.add("settings", Err(problem.clone()));
    }
    // The check of Herdr speaks for those.
    let is_spare = |agent: &Agent| agent.manifest.stands_in_for.is_some();
    for agent in registry.all().filter(|agent| {
        agent.source != Source::Builtin && !is_unknown_here(agent) && !is_spare(agent)
    }) {
        let health = registry.health(agent);
        let detail = format!("{}, from {}", word(health.status), word(agent.source));
        findings.add(&agent.name, health.problem.map_or(Ok(detail), Err));
    }
    for rule in &config.rules {
        if let Err(error) = registry.usable(&rule.target) {
            findings.add("rules", Err(error));
        }
    }
    let project = project.unwrap_or_default();
    // No failure, since another of the project's users may have that agent.
    for name in project.names().chain(&config.exclude).filter(|name| !registry.knows(name)) {
        let (detail, fix) = (
            format!("no agent here is named {name}"),
            "check its spelling in .tower.toml or config.toml",
        );
        findings.0.push(Finding { check: "names".into(), ok: true, detail, fix: Some(fix.into()) });
    }
    let choice = routing::choose(&routing::Request::new(&registry, &config, &project, "", &[]));
    findings.add("routing", choice.map(|choice| format!("coding goes to {}", choice.agent.name)));
    findings.add("Herdr", herdr_state());

    output.result(&findings.0, || {
        let line = |finding: &Finding| match &finding.fix {
            None => format!("ok    {:9} {}", finding.check, finding.detail),
            Some(fix) => {
                let mark = if finding.ok { "note" } else { "FAIL" };
                format!("{mark}  {:9} {}\n      {:9} {fix}", finding.check, finding.detail, "fix:")
            }
        };
        findings.0.iter().map(line).collect::<Vec<_>>().join("\n")
    })?;
    match findings.0.iter().filter(|finding| !finding.ok).count() {
        0 => Ok(()),
        count => Err(Error::new(
            Kind::Failed,
            format!("{count} of the checks failed"),
            "each has its fix beside it",
        )),
    }
}

/// A lower level is no failure: the tower refuses whatever it cannot keep safe there.
fn sandbox(support: &Support) -> Finding {
    let level = match support.level {
        Level::Mounts => "mounts",
        Level::Landlock => "landlock, which cannot guard .git or an agent's own settings",
        Level::None => "none, so tasks and agents that do not ask are refused",
        Level::Off => "off, so only their own questions hold agents to a flag",
    };
    let cause = support.obstacle.as_ref().map(|cause| format!("; {cause}")).unwrap_or_default();
    let fix = (!support.has_overlays).then(|| support.fix().into());
    Finding { check: "sandbox".into(), ok: true, detail: format!("{level}{cause}"), fix }
}

fn store(home: &Home) -> Result<String> {
    crate::store::Store::open(home)?.check().map(|()| home.store().display().to_string())
}

fn search_path() -> String {
    let path = SearchPath::current();
    let added: Vec<_> = path.added().iter().map(|folder| folder.display().to_string()).collect();
    let own = match path.find("tower") {
        Some(_) => "has `tower`",
        None => "lacks `tower`, which only a shell needs",
    };
    match added.is_empty() {
        true => own.into(),
        false => format!("{own}; agents are also looked for in {}", added.join(", ")),
    }
}

fn herdr_state() -> Result<String> {
    match Herdr::connect() {
        Err(error) if error.kind == Kind::NotFound => {
            Ok("not running; only agents without ACP need it".into())
        }
        herdr => herdr.map(|herdr| format!("{} is running", herdr.version)),
    }
}
