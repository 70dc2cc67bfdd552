//! Finding the handoffs that nobody attends to.

use std::time::Duration;

use super::Handoffs;
use crate::base::error::Result;
use crate::store::records::handoff::{Event, Finding, Handoff, Status};
use crate::store::{Delivery, Neglect};

/// For the recipient, or for the sender when the handoff waits for a decision.
fn reminder(handoff: &Handoff, now: &str) -> Event {
    let acts = if handoff.status == Status::Blocked {
        &handoff.request.recipient
    } else {
        &handoff.request.sender
    };
    let event = handoff.event("reminder", acts);
    Event {
        event_id: format!("{}-reminder", event.event_id),
        actor: "patrol".into(),
        occurred_at: now.into(),
        ..event
    }
}

impl Handoffs {
    /// Reminds once for each revision. With `only_new`, leaves out what was reminded of before.
    pub(crate) fn patrol(
        &mut self,
        limits: [Option<Duration>; 2],
        only_new: bool,
    ) -> Result<Vec<Finding>> {
        self.recover()?;
        let settings = self.settings()?.clone();
        let now = jiff::Timestamp::now().as_millisecond();
        let before = |limit: Duration| now - limit.as_millis() as i64;
        let neglect = Neglect {
            open_before: before(limits[0].unwrap_or(settings.ack_within)),
            changed_before: before(limits[1].unwrap_or(settings.stuck_after)),
            only_new,
        };
        let mut findings = self.store.remind(&neglect, reminder)?;
        let dead =
            self.store.outbox(&[Delivery::DeadLetter], if only_new { 0 } else { usize::MAX })?;
        findings.extend(dead.into_iter().map(|entry| {
            let Event { handoff_id, status, subject, .. } = entry.event;
            Finding { id: handoff_id, status, subject, problem: "dead_letter", reminded: false }
        }));
        self.start_deliveries().map(|_| findings)
    }
}
