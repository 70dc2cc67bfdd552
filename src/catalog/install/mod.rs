//! Installing agents from the official ACP registry.
//!
//! Each install goes into a fresh folder, and counts only once its manifest is written. A failure
//! therefore leaves the earlier version, or nothing.

mod archive;
mod download;
pub(super) mod index;
mod package;

use std::fs::File;
use std::path::{Path, PathBuf};

pub use index::{Entry, Index};

use self::index::{Source, Way};
use self::package::Package;
use crate::base::error::{Error, Kind, Result};
use crate::base::files;
use crate::base::home::Home;
use crate::base::signals::StopSignals;
use crate::base::text::one_line;
use crate::catalog::{self, Manifest, SearchPath};
use crate::process::{self, Ending};

/// `manifest` holds what the user chose. Returns the manifest's file.
pub async fn install(
    home: &Home,
    name: &str,
    entry: &Entry,
    mut manifest: Manifest,
) -> Result<PathBuf> {
    let mut signals = StopSignals::new()?;
    let path = SearchPath::current();
    let (way, source, tool) = choose_source(entry, &path)?;
    let (_lock, root) = lock(home, name)?;
    let folder = tempfile::Builder::new().prefix(&format!("{name}@")).tempdir_in(&root);
    let folder = folder.map_err(|cause| Error::file("write in", &root, cause))?;
    let cancelled = || Error::new(Kind::Cancelled, "cancelled", "nothing was installed");

    let program = if let Some(tool) = tool {
        let package = Package::pinned(way, &source.package, &entry.version)?;
        let spinner = indicatif::ProgressBar::new_spinner().with_message(source.package.clone());
        spinner.enable_steady_tick(std::time::Duration::from_millis(100));
        let outcome =
            process::run(&package.installer(tool, &path, folder.path()), 1000, signals.next())
                .await;
        spinner.finish_and_clear();
        let (ending, output) = (outcome.0.ok_or_else(cancelled)?, outcome.1);
        if ending != Ending::Exited(0) {
            let message = format!(
                "the installer of {} {ending}: {}",
                source.package,
                one_line(&output, 2000)
            );
            return Err(Error::new(
                Kind::Failed,
                message,
                "nothing was installed; put that right and try again",
            ));
        }
        package.program(folder.path())?
    } else {
        let (source, folder) = (source.clone(), folder.path().to_owned());
        tokio::select! {
            done = tokio::task::spawn_blocking(move || get_binary(&source, &folder)) => {
                done.map_err(|cause| Error::system("download", cause))??
            }
            () = signals.next() => return Err(cancelled()),
        }
    };

    manifest.command = program.to_string_lossy().into();
    manifest.env = source.env.into_iter().chain(manifest.env).collect();
    manifest.args = source.args;
    manifest.description = one_line(&entry.description, 200);
    manifest.like = entry.brand().map(String::from);
    manifest.version = Some(entry.version.clone());
    let file = catalog::register(home, name, manifest)?;
    sweep(&root, name, Some(&folder.keep()));
    Ok(file)
}

/// Removes what was installed under this name.
pub fn uninstall(home: &Home, name: &str) -> Result<()> {
    if home.installs().exists() {
        let (_lock, root) = lock(home, name)?;
        sweep(&root, name, None);
    }
    Ok(())
}

fn choose_source(entry: &Entry, path: &SearchPath) -> Result<(Way, Source, Option<PathBuf>)> {
    let mut missing = Error::new(
        Kind::NotFound,
        format!("the registry has no build of {} for {}", entry.id, index::platform()),
        "choose another agent from `tower router discover --remote`",
    );
    for (way, source) in entry.sources() {
        let Some(tool) = package::tool(way) else { return Ok((way, source, None)) };
        if let Some(program) = path.find(tool) {
            return Ok((way, source, Some(program)));
        }
        missing.message = format!("{} is installed with `{tool}`, which was not found", entry.id);
        missing.hint = format!("install {tool}, then try again");
    }
    Err(missing)
}

fn get_binary(source: &Source, folder: &Path) -> Result<PathBuf> {
    let refusal = |cause: &dyn std::fmt::Display| {
        let message = format!("cannot install {}: {cause}", source.archive);
        Error::new(Kind::Failed, message, "nothing was installed; tell the agent's makers")
    };
    let url = url::Url::parse(&source.archive).map_err(|cause| refusal(&cause))?;
    let is_local = matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
    if url.scheme() != "https" && !is_local && source.sha256.is_none() {
        return Err(refusal(&"it has neither HTTPS nor a checksum"));
    }
    let file = download::save(url.as_str(), source.sha256.as_deref(), folder)?;
    archive::unpack(file, url.path(), Path::new(&source.cmd), folder)
        .map_err(|cause| refusal(&cause))
}

/// Held while one name's folders change, so that a sweep never takes another's work in progress.
fn lock(home: &Home, name: &str) -> Result<(File, PathBuf)> {
    let root = home.installs();
    let file = files::open_private(&root.join(format!(".{name}.lock")));
    let locked = file.and_then(|file| file.lock().map(|()| file));
    Ok((locked.map_err(|cause| Error::file("write in", &root, cause))?, root))
}

/// Earlier versions, and whatever a killed install left.
fn sweep(root: &Path, name: &str, keep: Option<&Path>) {
    for entry in root.read_dir().into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(&format!("{name}@"))
            && Some(&*entry.path()) != keep
        {
            std::fs::remove_dir_all(entry.path()).ok();
        }
    }
}
