//! Finding all descendants of this process, whatever group or session they moved to.
//! Everything that differs between Linux and macOS is here.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::process::Pid;

/// On Linux orphans become the keeper's children. Elsewhere they go to init, so they have to be
/// noticed while their parent lives.
pub const NEEDS_TRACKING: bool = !cfg!(target_os = "linux");

pub struct Family {
    known: HashSet<i32>,
    /// The agent's process group. An orphan stays in it, also one that was never noticed.
    group: Pid,
}

impl Family {
    pub fn of(agent: Pid) -> Self {
        Self { known: HashSet::new(), group: agent }
    }

    pub fn members(&mut self, has_children: bool) -> Vec<Pid> {
        if NEEDS_TRACKING {
            self.track();
        } else if has_children {
            self.known = descendants_by_proc();
        } else {
            self.known.clear();
        }
        self.known.iter().copied().filter_map(Pid::from_raw).collect()
    }

    fn track(&mut self) {
        let table = table_by_ps();
        let in_group = table.iter().filter(|[_, _, group]| *group == self.group.as_raw_pid());
        self.known.extend(in_group.map(|[pid, ..]| *pid));
        let parents: Vec<_> = table.iter().map(|[pid, parent, _]| (*pid, *parent)).collect();
        self.known = descendants(&parents, &self.known);
    }
}

/// The descendants of this process and of those in `known`, with the living ones of `known`.
fn descendants(parents: &[(i32, i32)], known: &HashSet<i32>) -> HashSet<i32> {
    let mut children: HashMap<i32, Vec<i32>> = HashMap::new();
    for &(pid, parent) in parents {
        children.entry(parent).or_default().push(pid);
    }
    let mut open = children.remove(&std::process::id().cast_signed()).unwrap_or_default();
    open.extend(parents.iter().map(|&(pid, _)| pid).filter(|pid| known.contains(pid)));
    let mut found = HashSet::new();
    while let Some(pid) = open.pop() {
        found.insert(pid);
        open.extend(children.remove(&pid).unwrap_or_default());
    }
    found
}

/// Most kernels list each thread's children, which spares a look at every process of the machine.
fn descendants_by_proc() -> HashSet<i32> {
    let own = std::process::id().cast_signed();
    if !Path::new("/proc/thread-self/children").exists() {
        return descendants(&parents_by_proc(), &HashSet::new());
    }
    let (mut found, mut open) = (HashSet::new(), vec![own]);
    while let Some(pid) = open.pop() {
        for thread in std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten()
        {
            let children =
                std::fs::read_to_string(thread.path().join("children")).unwrap_or_default();
            let children = children.split_whitespace().filter_map(|child| child.parse().ok());
            open.extend(children.filter(|child| found.insert(*child)));
        }
    }
    found
}

fn parents_by_proc() -> Vec<(i32, i32)> {
    let entry = |folder: std::fs::DirEntry| {
        let pid = folder.file_name().to_str()?.parse().ok()?;
        let stat = std::fs::read(folder.path().join("stat")).ok()?;
        // The program's name, in parentheses, may hold anything.
        let after_name = stat.rsplit(|&byte| byte == b')').next()?;
        Some((pid, str::from_utf8(after_name).ok()?.split_whitespace().nth(1)?.parse().ok()?))
    };
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(entry).collect()
}

/// Each process with its parent and its group.
fn table_by_ps() -> Vec<[i32; 3]> {
    let mut command = Command::new("/bin/ps");
    let Ok(ps) = command
        .args(["-A", "-o", "pid=", "-o", "ppid=", "-o", "pgid="])
        .stdout(Stdio::piped())
        .spawn()
    else {
        return Vec::new();
    };
    let itself = ps.id().cast_signed();
    let table = ps.wait_with_output().map(|output| output.stdout).unwrap_or_default();
    let entry = |line: &str| {
        let mut numbers = line.split_whitespace().map(|number| number.parse().ok());
        Some([numbers.next()??, numbers.next()??, numbers.next()??])
            .filter(|[pid, ..]| *pid != itself)
    };
    String::from_utf8_lossy(&table).lines().filter_map(entry).collect()
}

#[cfg(target_os = "linux")]
pub fn adopt_orphans(name: &str) {
    rustix::process::set_child_subreaper(Some(rustix::process::getpid())).ok();
    if let Ok(name) = std::ffi::CString::new(name) {
        rustix::thread::set_name(&name).ok();
    }
}

#[cfg(not(target_os = "linux"))]
pub fn adopt_orphans(_name: &str) {}

/// Covers the case that the keeper itself is killed.
#[cfg(target_os = "linux")]
#[expect(unsafe_code)]
pub fn die_with_parent(command: &mut Command) {
    use rustix::process::{Signal, set_parent_process_death_signal};
    use std::os::unix::process::CommandExt;

    // SAFETY: between fork and exec this makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
}

#[cfg(not(target_os = "linux"))]
pub fn die_with_parent(_command: &mut Command) {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tracked_orphan_and_its_children_stay_in_the_family() {
        let own = std::process::id().cast_signed();
        let parents = [(-2, own), (-3, -2), (-4, 1), (-5, -4), (-6, 1)];
        let found = descendants(&parents, &HashSet::from([-4, -9]));
        assert_eq!(found, HashSet::from([-2, -3, -4, -5]));
    }

    #[test]
    fn an_orphan_that_was_never_seen_is_found_by_its_group() {
        use std::io::Read;
        use std::os::unix::process::CommandExt;
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", "exec 3<&0; cat <&3 >/dev/null & echo $!"]).process_group(0);
        let mut shell = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (mut family, mut orphan, _keeps_it_alive) =
            (Family::of(Pid::from_child(&shell)), String::new(), shell.stdin.take());
        shell.stdout.take().unwrap().read_to_string(&mut orphan).unwrap();
        shell.wait().unwrap();
        family.track();
        assert!(family.known.contains(&orphan.trim().parse().unwrap()));
    }

    #[test]
    fn each_way_of_looking_shows_a_child() {
        let mut child = Command::new("/bin/cat").stdin(Stdio::piped()).spawn().unwrap();
        let (mut family, pid) = (Family::of(Pid::from_child(&child)), child.id().cast_signed());
        family.track();
        assert!(family.known.contains(&pid));
        if !NEEDS_TRACKING {
            assert!(descendants_by_proc().contains(&pid));
            assert!(descendants(&parents_by_proc(), &HashSet::new()).contains(&pid));
        }
        child.wait().unwrap();
    }
}
