//! Running a project's checks, and finding out what their results rest on.

mod deciders;
mod examples;
mod find;
mod python;
mod results;
mod rust;
mod selection;
mod silencing;
mod unittest;
mod variants;
mod verbose;
mod workspace;

use std::time::Instant;

use serde::{Deserialize, Serialize};

pub use self::deciders::Deciders;
pub use self::find::find;
pub use self::results::{Comparison, Tests};
pub use self::selection::{Further, Selection};
pub use self::variants::{Variants, is_source};
pub use self::workspace::{found_elsewhere, npm_packages};
use super::Context;
use super::record::Task;
use super::workspace::Stage;
use crate::base::error::{Error, Kind, Result};
use crate::base::text::{one_line, sanitize};
use crate::process::{self, Ending, Launch};

/// A folder with one of these is a package.
pub const MANIFESTS: [&str; 9] = [
    "Cargo.toml",
    "package.json",
    "pyproject.toml",
    "setup.py",
    "go.mod",
    "pom.xml",
    "build.gradle",
    "Gemfile",
    "composer.json",
];

const KEPT_OUTPUT: usize = 32 << 20;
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
    #[serde(skip_serializing_if = "Tests::is_empty")]
    pub tests: Tests,
    /// Of one that the change has added to the task's: its result without the change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<Box<Check>>,
}

impl Check {
    /// Then a new failure may have taken the place of an old one, unseen.
    pub fn has_unnamed_failures(&self) -> bool {
        !self.passed && self.tests.failing.is_empty()
    }

    /// Whether all its tests passed, and it failed since they cover too little of the code.
    pub fn lacks_only_coverage(&self) -> bool {
        const SHORT: [&str; 5] = ["not meet", "not met", "not reached", "less than", "is below"];
        let says_so =
            |row: &str| row.contains("coverage") && SHORT.iter().any(|own| row.contains(own));
        self.tests.passed > 0
            && self.tests.failed == 0
            && self.output.to_lowercase().lines().any(says_so)
    }
}

pub fn all_pass(checks: &[Check]) -> bool {
    checks.iter().all(|check| check.passed)
}

/// `purpose` is for the user, who sees the same checks run several times.
pub async fn run(
    context: &Context<'_>,
    task: &Task,
    stage: &Stage,
    purpose: &str,
) -> Result<Vec<Check>> {
    let (mut checks, progress) = (Vec::new(), &context.progress);
    for command in &task.options.checks {
        progress.go_on()?;
        progress.status(&format!("checking {purpose}: {command}"));
        let script = verbose::naming_each_test(
            &stage.relocate(command),
            &task.root.join(&task.check_folder),
        );
        let mut launch = Launch {
            program: "/bin/sh".into(),
            // One stream, so that its rows stay in order. The outer shell keeps stdout open, since
            // a program that closes it counts as gone.
            args: ["-c", r#"/bin/sh -c "$0" </dev/null 1>&2; exit $?"#, &script]
                .map(String::from)
                .into(),
            // Test runners do not wait for changes when this is set.
            env: verbose::variables().chain([("CI".into(), Some("1".into()))]).collect(),
            cwd: Some(stage.permissions.folder.join(&task.check_folder)),
            ..Launch::default()
        };
        crate::catalog::confine::for_checks(
            context.home,
            &context.config,
            &stage.permissions,
            &mut launch,
        )?;
        let (started, limit) = (Instant::now(), task.options.check_timeout);
        let stop =
            async { tokio::time::timeout(limit, progress.stopped()).await.unwrap_or_default() };
        let (ending, output) = process::run(&launch, KEPT_OUTPUT, stop).await;
        progress.go_on()?;
        if matches!(ending, Some(Ending::NotStarted(_)))
            || output.trim_start().starts_with("bwrap: ")
        {
            let cause = ending.map(|ending| ending.to_string()).unwrap_or_default();
            let message =
                format!("the sandbox for `{command}` {cause}: {}", one_line(&output, 400));
            return Err(Error::new(Kind::StartFailed, message, "see `tower doctor`"));
        }
        let (passed, output) =
            (ending == Some(Ending::Exited(0)), stage.for_the_user(&sanitize(&output)));
        checks.push(Check {
            command: command.clone(),
            passed,
            ending: ending.map_or(
                format!("did not end within {}", humantime::format_duration(limit)),
                |ending| ending.to_string(),
            ),
            seconds: started.elapsed().as_secs_f64(),
            output: if passed { String::new() } else { telling(&output) },
            tests: Tests::read(&output),
            before: None,
        });
    }
    Ok(checks)
}

/// The end, and before it the first complaints, each with the rows that follow it.
fn telling(output: &str) -> String {
    let output = crate::base::secrets::hide(output);
    let with_next = output.lines().zip(output.lines().skip(1).chain([""]));
    let others = with_next.filter(|(row, next)| !results::tells_of_a_pass(row, next));
    let rows: Vec<_> = others.map(|(row, _)| row).collect();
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
