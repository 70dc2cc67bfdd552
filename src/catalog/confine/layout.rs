//! Which paths a sandbox hides, shows and lets be written. `registry/shared/sandbox.toml` has the lists.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Deserialize;

use super::servers::Server;
use super::{Confinement, Confiner};
use crate::base::config::Config;
use crate::base::error::{Error, Kind, Result};
use crate::base::files;
use crate::base::home::Home;
use crate::base::permissions::{Layer, Permissions, Reach, TaskBounds};
use crate::catalog::{Agent, BRANDS, paths};
use crate::process::Launch;
use crate::process::sandbox::{Access, Level, Placeholder, Sandbox, Support};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Lists {
    private: Vec<String>,
    sockets: Vec<String>,
    container_sockets: Vec<String>,
    container_programs: Vec<String>,
    scratch: Vec<String>,
    cache_variables: BTreeMap<String, String>,
    server_writes: Vec<String>,
    named_folders: Vec<String>,
    shared_names: Vec<String>,
    credentials: Vec<String>,
}

static LISTS: LazyLock<Lists> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../registry/shared/sandbox.toml"))
        .expect("every sandbox test reads it")
});

/// What an agent and its MCP servers keep outside the project.
pub struct AgentState {
    writes: Vec<PathBuf>,
    /// Folders that bear its name, or a server's.
    named: Vec<PathBuf>,
    /// Settings among those, which would let it run programs later and outside the sandbox.
    settings: Vec<(PathBuf, Option<Placeholder>)>,
    scratch: Vec<PathBuf>,
    /// Paths that its command lines and variables name.
    mentioned: Vec<PathBuf>,
    runs_containers: bool,
}

fn expand_all(listed: &[String], launch: &Launch) -> Vec<PathBuf> {
    listed.iter().filter_map(|path| paths::expand(path, launch)).collect()
}

impl AgentState {
    pub fn of(agent: &Agent, launch: &Launch, servers: &[Server]) -> Self {
        let manifest = &agent.manifest;
        let program = launch.program.file_name().unwrap_or_default().to_string_lossy();
        let own_names = [&*agent.name, &program, program.trim_end_matches("-acp")];
        let own_names = own_names.into_iter().filter(|_| manifest.like.is_none());
        let is_its_own = |name: &&str| {
            name.starts_with(char::is_alphanumeric)
                && !name.contains('/')
                && (*name == agent.name || !BRANDS.contains_key(name))
                && !LISTS
                    .shared_names
                    .iter()
                    .any(|shared| crate::base::text::fits_wildcards(shared, name))
        };
        let names: BTreeSet<_> = own_names
            .chain(servers.iter().map(|server| &*server.name))
            .filter(is_its_own)
            .collect();
        let named = names.iter().flat_map(|name| {
            LISTS.named_folders.iter().map(|named_folder| named_folder.replace("{name}", name))
        });

        let setting = |pattern: &String| match paths::expand(pattern, launch)
            .filter(|_| !pattern.contains('*'))
        {
            Some(path) => {
                let empty = if pattern.ends_with(".json") { "{}\n" } else { "" };
                let content = (!pattern.ends_with('/')).then(|| empty.into());
                vec![(path.clone(), Some(Placeholder { path, content }))]
            }
            None => paths::matching(pattern, launch).into_iter().map(|path| (path, None)).collect(),
        };
        let words = servers
            .iter()
            .flat_map(|server| &server.words)
            .chain(&manifest.args)
            .chain(manifest.env.values());
        let is_for_containers = |word: &String| {
            LISTS
                .container_programs
                .iter()
                .any(|container_program| Path::new(word).ends_with(container_program))
        };
        let mentioned =
            words.clone().map(|word| word.split_once('=').map_or(&**word, |(_, value)| value));
        let for_servers = LISTS
            .server_writes
            .iter()
            .flat_map(|server_write| paths::matching(server_write, launch));
        Self {
            writes: expand_all(&manifest.writes, launch).into_iter().chain(for_servers).collect(),
            named: expand_all(&named.collect::<Vec<_>>(), launch),
            settings: manifest.protects.iter().flat_map(setting).collect(),
            scratch: expand_all(&manifest.scratch, launch),
            runs_containers: words.clone().chain([&manifest.command]).any(is_for_containers),
            mentioned: mentioned
                .map(PathBuf::from)
                .chain(launch.filter.iter().map(|own| own.program.clone()))
                .collect(),
        }
    }

    pub fn folders(&self) -> Vec<PathBuf> {
        self.writes.iter().chain(&self.named).filter_map(|path| files::real_path(path)).collect()
    }
}

pub fn for_agent(
    confiner: &Confiner,
    confinement: &Confinement,
    state: &AgentState,
    project_settings: &[PathBuf],
    launch: &mut Launch,
) -> Sandbox {
    let Confinement { support, reach, cwd, permissions, left_out, rule_files, .. } = confinement;
    let has_mounts = support.level == Level::Mounts;
    let mut sandbox =
        machine(&confiner.home, support, *reach, permissions, &state.mentioned, launch);
    // Under Landlock even an open sandbox can make no folder directly in the home.
    if !sandbox.is_open || !has_mounts {
        let is_project = |path: &&PathBuf| {
            files::real_path(path)
                .is_some_and(|real| crate::base::repository::root(cwd).starts_with(real))
        };
        for path in
            state.named.iter().filter(|own| !is_project(own) && !own.is_file()).chain(&state.writes)
        {
            sandbox.reserve(Placeholder::folder(path), Access::Write);
        }
    }
    if !sandbox.is_open {
        let can_guard =
            |path: &Path| has_mounts || !state.writes.iter().any(|write| path.starts_with(write));
        for (path, placeholder) in state.settings.iter().filter(|(path, _)| can_guard(path)) {
            match placeholder {
                Some(placeholder) => sandbox.reserve(placeholder.clone(), Access::Guarded),
                None => sandbox.set(path, Access::Guarded),
            }
        }
        for path in state.scratch.iter().filter(|_| has_mounts) {
            sandbox.reserve(Placeholder::folder(path), Access::Private);
        }
    }
    for socket in
        expand_all(&LISTS.container_sockets, launch).iter().filter(|_| *reach < Reach::Everything)
    {
        sandbox.set(socket, if state.runs_containers { Access::Read } else { Access::Hidden });
    }

    work(&mut sandbox, *reach, cwd, permissions);
    project_settings
        .iter()
        .filter(|_| *reach < Reach::Repository)
        .for_each(|path| sandbox.set(path, Access::Guarded));
    for path in left_out.found.iter().filter(|_| left_out.is_masked) {
        let is_json = path.extension().is_some_and(|ending| ending == "json" || ending == "jsonc");
        sandbox.set(
            path,
            if permissions.outside_the_sandbox(path).is_dir() {
                Access::Hidden
            } else {
                Access::StandIn(if is_json { "{}" } else { "" }.into())
            },
        );
    }
    rule_files.iter().for_each(|(file, text)| sandbox.set(file, Access::StandIn(text.clone())));
    if permissions.hides_project() {
        sandbox.hide_whole(&crate::base::repository::root(cwd));
    }
    hide_the_tower(&mut sandbox, &confiner.home);
    confiner.tool_socket.iter().for_each(|socket| sandbox.set(socket, Access::Read));
    sandbox
}

/// Confines a task's check, which runs whatever code the agent has written.
pub fn for_checks(
    home: &Home,
    config: &Config,
    permissions: &Permissions,
    launch: &mut Launch,
) -> Result<()> {
    let support = super::support(home, config, false);
    if support.level == Level::None {
        return Err(super::no_sandbox(
            &support,
            "a task runs code that could change your own files",
            "",
        ));
    }
    if !support.has_overlays && permissions.mounted_copy().is_some() {
        return Err(Error::new(
            Kind::Config,
            "the sandbox was changed during the task",
            "resume it",
        ));
    }
    launch.env.extend(permissions.task.iter().flat_map(|task| task.env.clone()));
    for (name, value) in std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
    {
        let is_an_agents = LISTS
            .credentials
            .iter()
            .any(|credential| crate::base::text::fits_wildcards(credential, &name));
        if is_an_agents && crate::base::secrets::secret_in(&name, &value).is_some() {
            launch.env.insert(name, None);
        }
    }
    if support.level.confines() {
        let mut sandbox = machine(home, &support, Reach::Folder, permissions, &[], launch);
        let agents = BRANDS.values().flat_map(|brand| brand.writes.iter().chain(&brand.servers));
        let hidden = agents
            .chain(&LISTS.server_writes)
            .chain(&LISTS.container_sockets)
            .flat_map(|own| paths::matching(own, launch));
        hidden.for_each(|path| sandbox.set(&path, Access::Hidden));
        work(&mut sandbox, Reach::Folder, &permissions.folder, permissions);
        // A check that would run the user's code in place of the copy's has to fail.
        if let Some(checkout) =
            permissions.checkout().filter(|_| permissions.mounted_copy().is_none())
        {
            sandbox.set(checkout, Access::Hidden);
        }
        hide_the_tower(&mut sandbox, home);
        launch.sandbox = Some(sandbox);
    }
    Ok(())
}

/// The rules that have nothing to do with the project.
fn machine(
    home: &Home,
    support: &Support,
    reach: Reach,
    permissions: &Permissions,
    mentioned: &[PathBuf],
    launch: &mut Launch,
) -> Sandbox {
    let mut sandbox = Sandbox::new(support.clone(), reach == Reach::Everything);
    // Whoever reaches Herdr can type into the terminal in which the tower asks.
    crate::catalog::herdr::socket().iter().for_each(|socket| sandbox.set(socket, Access::Hidden));
    // A blocked write is recognised by its message.
    launch.set("LANGUAGE", "en");
    if sandbox.is_open {
        // Landlock lets nothing new be made beside the tower's folders, and tools expect to make these.
        let caches = LISTS.cache_variables.values().filter(|_| support.level == Level::Landlock);
        for cache in caches.filter_map(|cache| paths::expand(cache, launch)) {
            sandbox.reserve(Placeholder::folder(&cache), Access::Write);
        }
        return sandbox;
    }
    let session_folder = format!("/run/user/{}", rustix::process::geteuid().as_raw());
    let private = expand_all(&LISTS.private, launch).into_iter().chain([session_folder.into()]);
    let private: Vec<_> = private.filter_map(|own| own.canonicalize().ok()).collect();
    private.iter().for_each(|folder| sandbox.set(folder, Access::Private));
    expand_all(&LISTS.sockets, launch)
        .iter()
        .for_each(|socket| sandbox.set(socket, Access::Hidden));

    // What the work needs from a private folder stays, with all that stands beside it.
    let is_socket =
        |path: &PathBuf| path.metadata().is_ok_and(|about| about.file_type().is_socket());
    let inherited =
        std::env::vars_os().map(|(_, value)| value).chain(launch.variable("PATH").map(Into::into));
    let inherited: Vec<_> =
        inherited.flat_map(|value| std::env::split_paths(&value).collect::<Vec<_>>()).collect();
    let inherited = inherited
        .into_iter()
        .filter(|path| private.iter().any(|own| path.starts_with(own)) && !is_socket(path));
    let pushes = launch.variable("SSH_AUTH_SOCK").filter(|_| reach >= Reach::FolderAndGit);
    let own =
        [launch.program.clone(), permissions.folder.clone()].into_iter().chain(launch.cwd.clone());
    let own = own
        .chain(crate::process::own_path())
        .chain(permissions.extra_folders.clone())
        .chain(pushes.map(PathBuf::from));
    let own = own.chain(permissions.checkout().map(PathBuf::from));
    for path in
        own.chain(mentioned.iter().cloned()).chain(inherited).filter(|path| path.is_absolute())
    {
        for form in path.canonicalize().into_iter().chain([path]) {
            let entry = |folder: &PathBuf| {
                Some(folder.join(form.strip_prefix(folder).ok()?.iter().next()?))
            };
            private.iter().filter_map(entry).for_each(|entry| sandbox.set(&entry, Access::Read));
        }
    }

    if support.has_overlays {
        expand_all(&LISTS.scratch, launch)
            .iter()
            .for_each(|cache| sandbox.set(cache, Access::Scratch));
        let usual = LISTS
            .cache_variables
            .values()
            .map(|cache_variable| paths::expand(cache_variable, launch));
        let elsewhere =
            LISTS.cache_variables.keys().map(|name| launch.variable(name).map(PathBuf::from));
        usual
            .flatten()
            .for_each(|cache| sandbox.reserve(Placeholder::folder(&cache), Access::Scratch));
        elsewhere.flatten().for_each(|cache| sandbox.set(&cache, Access::Scratch));
    } else {
        // Each project has its own, so that what one has put there never runs in another.
        let project = permissions.checkout().unwrap_or(&permissions.folder);
        let downloads = home.downloads().join(files::name_for(project));
        files::create_private_folder(&downloads).ok();
        sandbox.set(&downloads, Access::Write);
        LISTS
            .cache_variables
            .keys()
            .for_each(|name| launch.set(name, downloads.join(name.to_lowercase())));
    }
    sandbox
}

/// The rules for the project.
fn work(sandbox: &mut Sandbox, reach: Reach, cwd: &Path, permissions: &Permissions) {
    let folder = &permissions.folder;
    // It may lie in a cache, where a write would seem to work and then be gone.
    for own in [&crate::base::repository::root(cwd), folder] {
        if sandbox.access(own) == Some(&Access::Scratch) {
            sandbox.set(own, Access::Read);
        }
    }
    if let Some((task, checkout)) = permissions.task.as_ref().zip(permissions.checkout()) {
        return on_a_copy(sandbox, reach > Reach::Nothing, folder, task, checkout);
    }
    let git = crate::base::repository::git_folders(folder);
    if reach > Reach::Nothing {
        sandbox.set(folder, Access::Write);
    }
    if matches!(reach, Reach::FolderAndGit | Reach::Repository) {
        let root = crate::base::repository::root(folder);
        let holds_home = std::env::home_dir().is_some_and(|home| home.starts_with(&root));
        if reach == Reach::Repository && !holds_home {
            sandbox.set(&root, Access::Write);
        }
        git.iter().for_each(|own| sandbox.set(own, Access::Write));
        let runs = git
            .iter()
            .flat_map(|own| ["hooks", "config", "config.worktree"].map(|name| own.join(name)));
        runs.for_each(|path| sandbox.set(&path, Access::Guarded));
    } else if reach < Reach::Everything {
        let access = if reach == Reach::Existing { Access::Read } else { Access::Guarded };
        git.iter().chain([&folder.join(".git")]).for_each(|own| sandbox.set(own, access.clone()));
    }
}

/// Whatever the flag, the checkout and its repository stay as they are.
fn on_a_copy(
    sandbox: &mut Sandbox,
    is_writable: bool,
    folder: &Path,
    task: &TaskBounds,
    checkout: &Path,
) {
    let git = crate::base::repository::git_folders(checkout);
    for own in git.iter().chain(&task.readable).map(PathBuf::as_path).chain([checkout]) {
        // A rule for a linked worktree's own folder would hide the layer over its repository.
        let is_layered = task.layers.iter().any(|layer| own.starts_with(&layer.path));
        if task.mounted.is_none() || !(own.starts_with(checkout) || is_layered) {
            sandbox.set(own, Access::Read);
        }
    }
    task.builds.iter().for_each(|build| sandbox.set(build, Access::Write));
    let Some(source) = task.mounted.clone() else {
        return sandbox.set(folder, if is_writable { Access::Write } else { Access::Read });
    };
    sandbox.set(checkout, Access::Replaced { source, is_writable });
    for Layer { path, source, changes } in task.layers.iter().cloned() {
        sandbox.set(&path, Access::Overlay { source, changes: changes.filter(|_| is_writable) });
    }
}

/// It comes last, so that no other rule for the same path undoes it.
fn hide_the_tower(sandbox: &mut Sandbox, home: &Home) {
    // Under Landlock each hidden folder seals those above it, so what holds no secret stays as it is.
    let hides_all = !sandbox.is_open || sandbox.support.level == Level::Mounts;
    for own in [home].into_iter().chain(&Home::usual()) {
        own.folders()
            .into_iter()
            .chain(hides_all.then(|| own.cache()))
            .for_each(|folder| sandbox.set(folder, Access::Hidden));
    }
    // A folder that is not there could be made from inside, with settings of the agent's choosing.
    home.folders().into_iter().for_each(|folder| drop(files::create_private_folder(folder)));
    let sockets = crate::base::presence::shared_folder().ok().filter(|_| hides_all);
    sockets.iter().for_each(|folder| sandbox.set(folder, Access::Hidden));
    sandbox.set(&home.installs(), Access::Read);
}
