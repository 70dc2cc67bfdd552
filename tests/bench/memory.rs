//! The memory of a process and all below it, with the agent left out. Linux only.

/// A line of a file in `/proc/PID`.
pub struct Measure(&'static str, &'static str);

pub const PEAK: Measure = Measure("status", "VmHWM:");
/// A page that several processes share counts once among them.
pub const PROPORTIONAL: Measure = Measure("smaps_rollup", "Pss:");

impl Measure {
    /// In MiB.
    pub fn of_family(&self, pid: u32) -> f64 {
        let (mut open, mut kib) = (vec![pid.to_string()], 0.0);
        while let Some(pid) = open.pop() {
            let read = |file: &str| {
                std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default()
            };
            let command = read("cmdline");
            if command.ends_with("\0--be-the-agent\0") && command.matches('\0').count() == 2 {
                continue;
            }
            let size = read(self.0).lines().find_map(|line| {
                line.strip_prefix(self.1)?.trim_end_matches("kB").trim().parse::<f64>().ok()
            });
            kib += size.unwrap_or(f64::NAN);
            for task in
                std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten()
            {
                let children =
                    std::fs::read_to_string(task.path().join("children")).unwrap_or_default();
                open.extend(children.split_whitespace().map(String::from));
            }
        }
        kib / 1024.0
    }
}
