//! What the tower's own clients and a host say to each other beyond ACP. Editors see none of it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::ClientKind;
use super::journal::Position;
use crate::acp::tool::Tool;
use crate::acp::tool::TowerTools;
use crate::acp::{Raw, field};
use crate::base::error::Error;
use crate::base::permissions::{Permissions, Reach};
use crate::catalog::confine::Bounds;

/// The `_meta` of a headless prompt.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    pub target: Option<String>,
    /// The text is a file's or a program's, so an `@NAME` in it does not overrule the target.
    pub is_quoted: bool,
    pub model: Option<String>,
    /// What the client allows unasked.
    pub permissions: Option<Permissions>,
    /// Someone can allow more.
    pub can_ask: bool,
    /// For an agent that is not known to ask: what it has asked for in this turn, and was allowed.
    pub shown: Reach,
    /// How many agents stand between the user and this prompt.
    pub depth: u32,
    /// The turn ends once the agent has opened a session, and the prompt is not sent.
    pub probe: bool,
    pub no_memory: bool,
    /// With every agent at its limit, the turn waits for the first to return.
    pub waits_for_reset: bool,
    /// The agent is put into its plan mode.
    pub plans: bool,
    /// The agent's config options for this prompt alone, each with its value.
    pub options: Vec<(String, String)>,
    /// The client records what the turn changes, so an agent that acts unasked waits for [`READY`].
    pub has_witness: bool,
    /// The caller's variables whose keys the prompt holds. The host has another environment.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub keys: Vec<(String, String)>,
}

impl Terms {
    /// A task or another agent has sent the prompt, and no person.
    pub fn is_from_helper(&self) -> bool {
        self.depth > 0 || self.permissions.as_ref().is_some_and(|own| own.task.is_some())
    }
}

/// `_meta.tower` of a prompt to a built-in agent. Only `run` is told more than `is_editor`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Thread {
    pub is_editor: bool,
    pub id: String,
    /// What was said before, and what the editor has added to the prompt.
    pub conversation: String,
    /// The user's choices.
    pub agent: Option<String>,
    pub model: Option<String>,
    pub mode: Option<crate::catalog::Level>,
    pub no_memory: bool,
}

/// What an agent prints during sign-in, such as an address to visit: `{"text"}`.
pub const PRINTED: &str = "_tower/printed";

/// Sent when an agent has been chosen for a turn, and again when it gets the prompt.
pub const ROUTED: &str = "_tower/routed";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Routed {
    pub agent: String,
    pub reason: String,
    /// The user neither named this agent nor had it last.
    pub is_news: bool,
    pub started: bool,
    pub is_pane: bool,
    /// Where it works, if that is another project than the session's.
    pub other_project: Option<std::path::PathBuf>,
    pub is_builtin: bool,
    /// Its number in the session.
    pub turn: u32,
    /// The prompt goes on once the client has sent [`READY`].
    pub waits_for_client: bool,
    pub tower_tools: Option<TowerTools>,
    /// Commands that the agent runs without asking can only read.
    pub reads_unasked: bool,
    pub reads_by_commands: bool,
    /// The names of its settings in a project.
    pub settings: Vec<String>,
    /// Once it has the prompt. The tower's own agents have none.
    pub bounds: Option<Arc<Bounds>>,
    /// The agents that have failed in this turn.
    pub attempts: Vec<Attempt>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attempt {
    pub agent: String,
    pub error: Option<Error>,
}

/// In the `_meta` of a pane's tool call: its agent has the prompt, and its answer is only what was drawn.
pub const DELIVERED: &str = "delivered";
pub const FROM_SCREEN: &str = "from_screen";

pub const READY: &str = "_tower/ready";

/// Output on the agent's stderr that may tell of a write which the sandbox blocked: `{"text"}`.
pub const BLOCKED: &str = "_tower/blocked";

/// The [`Error`] of a delegate that was denied something.
pub const DENIED: &str = "_tower/denied";

/// The notes that went along with the prompt: `{"notes"}`.
pub const RECALLED: &str = "_tower/recalled";

/// Comes ahead of the answer to a turn that is not in the store, with the [`Error`].
pub const UNSAVED: &str = "_tower/unsaved";

/// The prompt is in the session's queue, behind this many others: `{"ahead"}`.
pub const QUEUED: &str = "_tower/queued";

/// To a client that follows: the session has nothing running or waiting.
pub const IDLE: &str = "_tower/idle";

/// To an editor's tower or a terminal that is a guest: how far the updates before it have [`Reached`].
pub const REACHED: &str = "_tower/reached";

/// The guest gives it back in `session/resume`, under the same name, when it has lost its host.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Reached {
    pub position: Position,
    /// It has not been shown how that turn ends.
    pub is_running: bool,
}

impl Reached {
    /// `None` for any other line, which is told by its start alone.
    pub fn in_line(line: &str) -> Option<Self> {
        let method = line.strip_prefix(r#"{"jsonrpc":"2.0","method":""#)?;
        method.starts_with(REACHED).then(|| Raw::trusted(line).get("params")?.parse())?
    }
}

/// The client is about to cancel its turn and send it again. Until it has, nothing else starts.
pub const KEEP_PLACE: &str = "_tower/keep_place";

pub const PREFIX: &str = "_tower/";

/// The first message on a host's socket.
pub const CONNECT: &str = "_tower/connect";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Connect {
    /// `key` shows that the caller is the user, and no confined agent.
    Client { key: String, kind: ClientKind },
    /// With an agent's ticket. After the answer, the connection carries MCP.
    Tools { ticket: String },
}

/// The answer is a [`Status`].
pub const STATUS: &str = "_tower/status";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    pub pid: u32,
    /// `editor`, `terminal`, `headless` or, in the background, `holder`.
    pub role: String,
    /// The agents that have a process.
    pub agents: Vec<String>,
    pub sessions: Vec<SessionStatus>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SessionStatus {
    pub id: String,
    pub cwd: String,
    pub agent: Option<String>,
    /// `idle`, `starting`, `running` or `waiting`.
    pub state: String,
    pub prompt: Option<String>,
    pub seconds: Option<u64>,
    pub questions: Vec<String>,
    pub clients: usize,
}

/// Cancels a session's running turn, whoever sent it. The answer says whether there was one.
pub const CANCEL: &str = "_tower/cancel";

/// The answer is each [`WaitingPrompt`] of a session, in order.
pub const WAITING: &str = "_tower/waiting";

/// Takes a [`Withdrawal`], and answers with each [`WaitingPrompt`] that will now not run.
pub const WITHDRAW: &str = "_tower/withdraw";

#[derive(Serialize, Deserialize)]
pub struct WaitingPrompt {
    pub number: u64,
    pub text: String,
}

#[derive(Deserialize)]
pub struct Withdrawal {
    /// `None` for all.
    pub number: Option<u64>,
}

/// Has a host in the background let go of a session, and end.
pub const CLOSE: &str = "_tower/close";

#[derive(Serialize, Deserialize)]
pub struct Close {
    pub by_force: bool,
}

/// Puts a tool call to whoever can answer: `{"allowed"}`, which is null if nobody did.
pub const ASK: &str = "_tower/ask";

#[derive(Serialize, Deserialize)]
pub struct Ask {
    /// What [`Question::new_id`] gave, for the asker to name it by.
    pub id: String,
    pub call: Box<RawValue>,
    pub origin: String,
    pub patience: Option<Duration>,
    /// For a question from outside any of the host's sessions: the asker's, its agent and its folder.
    pub place: Option<(String, String, PathBuf)>,
}

/// The answer is each [`Question`] that waits.
pub const QUESTIONS: &str = "_tower/questions";

/// Takes a [`Decision`], and answers with the question that it has settled.
pub const ANSWER: &str = "_tower/answer";

#[derive(Serialize, Deserialize)]
pub struct Decision {
    pub id: String,
    pub allows: bool,
    /// For the audit log.
    pub actor: String,
}

pub fn no_such_question(id: &str) -> Error {
    let message = format!(
        "no question `{}` waits: it was answered, or its time ran out",
        crate::base::text::one_line(id, 40)
    );
    Error::new(crate::base::error::Kind::NotFound, message, "`tower approve` lists those that wait")
}

/// Brings a client the [`Shown`] question of another's turn, which is for a person and not for its policy.
pub const QUESTION: &str = "_tower/question";

#[derive(Serialize, Deserialize)]
pub struct Shown {
    /// The id in the `$/cancel_request` that takes it back.
    pub request: u64,
    pub question: Question,
}

const DETAIL_LIMIT: usize = 1 << 20;

/// A permission request that waits for a person.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Question {
    pub id: String,
    /// The work that it comes from, such as `task 1a2b3c4d`.
    pub origin: String,
    pub session: String,
    pub agent: String,
    pub cwd: PathBuf,
    pub title: String,
    pub kind: String,
    pub command: Option<String>,
    /// Where the command runs, if the agent names a folder.
    pub folder: Option<String>,
    pub paths: Vec<String>,
    /// The input, or for each changed file a line `=== PATH` and its hunks.
    pub detail: String,
    pub asked: String,
    /// Empty while it waits without a limit.
    pub expires: String,
}

impl Question {
    /// The origin of the tower's own question on how to go on.
    pub const FAILED_TURN: &str = "a turn that has failed";

    pub fn new_id() -> String {
        uuid::Uuid::new_v4().simple().to_string()[..8].into()
    }

    /// `call` is the JSON of an ACP tool call, and `tool` what was known of that before.
    pub fn about(call: &str, mut tool: Tool) -> Self {
        let call = Raw::trusted(call).fields();
        tool.merge(&call);
        let change = |content: Raw<'_>| {
            let content = content.fields();
            let (path, new) = (content.text("path")?, content.text(field::NEW_TEXT)?);
            // Claude gives no old text when it overwrites a file.
            let hunks = match content.text(field::OLD_TEXT) {
                Some(old) => crate::base::diff::of_edit(&old, &new),
                None => crate::base::diff::of_overwriting(std::path::Path::new(&*path), &new),
            };
            Some(format!("=== {}\n{hunks}", crate::base::text::reveal(&path)))
        };
        let content = call.get("content").filter(|_| tool.changes.is_none());
        let content = content.or(tool.changes.as_deref().map(Raw::trusted));
        let parts = content.map(Raw::items).unwrap_or_default();
        let changes: String = parts.into_iter().filter_map(change).collect();
        let input =
            call.get(field::RAW_INPUT).filter(|_| changes.is_empty() && tool.command.is_none());
        // A pane's dialog has only its text. No line of that may pass for the name of a file.
        let texts = call
            .items("content")
            .into_iter()
            .filter_map(|part| part.get("content")?.get("text")?.text());
        let texts: String = texts.filter(|_| tool.command.is_none()).collect();
        let texts: String = texts.lines().map(|line| format!(" {line}\n")).collect();
        let detail = input.map_or(if changes.is_empty() { &*texts } else { &changes }, Raw::json);
        let detail = crate::base::clip::clip(detail, DETAIL_LIMIT);
        let Tool { title, kind, paths, command, folder, .. } = tool;
        Self {
            title,
            kind,
            command,
            folder,
            paths: paths.into_iter().collect(),
            detail,
            ..Self::default()
        }
    }
}
