//! The user's files as they were at one moment, and how a folder differs from that.
//!
//! Contents go into one file, the pack, since making a file costs far more than writing its bytes.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs::{self, File, Metadata, OpenOptions, Permissions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::folders::{self, Kind};
use super::listing::{Listed, Listing};
use crate::base::changes::{AnyPath, Entry, Objects};

/// A larger file is only copied, which many file systems do without writing it again.
pub const PACKED_SIZE: u64 = 8 << 20;
const MOST_THREADS: usize = 8;

/// Any write changes a file's stamp. A folder's is only its mode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    mode: u32,
    inode: u64,
    size: u64,
    times: [i64; 4],
}

impl Stamp {
    pub fn of(about: &Metadata) -> Self {
        let times = [about.mtime(), about.mtime_nsec(), about.ctime(), about.ctime_nsec()];
        match about.is_dir() {
            true => Self { mode: about.mode(), ..Self::default() },
            false => Self { mode: about.mode(), inode: about.ino(), size: about.len(), times },
        }
    }
}

#[derive(Serialize, Deserialize)]
pub enum Content {
    Folder,
    Link(AnyPath),
    /// A link that only the copy has.
    AddedLink(AnyPath),
    Packed {
        offset: u64,
        size: u64,
    },
    /// It is read from the user's file, for as long as that is unchanged.
    Unpacked,
}

#[derive(Serialize, Deserialize)]
pub struct Original {
    pub path: AnyPath,
    pub content: Content,
    pub is_ignored: bool,
    pub modified: SystemTime,
    /// Of the user's file, and of the copy's.
    pub stamp: Stamp,
    pub copied: Stamp,
}

#[derive(Serialize, Deserialize)]
pub struct Snapshot {
    pub root: PathBuf,
    pack: PathBuf,
    /// A folder comes before what it holds.
    pub originals: Vec<Original>,
    pub shared: Vec<(AnyPath, Kind)>,
    left_out: Vec<AnyPath>,
    #[serde(skip)]
    positions: HashMap<OsString, usize>,
}

/// Where a snapshot's files are copied to.
pub struct Destination<'a> {
    pub top: &'a Path,
    pub time_for: &'a (dyn Fn(&Listed) -> Option<SystemTime> + Sync),
    pub link_to: &'a (dyn Fn(&Path) -> PathBuf + Sync),
}

/// How a folder differs from a snapshot.
#[derive(Default)]
pub struct Differences {
    /// New, or perhaps changed.
    pub present: BTreeSet<PathBuf>,
    pub missing: BTreeSet<PathBuf>,
    /// What tools have made. These were not looked into.
    pub folders: Vec<(PathBuf, Kind)>,
}

impl Snapshot {
    pub fn take(
        root: &Path,
        listing: Listing,
        pack: &Path,
        copy: Option<&Destination<'_>>,
    ) -> io::Result<Self> {
        let Listing { entries, shared, mut left_out } = listing;
        for (copy, folder) in copy.iter().flat_map(|copy| {
            entries.iter().filter(|entry| entry.about.is_dir()).map(move |entry| (copy, entry))
        }) {
            make_folder(&copy.top.join(&folder.path), folder.about.mode())?;
        }
        let packer = Packer { root, copy, pack: File::create(pack)?, end: AtomicU64::new(0) };
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
        let taken = std::thread::scope(|scope| {
            let take_all = |part: &[Listed]| {
                let mut buffer = Vec::new();
                part.iter().map(|own| packer.take(own, &mut buffer)).collect::<io::Result<Vec<_>>>()
            };
            let parts: Vec<_> = entries
                .chunks(entries.len() / threads + 100)
                .map(|part| scope.spawn(move || take_all(part)))
                .collect();
            parts
                .into_iter()
                .map(|part| part.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect::<io::Result<Vec<_>>>()
        })?;
        let mut originals = Vec::with_capacity(entries.len());
        for (listed, original) in entries.into_iter().zip(taken.into_iter().flatten()) {
            match original {
                Some(original) => originals.push(original),
                None => left_out.push(AnyPath(listed.path)),
            }
        }
        Ok(Self {
            root: root.into(),
            pack: pack.into(),
            originals,
            shared,
            left_out,
            positions: HashMap::new(),
        }
        .indexed())
    }

    pub fn indexed(mut self) -> Self {
        self.positions = self
            .originals
            .iter()
            .enumerate()
            .map(|(at, own)| (own.path.0.clone().into(), at))
            .collect();
        self
    }

    pub fn get(&self, path: &Path) -> Option<&Original> {
        self.positions.get(path.as_os_str()).map(|at| &self.originals[*at])
    }

    /// Adds a link that only the copy has. It counts as ignored, and so is never delivered.
    pub fn add_link(&mut self, top: &Path, path: &Path, target: &Path) -> io::Result<()> {
        std::os::unix::fs::symlink(target, top.join(path))?;
        let copied = Stamp::of(&top.join(path).symlink_metadata()?);
        let content = Content::AddedLink(AnyPath(target.into()));
        self.positions.insert(path.into(), self.originals.len());
        self.originals.push(Original {
            path: AnyPath(path.into()),
            content,
            is_ignored: true,
            modified: SystemTime::now(),
            stamp: copied,
            copied,
        });
        Ok(())
    }

    fn open(&self, original: &Original) -> io::Result<impl Read + use<>> {
        if let Content::Packed { offset, size } = original.content {
            let mut pack = File::open(&self.pack)?;
            return pack.seek(SeekFrom::Start(offset)).map(|_| pack.take(size));
        }
        let file = File::open(self.root.join(&original.path.0))?;
        match Stamp::of(&file.metadata()?) == original.stamp {
            true => Ok(file.take(u64::MAX)),
            false => Err(io::Error::other("it is large, and you have changed it too")),
        }
    }

    /// What was at the path, with its content among the objects.
    pub fn entry(&self, path: &Path, objects: &Objects) -> io::Result<Option<Entry>> {
        let Some(original) = self.get(path) else { return Ok(None) };
        let mode = original.stamp.mode & 0o7777;
        Ok(Some(match &original.content {
            Content::Folder => Entry::Folder { mode },
            Content::Link(target) | Content::AddedLink(target) => {
                Entry::Link { target: target.clone() }
            }
            _ => Entry::File { content: objects.add(self.open(original)?)?, mode },
        }))
    }

    /// Makes the original again in a copy, where there is nothing or, for a folder, a folder.
    pub fn restore(
        &mut self,
        top: &Path,
        path: &Path,
        time: Option<SystemTime>,
        link_to: impl Fn(&Path) -> PathBuf,
    ) -> io::Result<()> {
        let Some(at) = self.positions.get(path.as_os_str()).copied() else { return Ok(()) };
        let (original, place) = (&self.originals[at], top.join(path));
        match &original.content {
            Content::Folder => make_folder(&place, original.stamp.mode)?,
            Content::AddedLink(target) => std::os::unix::fs::symlink(&target.0, &place)?,
            Content::Link(target) => std::os::unix::fs::symlink(link_to(&target.0), &place)?,
            _ => {
                let mut file = new_file(&place)?;
                io::copy(&mut self.open(original)?, &mut file)?;
                finish(&file, original.stamp.mode, time.unwrap_or(original.modified))?;
            }
        }
        self.originals[at].copied = Stamp::of(&place.symlink_metadata()?);
        Ok(())
    }

    /// Of the user's own folder.
    pub fn differences_now(&self, wanted: &BTreeSet<PathBuf>) -> Differences {
        let skipped = self.shared.iter().map(|(path, _)| path).chain(&self.left_out);
        let skipped: BTreeSet<_> = skipped.map(|own| own.0.as_path()).collect();
        self.compare(&self.root, false, wanted, &|path| skipped.contains(path))
    }

    /// A tool's folder is looked into if it holds one of the `wanted` paths.
    pub fn compare(
        &self,
        top: &Path,
        is_copy: bool,
        wanted: &BTreeSet<PathBuf>,
        skips: &dyn Fn(&Path) -> bool,
    ) -> Differences {
        let (mut found, mut is_seen) = (Differences::default(), vec![false; self.originals.len()]);
        let (mut waiting, mut unread) = (vec![PathBuf::new()], Vec::new());
        while let Some(folder) = waiting.pop() {
            let Ok(children) = top.join(&folder).read_dir() else {
                unread.push(folder);
                continue;
            };
            for child in children.flatten() {
                let path = folder.join(child.file_name());
                let position = self.positions.get(path.as_os_str()).copied();
                position.into_iter().for_each(|at| is_seen[at] = true);
                let Some(about) = child.metadata().ok().filter(|_| !skips(&path)) else { continue };
                let holds_wanted = || {
                    wanted.range(path.clone()..).next().is_some_and(|own| own.starts_with(&path))
                };
                let kind = position
                    .is_none()
                    .then(|| folders::kind_of(&child.path(), about.is_dir()))
                    .flatten();
                if let Some(kind) = kind.filter(|kind| *kind == Kind::Git || !holds_wanted()) {
                    found.folders.push((path, kind));
                    continue;
                }
                let known = position
                    .map(|at| &self.originals[at])
                    .map(|own| if is_copy { own.copied } else { own.stamp });
                if known != Some(Stamp::of(&about)) {
                    found.present.insert(path.clone());
                }
                if about.is_dir() {
                    if is_copy && about.mode() & 0o700 != 0o700 {
                        make_folder(&child.path(), about.mode()).ok();
                    }
                    waiting.push(path);
                }
            }
        }
        let unseen = self
            .originals
            .iter()
            .zip(is_seen)
            .filter(|(_, is_seen)| !is_seen)
            .map(|(own, _)| &own.path.0);
        found.missing = unseen
            .filter(|path| !unread.iter().any(|own| path.starts_with(own)))
            .cloned()
            .collect();
        found
    }
}

struct Packer<'a> {
    root: &'a Path,
    copy: Option<&'a Destination<'a>>,
    pack: File,
    end: AtomicU64,
}

impl Packer<'_> {
    /// `None` for a file that has gone, or cannot be read.
    fn take(&self, listed: &Listed, buffer: &mut Vec<u8>) -> io::Result<Option<Original>> {
        let (Listed { path, about, is_ignored }, source) = (listed, self.root.join(&listed.path));
        let (stamp, modified) = (Stamp::of(about), about.modified()?);
        let mut original = Original {
            path: AnyPath(path.clone()),
            content: Content::Folder,
            is_ignored: *is_ignored,
            modified,
            stamp,
            copied: Stamp::default(),
        };
        if about.is_dir() {
            original.copied = Stamp { mode: stamp.mode | 0o700, ..stamp };
        } else if about.is_symlink() {
            let Ok(target) = source.read_link() else { return Ok(None) };
            if let Some(copy) = self.copy {
                std::os::unix::fs::symlink((copy.link_to)(&target), copy.top.join(path))?;
                original.copied = Stamp::of(&copy.top.join(path).symlink_metadata()?);
            }
            original.content = Content::Link(AnyPath(target));
        } else {
            let Ok(mut file) = File::open(source) else { return Ok(None) };
            let mut copy = self.copy.map(|copy| new_file(&copy.top.join(path))).transpose()?;
            original.content = match &mut copy {
                Some(copy) if about.len() > PACKED_SIZE => {
                    io::copy(&mut file, copy).map(|_| Content::Unpacked)?
                }
                copy => self.pack(file, about.len(), copy.as_mut(), buffer)?,
            };
            if let Some((file, copy)) = copy.zip(self.copy) {
                original.modified =
                    (copy.time_for)(listed).map_or(modified, |time| time.max(modified));
                finish(&file, stamp.mode, original.modified)?;
                original.copied = Stamp::of(&file.metadata()?);
            }
        }
        Ok(Some(original))
    }

    /// A file that grows meanwhile is cut at the size that was listed. Its stamp shows the change.
    fn pack(
        &self,
        file: File,
        listed: u64,
        mut copy: Option<&mut File>,
        buffer: &mut Vec<u8>,
    ) -> io::Result<Content> {
        let (offset, mut size) = (self.end.fetch_add(listed, Ordering::Relaxed), 0);
        buffer.resize(256 << 10, 0);
        let mut rest = file.take(listed);
        while let count @ 1.. = rest.read(buffer)? {
            self.pack.write_all_at(&buffer[..count], offset + size)?;
            copy.iter_mut().try_for_each(|copy| copy.write_all(&buffer[..count]))?;
            size += count as u64;
        }
        Ok(Content::Packed { offset, size })
    }
}

/// Its owner can always fill it.
fn make_folder(path: &Path, mode: u32) -> io::Result<()> {
    fs::create_dir(path)
        .or_else(|cause| if path.symlink_metadata()?.is_dir() { Ok(()) } else { Err(cause) })?;
    fs::set_permissions(path, Permissions::from_mode(mode & 0o7777 | 0o700))
}

fn new_file(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)
}

/// Build tools go by the time.
fn finish(file: &File, mode: u32, modified: SystemTime) -> io::Result<()> {
    file.set_permissions(Permissions::from_mode(mode & 0o7777))?;
    file.set_modified(modified)
}
