//! Which hosts are running.
//!
//! Each holds a lock on a file of its own, which the kernel frees however it ends. The file's length
//! is the number of its open questions, so that only a host that has some is asked for them.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use tempfile::NamedTempFile;

use crate::base::error::{Error, Kind, Result};
use crate::base::files;
use crate::base::home::Home;

/// The shortest `sun_path` is macOS's 104 bytes.
const SOCKET_PATH_LIMIT: usize = 100;
/// A host that leaves may wait for `cancel_grace`, and then for its agents.
const TIME_TO_LEAVE: Duration = Duration::from_secs(15);
/// Each process looks twice a second whether its files are still there.
const TIME_TO_ANNOUNCE: Duration = Duration::from_millis(1200);
const CLIENT_PREFIX: &str = "client-";
/// An id ends with it, so that a host's release is known without a word with it.
const RELEASE: &str = concat!("-", env!("CARGO_PKG_VERSION"));

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HostId(String);

impl HostId {
    pub fn random() -> Self {
        Self([&uuid::Uuid::new_v4().simple().to_string()[..12], RELEASE].concat())
    }

    /// For a client in the background, of which others only need to know that it lives.
    pub fn of_a_client() -> Self {
        Self(format!("{CLIENT_PREFIX}{}", Self::random().0))
    }

    pub fn is_of_this_release(&self) -> bool {
        self.0.ends_with(RELEASE)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<String> for HostId {
    fn from(id: String) -> Self {
        Self(id)
    }
}

pub struct Presence {
    pub id: HostId,
    /// `None` once another process has it.
    lock: Option<File>,
    home: Home,
}

impl Presence {
    pub fn announce(home: &Home, id: HostId) -> Result<Self> {
        let mut presence = Self { id, lock: None, home: home.clone() };
        presence.renew().map(|()| presence)
    }

    /// The file is locked before it has its name, or it would look like a dead process's.
    pub fn renew(&mut self) -> Result<()> {
        let folder = self.home.running();
        let lock = files::create_private_folder(&folder).and_then(|()| {
            let file = NamedTempFile::new_in(&folder)?;
            file.as_file().lock()?;
            Ok(file.persist(lock_file(&self.home, &self.id))?)
        });
        self.lock = Some(lock.map_err(|cause| Error {
            kind: Kind::Store,
            ..Error::file("write in", &folder, cause)
        })?);
        Ok(())
    }

    /// `start` gives the lock to another process, which calls [`Self::inherit`].
    pub fn hand_over<T>(mut self, start: impl FnOnce(File) -> io::Result<T>) -> io::Result<()> {
        self.lock.as_ref().map(|lock| start(lock.try_clone()?)).transpose()?;
        self.lock = None;
        Ok(())
    }

    pub fn inherit(home: &Home, id: HostId, lock: File) -> Self {
        Self { id, lock: Some(lock), home: home.clone() }
    }

    pub fn is_in_place(&self) -> bool {
        lock_file(&self.home, &self.id).exists()
            && socket(&self.home, &self.id.0).is_ok_and(|own| own.exists())
    }

    /// For a process with no event loop of its own to look after it. It never returns.
    pub async fn keep_in_place(&mut self) {
        loop {
            tokio::time::sleep(Duration::from_millis(500)).await;
            if !lock_file(&self.home, &self.id).exists() && self.home.store().exists() {
                self.renew().ok();
            }
        }
    }

    pub fn show_questions(&self, count: usize) {
        self.lock.as_ref().map(|lock| lock.set_len(count as u64));
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        if self.lock.is_some() {
            clear(&self.home, &self.id);
        }
    }
}

fn lock_file(home: &Home, id: &HostId) -> PathBuf {
    home.running().join(format!("{}.tower", id.0))
}

fn clear(home: &Home, id: &HostId) {
    socket(home, &id.0).and_then(std::fs::remove_file).ok();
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

pub fn lives(home: &Home, id: &HostId) -> bool {
    files::is_locked(&lock_file(home, id))
}

/// The same, but after the run folder was removed it gives the host time to announce itself again.
pub fn lives_on(home: &Home, id: &HostId) -> bool {
    let born = |path: PathBuf| path.metadata().and_then(|about| about.created()).ok();
    let since = match born(home.running()) {
        // It is no older than the store, unless it has been made again.
        Some(folder) => {
            born(home.store()).filter(|store| *store < folder).and_then(|_| folder.elapsed().ok())
        }
        None => (!home.running().exists()).then_some(Duration::ZERO),
    };
    let deadline = std::time::Instant::now()
        + since.map_or(Duration::ZERO, |since| TIME_TO_ANNOUNCE.saturating_sub(since));
    while !lock_file(home, id).exists() && std::time::Instant::now() < deadline {
        files::create_private_folder(&home.running()).ok();
        std::thread::sleep(TIME_TO_ANNOUNCE / 50);
    }
    lives(home, id)
}

fn announced(home: &Home) -> impl Iterator<Item = HostId> {
    let entries = home.running().read_dir().into_iter().flatten().flatten();
    entries.filter_map(|entry| {
        Some(HostId(entry.file_name().to_str()?.strip_suffix(".tower")?.into()))
    })
}

/// What killed ones have left is removed.
pub fn all(home: &Home) -> Vec<HostId> {
    let (mut living, dead): (Vec<_>, Vec<_>) = announced(home).partition(|id| lives(home, id));
    for id in dead.iter().filter(|id| lock_file(home, id).exists()) {
        tracing::warn!("the tower {} was killed, or crashed", id.0);
        clear(home, id);
    }
    living.retain(|id| !id.0.starts_with(CLIENT_PREFIX));
    living.sort();
    living
}

pub fn with_questions(home: &Home) -> Vec<HostId> {
    announced(home)
        .filter(|id| files::has_content(&lock_file(home, id)) && lives(home, id))
        .collect()
}

/// A host of another release could overlook a limit that a prompt sets, so it is sent none.
pub fn check_release(home: &Home, id: &HostId) -> Result<()> {
    match id.is_of_this_release() {
        true => Ok(()),
        false => Err(other_release(home, id, "has this session open")),
    }
}

/// Fails while any host of another release runs. `consequence` says why that matters.
pub fn check_releases(home: &Home, consequence: &str) -> Result<()> {
    let other = announced(home).find(|id| !id.is_of_this_release() && lives(home, id));
    other.map_or(Ok(()), |id| Err(other_release(home, &id, &format!("still runs, {consequence}"))))
}

fn other_release(home: &Home, id: &HostId, state: &str) -> Error {
    let process = process_of(home, id);
    let by_signal = process.map(|pid| format!(", or end it with `kill {pid}`")).unwrap_or_default();
    let hint = format!(
        "restart the editor or terminal that runs it{by_signal}; its conversations are kept"
    );
    Error::new(Kind::Conflict, format!("a tower of another release {state}"), hint)
}

/// As the kernel knows it, which needs no answer from the host.
#[cfg(target_os = "linux")]
pub fn process_of(home: &Home, host: &HostId) -> Option<u32> {
    let stream =
        socket(home, host.as_str()).and_then(std::os::unix::net::UnixStream::connect).ok()?;
    let peer = rustix::net::sockopt::socket_peercred(stream).ok()?;
    peer.pid.as_raw_pid().try_into().ok()
}

#[cfg(not(target_os = "linux"))]
pub fn process_of(_: &Home, _: &HostId) -> Option<u32> {
    None
}

pub fn in_use() -> Error {
    Error::new(
        Kind::Conflict,
        "the session is in use in another tower",
        "close it there, or wait until that one is done with it; `tower status` shows where it is",
    )
}

pub fn not_answering() -> Error {
    let hint = "restart the editor or script that has it, which may be stopped";
    Error::new(Kind::Conflict, "the tower that has this session does not answer", hint)
}

pub fn wait_for_end(home: &Home, id: &HostId) -> Result<()> {
    let Ok(lock) = File::open(lock_file(home, id)) else { return Ok(()) };
    let (ended, ending) = std::sync::mpsc::channel();
    std::thread::spawn(move || ended.send(lock.lock_shared()));
    ending.recv_timeout(TIME_TO_LEAVE).map(drop).map_err(|_| in_use())
}
