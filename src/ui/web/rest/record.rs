//! A handoff as Bridge's clients read it.

use serde::Serialize;

use crate::features::handoff::{Handoff, Status};

/// Bridge's fields, and then the tower's own.
#[derive(Serialize)]
pub struct Record<'a> {
    handoff_id: &'a str,
    status: Status,
    revision: u32,
    schema_version: u32,
    created_at: &'a str,
    updated_at: &'a str,
    acknowledged_at: &'a str,
    acknowledgment_source: &'a str,
    sender: &'a str,
    recipient: &'a str,
    issue_type: &'a str,
    handoff_kind: &'a str,
    priority: &'a str,
    risk_level: &'a str,
    due_at: &'a str,
    approval_needed: &'a str,
    approval_context: &'a str,
    resolution_summary: &'a str,
    subject: &'a str,
    response_format: &'a str,
    related_paths: &'a [String],
    body: String,
    correlation_id: &'a Option<String>,
    causation_id: &'a Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    archive_path: Option<String>,
    requested_action: &'a str,
    minimal_context: &'a str,
    outcome: &'a Option<String>,
    reason: &'a Option<String>,
    sent_at: &'a Option<String>,
}

impl<'a> Record<'a> {
    pub fn of(handoff: &'a Handoff) -> Self {
        let (request, or_none) =
            (&handoff.request, |text: &'a Option<String>| text.as_deref().unwrap_or("none"));
        let constraints =
            if request.constraints.is_empty() { "- none" } else { &request.constraints };
        let result =
            handoff.outcome.as_deref().or(handoff.reason.as_deref()).unwrap_or("- pending");
        Self {
            handoff_id: &handoff.id,
            status: handoff.status,
            revision: handoff.revision,
            schema_version: 2,
            created_at: &handoff.created_at,
            updated_at: &handoff.updated_at,
            acknowledged_at: or_none(&handoff.acknowledged_at),
            acknowledgment_source: or_none(&handoff.acknowledgment_source),
            sender: &request.sender,
            recipient: &request.recipient,
            issue_type: &request.issue_type,
            handoff_kind: &request.handoff_kind,
            priority: &request.priority,
            risk_level: &request.risk_level,
            due_at: or_none(&request.due_at),
            approval_needed: if request.approval_needed { "yes" } else { "no" },
            approval_context: or_none(&request.approval_context),
            resolution_summary: handoff.summary(),
            subject: &request.subject,
            response_format: or_none(&request.response_format),
            related_paths: &request.related_paths,
            body: format!(
                "## Requested Action\n{}\n\n## Minimal Context\n{}\n\n## Constraints\n{constraints}\n\n## Outcome\n{result}\n",
                request.requested_action, request.minimal_context
            ),
            correlation_id: &request.correlation_id,
            causation_id: &request.causation_id,
            archive_path: (handoff.status == Status::Archived)
                .then(|| format!("/v1/handoffs/{}", handoff.id)),
            requested_action: &request.requested_action,
            minimal_context: &request.minimal_context,
            outcome: &handoff.outcome,
            reason: &handoff.reason,
            sent_at: &handoff.sent_at,
        }
    }
}
