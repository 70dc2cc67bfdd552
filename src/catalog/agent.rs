//! One entry of the registry: a manifest, where it came from, and its program on this machine.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::known::{self, ANY_AGENT, BRANDS};
use super::rules::ProjectRules;
use super::{Level, Manifest, SearchPath, itself};
use crate::base::error::{Error, Kind, Result};
use crate::catalog::failure::Sign;
use crate::process::{Launch, own_program};

/// In order of precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    Builtin,
    Registered,
    Path,
    Catalog,
    Zed,
    Jetbrains,
    Acpx,
    HerdrBridge,
    Herdr,
    Remote,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Agent {
    pub name: String,
    pub source: Source,
    pub manifest: Manifest,
    /// `None` when it is not installed.
    pub program: Option<PathBuf>,
    pub(super) path: Arc<SearchPath>,
}

impl Agent {
    pub fn new(name: &str, source: Source, mut manifest: Manifest, path: &Arc<SearchPath>) -> Self {
        // A sandbox has to be laid out for the brand before any handshake can show it.
        let in_wrapper = || {
            let program = path.find(&manifest.command).filter(|_| source != Source::Builtin)?;
            known::started_by_script(&itself::script(&program), &manifest.args)
        };
        if source == Source::Catalog && manifest.like.is_none() {
            manifest.like = Some(name.into());
        } else if let Some(brand) =
            manifest.like.as_deref().or_else(|| known::started_by(&manifest)).or_else(in_wrapper)
        {
            let (brand, known) = (brand.to_owned(), BRANDS.get(brand));
            manifest.inherit(known.unwrap_or(&Manifest::default()));
            manifest.like = Some(brand);
        }
        if manifest.priority.is_none() && manifest.like.as_deref() == Some(name) {
            manifest.priority = BRANDS.get(name).and_then(|brand| brand.priority);
        }
        if manifest.capabilities.is_empty() && source != Source::Builtin {
            manifest.capabilities.clone_from(&ANY_AGENT.capabilities);
        }
        let program = match source {
            Source::Builtin => Some(own_program()),
            Source::Remote => None,
            _ => [&manifest.command]
                .into_iter()
                .chain(&manifest.other_commands)
                .find_map(|command| path.find(command)),
        };
        let mut agent = Self { name: name.into(), source, manifest, program, path: path.clone() };
        if agent.is_pane() {
            agent.reach_through_pane();
        }
        agent
    }

    /// This agent with its brand's knowledge, when only its handshake shows what it is.
    pub fn recognised(&self, identity: &str) -> Option<Self> {
        let brand = known::identified_as(identity).filter(|_| self.manifest.like.is_none())?;
        let mut agent = self.clone();
        agent.manifest.like = Some(brand.into());
        agent.manifest.inherit(&BRANDS[brand]);
        Some(agent)
    }

    pub fn is_builtin(&self) -> bool {
        self.source == Source::Builtin
    }

    pub fn priority(&self) -> i32 {
        self.manifest.priority.unwrap_or_default()
    }

    pub fn can(&self, capability: &str) -> bool {
        self.manifest.capabilities.iter().any(|own| own == capability)
    }

    /// By its own name or its brand's.
    pub fn is_among(&self, names: &[String]) -> bool {
        names.iter().any(|name| *name == self.name || Some(name) == self.manifest.like.as_ref())
    }

    /// The program that is installed while its adapter is not.
    pub fn lacks_only_adapter(&self) -> Option<&str> {
        self.manifest
            .adapts
            .as_deref()
            .filter(|adapt| self.program.is_none() && self.path.find(adapt).is_some())
    }

    pub fn level(&self, mode: &str) -> Option<Level> {
        let modes =
            if self.manifest.modes.is_empty() { &ANY_AGENT.modes } else { &self.manifest.modes };
        modes.get(mode).copied()
    }

    /// Its own signs first.
    pub fn signs(&self) -> impl Iterator<Item = &Sign> + Clone {
        self.possible_manifests().chain([&*ANY_AGENT]).flat_map(|manifest| &manifest.signs)
    }

    /// An unknown command may be a wrapper around any brand.
    fn possible_manifests(&self) -> impl Iterator<Item = &Manifest> + Clone {
        let unknown =
            self.manifest.like.is_none() && self.source != Source::Builtin && !self.is_pane();
        [&self.manifest].into_iter().chain(BRANDS.values().filter(move |_| unknown))
    }

    pub fn not_installed(&self) -> Error {
        if self.is_pane() {
            return self.pane_is_missing();
        }
        let Self { name, manifest, .. } = self;
        Error::new(
            Kind::NotFound,
            match self.lacks_only_adapter() {
                Some(own) => format!(
                    "`{own}` is installed but its ACP adapter, `{}`, is not",
                    manifest.command
                ),
                None if self.source == Source::Remote => format!("{name} is not installed"),
                None => format!("{name} is not installed: `{}` was not found", manifest.command),
            },
            match &manifest.install {
                Some(install) => format!("run `{install}`"),
                None => format!("install it, or run `tower router register {name} -- COMMAND`"),
            },
        )
    }

    /// With `asking`, the agent is set up to ask before it acts.
    pub fn launch(&self, asking: bool) -> Result<Launch> {
        let program = self.program.clone().ok_or_else(|| self.not_installed())?;
        let unset =
            BRANDS.values().chain([&self.manifest]).flat_map(|manifest| &manifest.unset_env);
        let mut env: BTreeMap<_, _> = unset.map(|name| (name.clone(), None)).collect();
        env.extend(self.path.for_children().map(|path| ("PATH".into(), Some(path))));
        env.insert(itself::DEPTH.into(), Some(itself::next_depth()?));
        env.extend(
            self.manifest
                .signals
                .env
                .iter()
                .chain(&self.manifest.env)
                .map(|(name, value)| (name.clone(), Some(value.clone()))),
        );
        let manifests = self.possible_manifests().filter(|_| asking);
        for (name, value) in manifests.flat_map(|manifest| &manifest.ask.env) {
            let users = env.remove(name).unwrap_or_else(|| std::env::var(name).ok());
            env.insert(name.clone(), Some(lay_over(users.as_deref(), value)));
        }
        let ask = Some(&self.manifest.ask).filter(|_| asking);
        let args = self.manifest.args.iter().chain(ask.into_iter().flat_map(|ask| &ask.args));
        let file = ask.and_then(|ask| ask.file.clone());
        // It may have a turn to cancel and a pane to close.
        // A pane has to be closed, and a task has to save its work.
        let needs_time =
            self.is_pane() || (self.source == Source::Builtin && !self.manifest.read_only);
        let time_to_leave = needs_time.then_some(std::time::Duration::from_secs(5));
        Ok(Launch {
            program,
            args: args.cloned().collect(),
            file,
            env,
            time_to_leave,
            ..Launch::default()
        })
    }

    /// The same, with the deny rules that asking would outrank, and with the `_meta` of `session/new`.
    pub fn launch_with_rules(
        &self,
        asking: bool,
        project: &ProjectRules,
    ) -> Result<(Launch, Option<Value>)> {
        let (mut launch, mut meta) =
            (self.launch(asking)?, self.manifest.ask.meta.clone().filter(|_| asking));
        let unasking = self.launch(false)?;
        for rules in
            self.possible_manifests().filter(|_| asking).filter_map(|own| own.ask.rules.as_ref())
        {
            // Another brand's broken settings must not stop an agent that only might be that brand.
            let kept = rules.keep(&unasking, &mut launch, &mut meta, project);
            kept.or_else(|error| {
                if self.manifest.ask.rules.as_ref() == Some(rules) { Err(error) } else { Ok(()) }
            })?;
        }
        Ok((launch, meta))
    }

    /// Changes when the program, its arguments or its environment do.
    pub fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (&self.program, &self.manifest.args, &self.manifest.env).hash(&mut hasher);
        // An argument may be the script that an interpreter runs.
        let scripts = self.manifest.args.iter().map(PathBuf::from).filter(|arg| arg.is_absolute());
        for file in self.program.clone().into_iter().chain(scripts) {
            let file = file.metadata().ok().filter(|file| file.is_file());
            file.map(|file| (file.len(), file.modified().ok())).hash(&mut hasher);
        }
        hasher.finish()
    }
}

pub fn merge_json(users: &mut Value, ours: Value) {
    match (users, ours) {
        (Value::Object(users), Value::Object(ours)) => {
            for (key, value) in ours {
                merge_json(users.entry(key).or_insert(Value::Null), value);
            }
        }
        (users, ours) => *users = ours,
    }
}

/// Where both values are JSON objects, the user's other settings in the variable are kept.
pub fn lay_over(users: Option<&str>, ours: &str) -> String {
    match (users.map(serde_json::from_str::<Value>), serde_json::from_str(ours)) {
        (Some(Ok(mut users)), Ok(ours @ Value::Object(_))) => {
            merge_json(&mut users, ours);
            users.to_string()
        }
        _ => ours.into(),
    }
}
