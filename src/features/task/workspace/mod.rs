//! Where a task's agents and checks work: a copy of the project or, with `--in-place`, the folder itself.

mod copy;
mod environment;
mod folders;
mod harvest;
mod in_place;
mod listing;
mod private;
mod slot;
mod snapshot;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use self::copy::WorkingCopy;
use self::environment::Environment;
use self::harvest::Harvester;
pub use self::harvest::{Harvest, Leftovers};
pub use self::in_place::Watch;
pub use self::slot::project_folder;
use super::Context;
use super::record::Task;
use crate::base::changes::{Activity, Changes, Conflicts, Plan, listed};
use crate::base::error::{Error, Kind, Result};
use crate::base::permissions::{Permissions, Policy, TaskBounds};

/// What the agent installs, or does to `.git`, would not land. So the checks have their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    Agent,
    Checks,
}

pub struct Workspace {
    /// In place, there is one only for as long as something other than the result has to be checked.
    copy: Option<(WorkingCopy, Environment)>,
    in_place: Option<InPlace>,
    pub leftovers: Leftovers,
}

struct InPlace {
    environment: Environment,
    /// What the folder holds of the task's work.
    changes: Changes,
    watch: Option<Watch>,
}

/// A workspace as it has been prepared for one agent's turn, or one run of the checks.
pub struct Stage {
    pub permissions: Permissions,
    relocation: Option<private::Relocation>,
}

impl Stage {
    /// With the checkout's paths turned into those of the copy.
    pub fn relocate(&self, text: &str) -> String {
        self.relocation.as_ref().map_or(text.into(), |own| own.text(text))
    }

    /// The other way round.
    pub fn for_the_user(&self, text: &str) -> String {
        match self.permissions.checkout().filter(|_| self.relocation.is_some()) {
            Some(root) => {
                text.replace(&*self.permissions.folder.to_string_lossy(), &root.to_string_lossy())
            }
            None => text.into(),
        }
    }
}

impl Workspace {
    /// In place, `changes` are what the task has already done to the folder.
    pub fn make(context: &Context<'_>, task: &Task, changes: &Changes) -> Result<Self> {
        let mut workspace = Self { copy: None, in_place: None, leftovers: Leftovers::default() };
        if task.options.in_place {
            let shared = listing::list(context.home, &task.root, false)?.shared;
            let environment = Environment::new(&task.root, &shared, &task.check_folder, None);
            workspace.in_place =
                Some(InPlace { environment, changes: changes.clone(), watch: None });
        } else {
            workspace.copy(context, task)?;
        }
        Ok(workspace)
    }

    fn copy(
        &mut self,
        context: &Context<'_>,
        task: &Task,
    ) -> Result<&mut (WorkingCopy, Environment)> {
        Ok(match &mut self.copy {
            Some(made) => made,
            empty => {
                context.progress.status("copying the project");
                let copy = WorkingCopy::make(context, task)?;
                let private =
                    copy.relocation.as_ref().map(|relocation| (&copy.snapshot, relocation));
                let environment = Environment::new(
                    &task.root,
                    &copy.snapshot.shared,
                    &task.check_folder,
                    private,
                );
                empty.insert((copy, environment))
            }
        })
    }

    /// Nothing keeps a check from running the user's code in place of the copy's.
    pub fn may_leak(&self, context: &Context<'_>) -> bool {
        self.in_place.is_none() && !context.support.level.confines()
    }

    /// What changes that were made on other files come to on these.
    pub fn rebase(
        &mut self,
        context: &Context<'_>,
        task: &Task,
        changes: &Changes,
    ) -> Result<Changes> {
        if self.in_place.is_some() || changes.is_empty() {
            return Ok(changes.clone());
        }
        let plan = self.copy(context, task)?.0.prepare(
            context,
            changes,
            Side::Checks,
            Conflicts::Refuse,
        )?;
        if plan.conflicts.is_empty() {
            return Ok(plan.changes);
        }
        let message =
            format!("your own edits conflict with the task's in {}", listed(&plan.conflicts));
        Err(Error::new(
            Kind::Conflict,
            message,
            format!("`tower task apply {} --merge` puts both into your files", task.id),
        ))
    }

    /// What `later` comes to on top of `changes`, with markers where the two conflict.
    pub fn merge(
        &mut self,
        context: &Context<'_>,
        task: &Task,
        changes: &Changes,
        later: &Changes,
    ) -> Result<Plan> {
        let (copy, _) = self.copy(context, task)?;
        copy.prepare(context, changes, Side::Checks, Conflicts::Refuse)?;
        crate::base::changes::plan(&copy.top, later, &context.objects, Conflicts::Mark)
    }

    /// The project with these changes.
    pub fn stage(
        &mut self,
        context: &Context<'_>,
        task: &Task,
        changes: &Changes,
        side: Side,
    ) -> Result<Stage> {
        match self.in_place.as_ref().filter(|in_place| in_place.changes == *changes) {
            Some(own) => Ok(stage(
                task,
                &task.root,
                TaskBounds::default(),
                own.environment.variables(side == Side::Agent),
                None,
            )),
            None => self.stage_copy(context, task, changes, side),
        }
    }

    /// The same, and never in the user's own folder.
    pub fn stage_copy(
        &mut self,
        context: &Context<'_>,
        task: &Task,
        changes: &Changes,
        side: Side,
    ) -> Result<Stage> {
        let wanted =
            self.in_place.as_ref().map(|in_place| in_place.changes.reversed().followed_by(changes));
        let may_run_more = task.options.policy == Policy::All
            || context.progress.asks != crate::client::Asks::Nobody
            || !(task.options.allow.is_empty() && context.config.allow.is_empty());
        let keeps_changes = task.options.checks.len() > 1 || (side == Side::Agent && may_run_more);
        let (copy, environment) = self.copy(context, task)?;
        let plan =
            copy.prepare(context, wanted.as_ref().unwrap_or(changes), side, Conflicts::Refuse)?;
        if !plan.conflicts.is_empty() {
            let message = format!("the task's changes no longer fit {}", listed(&plan.conflicts));
            return Err(Error::new(
                Kind::Conflict,
                message,
                format!("see `tower task diff {}`", task.id),
            ));
        }
        Ok(stage(
            task,
            copy.seen_at(),
            copy.bounds(keeps_changes),
            environment.variables(side == Side::Agent),
            copy.relocation.clone(),
        ))
    }

    /// A copy with these changes, in which the files that are meant cannot be used.
    pub fn stage_spoiled(
        &mut self,
        context: &Context<'_>,
        task: &Task,
        changes: &Changes,
        is_meant: impl Fn(&Path) -> bool,
    ) -> Result<Stage> {
        let stage = self.stage_copy(context, task, changes, Side::Checks)?;
        let (copy, _) = self.copy(context, task)?;
        copy.spoil(changes, is_meant).map_err(|cause| Error::file("write in", &copy.top, cause))?;
        Ok(stage)
    }

    /// After the checks have run on the project as it was.
    pub fn note_leftovers(&mut self, context: &Context<'_>) {
        if let Some((copy, _)) = self.copy.as_mut().filter(|_| self.in_place.is_none()) {
            copy.compare(&BTreeSet::new());
            self.leftovers =
                Leftovers::of(&copy.snapshot, &copy.top, copy.compared(), &context.objects);
        }
    }

    /// Returns the stage for the agent's turn, and what is to follow its tool calls.
    pub fn begin_turn(
        &mut self,
        context: &Context<'_>,
        task: &Task,
        changes: &Changes,
    ) -> Result<(Stage, Activity)> {
        if let Some(in_place) = &mut self.in_place {
            (self.copy, in_place.watch) = (
                None,
                Some(Watch::begin(
                    context.home,
                    &task.root,
                    &task.folder_in(context.home),
                    u64::MAX,
                )?),
            );
        }
        let activity = Activity::new(self.in_place.as_ref().map(|_| context.objects.clone()));
        Ok((self.stage(context, task, changes, Side::Agent)?, activity))
    }

    /// All of the task's changes, now that the agent has gone. `keep` has to save them.
    pub fn end_turn(
        &mut self,
        context: &Context<'_>,
        task: &Task,
        earlier: &Changes,
        activity: &Activity,
        keep: impl FnOnce(&Harvest) -> Result<()>,
    ) -> Result<Changes> {
        if let Some((in_place, watch)) = self
            .in_place
            .as_mut()
            .and_then(|in_place| in_place.watch.take().map(|watch| (in_place, watch)))
        {
            let harvest = watch.harvest(&context.objects, activity, earlier);
            in_place.changes = harvest.changes.clone();
            keep(&harvest)?;
            watch.remove();
            return Ok(harvest.changes);
        }
        let leftovers = self.leftovers.clone();
        let (copy, _) = self.copy(context, task)?;
        let edited =
            activity.edits.keys().filter_map(|path| path.strip_prefix(copy.seen_at()).ok());
        let wanted: BTreeSet<PathBuf> =
            edited.chain(earlier.iter().map(|(path, _)| path)).map(PathBuf::from).collect();
        copy.compare(&wanted);
        let harvester = Harvester {
            snapshot: &copy.snapshot,
            top: &copy.top,
            objects: &context.objects,
            leftovers: &leftovers,
            wanted: &wanted,
        };
        let mut harvest = harvester.harvest(copy.compared());
        harvest.changes = copy.for_the_checkout(&harvest.changes);
        harvest.undelivered.extend(
            wanted.iter().filter(|path| copy.is_shared(path)).chain(copy.changed_layers()).cloned(),
        );
        keep(&harvest).map(|()| harvest.changes)
    }

    /// The files, other than ignored ones, that have changed in the checkout since it was copied.
    pub fn edited_meanwhile(&self, context: &Context<'_>) -> Vec<PathBuf> {
        let Some((copy, _)) = self.copy.as_ref().filter(|_| self.in_place.is_none()) else {
            return Vec::new();
        };
        let snapshot = &copy.snapshot;
        let found = snapshot.differences_now(&BTreeSet::new());
        let new: Vec<_> =
            found.present.iter().filter(|path| snapshot.get(path).is_none()).collect();
        let ignored = super::git::Git::at(&snapshot.root).ignores(&snapshot.root, &new);
        let differs = |path: &&PathBuf| match snapshot.get(path) {
            Some(original) if original.is_ignored => false,
            Some(_) => {
                snapshot.entry(path, &context.objects).ok()
                    != crate::base::changes::look_at(&snapshot.root.join(path)).ok()
            }
            None => !ignored.contains(*path) && !snapshot.root.join(path).is_dir(),
        };
        found.present.union(&found.missing).filter(differs).cloned().collect()
    }
}

/// Whatever the flag, an agent may edit this folder and run the checks.
fn stage(
    task: &Task,
    folder: &Path,
    mut bounds: TaskBounds,
    env: std::collections::BTreeMap<String, Option<String>>,
    relocation: Option<private::Relocation>,
) -> Stage {
    let options = &task.options;
    bounds.checks = options
        .checks
        .iter()
        .map(|check| relocation.as_ref().map_or(check.clone(), |own| own.text(check)))
        .collect();
    bounds.env = env.into_iter().chain(bounds.env).collect();
    let permissions = Permissions {
        allow: options.allow.clone(),
        extra_folders: options.add_dirs.clone(),
        trusts_project: options.trust,
        task: Some(bounds),
        ..Permissions::new(folder.into(), options.policy.max(Policy::Edits))
    };
    Stage { permissions, relocation }
}
