//! `tower handoff outbox` and `patrol`.

use std::time::Duration;

use clap::Args;
use serde_json::json;

use super::args::timeout;
use super::output::{self, Output};
use crate::base::config::handoffs::Settings;
use crate::base::error::Result;
use crate::base::text::{one_line, word};
use crate::features::handoff::{Finding, Handoffs};
use crate::store::{Delivery, OutboxEntry};

const PACE: Duration = Duration::from_millis(50);

#[derive(Args)]
pub struct Outbox {
    #[arg(long, value_name = "A,B", value_enum, value_delimiter = ',', ignore_case = true)]
    #[arg(default_value = "pending,retrying,dead_letter")]
    state: Vec<Delivery>,
    /// Send this event again, or with none every one that has failed
    #[arg(long, value_name = "EVENT")]
    replay: Option<Option<String>>,
    /// Give this event up, so that the later ones of its handoff can go
    #[arg(long, value_name = "EVENT", conflicts_with = "replay")]
    discard: Option<String>,
    /// First wait until nothing is left to try
    #[arg(long)]
    wait: bool,
    /// At most this many [default: 50, and with --json all]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

#[derive(Args)]
pub struct Patrol {
    /// How long one may stay open [default: 30m]
    #[arg(long, value_name = "TIME", value_parser = timeout)]
    ack_within: Option<Duration>,
    /// How long one may then stay unchanged [default: 4h]
    #[arg(long, value_name = "TIME", value_parser = timeout)]
    stuck_after: Option<Duration>,
}

impl Outbox {
    pub async fn run(self, handoffs: &mut Handoffs, output: &mut Output) -> Result<()> {
        handoffs.recover()?;
        let reset = self
            .replay
            .map(|id| (id, Delivery::Pending))
            .or(self.discard.map(|id| (Some(id), Delivery::Discarded)));
        let reset = reset
            .map(|(id, state)| {
                handoffs.store.reset_events(id.as_deref(), state).map(|count| (count, state))
            })
            .transpose()?;
        while handoffs.start_deliveries()? && self.wait {
            tokio::time::sleep(PACE).await;
        }
        if let Some((count, state)) = reset {
            let verb = if state == Delivery::Pending { "Replaying" } else { "Discarded" };
            return output.result(&json!({"events": count}), || format!("{verb}: {count}"));
        }
        let settings = handoffs.settings()?.clone();
        output.listing(
            self.limit,
            |limit| handoffs.store.outbox(&self.state, limit),
            |entries| table(entries, &settings),
        )
    }
}

fn table(entries: &[OutboxEntry], settings: &Settings) -> String {
    let cells = |entry: &OutboxEntry| {
        let event = &entry.event;
        let nowhere = settings.sink_of(&event.target_agent).is_none()
            && entry.delivery_state == Delivery::Pending;
        let why = entry
            .last_error
            .as_deref()
            .or(nowhere.then_some("no `notify` is set for it"))
            .unwrap_or_default();
        let state = word(entry.delivery_state);
        [
            event.event_id.clone(),
            event.event_type.clone(),
            event.target_agent.clone(),
            state,
            entry.attempts.to_string(),
            one_line(why, 100),
        ]
    };
    match entries {
        [] => "No such events".into(),
        _ => output::table(
            ["EVENT", "TYPE", "FOR", "STATE", "TRIES", "WHY"],
            entries.iter().map(cells),
        ),
    }
}

impl Patrol {
    pub fn run(self, handoffs: &mut Handoffs, output: &mut Output) -> Result<()> {
        let findings = handoffs.patrol([self.ack_within, self.stuck_after], false)?;
        let cells = |finding: &Finding| {
            let reminded = if finding.reminded { "now" } else { "" };
            [
                finding.id.clone(),
                finding.problem.into(),
                word(finding.status),
                reminded.into(),
                one_line(&finding.subject, 60),
            ]
        };
        output.result(&findings, || match &findings[..] {
            [] => "Nothing needs attention".into(),
            all => output::table(
                ["ID", "PROBLEM", "STATUS", "REMINDED", "SUBJECT"],
                all.iter().map(cells),
            ),
        })
    }
}
