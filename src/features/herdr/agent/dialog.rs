//! A TUI's dialog as an ACP permission request.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::turn::said;
use super::{Session, send};
use crate::acp::{field, kind, method};
use crate::base::error::{Error, Kind, Result};
use crate::base::text::one_line;
use crate::catalog::tui::{Dialog, DialogKind, State, unframed};
use crate::features::herdr::handle::Pane;
use crate::features::herdr::owned::new_token;
use crate::features::herdr::wait::PACE;

/// After this long, the same dialog is the agent asking again.
const TIME_TO_CLOSE: Duration = Duration::from_secs(3);

impl Session {
    /// Returns once the dialog, or the screen that the tower does not know, has gone.
    pub(super) fn settle(&mut self, pane: &mut Pane, state: &State) -> Result<()> {
        let place = pane.info.pane_id.clone();
        let dialog = match state {
            State::Dialog(dialog) => dialog.clone(),
            _ => {
                let text = unframed(&pane.look()?.view.map(|view| view.text).unwrap_or_default());
                Dialog {
                    kind: DialogKind::Other,
                    text,
                    paths: Vec::new(),
                    allow: Vec::new(),
                    reject: Vec::new(),
                }
            }
        };
        let (kind, words) = (self.agent.kind().to_owned(), one_line(&dialog.text, 300));
        match dialog.kind {
            DialogKind::Limit => return Err(said(&words)),
            DialogKind::SignIn => {
                return Err(Error::new(
                    Kind::SignIn,
                    format!("{kind} needs sign-in: {words}"),
                    format!("run {kind} in a terminal, and sign in there"),
                ));
            }
            _ => {}
        }

        let (id, call) =
            (format!("{}/{}", self.id, new_token()), format!("dialog-{}", new_token()));
        send(
            json!({"id": id, "method": method::REQUEST_PERMISSION, "params": self.request(&dialog, &call, &place)}),
        );
        let is_there = |pane: &mut Pane| {
            Ok::<_, Error>(pane.look()?.view.is_some_and(|view| view.state == *state))
        };
        let chosen = loop {
            let reply = self.pause(PACE)?.filter(|reply| reply["id"] == id);
            // The user may have answered in the pane, and another dialog may be there by now.
            if !is_there(pane)? {
                send(json!({"method": method::CANCEL_REQUEST, "params": {field::REQUEST_ID: id}}));
                break None;
            }
            if let Some(reply) = reply {
                break Some(reply["result"]["outcome"][field::OPTION_ID] == "allow");
            }
        };
        let status = if chosen == Some(false) { "failed" } else { "completed" };
        let title = chosen.is_none().then_some("Answered in the pane");
        self.update(json!({field::SESSION_UPDATE: kind::TOOL_CALL_UPDATE, field::TOOL_CALL_ID: call, "status": status, "title": title, "kind": title.map(|_| "think")}));
        let Some(is_allowed) = chosen else { return Ok(()) };
        self.was_denied |= !is_allowed;
        let keys = if is_allowed { &dialog.allow } else { &dialog.reject };
        if keys.is_empty() {
            let hint = match dialog.kind {
                DialogKind::Trust => format!("run {kind} in that folder once, and answer it there"),
                _ => "answer it in the pane".into(),
            };
            return Err(Error::new(
                Kind::NotDelivered,
                format!("{place} waits for a person: {words}"),
                hint,
            ));
        }
        for (at, key) in keys.iter().enumerate() {
            // A later key confirms what the one before it chose.
            let is_dialog =
                |state: &State| matches!(state, State::Dialog(now) if now.kind == dialog.kind);
            if at > 0 {
                std::thread::sleep(PACE);
                if !pane
                    .look()?
                    .view
                    .is_some_and(|view| is_dialog(&view.state) && view.state != *state)
                {
                    break;
                }
            }
            self.herdr.audited(
                if is_allowed { "allow" } else { "reject" },
                &place,
                pane.press(std::slice::from_ref(key)),
            )?;
        }
        let pressed = Instant::now();
        while pressed.elapsed() < TIME_TO_CLOSE && is_there(pane)? {
            std::thread::sleep(PACE / 4);
        }
        Ok(())
    }

    fn request(&self, dialog: &Dialog, call: &str, place: &str) -> Value {
        let option = |id: &str, name: &str, kind: &str| json!({field::OPTION_ID: id, "name": name, "kind": kind});
        // Trust lasts, so it is offered as "always", which no policy chooses.
        let allow = match dialog.kind {
            DialogKind::Trust => option("allow", "Trust this folder", "allow_always"),
            _ => option("allow", "Allow once", "allow_once"),
        };
        let reject = option(
            "reject",
            if dialog.reject.is_empty() { "Stop waiting" } else { "Reject" },
            "reject_once",
        );
        let options: Vec<_> =
            (!dialog.allow.is_empty()).then_some(allow).into_iter().chain([reject]).collect();
        let kind = if matches!(dialog.kind, DialogKind::Edit | DialogKind::Execute) {
            dialog.kind
        } else {
            DialogKind::Other
        };
        let locations: Vec<_> = dialog
            .paths
            .iter()
            .map(|path| json!({"path": self.cwd.join(crate::base::files::expand_home(path))}))
            .collect();
        let shown: String = dialog.text.lines().map(|row| format!("    {row}\n")).collect();
        let call = json!({
            field::TOOL_CALL_ID: call, "kind": kind, "locations": locations, "status": "pending",
            "title": format!("{place}: {}", one_line(&dialog.text, 2000)),
            "content": [{"type": "content", "content": {"type": "text", "text": shown}}],
        });
        let mut announced = call.clone();
        announced[field::SESSION_UPDATE] = json!(kind::TOOL_CALL);
        self.update(announced);
        json!({field::SESSION_ID: self.id, field::TOOL_CALL: call, "options": options})
    }
}
