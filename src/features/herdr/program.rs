//! What can be learned of the program in a pane: its variables, and its release.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};
use std::time::Duration;

use super::deliver::{Delivery, Refusal};
use super::handle::Pane;
use crate::base::error::{Error, Kind};
use crate::base::text::one_line;
use crate::catalog::SearchPath;
use crate::process::Launch;

const TIME_FOR_VERSION: Duration = Duration::from_secs(10);

impl Pane {
    /// Has the variables of the process, where the system shows them, and else those of the manifest.
    pub(super) fn environment(&self, process: Option<u64>) -> Launch {
        let shown = process.and_then(|id| std::fs::read(format!("/proc/{id}/environ")).ok());
        let shown = shown.map(|all| String::from_utf8_lossy(&all).into_owned()).unwrap_or_default();
        let mut env: BTreeMap<_, _> = match shown.is_empty() {
            true => {
                self.env.iter().map(|(name, value)| (name.clone(), Some(value.clone()))).collect()
            }
            // A variable that is not named would be looked up in the tower's own.
            false => {
                std::env::vars_os().map(|(name, _)| (name.to_string_lossy().into(), None)).collect()
            }
        };
        let pairs = shown.split('\0').filter_map(|pair| pair.split_once('='));
        env.extend(pairs.map(|(name, value)| (name.into(), Some(value.into()))));
        Launch { env, ..Launch::default() }
    }

    /// The TUI's name, with the release that its command reports.
    pub(super) fn name_and_release(&mut self) -> String {
        let name = self.kind.clone().unwrap_or("the agent".into());
        let command = self.reader().map(|reader| reader.tui.command.clone()).unwrap_or_default();
        let ask = |program| {
            let mut command = Command::new(program);
            command.arg("--version").stdin(Stdio::null()).stderr(Stdio::null());
            let mut child = command.stdout(Stdio::piped()).spawn().ok()?;
            let ((sender, said), output) = (std::sync::mpsc::channel(), child.stdout.take()?);
            std::thread::spawn(move || sender.send(std::io::read_to_string(output)));
            let said = said.recv_timeout(TIME_FOR_VERSION);
            child.kill().and_then(|()| child.wait()).ok();
            Some(one_line(&said.ok()?.ok()?, 60)).filter(|said| !said.is_empty())
        };
        match SearchPath::current().find(&command).and_then(ask) {
            Some(release) => format!("{name} (`{command} --version` says {release})"),
            None => name,
        }
    }

    pub(crate) fn unknown_screen(&mut self) -> Error {
        let (name, place) = (self.name_and_release(), &self.info.pane_id);
        Error::new(
            Kind::NotDelivered,
            format!("{place} shows a screen of {name} that the tower does not know"),
            "answer it in the pane; if it is the usual screen, this release needs other patterns in the manifest",
        )
    }

    /// The same as [`Delivery::error`], with the release where the screen is unknown.
    pub(crate) fn refusal(&mut self, delivery: &Delivery) -> Option<Error> {
        let mut error = delivery.error(&self.info.pane_id)?;
        if *delivery == Delivery::Refused(Refusal::NotReady) {
            error.message += &format!(" that the tower knows of {}", self.name_and_release());
        }
        Some(error)
    }
}
