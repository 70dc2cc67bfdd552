//! The sandbox as Landlock rules, for machines without user namespaces.
//!
//! Landlock only grants, and a grant holds for all below a folder. To leave one path out, each of
//! its neighbours is granted by itself, at every step down to it.

use std::collections::BTreeMap;
use std::io;
use std::ops::Bound;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use landlock::{
    ABI, Access as _, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset,
    RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError, Scope, make_bitflags,
};

use super::Access;
use crate::process::Launch;

type Rights = BitFlags<AccessFs>;

/// Before this version, of Linux 6.2, any file could still be truncated.
const OLDEST: ABI = ABI::V3;
const READ: Rights = make_bitflags!(AccessFs::{ReadFile | ResolveUnix});
const DEVICES: [&str; 8] = ["null", "zero", "full", "tty", "ptmx", "pts", "shm", "dri"];

pub fn is_available() -> bool {
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    ruleset.handle_access(AccessFs::from_write(OLDEST)).and_then(Ruleset::create).is_ok()
}

#[expect(unsafe_code)]
pub fn command(
    is_open: bool,
    rules: &BTreeMap<PathBuf, Access>,
    launch: &Launch,
) -> io::Result<Command> {
    let mut ruleset = Some(ruleset(is_open, rules).map_err(io::Error::other)?);
    let mut command = launch.command();
    let restrict = move || match ruleset.take().map(RulesetCreated::restrict_self) {
        Some(Ok(status)) if status.ruleset != landlock::RulesetStatus::NotEnforced => Ok(()),
        _ => Err(io::ErrorKind::PermissionDenied.into()),
    };
    // SAFETY: the keeper has one thread, so the child of its fork may do as it likes.
    unsafe { command.pre_exec(restrict) };
    Ok(command)
}

fn ruleset(
    is_open: bool,
    rules: &BTreeMap<PathBuf, Access>,
) -> Result<RulesetCreated, RulesetError> {
    let write = AccessFs::from_write(OLDEST) | READ;
    let mut ruleset = Ruleset::default().handle_access(write)?;
    if !is_open {
        ruleset = ruleset.scope(Scope::from_all(ABI::V6))?;
    }
    let mut rights = BTreeMap::from([("/".into(), if is_open { write } else { READ })]);
    // Root could write to a disk through a device file of its own making.
    let write = if is_open { write } else { write & !(AccessFs::MakeBlock | AccessFs::MakeChar) };
    rights.extend(DEVICES.map(|name| (Path::new("/dev").join(name), write)));
    for (path, access) in rules {
        let granted = match access {
            Access::Hidden => Rights::empty(),
            Access::Private => AccessFs::ReadFile.into(),
            Access::Read => READ,
            Access::Write => write,
            Access::Replaced { .. } | Access::Overlay { .. } => READ,
            Access::Guarded | Access::Scratch | Access::StandIn(_) => continue,
        };
        rights.insert(path.clone(), granted);
    }
    let mut ruleset = ruleset.create()?;
    grant(&mut ruleset, &rights, Path::new("/"), Rights::empty(), Rights::empty())?;
    Ok(ruleset)
}

/// `inherited` is what the path is due unless it has a rule, and `held` what its parents already give it.
fn grant(
    ruleset: &mut RulesetCreated,
    rights: &BTreeMap<PathBuf, Rights>,
    path: &Path,
    inherited: Rights,
    held: Rights,
) -> Result<(), RulesetError> {
    let due = rights.get(path).copied().unwrap_or(inherited);
    let below = rights.range::<Path, _>((Bound::Excluded(path), Bound::Unbounded));
    let below = below.take_while(|(own, _)| own.starts_with(path));
    let common = below.clone().fold(due, |common, (_, own)| common & *own);
    if !held.contains(common)
        && let Ok(file) = PathFd::new(path)
    {
        ruleset.add_rule(PathBeneath::new(file, common))?;
    }
    let mut children: Vec<_> = below
        .filter_map(|(own, _)| Some(path.join(own.strip_prefix(path).ok()?.iter().next()?)))
        .collect();
    if common != due {
        // A rule on a link would be one on its target.
        let entries = path.read_dir().into_iter().flatten().flatten();
        children.extend(
            entries
                .filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()))
                .map(|entry| entry.path()),
        );
        children.sort();
    }
    children.dedup();
    children.iter().try_for_each(|child| grant(ruleset, rights, child, due, held | common))
}
