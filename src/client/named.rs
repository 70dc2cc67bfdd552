//! A prompt in a stored session, whichever tower hosts that. With none, one starts in the background.

use std::path::Path;
use std::time::Duration;

use super::connection::Connection;
use super::{Input, Job, Line, Print, Report, turn};
use crate::base::error::Result;
use crate::base::home::Home;
use crate::base::presence;
use crate::base::text::one_line;
use crate::host::background;
use crate::router::Lifetime;
use crate::store::{Listed, Queued, Store};

/// A host may be leaving just as it is called.
const TRIES: u32 = 6;
const PAUSE: Duration = Duration::from_millis(30);

pub fn session_name(text: &str) -> Result<String, String> {
    let is_plain =
        |name: &&str| (1..=100).contains(&name.chars().count()) && !name.contains(char::is_control);
    Some(text.trim())
        .filter(is_plain)
        .map(String::from)
        .ok_or("use 1 to 100 printable characters".into())
}

pub async fn send(
    home: &Home,
    store: &mut Store,
    session: &Listed,
    job: Job,
    mut line: Line,
) -> Report {
    for tries in 1..=TRIES {
        let joined = tokio::select! {
            joined = join(home, store, session, &job) => joined,
            Some(Input::Stop(error)) = line.inputs.recv() => Err(error),
        };
        let mut ahead = 0;
        match joined {
            Ok(Some(mut host)) => {
                let mut report = turn::run(
                    &mut host,
                    &session.id,
                    Path::new(&session.cwd),
                    job.clone(),
                    &mut line,
                )
                .await;
                // Keeping the conversation is what a named session is for.
                report.error = report.error.or(report.unsaved.take());
                // A prompt that nobody waits for may build on those before it, which ended with the host.
                let has_begun = report.agent.is_some() || (report.ahead.is_some() && job.is_queued);
                if !host.is_lost() || has_begun {
                    return report;
                }
                ahead = report.ahead.unwrap_or(0);
            }
            Ok(None) => {}
            Err(error) => return Report::failed(error),
        }
        // Prompts that waited come back in their order.
        tokio::time::sleep(PAUSE * (tries * tries + 2 * ahead as u32)).await;
    }
    Report::failed(presence::not_answering())
}

/// `None` when the host went away.
async fn join(
    home: &Home,
    store: &mut Store,
    session: &Listed,
    job: &Job,
) -> Result<Option<Connection>> {
    let host = background::host_for(home, store, &session.id, None, Lifetime::Named)?;
    let Some(mut host) = Connection::to(home, &host, job.client_kind())? else { return Ok(None) };
    host.servers.clone_from(&job.servers);
    let joined = async {
        host.initialize_in_time().await?;
        host.resume(&session.id, &session.cwd).await
    };
    match joined.await {
        Err(_) if host.is_lost() => Ok(None),
        joined => joined.map(|()| Some(host)),
    }
}

/// Notes on the session's prompts that went wrong with nobody waiting. Each is given once.
pub fn unreported(store: &mut Store, session: &str) -> Vec<Print> {
    let all = store.queued(Some(session)).unwrap_or_default();
    let note = |queued: Queued| {
        let error = queued.error.filter(|_| !queued.reported)?;
        store.mark_reported(queued.key).ok();
        Some(Print::Note(format!(
            "note: the queued prompt \"{}\" did not go through: {error}",
            one_line(&queued.prompt, 80)
        )))
    };
    all.into_iter().filter_map(note).collect()
}
