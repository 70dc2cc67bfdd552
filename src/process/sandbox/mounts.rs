//! The sandbox as mounts, which the system's bubblewrap makes.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::{Access, Sandbox};
use crate::process::Launch;

/// Root keeps what it needs to work on other users' files, and nothing that could undo a mount.
const ROOT_KEEPS: [&str; 9] = [
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "SETGID",
    "SETUID",
    "SETFCAP",
    "NET_BIND_SERVICE",
];
/// Devices that tests compute on. They hold no files.
const DEVICES: [&str; 4] = ["dri", "kfd", "kvm", "nvidia"];

#[derive(Default)]
struct Arguments(Vec<OsString>);

impl Arguments {
    fn start(is_open: bool) -> Self {
        let view: &[&str] = match is_open {
            true => &["--dev-bind", "/", "/"],
            false => &["--ro-bind", "/", "/", "--dev", "/dev", "--unshare-pid", "--proc", "/proc"],
        };
        let mut all = Self(view.iter().chain(&["--die-with-parent"]).map(OsString::from).collect());
        if rustix::process::geteuid().is_root() {
            all.0.extend(["--cap-drop", "ALL"].map(OsString::from));
            all.0.extend(
                ROOT_KEEPS
                    .iter()
                    .flat_map(|name| ["--cap-add".into(), format!("CAP_{name}").into()]),
            );
        }
        all
    }

    fn add(&mut self, option: &str, paths: &[&Path]) {
        self.0.push(option.into());
        self.0.extend(paths.iter().map(OsString::from));
    }
}

/// The error is what bubblewrap said.
pub fn try_out(program: &Path, with_overlay: bool) -> Result<(), String> {
    let (mut arguments, tmp) = (Arguments::start(false), Path::new("/tmp"));
    let lower = tempfile::tempdir().map_err(|cause| cause.to_string())?;
    if with_overlay {
        arguments.add("--overlay-src", &[lower.path()]);
    }
    arguments.add(if with_overlay { "--tmp-overlay" } else { "--tmpfs" }, &[tmp]);
    let mut command = Command::new(program);
    command
        .args(arguments.0)
        .args(["--", "/bin/sh", "-c", ":"])
        .current_dir("/")
        .stdin(Stdio::null());
    let output = command.output().map_err(|cause| format!("{}: {cause}", program.display()))?;
    let said = crate::base::text::one_line(&String::from_utf8_lossy(&output.stderr), 200);
    output.status.success().then_some(()).ok_or(format!("bubblewrap fails here ({said})"))
}

pub fn command(
    sandbox: &Sandbox,
    rules: &BTreeMap<PathBuf, Access>,
    launch: &Launch,
    folder: &Path,
) -> io::Result<Command> {
    let (mut arguments, mut hidden) = (Arguments::start(sandbox.is_open), Vec::new());
    for device in Path::new("/dev").read_dir()?.flatten().filter(|_| !sandbox.is_open) {
        if DEVICES.iter().any(|name| device.file_name().to_string_lossy().starts_with(name)) {
            arguments.add("--dev-bind-try", &[&device.path(), &device.path()]);
        }
    }
    let mounts = std::fs::read_to_string("/proc/self/mounts").unwrap_or_default();
    // Each mount takes time, so one that would change nothing is left out.
    let mut made = BTreeMap::new();
    let outermost = if sandbox.is_open { Access::Write } else { Access::Read };
    for (number, (path, access)) in rules.iter().enumerate() {
        let above =
            path.ancestors().find_map(|above| made.get(above).copied()).unwrap_or(&outermost);
        let is_unseen = matches!(above, Access::Hidden | Access::Private);
        let source = &sandbox.source_of(path);
        let mut effect = if *access == Access::Guarded { &Access::Read } else { access };
        match access {
            Access::Guarded if is_unseen || *above == Access::Read => continue,
            Access::Hidden if is_unseen => continue,
            Access::Read | Access::Write if access == above => continue,
            Access::Scratch if !sandbox.support.has_overlays || holds_a_mount(&mounts, path) => {
                continue;
            }
            Access::Hidden if source.is_dir() => {
                arguments.add("--tmpfs", &[path]);
                hidden.push(path);
            }
            Access::Hidden => arguments.add("--ro-bind", &[Path::new("/dev/null"), path]),
            Access::Read | Access::Guarded => arguments.add("--ro-bind", &[source, path]),
            Access::Replaced { is_writable, .. } => {
                arguments.add(if *is_writable { "--bind" } else { "--ro-bind" }, &[source, path]);
                effect = if *is_writable { &Access::Write } else { &Access::Read };
            }
            Access::Overlay { .. } if !source.is_dir() || holds_a_mount(&mounts, source) => {
                arguments.add("--ro-bind", &[source, path]);
            }
            Access::Overlay { changes, .. } => {
                arguments.add("--overlay-src", &[source]);
                match changes.as_ref().map(|change| ["upper", "work"].map(|name| change.join(name)))
                {
                    Some([upper, work]) => {
                        [&upper, &work].into_iter().try_for_each(std::fs::create_dir_all)?;
                        arguments.add("--overlay", &[&upper, &work, path]);
                    }
                    None => arguments.add("--tmp-overlay", &[path]),
                }
            }
            Access::Write => arguments.add("--bind", &[path, path]),
            Access::Scratch => {
                arguments.add("--overlay-src", &[path]);
                arguments.add("--tmp-overlay", &[path]);
            }
            Access::Private => arguments.add("--tmpfs", &[path]),
            Access::StandIn(content) => {
                let file = folder.join(format!("stand-in-{number}"));
                std::fs::write(&file, content)?;
                arguments.add("--ro-bind", &[&file, path]);
            }
        }
        made.insert(path.as_path(), effect);
    }
    if let Some(cwd) = launch
        .cwd
        .as_ref()
        .and_then(|cwd| crate::base::files::real_path(cwd))
        .filter(|cwd| sandbox.source_of(cwd).is_dir())
    {
        // A hidden project still has to have its folder.
        if sandbox.access(&cwd) == Some(&Access::Hidden) {
            arguments.add("--dir", &[&cwd]);
        }
        arguments.add("--chdir", &[&cwd]);
    }
    hidden.into_iter().for_each(|path| arguments.add("--remount-ro", &[path]));

    let mut command =
        launch.command_for(sandbox.support.bubblewrap.as_deref().unwrap_or(Path::new("bwrap")));
    command.args(arguments.0).arg("--").arg(&launch.program).args(&launch.args);
    Ok(command)
}

/// An overlay would hide such a mount, so the kernel refuses one.
fn holds_a_mount(mounts: &str, folder: &Path) -> bool {
    let mut points = mounts.lines().filter_map(|row| row.split(' ').nth(1));
    points.any(|point| {
        Path::new(&point.replace("\\040", " "))
            .parent()
            .is_some_and(|parent| parent.starts_with(folder))
    })
}
