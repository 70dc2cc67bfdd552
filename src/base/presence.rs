//! Which towers are running, and talking to them.
//!
//! Each holds a lock on a file of its own, which the kernel frees however it ends, and listens on
//! a private socket.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::host::control::{Command, ask};
use tempfile::NamedTempFile;

use crate::base::error::{Error, Kind, Result};
use crate::base::files;
use crate::base::home::Home;

/// The shortest `sun_path` is macOS's 104 bytes.
const SOCKET_PATH_LIMIT: usize = 100;
/// A tower that leaves may wait for `cancel_grace`, and then for its agents.
const TIME_TO_LEAVE: Duration = Duration::from_secs(15);

pub struct Presence {
    pub id: String,
    _lock: File,
    home: Home,
}

impl Presence {
    pub fn announce(home: &Home) -> Result<Self> {
        let id = uuid::Uuid::new_v4().simple().to_string()[..12].to_owned();
        let lock = publish(&lock_file(home, &id), |_| Ok(()))?;
        Ok(Self { id, _lock: lock, home: home.clone() })
    }
}

/// A file that is locked before it has its name, or it would look like a dead process's.
pub fn publish(path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> Result<File> {
    let folder = path.parent().unwrap_or(path);
    let lock = files::create_private_folder(folder).and_then(|()| {
        let mut file = NamedTempFile::new_in(folder)?;
        file.as_file().lock()?;
        fill(file.as_file_mut())?;
        Ok(file.persist(path)?)
    });
    lock.map_err(|cause| Error { kind: Kind::Store, ..Error::file("write in", folder, cause) })
}

impl Drop for Presence {
    fn drop(&mut self) {
        clear(&self.home, &self.id);
    }
}

fn lock_file(home: &Home, id: &str) -> PathBuf {
    home.running().join(format!("{id}.tower"))
}

fn clear(home: &Home, id: &str) {
    socket(home, id).and_then(std::fs::remove_file).ok();
    std::fs::remove_file(lock_file(home, id)).ok();
}

/// In a folder that only the user can enter. Under a long home, that is one in `/tmp`.
pub fn socket(home: &Home, name: &str) -> io::Result<PathBuf> {
    let file = format!("{name}.sock");
    let path = home.running().join(&file);
    if path.as_os_str().len() <= SOCKET_PATH_LIMIT {
        return Ok(path);
    }
    Ok(shared_folder()?.join(file))
}

/// The same for all of one user's towers, whatever their homes.
pub fn shared_folder() -> io::Result<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let folder = PathBuf::from(format!("/tmp/tower-{user}"));
    files::create_private_folder(&folder)?;
    match folder.symlink_metadata()? {
        own if own.is_dir() && own.uid() == user && own.mode() & 0o077 == 0 => Ok(folder),
        _ => Err(io::Error::other(format!("{} is not private to you", folder.display()))),
    }
}

/// What a caller shows to be taken for the user. Landlock cannot hide a socket on most kernels,
/// but it does hide this file.
pub fn key(home: &Home) -> io::Result<String> {
    let path = home.running().join("key");
    std::fs::read_to_string(&path).or_else(|_| {
        files::create_private_folder(&home.running())?;
        let mut draft = NamedTempFile::new_in(home.running())?;
        io::Write::write_all(&mut draft, uuid::Uuid::new_v4().simple().to_string().as_bytes())?;
        // Of the processes that race to make it, the first one's stays.
        draft.persist_noclobber(&path).ok();
        std::fs::read_to_string(&path)
    })
}

pub fn lives(home: &Home, id: &str) -> bool {
    files::is_locked(&lock_file(home, id))
}

/// The ids of the running towers. What killed ones left is removed.
pub fn all(home: &Home) -> Vec<String> {
    let entries = home.running().read_dir().into_iter().flatten().flatten();
    let ids = entries
        .filter_map(|entry| Some(entry.file_name().to_str()?.strip_suffix(".tower")?.to_owned()));
    let (mut living, dead): (Vec<_>, Vec<_>) = ids.partition(|id| lives(home, id));
    dead.iter().for_each(|id| clear(home, id));
    living.sort();
    living
}

pub fn in_use() -> Error {
    Error::new(
        Kind::Conflict,
        "the session is in use in another tower",
        "close it there, or wait for its turn to end; `tower status` shows where it is",
    )
}

/// Returns once that tower has ended. Only a holder leaves on request, and in a turn only by `force`.
pub fn dismiss(home: &Home, id: &str, force: bool) -> Result<()> {
    let Some(lock) =
        File::open(lock_file(home, id)).ok().filter(|file| file.try_lock_shared().is_err())
    else {
        return Ok(());
    };
    // With nobody listening, it is on its way out already.
    let leaves = ask(home, id, &Command::Leave { force }).map_or_else(
        |cause| !matches!(cause.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut),
        |answer| answer == true,
    );
    if !leaves {
        return Err(in_use());
    }
    let (ended, ending) = std::sync::mpsc::channel();
    std::thread::spawn(move || ended.send(lock.lock_shared()));
    ending.recv_timeout(TIME_TO_LEAVE).map(drop).map_err(|_| in_use())
}
