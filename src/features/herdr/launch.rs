//! Starting an agent in a pane, and ending it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::handle::Pane;
use super::owned::{self, Owned};
use super::socket::Herdr;
use super::wait::{PACE, Reason, Until};
use crate::base::config::Config;
use crate::base::error::{Error, Kind, Result};
use crate::base::files;
use crate::base::text::one_line;
use crate::catalog::Agent;
use crate::catalog::tui::{Reader, State, View, unframed};

/// A new shell may still be running its start-up files.
const TIME_FOR_SHELL: Duration = Duration::from_secs(10);
/// A screen that looks like a start-up may be the way that the user has set it up.
const TIME_FOR_STARTUP: Duration = Duration::from_secs(20);

/// What [`Herdr::start`] starts, and where.
#[derive(Clone, Debug, Default)]
pub struct Start {
    /// A kind of TUI that the catalog knows, such as `codex`.
    pub kind: String,
    /// The folder that it works in.
    pub cwd: PathBuf,
    /// A pane that is at its shell's prompt. By default the tower opens a workspace of its own.
    pub pane: Option<String>,
    /// Start it so that it asks before it acts.
    pub asks: bool,
}

impl Herdr {
    /// Returns once the agent shows its composer, or a dialog that a person has to answer.
    pub fn start(&self, start: &Start) -> Result<Pane> {
        let agent = Agent::of_tui(&start.kind)?;
        let mut own = Owned {
            token: owned::new_token(),
            kind: agent.kind().into(),
            asks: start.asks,
            ..Owned::default()
        };
        agent.tui_launch(start.asks)?;
        let pane = match &start.pane {
            Some(id) => self.pane(id)?,
            None => self.open(&mut own, &start.cwd)?,
        };
        pane.start(&agent, &own, &start.cwd, start.pane.is_none())
    }

    pub(crate) fn open(&self, own: &mut Owned, cwd: &Path) -> Result<Pane> {
        self.open_by(own, cwd, "workspace.create", json!({"label": own.label()}))
    }

    pub(super) fn open_by(
        &self,
        own: &mut Owned,
        cwd: &Path,
        method: &str,
        mut params: Value,
    ) -> Result<Pane> {
        // Herdr would open it in the home folder, and say nothing.
        if !cwd.is_absolute() || !cwd.is_dir() {
            return Err(Error::usage(
                format!("{} is not a folder", cwd.display()),
                "give an existing one",
            ));
        }
        (params["cwd"], params["focus"]) = (json!(cwd.to_string_lossy()), json!(false));
        let created = self.audited("open", &own.label(), self.change(method, params))?;
        let info = Self::info(created.get("root_pane").unwrap_or(&created["pane"]));
        (own.pane_id, own.terminal_id) = (info.pane_id.clone(), info.terminal_id.clone());
        let saved = own.save(&self.home);
        let mut pane = self.bind(info);
        saved.inspect_err(|_| drop(pane.close())).map(|()| pane)
    }
}

fn pause(time: Duration) -> Result<()> {
    std::thread::sleep(time);
    Ok(())
}

impl Pane {
    pub(crate) fn expect(&mut self, agent: &Agent) {
        self.assume(agent.kind());
        self.env.clone_from(&agent.manifest.env);
        self.reader =
            agent.manifest.tui.as_ref().and_then(|tui| Reader::new(tui).ok()).map(Arc::new);
    }

    /// Only a script's path is typed. That suits every shell, keeps the agent's variables out of
    /// the shell's history, and sets them after the shell's own start-up files have.
    pub(crate) fn launch(&mut self, agent: &Agent, own: &Owned, cwd: &Path) -> Result<()> {
        let launched = write_script(&self.herdr, agent, own, cwd).and_then(|script| {
            let line = format!(" /bin/sh {}", shell_words::quote(&script.to_string_lossy()));
            self.type_at_prompt(&line).inspect_err(|_| drop(std::fs::remove_file(&script)))
        });
        self.expect(agent);
        self.herdr.audited("start", &self.info.pane_id, launched)
    }

    pub(super) fn type_at_prompt(&mut self, line: &str) -> Result<()> {
        let (_hold, deadline) = (self.lock()?, Instant::now() + TIME_FOR_SHELL);
        // A shell that has not drawn its prompt yet may still drop what is typed.
        while self.look()?.program.is_some()
            || self.rows(super::Source::Visible, None, "text")?.trim().is_empty()
        {
            if Instant::now() >= deadline {
                let message = format!("{} is not at its shell's prompt", self.info.pane_id);
                return Err(Error::new(
                    Kind::Conflict,
                    message,
                    "end what runs in it, or use another pane",
                ));
            }
            std::thread::sleep(PACE / 4);
        }
        // Ctrl-U drops what an agent that was killed has left on the line.
        let text = format!("\x15{line}\r");
        self.herdr
            .change("pane.send_text", json!({"pane_id": self.info.pane_id, "text": text}))
            .map(drop)
    }

    /// A pane that `is_new` is closed if the agent does not come up.
    pub(super) fn start(
        mut self,
        agent: &Agent,
        own: &Owned,
        cwd: &Path,
        is_new: bool,
    ) -> Result<Self> {
        let started = Config::load(&self.herdr.home).and_then(|config| {
            self.launch(agent, own, cwd)?;
            self.until_started(config.start_timeout, &mut pause)
        });
        if started.is_err() && is_new {
            self.close().ok();
        }
        started.map(|_| self)
    }

    /// `pause` may end the wait with an error.
    pub(crate) fn until_started(
        &mut self,
        timeout: Duration,
        pause: &mut dyn FnMut(Duration) -> Result<()>,
    ) -> Result<View> {
        let (started, mut shown, mut since) = (Instant::now(), None, Instant::now());
        loop {
            let view = self.look()?.view;
            // An idle TUI may be animated, so only one that is not known is compared by its text.
            let now = view.as_ref().map(|view| {
                (
                    view.state.clone(),
                    Some(view.text.clone()).filter(|_| view.state == State::Unknown),
                )
            });
            if now != shown {
                (shown, since) = (now, Instant::now());
            }
            let is_up = |view: &View| match view.state {
                // Gemini draws its composer before a dialog covers it.
                _ if since.elapsed() < PACE => false,
                State::Ready => !view.is_starting || started.elapsed() > TIME_FOR_STARTUP,
                State::Unknown => since.elapsed() > TIME_FOR_SHELL && view.text.lines().count() > 4,
                _ => matches!(view.state, State::Dialog(_)),
            };
            if let Some(view) = view.filter(is_up) {
                return Ok(view);
            }
            let has_ended = shown.is_none() && since.elapsed() > TIME_FOR_SHELL / 3;
            if has_ended || started.elapsed() > timeout {
                let screen = unframed(&self.rows(super::Source::Visible, None, "text")?);
                let end = one_line(
                    &screen[screen.floor_char_boundary(screen.len().saturating_sub(500))..],
                    500,
                );
                let (kind, what) = if has_ended {
                    (Kind::StartFailed, "ended while starting")
                } else {
                    (Kind::NotDelivered, "showed no composer in time")
                };
                let (release, name) =
                    (self.name_and_release(), self.kind.as_deref().unwrap_or("it"));
                return Err(Error::new(
                    kind,
                    format!("{release} {what}; its screen ends: {end}"),
                    format!("run {name} in a terminal to see why"),
                ));
            }
            pause(PACE)?;
        }
    }

    /// Closes a pane that the tower opened. In any other it ends the agent, or with `close` closes
    /// the pane, and needs `yes`. It never stops the pane that this process runs in.
    pub fn stop(&mut self, close: bool, yes: bool) -> Result<()> {
        let mut stop = || {
            let restored = owned::all(&self.herdr.home)
                .into_iter()
                .filter(|own| !self.info.owned && own.pane_id == self.info.pane_id);
            let restored: Vec<_> = restored.collect();
            self.info.owned |= restored.into_iter().any(|mut own| {
                own.find(&self.herdr).is_ok_and(|pane| {
                    pane.is_some_and(|pane| pane.info.terminal_id == self.info.terminal_id)
                })
            });
            self.check_may_end(yes)?;
            let _hold = self.lock()?;
            if close || self.info.owned {
                return self.close();
            }
            let exit = self
                .reader()
                .and_then(|reader| reader.tui.exit.first().cloned())
                .unwrap_or("/exit".into());
            if self.look()?.program.is_some() {
                self.send(&exit, true)?.error(&self.info.pane_id).map_or(Ok(()), Err)?;
            }
            match self.wait(&Until::Status(Vec::new()), TIME_FOR_SHELL) {
                waited if waited.reason == Reason::Gone => Ok(()),
                waited => waited.error.map_or(Ok(()), Err),
            }
        };
        let stopped = stop();
        self.herdr.audited("stop", &self.info.pane_id, stopped)
    }

    /// The pane and not its workspace, to which the user may have added panes of their own.
    pub(crate) fn close(&mut self) -> Result<()> {
        let closed = self
            .refresh()
            .and_then(|()| self.herdr.change("pane.close", json!({"pane_id": self.info.pane_id})));
        if closed.is_ok() {
            let home = &self.herdr.home;
            owned::all(home)
                .iter()
                .filter(|own| own.terminal_id == self.info.terminal_id)
                .for_each(|own| own.forget(home));
        }
        self.herdr.audited("close", &self.info.pane_id, closed.map(drop))
    }
}

fn write_script(herdr: &Herdr, agent: &Agent, own: &Owned, cwd: &Path) -> Result<PathBuf> {
    let (mut launch, quote) =
        (agent.tui_launch(own.asks)?, |text: &str| shell_words::quote(text).into_owned());
    let [script, settings, address] = ["sh", "toml", owned::TOOLS]
        .map(|extension| owned::file(&herdr.home, &own.token, extension));
    if let Some(program) = &own.tools_program {
        agent.add_tools(&mut launch, program, &address);
    }
    launch.file.as_ref().map(|text| files::write_private(&settings, text)).transpose()?;
    let mut lines = vec![
        "/bin/rm -f \"$0\"".to_owned(),
        format!("cd {} || exit", quote(&cwd.to_string_lossy())),
    ];
    // Herdr does not recognise every agent by its process.
    let hint = ("HERDR_AGENT".to_owned(), Some(own.kind.clone()));
    lines.extend(launch.env.into_iter().chain([hint]).map(|(name, value)| match value {
        Some(value) => format!("export {}", quote(&format!("{name}={value}"))),
        None => format!("unset {}", quote(&name)),
    }));
    let args = launch.args.iter().map(|arg| arg.replace("{file}", &settings.to_string_lossy()));
    lines.push(format!(
        "exec {}\n",
        shell_words::join([launch.program.to_string_lossy().into()].into_iter().chain(args))
    ));
    files::write_private(&script, &lines.join("\n")).map(|()| script)
}
