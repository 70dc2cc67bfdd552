//! Several agents on one task, each in a worktree of its own. The first that is verified wins.

use std::cell::RefCell;

use super::attempts::Run;
use super::checkout::Checkout;
use super::progress::Progress;
use super::record::{Outcome, Task, Verdict};
use super::worktree::Worktree;
use crate::error::{Error, Kind, Result};
use crate::home::Home;

pub async fn race(
    home: &Home,
    checkout: &Checkout,
    task: &mut Task,
    agents: &[String],
    progress: &Progress,
) -> Result<()> {
    let ((racing, stopper), winner) = (progress.detached(), RefCell::new(None));
    let (stopper, winner, fixed) = (&stopper, &winner, &*task);
    let racer = |(at, agent): (usize, &String)| {
        let (progress, agents) = (racing.for_part(agent), [agent.clone()]);
        async move {
            let worktree = Worktree::make(checkout, fixed, &fixed.outcome.tree)?;
            let start = Outcome {
                agent: Some(agents[0].clone()),
                tree: fixed.outcome.tree.clone(),
                ..Outcome::default()
            };
            let run = Run {
                home,
                task: fixed,
                worktree: &worktree,
                progress: &progress,
                agents: &agents,
                save: &|_| {},
            };
            let (mut outcome, result) = run.until_judged(start).await;
            if let Some(error) = result.err().filter(|error| error.kind != Kind::Cancelled) {
                (outcome.verdict, outcome.notes) = (Some(Verdict::Failed), vec![error.to_string()]);
            } else if outcome.verdict == Some(Verdict::Verified) {
                winner.borrow_mut().get_or_insert(at);
                stopper.send(true).ok();
            }
            Ok::<_, Error>(outcome)
        }
    };
    let mut all = Box::pin(futures_util::future::join_all(agents.iter().enumerate().map(racer)));
    let racers = tokio::select! {
        racers = &mut all => racers,
        () = progress.stopped() => {
            stopper.send(true).ok();
            all.as_mut().await
        }
    };
    drop(all);
    let racers = racers.into_iter().collect::<Result<Vec<_>>>()?;
    progress.go_on()?;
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
    Ok(())
}
