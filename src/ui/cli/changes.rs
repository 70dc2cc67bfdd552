//! `tower diff` and `tower undo`.

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::json;

use super::output::{self, Output};
use crate::base::changes::{Conflicts, listed};
use crate::base::error::{Error, Kind, Result};
use crate::base::home::Home;
use crate::base::text::sanitize;
use crate::catalog::project::working_folder;
use crate::client::Keyboard;
use crate::features::turns::{ChangedTurn, Which};
use crate::store::Store;
use crate::ui::transcript::{question, rows};

#[derive(Args)]
pub struct Turn {
    /// A turn of this conversation [default: of any in this project]
    #[arg(long, value_name = "NAME|ID")]
    session: Option<String>,
    /// The turn of this number [default: the latest with changes to take back]
    #[arg(long, value_name = "N")]
    turn: Option<u32>,
}

#[derive(Args)]
pub struct Undo {
    #[command(flatten)]
    which: Turn,
    /// Also take back the changes that may be your own
    #[arg(long)]
    all: bool,
    /// Where later edits are in the way, put both versions between conflict markers
    #[arg(long)]
    merge: bool,
    /// Bring back what was taken back
    #[arg(long, conflicts_with = "all")]
    redo: bool,
}

impl Turn {
    fn find(
        &self,
        home: &Home,
        by_undoing: bool,
        find: impl FnOnce(&Path, &Which<'_>) -> Result<ChangedTurn>,
    ) -> Result<ChangedTurn> {
        let cwd = working_folder(None)?;
        let session = match (&self.session, self.turn) {
            (Some(wanted), _) => {
                Some(Store::open(home)?.find(&crate::base::repository::root(&cwd), wanted)?.id)
            }
            (None, Some(_)) => {
                Some(crate::features::conversations::latest(&mut Store::open(home)?, &cwd)?.id)
            }
            (None, None) => None,
        };
        find(&cwd, &Which { session: session.as_deref(), turn: self.turn, by_undoing })
    }
}

pub fn diff(home: &Home, which: &Turn, output: &mut Output) -> Result<()> {
    let turn = which.find(home, false, |cwd, which| ChangedTurn::to_show(home, cwd, which))?;
    let patch = turn.patch()?;
    turn.caveats().iter().for_each(|caveat| output::remark(caveat));
    if output.json {
        let (files, uncertain, diff) =
            (turn.files(), turn.uncertain(), String::from_utf8_lossy(&patch));
        output.document(&json!({"session": turn.session, "turn": turn.turn, "files": names(&files), "uncertain": names(&uncertain), "undone": turn.is_undone(), "diff": diff}))
    } else if std::io::stdout().is_terminal() {
        output.rows(&question::patch_rows(&String::from_utf8_lossy(&patch)))
    } else {
        output.patch(&patch)
    }
}

fn names(paths: &[PathBuf]) -> Vec<String> {
    paths.iter().map(|path| path.to_string_lossy().into()).collect()
}

pub async fn undo(home: &Home, undo: &Undo, output: &mut Output) -> Result<()> {
    let conflicts = if undo.merge { Conflicts::Mark } else { Conflicts::Refuse };
    if undo.redo {
        let mut turn = undo.which.find(home, true, |cwd, which| {
            ChangedTurn::find(home, cwd, which, ChangedTurn::is_undone)
        })?;
        let files = turn.redo(home, conflicts)?;
        return output.result(
            &json!({"session": turn.session, "turn": turn.turn, "files": names(&files)}),
            || format!("Brought back {}", listed(&files)),
        );
    }
    let mut turn = undo.which.find(home, false, |cwd, which| {
        ChangedTurn::find(home, cwd, which, |turn| turn.can_be_undone(undo.all))
    })?;
    let all = undo.all || (!output.json && takes_the_uncertain(&turn).await);
    let (files, left) = (turn.undo(home, all, conflicts)?, turn.uncertain());
    turn.outside_caveat().iter().for_each(|caveat| output::remark(caveat));
    // Without them, the hint's commands could mean a later turn.
    let is_chosen = undo.which.session.is_some() || undo.which.turn.is_some();
    let options = is_chosen.then(|| format!(" --session {:.8} --turn {}", turn.session, turn.turn));
    let hint = format!(
        "look at them with `tower diff{0}`; `tower undo --all{0}` takes them back too",
        options.unwrap_or_default()
    );
    if files.is_empty() && !left.is_empty() {
        return Err(Error::new(
            Kind::Conflict,
            format!("nothing was taken back, since these may be your own work: {}", listed(&left)),
            hint,
        ));
    }
    output.result(&json!({"session": turn.session, "turn": turn.turn, "files": names(&files), "left": names(&left)}), || {
        let left = (!left.is_empty()).then(|| format!("\nThese stay, since they may be your own work: {}\nYou can {hint}.", listed(&left)));
        format!("Took back turn {} of {:.8}: {}{}", turn.turn, turn.session, listed(&files), left.unwrap_or_default())
    })
}

async fn takes_the_uncertain(turn: &ChangedTurn) -> bool {
    let Some(mut keyboard) = Keyboard::find(false).filter(|_| !turn.uncertain().is_empty()) else {
        return false;
    };
    keyboard.start_question();
    let question = format!(
        "These changed while a command of the agent's ran, and may be your own work: {}",
        listed(turn.uncertain())
    );
    let text = rows::painted(
        &rows::Row::of(rows::PLAIN, &sanitize(&question)).wrapped(rows::terminal_width()),
    );
    write!(std::io::stderr(), "{text}Take them back too? [y/N] ").ok();
    keyboard.says_yes().await
}
