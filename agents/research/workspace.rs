//! The files that may be searched, and their text.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ignore::{DirEntry, WalkBuilder, WalkState};
use memchr::{memchr, memchr_iter, memmem};
use rustix::fs::{Mode, OFlags};

use super::paths;
use crate::base::repository::is_repository;

const MAX_FILE_BYTES: u64 = 2 << 20;
/// Beyond this mean line length, in bytes, a file is minified or data.
const MAX_MEAN_LINE: usize = 1000;
const FIRST_READ: u64 = 64 << 10;

#[derive(Clone)]
pub struct Workspace {
    pub root: PathBuf,
    pub cancelled: Arc<AtomicBool>,
}

impl Workspace {
    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }

    /// Visits each file's relative path, on several threads that each have their own `State`.
    pub fn visit<State: Default + Send, Found: Send>(
        &self,
        visitor: impl Fn(&mut State, &str) -> Option<Found> + Sync,
    ) -> Vec<Found> {
        // Without a repository to bound them, a parent's rules may be meant for something else.
        let in_repository = self.root.ancestors().any(is_repository);
        let (sender, found) = std::sync::mpsc::channel();
        WalkBuilder::new(&self.root)
            .hidden(false)
            .parents(in_repository)
            .require_git(in_repository)
            .filter_entry(|entry| !is_excluded(entry))
            .build_parallel()
            .run(|| {
                let (mut state, sender, visitor) = (State::default(), sender.clone(), &visitor);
                Box::new(move |entry| {
                    if self.is_cancelled() {
                        return WalkState::Quit;
                    }
                    let path = entry.as_ref().ok().and_then(|entry| self.relative(entry));
                    if let Some(found) = path.and_then(|path| visitor(&mut state, path)) {
                        sender.send(found).ok();
                    }
                    WalkState::Continue
                })
            });
        found.try_iter().collect()
    }

    fn relative<'a>(&self, entry: &'a DirEntry) -> Option<&'a str> {
        let path = entry.path().strip_prefix(&self.root).ok()?.to_str()?;
        (entry.file_type()?.is_file() && !paths::is_secret(path)).then_some(path)
    }

    /// Fills `text` with the file's, less any byte order mark. `None` if it is not to be searched.
    pub fn read(&self, path: &str, text: &mut Vec<u8>) -> Option<()> {
        if paths::is_generated(path) {
            return None;
        }
        text.clear();
        let (mut file, size) = open_regular(&self.root.join(path))?;
        text.reserve(size as usize);
        file.by_ref().take(size.min(FIRST_READ)).read_to_end(text).ok()?;
        let decode_unit = match text[..] {
            [0xff, 0xfe, ..] => Some(u16::from_le_bytes as fn([u8; 2]) -> u16),
            [0xfe, 0xff, ..] => Some(u16::from_be_bytes as _),
            _ if memchr(0, text).is_some() => return None,
            _ => None,
        };
        file.take(size.saturating_sub(FIRST_READ)).read_to_end(text).ok()?;
        if let Some(decode) = decode_unit {
            let units: Vec<_> = text.as_chunks().0.iter().copied().map(decode).collect();
            *text = String::from_utf16_lossy(&units).into_bytes();
        }
        if text.starts_with("\u{feff}".as_bytes()) {
            text.drain(..3);
        }
        let minified = text.len() / (memchr_iter(b'\n', text).count() + 4) > MAX_MEAN_LINE;
        let holds_key = !paths::is_source(path)
            && !paths::is_prose(path)
            && memmem::find(text, b"PRIVATE KEY-----").is_some();
        (!minified && !holds_key && memchr(0, text).is_none()).then_some(())
    }
}

fn is_excluded(entry: &DirEntry) -> bool {
    entry.file_name().to_str().is_none_or(paths::is_private_folder)
}

/// The flags hold even if the file became a link or a FIFO after it was listed.
fn open_regular(path: &Path) -> Option<(File, u64)> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty()).ok()?);
    let metadata = file.metadata().ok()?;
    (metadata.is_file() && metadata.len() <= MAX_FILE_BYTES).then_some((file, metadata.len()))
}
