//! The other end of a turn's line, when that is code and not a person.

use std::pin::{Pin, pin};

use super::attend::{Input, Line};
use super::job::Report;
use super::printer::Print;
use crate::base::error::Error;

/// Runs the turn until it ends, or `stop` calls it off. `ask` gets a question's text and its tool
/// call, and its future is dropped if the agent takes the question back.
pub async fn oversee<A: Future<Output = bool>>(
    turn: impl AsyncFnOnce(Line) -> Report,
    stop: impl Future<Output = Error>,
    mut show: impl FnMut(Print),
    mut ask: impl FnMut(String, String) -> A,
) -> Report {
    let (line, mut prints, inputs) = Line::open();
    let watch = async {
        let (mut stop, mut is_stopped, mut open) = (pin!(stop), false, None);
        loop {
            tokio::select! {
                batch = prints.recv() => match batch {
                    None => return,
                    Some(batch) => batch.into_iter().for_each(|print| match print {
                        Print::Question { number, text, call, .. } => open = Some((number, Box::pin(ask(text, call)))),
                        Print::Withdrawn => open = None,
                        other => show(other),
                    }),
                },
                Some(answer) = answer_to(&mut open) => drop(inputs.send(answer)),
                why = &mut stop, if !is_stopped => {
                    is_stopped = true;
                    inputs.send(Input::Stop(why)).ok();
                }
            }
        }
    };
    tokio::join!(turn(line), watch).0
}

async fn answer_to(
    open: &mut Option<(u64, Pin<Box<impl Future<Output = bool>>>)>,
) -> Option<Input> {
    let allowed = open.as_mut()?.1.as_mut().await;
    Some(Input::Answer { question: open.take()?.0, allowed })
}
