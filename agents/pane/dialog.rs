//! A TUI's dialog as an ACP permission request.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use agent_client_protocol::v1::schema::{
    PermissionOption, PermissionOptionKind, SessionUpdate, ToolCall, ToolCallLocation,
    ToolCallStatus, ToolCallUpdateFields, ToolKind,
};

use super::Session;
use super::turn::said;
use crate::agents::conversation::{allowing, rejecting};
use crate::base::error::{Error, Kind, Result};
use crate::base::files;
use crate::base::text::one_line;
use crate::catalog::Level;
use crate::catalog::tui::{Dialog, DialogKind, State, unframed};
use crate::features::herdr::handle::Pane;
use crate::features::herdr::owned::new_token;
use crate::features::herdr::wait::PACE;

/// After this long, the same dialog is the agent asking again.
const TIME_TO_CLOSE: Duration = Duration::from_secs(3);

impl Session {
    /// Returns once the dialog, or the screen that the tower does not know, has gone. Says whether it
    /// was allowed, unless that was decided in the pane.
    pub(super) fn settle(&mut self, pane: &mut Pane, state: &State) -> Result<Option<bool>> {
        let place = pane.info.pane_id.clone();
        let dialog = match state {
            State::Dialog(dialog) => dialog.clone(),
            _ => {
                let text = unframed(&pane.look()?.view.map(|view| view.text).unwrap_or_default());
                Dialog {
                    kind: DialogKind::Other,
                    text,
                    subject: "a screen that the tower does not know".into(),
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

        let (id, (decided, decision)) =
            (format!("dialog-{}", new_token()), std::sync::mpsc::channel());
        let call = self.tool_call(&dialog, &id, &place);
        self.calls.asked_about.extend(call.locations.iter().map(|location| location.path.clone()));
        self.conversation.update(SessionUpdate::ToolCall(call.clone()));
        let decide = move |allowed| decided.send(allowed).unwrap_or(());
        let question = match self.answer_by_mode(&dialog) {
            Some(is_allowed) => {
                decide(is_allowed);
                None
            }
            None => Some(self.conversation.ask(call.into(), options(&dialog), decide)),
        };
        let is_there = |pane: &mut Pane| {
            Ok::<_, Error>(pane.look()?.view.is_some_and(|view| view.state == *state))
        };
        let chosen = loop {
            self.pause(PACE)?;
            let reply = decision.try_recv().ok();
            // The user may have answered in the pane, and another dialog may be there by now.
            if !is_there(pane)? {
                question.map(|question| question.cancel());
                break None;
            }
            if reply.is_some() {
                break reply;
            }
        };
        let ending = ToolCallUpdateFields::new().status(if chosen == Some(false) {
            ToolCallStatus::Failed
        } else {
            ToolCallStatus::Completed
        });
        self.conversation.update_tool(
            &id,
            if chosen.is_none() {
                ending.title("Answered in the pane").kind(ToolKind::Think)
            } else {
                ending
            },
        );
        let Some(is_allowed) = chosen else { return Ok(None) };
        let keys = if is_allowed { &dialog.allow } else { &dialog.reject };
        if *state == State::Unknown {
            return Err(pane.unknown_screen());
        } else if keys.is_empty() {
            let hint = match dialog.kind {
                DialogKind::Trust => format!(
                    "try again from a terminal or an editor, where you are asked, or answer it in {kind} itself"
                ),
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
        Ok(chosen)
    }

    /// `None` leaves it to the client.
    fn answer_by_mode(&self, dialog: &Dialog) -> Option<bool> {
        // Hidden files hold git's hooks and the agents' own settings.
        let is_plain_file_here = |path: PathBuf| {
            let (real, folder) = (files::real_path(&path)?, files::real_path(&self.project)?);
            let mut parts = real.strip_prefix(folder).ok()?.iter();
            Some(!parts.any(|part| part.as_encoded_bytes().starts_with(b".")))
        };
        let edits_here = || {
            !dialog.paths.is_empty()
                && self.paths(dialog).all(|path| is_plain_file_here(path) == Some(true))
        };
        let is_allowed = match (dialog.kind, self.mode) {
            (DialogKind::Trust, _) => return None,
            (DialogKind::TowerTool, _) | (_, Level::Full) => true,
            (_, Level::Plan) => false,
            (DialogKind::Edit, Level::Edit | Level::Auto) if edits_here() => true,
            _ => return None,
        };
        let keys = if is_allowed { &dialog.allow } else { &dialog.reject };
        (!keys.is_empty()).then_some(is_allowed)
    }

    fn paths(&self, dialog: &Dialog) -> impl Iterator<Item = PathBuf> {
        dialog.paths.iter().map(|path| self.cwd.join(files::expand_home(path)))
    }

    fn tool_call(&self, dialog: &Dialog, id: &str, place: &str) -> ToolCall {
        let kind = match dialog.kind {
            DialogKind::Edit => ToolKind::Edit,
            DialogKind::Execute => ToolKind::Execute,
            _ => ToolKind::Other,
        };
        let subject = match dialog.paths.is_empty() {
            true => one_line(&dialog.subject, 500),
            false => format!("Edit {}", dialog.paths.join(", ")),
        };
        let shown: String = dialog.text.lines().map(|row| format!("    {row}\n")).collect();
        let input =
            self.calls.command_shown_as(&dialog.subject).filter(|_| kind == ToolKind::Execute);
        let input = input.map(|input| {
            let mut input = input.clone();
            let folder = self.cwd.join(input["workdir"].as_str().unwrap_or_default());
            input["cwd"] = folder.to_string_lossy().into();
            input
        });
        ToolCall::new(id.to_owned(), format!("{subject} (in {place})"))
            .kind(kind)
            .raw_input(input)
            .locations(self.paths(dialog).map(ToolCallLocation::new).collect())
            .content(vec![shown.into()])
    }
}

fn options(dialog: &Dialog) -> Vec<PermissionOption> {
    // Trust lasts, so it is offered as "always", which no policy chooses.
    let allow = match dialog.kind {
        DialogKind::Trust => allowing("Trust this folder", PermissionOptionKind::AllowAlways),
        _ => allowing("Allow once", PermissionOptionKind::AllowOnce),
    };
    let reject = rejecting(if dialog.reject.is_empty() { "Stop waiting" } else { "Reject" });
    (!dialog.allow.is_empty()).then_some(allow).into_iter().chain([reject]).collect()
}
