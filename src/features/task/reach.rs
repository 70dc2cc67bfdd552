//! Adding the checks of the other packages that a change reaches, where nobody has named the checks.

use super::Context;
use super::checks::{self, Check, Further, Selection, all_pass};
use super::coverage::folders_with_code;
use super::record::Task;
use super::verdict::compare;
use super::workspace::{Side, Workspace};
use crate::base::changes::Changes;
use crate::base::error::Result;

pub struct Reach {
    /// With all of the checks, and their results without the change.
    pub task: Task,
    pub notes: Vec<String>,
}

impl Reach {
    /// `None` if the task's own checks are enough.
    pub async fn of(
        context: &Context<'_>,
        task: &Task,
        workspace: &mut Workspace,
        changes: &Changes,
    ) -> Result<Option<Self>> {
        if !task.options.checks_by_convention {
            return Ok(None);
        }
        let (start, own) = (task.root.join(&task.check_folder), &task.options.checks);
        let changed = folders_with_code(changes).map(|folder| task.root.join(folder)).collect();
        let Further { builds, mut tests } =
            Selection::starting_in(&task.root, &start).further(&changed);
        tests.retain(|check| !own.contains(check));
        if builds.is_empty() && tests.is_empty() {
            return Ok(None);
        }
        let mut wider = task.clone();
        // A build changes what the task's own checks see, so their earlier results do not hold.
        let (known, commands) = match builds.is_empty() {
            true => (task.baseline.clone().unwrap_or_default(), tests),
            false => (Vec::new(), [builds, own.clone(), tests].concat()),
        };
        wider.options.checks = commands;
        let mut run = async |changes: &Changes, purpose: &str| {
            let stage = workspace.stage(context, &wider, changes, Side::Checks)?;
            checks::run(context, &wider, &stage, purpose).await
        };
        let mut before =
            run(&Changes::default(), "the packages that it reaches, as they were").await?;

        // An example or a fixture may never pass, and the user has not asked for its check.
        let mut notes = Vec::new();
        if !all_pass(&before) && !own.is_empty() {
            let mut now = run(changes, "the packages that it reaches").await?.into_iter();
            before.retain(|before| {
                let fails_as_before = now.next().is_some_and(|now| fails_alike(now, before));
                let is_left_out = fails_as_before && !own.contains(&before.command);
                notes.extend(is_left_out.then(|| {
                    format!(
                        "`{}` fails in the same way without the change, so it does not count.",
                        before.command
                    )
                }));
                !is_left_out
            });
        }
        let baseline = [known, before].concat();
        wider.options.checks = baseline.iter().map(|check| check.command.clone()).collect();
        wider.baseline = Some(baseline);
        Ok(Some(Self { task: wider, notes }))
    }
}

fn fails_alike(now: Check, before: &Check) -> bool {
    let has_failed = !now.passed;
    let result = compare(&[now], std::slice::from_ref(before));
    has_failed && [result.mended, result.broken, result.gone].iter().all(Vec::is_empty)
}
