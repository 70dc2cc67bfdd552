//! The sandbox levels, and what makes a machine that has the highest look like one that has not.

use std::process::Command;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Level {
    Mounts,
    /// As with the bubblewrap of Ubuntu 24.04.
    MountsWithoutOverlays,
    Landlock,
    None,
}

impl Level {
    pub const ALL: [Self; 4] =
        [Self::Mounts, Self::MountsWithoutOverlays, Self::Landlock, Self::None];

    /// Its word in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Mounts | Self::MountsWithoutOverlays => "mounts",
            Self::Landlock => "landlock",
            Self::None => "none",
        }
    }

    /// The body of a script that stands in for `bwrap`.
    pub(super) fn bubblewrap(self) -> String {
        let real = which::which("bwrap").unwrap_or("/bin/false".into());
        match self {
            Self::Mounts => format!("exec {} \"$@\"", real.display()),
            Self::MountsWithoutOverlays => format!(
                "case \"$*\" in *--overlay-src*) echo 'bwrap: Unknown option --overlay-src' >&2; exit 1; esac\nexec {} \"$@\"",
                real.display()
            ),
            _ => "echo 'bwrap: No permissions to create new namespace' >&2; exit 1".into(),
        }
    }
}

/// Has the kernel answer as one without Landlock does.
#[cfg(target_os = "linux")]
#[expect(unsafe_code)]
pub(super) fn take_landlock_from(command: &mut Command) {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter, sock_fprog};
    let step = |code: u32, jf, k| sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, 1, libc::SYS_landlock_create_ruleset as u32),
        step(BPF_RET | BPF_K, 0, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
        step(BPF_RET | BPF_K, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let install = move || {
        rustix::thread::set_no_new_privs(true)?;
        let program = sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
        // SAFETY: the kernel copies the program, which outlives the call.
        match unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program) } {
            0 => Ok(()),
            _ => Err(std::io::Error::last_os_error()),
        }
    };
    // SAFETY: between fork and exec it makes two system calls, and neither allocates nor locks.
    unsafe { std::os::unix::process::CommandExt::pre_exec(command, install) };
}

#[cfg(not(target_os = "linux"))]
pub(super) fn take_landlock_from(_: &mut Command) {}
