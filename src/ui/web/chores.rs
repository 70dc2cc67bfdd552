//! What the server does by itself: the outbox, the patrol, and shutting revoked tokens out.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Server, lock};
use crate::base::error::Result;
use crate::base::runtime::blocking;

const PACE: Duration = Duration::from_secs(1);
const PATROL_EVERY: Duration = Duration::from_secs(60);

pub async fn run(server: Arc<Server>) {
    let (mut patrolled, mut last_error) = (None, None);
    loop {
        let own = server.clone();
        let done = blocking(move || round(&own, patrolled)).await;
        patrolled = *done.as_ref().unwrap_or(&patrolled);
        // A mistake in the settings is logged once, and not every second.
        if std::mem::replace(&mut last_error, done.err()) != last_error {
            last_error.iter().for_each(|error| tracing::warn!("{error}"));
        }
        tokio::time::sleep(PACE).await;
    }
}

/// Takes and returns the time of the last patrol.
fn round(server: &Server, patrolled: Option<Instant>) -> Result<Option<Instant>> {
    server.rpc.keep_only(|| {
        Ok(lock(&server.store).tokens()?.into_iter().map(|token| token.id).collect())
    })?;
    server.state.read(|handoffs| {
        let settings = handoffs.settings()?;
        let every = PATROL_EVERY.min(settings.ack_within).min(settings.stuck_after);
        if patrolled.is_none_or(|at| at.elapsed() >= every) {
            return handoffs.patrol([None, None], true).map(|_| Some(Instant::now()));
        }
        handoffs.recover()?;
        handoffs.start_deliveries().map(|_| patrolled)
    })
}
