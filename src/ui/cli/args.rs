//! The arguments. Their comments are the `--help` text.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};

use super::permissions::PermissionFlags;
use crate::base::config::parse_duration;

/// One way to all your coding agents: in a terminal, an editor or a script
#[derive(Parser)]
#[command(name = "tower", version)]
pub struct Cli {
    /// Print one JSON document, also on failure
    #[arg(long, global = true)]
    pub json: bool,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Talk to your agents; the same as `tower` alone
    Chat(super::chat::Chat),
    /// Send one prompt and print the answer
    Ask(Box<Route>),
    /// Show what a turn has changed
    Diff(super::changes::Turn),
    /// Take back what a turn has changed, and keep your later edits
    Undo(super::changes::Undo),
    /// Route prompts, and manage the agents that they go to
    #[command(subcommand)]
    Router(Router),
    /// Have a task done and checked, and then applied to your files
    Run(super::tasks::Run),
    /// Follow, apply, undo and resume tasks
    #[command(subcommand)]
    Task(super::tasks::Command),
    /// Serve an editor on stdio; short for `router start`
    Acp(Start),
    /// Run a built-in agent by itself, on stdio
    #[command(subcommand)]
    Agent(Builtin),
    /// Work with interactive agents in Herdr's panes
    #[command(subcommand)]
    Pane(super::panes::Command),
    /// Show the latest routes, permission decisions and pane actions
    Audit {
        #[arg(long, value_name = "N", default_value = "100")]
        limit: usize,
    },
    /// List, search, read, fork and remove conversations
    #[command(subcommand)]
    Session(Session),
    /// Store and find the notes that this project's agents share
    #[command(subcommand)]
    Memory(super::memory::Command),
    /// Pass work between agents, and follow it
    #[command(subcommand)]
    Handoff(super::handoffs::Command),
    /// List the permission requests that wait, or answer one
    Approve {
        /// Allow this one, once
        id: Option<String>,
        /// Deny it instead
        #[arg(long, requires = "id")]
        deny: bool,
    },
    /// Let a project's own agent settings run, as they are now
    Trust {
        /// [default: the current folder]
        #[arg(value_name = "DIR")]
        folder: Option<PathBuf>,
        /// Take that back
        #[arg(long)]
        revoke: bool,
    },
    /// Serve a page and an API on 127.0.0.1, to watch and approve
    Serve {
        /// 0 takes any free one
        #[arg(long, value_name = "N", default_value = "8427")]
        port: u16,
    },
    /// Make, list and revoke the server's tokens
    #[command(subcommand)]
    Token(super::serve::Command),
    /// Serve the tower's tools to an MCP client, on stdio
    Mcp(Mcp),
    /// Show agents, running turns and waiting questions
    Status {
        /// Keep showing changes, until Ctrl-C
        #[arg(long)]
        watch: bool,
    },
    /// Show the tokens, cost and quota that agents have reported
    Usage {
        /// Only this far back, such as 7d
        #[arg(long, value_name = "TIME", value_parser = parse_duration)]
        since: Option<Duration>,
    },
    /// Check the set-up and every agent, and say what to fix
    Doctor,
    /// Add the tower to an editor's settings
    Setup { editor: Editor },
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the man page, or write all of them into a folder
    Man { folder: Option<PathBuf> },
}

/// SESSION is a name in this project, or the start of an id
#[derive(Subcommand)]
#[command(defer = true)]
pub enum Session {
    /// List this project's sessions, the latest first
    List {
        /// Those of every project, as --json always gives
        #[arg(long, conflicts_with = "cwd")]
        all: bool,
        /// Only those of this folder
        #[arg(long, value_name = "DIR")]
        cwd: Option<PathBuf>,
        /// At most this many [default: 50, and with --json all]
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Find this project's conversations by words of their prompts and answers
    Search {
        #[arg(required = true)]
        words: Vec<String>,
        /// In every project
        #[arg(long)]
        all: bool,
        #[arg(long, value_name = "N", default_value = "20")]
        limit: usize,
    },
    /// Start a new conversation from a copy of one
    Fork {
        /// [default: this project's latest]
        session: Option<String>,
        /// Copy only up to this turn
        #[arg(long, value_name = "N")]
        turn: Option<u32>,
    },
    /// Print a conversation
    Show { session: String },
    /// Watch a live conversation until it is idle, and answer its questions
    Follow {
        session: String,
        /// Print each ACP update as a line of JSON
        #[arg(long)]
        events: bool,
    },
    /// Print a conversation in a format to keep
    Export {
        session: String,
        #[arg(long, value_enum, default_value = "markdown", ignore_case = true)]
        format: Format,
    },
    /// Cancel the running turn; queued prompts go on
    Cancel { session: String },
    /// Cancel everything and stop the agent; the conversation is kept
    Close { session: String },
    /// Remove a conversation for good
    Delete { session: String },
    /// Remove the conversations that have had no prompt for a while
    Prune {
        /// Such as 30d
        #[arg(long, value_name = "TIME", value_parser = parse_duration)]
        older_than: Duration,
        /// Only count them
        #[arg(long)]
        dry_run: bool,
    },
    #[command(hide = true)]
    Host {
        id: String,
        #[arg(long)]
        detached: bool,
    },
    #[command(hide = true)]
    Send { session: String },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    #[value(alias = "md")]
    Markdown,
    Json,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Editor {
    Zed,
    Jetbrains,
    /// Prints snippets for CodeCompanion and avante
    Neovim,
    /// Prints a snippet for agent-shell
    Emacs,
}

#[derive(Subcommand)]
pub enum Builtin {
    /// Says each prompt back
    Echo,
    /// Finds things in the workspace
    Research,
    /// Does each prompt as a checked task
    Run,
    /// A registered TUI agent, through Herdr
    Pane { name: String },
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Router {
    /// Serve an editor as one ACP agent, on stdio
    Start(Start),
    /// Send one prompt and print the answer, as `tower ask` does
    Route(Box<Route>),
    /// List the agents that prompts can go to
    List(List),
    /// Find the agents on this machine, and try each by a handshake
    Discover(Discover),
    /// Add an agent by its command, or install it from the official registry
    Register(Register),
    /// List the models that the agents offer, or one agent
    Models { name: Option<String> },
    /// Remove a registered agent
    Unregister { name: String },
    /// Sign in to an agent
    Login {
        name: String,
        /// Needed when the agent has several; leave it out to see them
        method: Option<String>,
    },
}

#[derive(Args)]
pub struct Start {
    /// The agent that new conversations start with
    #[arg(long, value_name = "NAME")]
    pub target: Option<String>,
    /// Run one agent's sign-in instead; editors add this themselves
    #[arg(long, value_name = "AGENT:METHOD")]
    pub sign_in: Option<String>,
}

#[derive(Args)]
pub struct Mcp {
    /// The client's name in notes and handoffs
    #[arg(long = "as", value_name = "NAME", default_value = "mcp")]
    pub name: String,
    /// The project [default: the current folder]
    #[arg(long, value_name = "DIR")]
    pub cwd: Option<PathBuf>,
    #[arg(long, hide = true)]
    pub via: Option<PathBuf>,
    #[command(flatten)]
    pub permissions: PermissionFlags,
}

#[derive(Args)]
pub struct Route {
    /// The prompt. Stdin is added to it, unless that is a terminal
    pub prompt: Vec<String>,
    /// Leave stdin alone, as in a loop that reads it
    #[arg(long)]
    pub no_stdin: bool,
    /// Queue the prompt in the session, and return at once
    #[arg(long, requires = "earlier")]
    pub no_wait: bool,
    /// Read the prompt from a file
    #[arg(long)]
    pub file: Option<PathBuf>,
    /// Attach a text, image or audio file; may be repeated
    #[arg(long, value_name = "FILE")]
    pub attach: Vec<PathBuf>,
    /// Set one of the agent's options for this prompt; may be repeated
    #[arg(long, value_name = "ID=VALUE", value_parser = variable)]
    pub option: Vec<(String, String)>,
    /// Stop the turn when the agent starts more than N tool calls
    #[arg(long, value_name = "N")]
    pub max_turns: Option<usize>,
    /// Ask each of these agents, which can only read, and show the answers side by side
    #[arg(long, value_name = "A,B", value_delimiter = ',', conflicts_with_all = ["target", "earlier", "model", "events", "explain", "approve_edits", "approve_all"])]
    pub compare: Vec<String>,
    /// Cancel the turn after this long, such as 90s or 10m
    #[arg(long, value_name = "TIME", value_parser = timeout)]
    pub timeout: Option<Duration>,
    /// Show which agent would get the prompt, and why; start nothing
    #[arg(long, conflicts_with = "events")]
    pub explain: bool,
    /// Stream the turn as JSON lines
    #[arg(long, conflicts_with = "json")]
    pub events: bool,
    /// Print the answer and no progress
    #[arg(long, short)]
    pub quiet: bool,
    #[command(flatten)]
    pub conversation: super::chat::Conversation,
}

#[derive(Args)]
pub struct List {
    /// Only agents with this capability
    #[arg(long)]
    pub capability: Option<String>,
}

#[derive(Args)]
pub struct Discover {
    /// Also read the manifests in this folder; may be repeated
    #[arg(long, value_name = "DIR")]
    pub path: Vec<PathBuf>,
    /// Also list what the official registry offers
    #[arg(long)]
    pub remote: bool,
    /// Try even the agents that were ready last time
    #[arg(long)]
    pub refresh: bool,
    #[command(flatten)]
    pub list: List,
}

#[derive(Args)]
pub struct Register {
    pub name: String,
    /// What it is good for: code, debug, test, review, docs, research, search, general, or your own words
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub capabilities: Vec<String>,
    /// Higher wins ties
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub priority: Option<i32>,
    /// Set a variable for the agent; may be repeated
    #[arg(long, value_name = "K=V", value_parser = variable)]
    pub env: Vec<(String, String)>,
    /// Start this kind of TUI in a Herdr pane, for each conversation
    #[arg(long, value_name = "KIND", conflicts_with = "command")]
    pub tui: Option<String>,
    /// Use the agent in this pane of yours; it gets only the prompts that name it
    #[arg(long, value_name = "ID", conflicts_with = "command")]
    pub pane: Option<String>,
    /// The command that starts it as an ACP agent on stdio; without one, NAME is installed
    #[arg(last = true)]
    pub command: Vec<String>,
}

/// A bare number is seconds, as for `timeout(1)`.
pub fn timeout(text: &str) -> Result<Duration, String> {
    parse_duration(text).or_else(|mistake| {
        parse_duration(&format!("{text}s"))
            .ok()
            .filter(|_| text.parse::<f64>().is_ok())
            .ok_or(mistake)
    })
}

fn variable(text: &str) -> Result<(String, String), String> {
    let (name, value) = text
        .split_once('=')
        .filter(|(name, _)| !name.is_empty())
        .ok_or("write it as NAME=VALUE")?;
    Ok((name.into(), value.into()))
}
