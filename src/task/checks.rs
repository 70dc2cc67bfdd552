//! Finding a project's checks, and running them.

use std::path::{Path, PathBuf};
use std::time::Instant;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::progress::Progress;
use super::record::Task;
use super::worktree::Worktree;
use crate::config::Config;
use crate::error::Result;
use crate::home::Home;
use crate::process::{self, Ending, Launch};
use crate::project::Project;
use crate::text::{one_line, sanitize};

const KEPT_OUTPUT: usize = 1 << 20;
const LAST_ROWS: usize = 40;
const TELLING_ROWS: usize = 100;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Check {
    pub command: String,
    pub passed: bool,
    pub ending: String,
    pub seconds: f64,
    /// Of one that failed: the rows that tell why.
    pub output: String,
}

/// With the folder that they run in.
pub fn find(root: &Path, cwd: &Path, given: &[String]) -> Result<(PathBuf, Vec<String>)> {
    let project = Project::load(cwd)?;
    let folder = project
        .file
        .as_ref()
        .and_then(|file| file.parent())
        .filter(|folder| folder.starts_with(root));
    Ok(match folder {
        _ if !given.is_empty() => (cwd.into(), given.into()),
        Some(folder) if !project.checks.is_empty() => (folder.into(), project.checks.clone()),
        _ => {
            let mut found = cwd
                .ancestors()
                .take_while(|folder| folder.starts_with(root))
                .map(|folder| (folder.into(), conventions(folder)));
            found.find(|(_, checks)| !checks.is_empty()).unwrap_or((cwd.into(), Vec::new()))
        }
    })
}

fn conventions(folder: &Path) -> Vec<String> {
    let has = |name: &str| folder.join(name).exists();
    let text = |name: &str| {
        crate::files::read_settings(&folder.join(name)).ok().flatten().unwrap_or_default()
    };
    let package: Value = text("package.json").parse().unwrap_or_default();
    let has_script = package["scripts"]["test"]
        .as_str()
        .is_some_and(|script| !script.contains("no test specified"));
    let managers = [
        ("pnpm-lock.yaml", "pnpm test"),
        ("yarn.lock", "yarn test"),
        ("bun.lock", "bun run test"),
        ("bun.lockb", "bun run test"),
    ];
    let is_python_test = |name: &str| {
        name.ends_with("_test.py") || (name.starts_with("test_") && name.ends_with(".py"))
    };
    let mut files = [".", "tests", "test"]
        .into_iter()
        .flat_map(|below| folder.join(below).read_dir().into_iter().flatten().flatten());
    let has_pytest = has("pytest.ini")
        || has("conftest.py")
        || text("pyproject.toml").contains("pytest")
        || files.any(|file| is_python_test(&file.file_name().to_string_lossy()));
    let found = [
        has("Cargo.toml").then_some(if text("Cargo.toml").contains("[workspace]") {
            "cargo test --workspace"
        } else {
            "cargo test"
        }),
        has_script.then(|| {
            managers.iter().find(|(lock, _)| has(lock)).map_or("npm test", |(_, command)| command)
        }),
        has_pytest.then_some("python3 -m pytest -q"),
        has("go.mod").then_some("go test ./..."),
    ];
    let mut found: Vec<String> = found.into_iter().flatten().map(String::from).collect();
    for (file, tool) in
        [("Makefile", "make"), ("makefile", "make"), ("justfile", "just"), ("Justfile", "just")]
    {
        let has_target = |target: &&str| {
            text(file).lines().any(|row| {
                row.split([':', ' ']).next() == Some(target)
                    && row.contains(':')
                    && !row.contains(":=")
            })
        };
        let target = ["test", "check"].into_iter().find(has_target).filter(|_| found.is_empty());
        found.extend(target.map(|target| format!("{tool} {target}")));
    }
    found
}

pub fn all_pass(checks: &[Check]) -> bool {
    checks.iter().all(|check| check.passed)
}

pub async fn run(
    home: &Home,
    task: &Task,
    worktree: &Worktree,
    progress: &Progress,
) -> Result<Vec<Check>> {
    let mut checks = Vec::new();
    for command in &task.options.checks {
        progress.status(&format!("checking: {command}"));
        let mut launch = Launch {
            program: "/bin/sh".into(),
            // One stream, so that its rows stay in order. The outer shell keeps stdout open, since
            // a program that closes it counts as gone.
            args: ["-c", r#"/bin/sh -c "$0" </dev/null 1>&2; exit $?"#, command]
                .map(String::from)
                .into(),
            // Test runners do not wait for changes when this is set.
            env: [("CI".into(), Some("1".into()))]
                .into_iter()
                .chain(worktree.env.clone())
                .collect(),
            cwd: Some(worktree.git.folder.join(&task.check_folder)),
            ..Launch::default()
        };
        crate::confine::for_checks(
            home,
            &Config::load(home)?,
            &worktree.permissions(task),
            &mut launch,
        )?;
        let (started, limit) = (Instant::now(), task.options.check_timeout);
        let (ending, output) = process::run(&launch, KEPT_OUTPUT, async {
            tokio::time::timeout(limit, progress.stopped()).await.unwrap_or_default()
        })
        .await;
        progress.go_on()?;
        let passed = ending == Some(Ending::Exited(0));
        checks.push(Check {
            command: command.clone(),
            passed,
            ending: ending.map_or(
                format!("did not end within {}", humantime::format_duration(limit)),
                |ending| ending.to_string(),
            ),
            seconds: started.elapsed().as_secs_f64(),
            output: if passed { String::new() } else { telling(&output) },
        });
    }
    Ok(checks)
}

/// The end, and before it the first complaints, each with the rows that follow it.
fn telling(output: &str) -> String {
    let output = crate::secrets::hide(&sanitize(output));
    let rows: Vec<_> = output.lines().collect();
    let (early, last) = rows.split_at(rows.len().saturating_sub(LAST_ROWS));
    let complains = |row: &&str| {
        ["error", "fail", "panic", "assert", "not ok", "expected"]
            .iter()
            .any(|word| row.to_lowercase().contains(word))
            && !row.ends_with("ok")
    };
    let near =
        (0..early.len()).filter(|at| early[at.saturating_sub(6)..=*at].iter().any(complains));
    let kept: Vec<_> = near.take(TELLING_ROWS).map(|at| early[at]).collect();
    let gap = (kept.len() < early.len()).then_some("[…]");
    let cut = |row: &str| if row.len() > 400 { one_line(row, 400) } else { row.into() };
    kept.into_iter().chain(gap).chain(last.iter().copied()).map(cut).collect::<Vec<_>>().join("\n")
}
