//! One pane, followed by its terminal wherever it is moved.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};

use super::owned;
use super::socket::{Herdr, PaneInfo};
use crate::base::error::{Error, Kind, Result};
use crate::base::files;
use crate::base::presence;
use crate::catalog::BRANDS;
use crate::catalog::tui::{Reader, View};

/// Names the terminal that a parent process holds for this one.
const HELD: &str = "TOWER_PANE_HELD";
/// Long enough for another sender to finish its delivery.
const LOCK_PATIENCE: Duration = Duration::from_secs(3);

/// A pane, bound to the terminal that it had when it was found. Once that is gone, as after a
/// restart of Herdr, every call fails with [`Kind::NotFound`].
pub struct Pane {
    pub(super) herdr: Herdr,
    pub(crate) info: PaneInfo,
    pub(super) kind: Option<String>,
    pub(super) reader: Option<Arc<Reader>>,
    /// What its manifest adds to the shell's variables.
    pub(super) env: BTreeMap<String, String>,
    hold: std::sync::Weak<Option<File>>,
}

/// Exclusive control of a pane, across processes. The kernel frees it however its owner ends.
pub struct Hold {
    _lock: Arc<Option<File>>,
}

/// Which rows to read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// The screen
    #[default]
    Visible,
    /// The screen and the history above it
    Recent,
    /// The same, with wrapped lines joined
    #[value(alias = "recent_unwrapped")]
    RecentUnwrapped,
    /// What Herdr's own rules see
    Detection,
}

/// What is in the pane at one moment.
pub(crate) struct Look {
    /// The process group in the foreground, unless that is the shell's.
    pub program: Option<u64>,
    pub view: Option<View>,
}

impl Herdr {
    /// By its id, or by its agent's name.
    pub fn pane(&self, id: &str) -> Result<Pane> {
        let record = match self.call("pane.get", json!({"pane_id": id})) {
            Ok(mut reply) => reply["pane"].take(),
            Err(error) => {
                self.call("agent.get", json!({"target": id})).map_err(|_| error)?["agent"].take()
            }
        };
        Ok(self.bind(Self::info(&record)))
    }

    pub(crate) fn bind(&self, mut info: PaneInfo) -> Pane {
        let own =
            owned::all(&self.home).into_iter().find(|own| own.terminal_id == info.terminal_id);
        info.owned = own.is_some();
        let kind = info.agent.clone().or(own.map(|own| own.kind).filter(|kind| !kind.is_empty()));
        Pane {
            herdr: self.clone(),
            info,
            kind,
            reader: None,
            env: BTreeMap::new(),
            hold: std::sync::Weak::new(),
        }
    }
}

impl Pane {
    /// As it was at the last call.
    pub fn info(&self) -> &PaneInfo {
        &self.info
    }

    /// The kind of agent that runs in it, if any is known to.
    pub fn kind(&mut self) -> Result<Option<String>> {
        self.look().map(|_| self.info.agent.clone().or(self.kind.clone()))
    }

    /// Says what kind of agent is in the pane, where Herdr does not see it.
    pub fn assume(&mut self, kind: &str) {
        (self.kind, self.reader) = (Some(kind.to_lowercase()), None);
    }

    /// At most 1,000 rows. For more than the screen has, Herdr scrolls an idle agent's own view.
    pub fn read(&mut self, source: Source, lines: Option<u32>) -> Result<String> {
        let text = self.refresh().and_then(|()| self.rows(source, lines, "text"));
        self.herdr.audited("read", &self.info.pane_id, text)
    }

    /// The screen, for a page that looks every second and would fill the audit log.
    pub(crate) fn preview(&self) -> Result<String> {
        self.rows(Source::Visible, None, "text")
    }

    /// An empty label takes the pane's away.
    pub fn rename(&mut self, label: &str) -> Result<()> {
        let label = Some(crate::base::text::one_line(label, 80)).filter(|label| !label.is_empty());
        let renamed = self.refresh().and_then(|()| {
            self.herdr.change("pane.rename", json!({"pane_id": self.info.pane_id, "label": label}))
        });
        self.herdr.audited("rename", &self.info.pane_id, renamed.map(drop))
    }

    /// Presses keys by Herdr's names for them, such as `enter`, `esc` or `ctrl+c`, whatever is on
    /// the screen. Those that can end an agent need `yes` in a pane that the tower did not open.
    pub fn keys(&mut self, keys: &[String], yes: bool) -> Result<()> {
        let ends =
            |key: &String| ["ctrl+c", "ctrl+d", "c-c", "c-d"].contains(&&*key.to_lowercase());
        let mut press = || {
            if keys.iter().any(ends) {
                self.check_may_end(yes)?;
            }
            let _hold = self.lock()?;
            self.refresh()?;
            self.press(keys)
        };
        let pressed = press();
        self.herdr.audited("keys", &self.info.pane_id, pressed)
    }

    /// Fails with [`Kind::Conflict`] if another process holds the pane for more than three seconds.
    pub fn hold(&mut self) -> Result<Hold> {
        let hold = self.lock();
        self.herdr.audited("hold", &self.info.pane_id, hold)
    }

    /// The variable under which a child process may use the pane while this one holds it.
    pub fn pass(&self) -> (&'static str, &str) {
        (HELD, &self.info.terminal_id)
    }

    pub(super) fn lock(&mut self) -> Result<Hold> {
        if let Some(lock) = self.hold.upgrade() {
            return Ok(Hold { _lock: lock });
        }
        let is_passed = std::env::var(HELD).is_ok_and(|terminal| terminal == self.info.terminal_id);
        let lock = Arc::new((!is_passed).then(|| self.take_lock()).transpose()?);
        self.hold = Arc::downgrade(&lock);
        Ok(Hold { _lock: lock })
    }

    /// Not under the tower's home: towers with different homes share one Herdr.
    fn take_lock(&self) -> Result<File> {
        let name: String =
            self.info.terminal_id.chars().filter(char::is_ascii_alphanumeric).collect();
        let file = presence::shared_folder()
            .and_then(|folder| files::open_private(&folder.join(format!("{name}.pane"))));
        let file = file.map_err(|cause| Error::system("lock the pane", cause))?;
        let message = format!("another process holds the pane {}", self.info.pane_id);
        files::lock_within(file, LOCK_PATIENCE).ok_or_else(|| {
            Error::new(Kind::Conflict, message, "wait for it to end, then try again")
        })
    }

    pub(super) fn check_may_end(&self, yes: bool) -> Result<()> {
        let own = std::env::var("HERDR_PANE_ID").ok().and_then(|own| self.herdr.pane(&own).ok());
        let id = &self.info.pane_id;
        if own.is_some_and(|own| own.info.terminal_id == self.info.terminal_id) {
            Err(Error::new(
                Kind::Conflict,
                format!("{id} is the pane that the tower runs in"),
                "do it from another pane",
            ))
        } else if !yes && !self.info.owned {
            Err(Error::usage(
                format!("the tower did not start what runs in {id}"),
                "pass --yes to end it all the same",
            ))
        } else {
            Ok(())
        }
    }

    pub(crate) fn refresh(&mut self) -> Result<()> {
        self.follow(self.herdr.call("pane.get", json!({"pane_id": self.info.pane_id})))
    }

    fn follow(&mut self, reply: Result<Value>) -> Result<()> {
        let is_it = |info: &PaneInfo| info.terminal_id == self.info.terminal_id;
        let found = match reply {
            Err(error) if error.code.is_none() => return Err(error),
            reply => reply.ok().map(|reply| Herdr::info(&reply["pane"])).filter(is_it),
        };
        let found = match found {
            Some(info) => Some(info),
            None => self.herdr.list()?.into_iter().find(is_it),
        };
        let message = format!(
            "the pane {} is gone: it was closed, or Herdr was restarted",
            self.info.pane_id
        );
        let found =
            found.ok_or_else(|| Error::new(Kind::NotFound, message, "see `tower pane list`"))?;
        self.info = PaneInfo { owned: self.info.owned, ..found };
        Ok(())
    }

    pub(super) fn rows(&self, source: Source, lines: Option<u32>, format: &str) -> Result<String> {
        let params = json!({"pane_id": self.info.pane_id, "source": source, "lines": lines, "format": format});
        Ok(self.herdr.call("pane.read", params)?["read"]["text"]
            .as_str()
            .unwrap_or_default()
            .into())
    }

    pub(crate) fn press(&self, keys: &[String]) -> Result<()> {
        self.herdr
            .change("pane.send_keys", json!({"pane_id": self.info.pane_id, "keys": keys}))
            .map(drop)
    }

    /// `None` when no agent is known to be in the pane. A kind with no manifest goes by Herdr's status.
    pub(crate) fn reader(&mut self) -> Option<Arc<Reader>> {
        if self.reader.is_none() {
            let kind = self.kind.as_deref().or(self.info.agent.as_deref())?;
            self.reader = Reader::new(
                &BRANDS.get(kind).and_then(|brand| brand.tui.clone()).unwrap_or_default(),
            )
            .ok()
            .map(Arc::new);
        }
        self.reader.clone()
    }

    /// Herdr takes up to 100 ms for each call, so the three go at once.
    pub(crate) fn look(&mut self) -> Result<Look> {
        let id = self.info.pane_id.clone();
        let ask = |method: &str| self.herdr.call(method, json!({"pane_id": id}));
        let (pane, processes, raw) = std::thread::scope(|threads| {
            let [pane, processes] =
                ["pane.get", "pane.process_info"].map(|method| threads.spawn(move || ask(method)));
            let raw = self.rows(Source::Visible, None, "ansi");
            let [pane, processes] = [pane, processes]
                .map(|call| call.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            (pane, processes, raw)
        });
        self.follow(pane)?;
        if self.info.pane_id != id {
            return self.look();
        }
        let processes = processes?["process_info"].take();
        let group = processes["foreground_process_group_id"].as_u64();
        // An agent can be the pane's first process. A killed one leaves its composer over the shell.
        let mut names = processes["foreground_processes"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|process| &process["name"]);
        let is_first =
            self.info.agent.as_ref().is_some_and(|agent| names.any(|name| name == agent));
        if self.kind.is_none() && self.info.agent.is_none() {
            self.kind = script_kind(&processes["foreground_processes"]);
        }
        let is_another =
            self.info.agent.is_some() && self.kind.is_some() && self.info.agent != self.kind;
        let program =
            group.filter(|group| is_first || Some(*group) != processes["shell_pid"].as_u64());
        let (raw, reader) = (raw?, self.reader().filter(|_| program.is_some() && !is_another));
        Ok(Look { program, view: reader.map(|reader| reader.view(&raw, &self.info.agent_status)) })
    }
}

/// Herdr misses a TUI that is a script under Node 24, such as a Gemini that was started by hand.
fn script_kind(processes: &Value) -> Option<String> {
    let name = |word: &Value| Some(Path::new(word.as_str()?).file_name()?.to_str()?.to_owned());
    let under_node = processes.as_array()?.iter().map(|process| &process["argv"]);
    let mut scripts = under_node.filter(|words| name(&words[0]).is_some_and(|name| name == "node"));
    scripts.find_map(|words| {
        let script = name(&words[1])?;
        let mut brands = BRANDS.iter();
        let found =
            brands.find(|(_, brand)| brand.tui.as_ref().is_some_and(|tui| tui.command == script));
        found.map(|(kind, _)| (*kind).into())
    })
}
