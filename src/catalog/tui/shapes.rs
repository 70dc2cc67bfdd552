//! A manifest's `[tui]` table: how to start an interactive agent, read its screen and press its keys.
//!
//! Patterns see the screen's rows without their trailing blanks, and no blank rows at the end.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::record::Record;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tui {
    pub command: String,
    pub args: Vec<String>,
    /// Beside the manifest's own `ask`. Without it, the TUI cannot be held to a policy.
    pub ask_args: Option<Vec<String>>,
    /// In the place of the manifest's `ask.env`.
    pub ask_env: Option<BTreeMap<String, String>>,
    /// In a failed tool's output, these show that a sandbox which `ask_args` turn on has stopped it.
    pub blocked: Vec<String>,
    pub cancel: Vec<String>,
    /// Empties the composer.
    pub clear: Vec<String>,
    /// The prompts that end it. The first is the one to use.
    pub exit: Vec<String>,
    /// Enter that comes sooner after a paste is taken for a part of it.
    pub enter_after_ms: u64,
    /// Without these, Herdr's own status is all that there is to go by.
    pub screen: Option<Screens>,
    pub dialogs: Vec<DialogShape>,
    /// Without it, answers are read off the screen.
    pub record: Option<Record>,
    /// What gives it the tower's tools. `{program}` and `{address}` stand for texts in JSON's form,
    /// and the server is `{program} mcp --via {address}`.
    pub tools_args: Vec<String>,
    pub tools_env: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Screens {
    /// From the composer to the end of the screen, with the groups `text` and `status`.
    pub composer: String,
    /// The same for a release whose composer shows no sign of work, so that Herdr's status counts.
    pub quiet_composer: Option<String>,
    /// Taken off each row of `text`.
    pub gutter: Option<String>,
    /// What an empty composer says, and what stands for a long paste.
    pub placeholder: Option<String>,
    pub pasted: Option<String>,
    /// Searched for in `status`.
    pub working: Option<String>,
    pub starting: Option<String>,
    /// Something lies over the screen and takes the keys.
    pub covered: Option<String>,
    /// Whatever is to the right of its end is a side bar.
    pub edge: Option<String>,
    /// The start of a row that begins the echo of a prompt, or a part of the answer.
    pub echo: String,
    pub answer: String,
    /// Of the answer's further rows.
    pub indent: usize,
    /// It keeps the prompt on its top row while the answer scrolls below. So an echo counts only
    /// where a blank row and the start of an answer follow it.
    pub pins_echo: bool,
    /// At the end of a turn's rows; the first has the group `error`.
    pub error: Option<String>,
    pub stopped: Option<String>,
    /// Manifests of 0.1.0 may have these, and still have to open.
    paging: Option<String>,
    scrolled: Option<String>,
    other: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DialogShape {
    pub kind: DialogKind,
    /// To the end of the screen. The group `paths` has a file on each row, after any `label`,
    /// and `subject` has a command or a tool.
    pub shape: String,
    #[serde(default)]
    pub label: String,
    #[serde(default)]
    pub allow: Vec<String>,
    #[serde(default)]
    pub reject: Vec<String>,
    /// `allow` is right only while the first of these looks different from the others.
    #[serde(default)]
    pub highlighted: Vec<String>,
}

/// What a dialog asks for.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum DialogKind {
    Edit,
    Execute,
    /// One of the tower's own tools, which keep to the turn's permissions by themselves.
    TowerTool,
    Other,
    Trust,
    SignIn,
    Limit,
}
