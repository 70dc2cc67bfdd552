//! Gathering agents from every source. Nothing here starts a program.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Agent, Profile, Registry, SearchPath, Source, imported, itself, known, registered};
use crate::base::config::Config;
use crate::base::error::{Error, Kind};
use crate::base::home::Home;

impl Registry {
    /// In order of precedence: built in, registered, `agent_folders`, the known, other tools.
    pub fn load(home: &Home, config: &Config) -> Self {
        let mut gathered =
            Gathered { path: Arc::new(SearchPath::current()), ..Gathered::default() };
        for (name, text) in known::BUILT_IN {
            gathered.add(name, Source::Builtin, known::compiled_in(text));
        }
        gathered.add_folder(&home.manifests(), Source::Registered);
        for folder in &config.agent_folders {
            gathered.add_folder(folder, Source::Path);
        }
        for (name, brand) in known::BRANDS.iter() {
            gathered.add(name, Source::Catalog, brand.clone());
            if brand.tui.as_ref().is_some_and(|tui| gathered.path.find(&tui.command).is_some()) {
                gathered.add(
                    &format!("{name}-tui"),
                    Source::Catalog,
                    super::Manifest::stand_in(name, brand),
                );
            }
        }
        for (source, file) in imported::files() {
            for entry in imported::read(source, &file) {
                match entry {
                    Ok((name, manifest)) => gathered.add(&name, source, manifest),
                    Err(error) => gathered.problems.push((None, error)),
                }
            }
        }

        put_second_accounts_behind(&mut gathered.agents);
        let mut registry = Self { problems: gathered.problems, ..Self::of(gathered.agents) };
        registry.track_record =
            serde_json::from_slice(&std::fs::read(home.track_record()).unwrap_or_default())
                .unwrap_or_default();
        let profiles = registry.all().filter(|agent| agent.program.is_some());
        registry.profiles =
            profiles.map(|agent| (agent.name.clone(), Profile::load(home, agent))).collect();
        registry.recognise();
        registry
    }
}

#[derive(Default)]
struct Gathered {
    path: Arc<SearchPath>,
    agents: Vec<Agent>,
    names: HashSet<String>,
    problems: Vec<(Option<String>, Error)>,
}

impl Gathered {
    fn add_folder(&mut self, folder: &Path, source: Source) {
        let files = registered::files_in(folder).unwrap_or_else(|cause| {
            if source == Source::Path || cause.kind() == std::io::ErrorKind::PermissionDenied {
                let message = format!("cannot read the folder {}: {cause}", folder.display());
                self.problems.push((
                    None,
                    Error::new(Kind::Config, message, "name a readable folder of manifests"),
                ));
            }
            Vec::new()
        });
        for (name, file) in files {
            match registered::read(&name, &file) {
                Ok(manifest) => self.add(&name, source, manifest),
                // It keeps its name, or it would quietly turn into the catalog's agent.
                Err(error) => {
                    self.problems.push((self.names.insert(name.clone()).then_some(name), error))
                }
            }
        }
    }

    fn add(&mut self, name: &str, source: Source, manifest: super::Manifest) {
        crate::base::secrets::learn(&manifest.env);
        let agent = Agent::new(name, source, manifest, &self.path);
        let (manifest, program) = (&agent.manifest, agent.program.as_deref());
        if !matches!(source, Source::Builtin | Source::Catalog)
            && !agent.is_pane()
            && itself::is_started_by(&manifest.command, &manifest.args, program)
        {
            return;
        }
        if source > Source::Catalog && program.is_some() {
            let start = |agent: &Agent| (agent.manifest.args.clone(), agent.manifest.env.clone());
            let file = |agent: &Agent| {
                agent.program.as_ref().and_then(|program| program.canonicalize().ok())
            };
            if self
                .agents
                .iter()
                .any(|own| start(own) == start(&agent) && file(own) == file(&agent))
            {
                return;
            }
            // One that is there is worth more than a namesake that is not.
            let absent = |agent: &Agent| {
                agent.name == name && agent.source >= Source::Catalog && agent.program.is_none()
            };
            if let Some(own) = self.agents.iter_mut().find(|agent| absent(agent)) {
                return *own = agent;
            }
        }
        if self.names.insert(name.into()) {
            self.agents.push(agent);
        }
    }
}

/// Changes when a file or folder that [`Registry::load`] reads does.
pub fn stamp(home: &Home, config: &Config) -> Vec<(PathBuf, Option<std::time::SystemTime>)> {
    let folders = [home.manifests()].into_iter().chain(config.agent_folders.clone());
    let manifests = folders.flat_map(|folder| registered::files_in(&folder).unwrap_or_default());
    let settings = imported::files().into_iter().map(|(_, file)| file);
    let paths =
        manifests.map(|(_, file)| file).chain(settings).chain(SearchPath::current().folders);
    let paths = paths
        .chain([home.config_file(), home.profiles(), home.track_record()])
        .chain(super::herdr::socket());
    paths.map(|path| (path.clone(), crate::base::files::modified(&path))).collect()
}

/// A manifest that gives a brand other variables is a second account of it. Adding one must not
/// move the user's prompts there.
fn put_second_accounts_behind(agents: &mut [Agent]) {
    let first_accounts = agents.iter().filter(|agent| {
        agent.program.is_some() && agent.manifest.like.as_ref() == Some(&agent.name)
    });
    let priorities: std::collections::HashMap<_, _> =
        first_accounts.map(|agent| (agent.name.clone(), agent.priority())).collect();
    for Agent { manifest, .. } in agents
        .iter_mut()
        .filter(|agent| agent.manifest.priority.is_none() && !agent.manifest.env.is_empty())
    {
        manifest.priority =
            manifest.like.as_ref().and_then(|brand| priorities.get(brand)).map(|first| first - 1);
    }
}
