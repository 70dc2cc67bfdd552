//! Handoffs as a person reads them.

use serde_json::json;

use crate::base::error::{Error, Result};
use crate::base::text::{one_line, word};
use crate::features::handoff::{Handoff, Handoffs, Request};
use crate::ui::cli::output::{self, Output};

pub fn show(
    handoffs: &mut Handoffs,
    handoff: &Handoff,
    error: Option<&Error>,
    output: &mut Output,
) -> Result<()> {
    let (history, mut document) = (handoffs.store.history(&handoff.id)?, json!(handoff));
    document["history"] = json!(history);
    error.inspect(|error| document["error"] = json!(error));
    output.result(&document, || {
        let (request, or_none) =
            (&handoff.request, |text: &Option<String>| text.clone().unwrap_or_default());
        let doing =
            handoff.dispatch.map(|dispatch| format!(", {}", word(dispatch))).unwrap_or_default();
        let facts = [
            (
                "Status",
                format!("{}{doing}, at revision {}", word(handoff.status), handoff.revision),
            ),
            (
                "From",
                format!(
                    "{} to {}, {} priority",
                    request.sender, request.recipient, request.priority
                ),
            ),
            (
                "Folder",
                format!(
                    "{}, with {}",
                    handoff.terms.cwd.display(),
                    handoff.terms.permissions.flags()
                ),
            ),
            ("Due", or_none(&request.due_at)),
            ("Action", request.requested_action.clone()),
            ("Context", request.minimal_context.clone()),
            ("Keep to", request.constraints.clone()),
            ("Paths", request.related_paths.join("\n")),
            ("Sent", output::local(&or_none(&handoff.sent_at))),
            ("Session", or_none(&handoff.session)),
            ("Reason", or_none(&handoff.reason)),
            ("Outcome", or_none(&handoff.outcome)),
        ];
        let facts = facts.iter().filter(|(_, text)| !text.is_empty());
        let facts: String = facts
            .map(|(label, text)| format!("{label:8} {}\n", text.replace('\n', "\n         ")))
            .collect();
        let rows = history.iter().map(|entry| {
            let event = &entry.event;
            let text = Some(&*event.resolution_summary)
                .filter(|text| *text != "pending")
                .unwrap_or_default();
            let what = event.event_type.trim_start_matches("handoff_").into();
            [
                event.revision.to_string(),
                output::local(&event.occurred_at),
                what,
                event.actor.clone(),
                one_line(text, 60),
            ]
        });
        format!(
            "{}: {}\n\n{facts}\n{}",
            handoff.id,
            request.subject,
            output::table(["REV", "TIME", "EVENT", "BY", "TEXT"], rows)
        )
    })
}

pub fn table(handoffs: &[Handoff]) -> String {
    let cells = |handoff: &Handoff| {
        let Request { sender, recipient, subject, .. } = &handoff.request;
        [
            handoff.id.clone(),
            word(handoff.status),
            sender.clone(),
            recipient.clone(),
            output::local(&handoff.updated_at),
            one_line(subject, 60),
        ]
    };
    match handoffs {
        [] => "No handoffs here; --all lists every project's".into(),
        _ => output::short_table(
            ["ID", "STATUS", "FROM", "TO", "UPDATED", "SUBJECT"],
            handoffs.iter().map(cells),
        ),
    }
}
