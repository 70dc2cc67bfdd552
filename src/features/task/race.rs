//! Several agents on one task, each in a copy of its own. The first that is verified wins.

use std::cell::RefCell;

use super::Context;
use super::attempts::Run;
use super::record::{Outcome, Task, Verdict};
use super::workspace::{Leftovers, Workspace};
use crate::base::changes::Changes;
use crate::base::error::{Error, Kind, Result};

pub async fn race(
    context: &Context<'_>,
    task: &mut Task,
    agents: &[String],
    leftovers: &Leftovers,
) -> Result<()> {
    let ((racing, stopper), winner) = (context.progress.detached(), RefCell::new(None));
    let (stopper, winner, fixed) = (&stopper, &winner, &*task);
    let racer = |(at, agent): (usize, &String)| {
        let (context, agents) = (context.with(racing.for_part(agent)), [agent.clone()]);
        async move {
            let mut workspace = Workspace::make(&context, fixed, &Changes::default())?;
            workspace.leftovers = leftovers.clone();
            let mut run = Run::new(
                &context,
                fixed,
                &mut workspace,
                Outcome::default(),
                Changes::default(),
                &|_| Ok(()),
            );
            let (result, mut outcome) = (run.until_judged(&agents).await, run.outcome);
            outcome.agent.get_or_insert(agents[0].clone());
            match result {
                Err(error) if error.kind == Kind::Cancelled => {
                    (outcome.verdict, outcome.cause) = (None, None)
                }
                Err(error) => {
                    (outcome.verdict, outcome.cause) = (Some(Verdict::Failed), Some(error))
                }
                Ok(()) if outcome.verdict == Some(Verdict::Verified) => {
                    winner.borrow_mut().get_or_insert(at);
                    stopper.send(true).ok();
                }
                Ok(()) => {}
            }
            Ok::<_, Error>(outcome)
        }
    };
    let mut all = Box::pin(futures_util::future::join_all(agents.iter().enumerate().map(racer)));
    let racers = tokio::select! {
        racers = &mut all => racers,
        () = context.progress.stopped() => {
            stopper.send(true).ok();
            all.as_mut().await
        }
    };
    drop(all);
    let racers = racers.into_iter().collect::<Result<Vec<_>>>()?;
    let best = || {
        (0..racers.len()).min_by_key(|at| {
            (racers[*at].verdict.unwrap_or_default(), racers[*at].files.is_empty())
        })
    };
    let best = winner.borrow().or_else(best).unwrap_or_default();
    let mut outcome = Outcome {
        tokens: task.outcome.tokens,
        cost: task.outcome.cost.clone(),
        ..racers[best].clone()
    };
    racers.iter().for_each(|racer| outcome.add(racer));
    (task.outcome, task.racers) = (outcome, racers);
    context.progress.go_on()
}
