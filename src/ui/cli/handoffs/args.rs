//! The arguments of `tower handoff`. Their comments are the `--help` text.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};

use crate::features::handoff::Status;
use crate::ui::cli::args::timeout;
use crate::ui::cli::outbox;
use crate::ui::cli::permissions::PermissionFlags;

/// ID is a handoff's id, or the start of it
#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Record a handoff, and start its recipient if that is a registered agent
    Create(Box<Create>),
    /// List this project's handoffs, the latest first
    List {
        /// Those of every project, as --json always gives
        #[arg(long)]
        all: bool,
        /// Only those to this party
        #[arg(long, visible_alias = "to", value_name = "AGENT")]
        inbox: Option<String>,
        /// Only those from this party
        #[arg(long, visible_alias = "from", value_name = "AGENT")]
        outbox: Option<String>,
        /// Both of the above
        #[arg(long = "as", value_name = "AGENT", conflicts_with_all = ["inbox", "outbox"])]
        party: Option<String>,
        /// [default: all]
        #[arg(long, value_name = "A,B", value_enum, value_delimiter = ',', ignore_case = true)]
        status: Vec<Status>,
        /// Only those with work left
        #[arg(long, conflicts_with = "status")]
        active: bool,
        /// At most this many [default: 50, and with --json all]
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Print a handoff and its history
    Show {
        id: String,
        /// Fail unless this is one of its parties
        #[arg(long = "as", value_name = "AGENT")]
        party: Option<String>,
    },
    /// Say that the recipient has it
    Ack(Move),
    /// Say that the recipient works on it
    Start(Move),
    /// Say why the recipient cannot go on
    Block(Move),
    /// End it with an outcome
    Close(Move),
    /// Take it back, with a reason; a running agent is stopped
    Cancel(Move),
    /// Put a closed or cancelled one away
    Archive(Move),
    /// Have the recipient's agent carry out an open or a blocked one
    Run {
        id: String,
        #[command(flatten)]
        permissions: PermissionFlags,
    },
    /// Wait until it is blocked or has ended; only a closed one exits 0
    Wait {
        id: String,
        #[arg(long, value_name = "TIME", value_parser = timeout)]
        timeout: Option<Duration>,
    },
    /// List, send and replay the events that are not delivered
    Outbox(outbox::Outbox),
    /// Find those that nobody attends to, and remind of each once
    Patrol(outbox::Patrol),
    #[command(hide = true)]
    Work { id: String, run: u32 },
    #[command(hide = true)]
    Deliver { sink: String },
}

#[derive(Args)]
pub struct Create {
    #[arg(long, value_name = "AGENT")]
    pub from: String,
    #[arg(long, value_name = "AGENT")]
    pub to: String,
    #[arg(long, allow_hyphen_values = true)]
    pub subject: String,
    /// What is to be done; `-` is stdin
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub action: String,
    /// What the recipient needs to know; `-` is stdin
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub context: Option<String>,
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub constraints: Option<String>,
    /// low, medium, high or urgent
    #[arg(long)]
    pub priority: Option<String>,
    #[arg(long, value_name = "WORD")]
    pub issue_type: Option<String>,
    /// A date or a time, such as 2027-03-01 or 2027-03-01T17:00
    #[arg(long, value_name = "WHEN")]
    pub due: Option<String>,
    /// A file that it is about; may be repeated
    #[arg(long)]
    pub path: Vec<String>,
    #[arg(long, value_name = "ID")]
    pub correlation_id: Option<String>,
    /// A repeat with the same key gives the first record
    #[arg(long, value_name = "KEY")]
    pub idempotency_key: Option<String>,
    /// Start no agent
    #[arg(long)]
    pub record_only: bool,
    /// The folder to work in [default: the current one]
    #[arg(long, value_name = "DIR")]
    pub cwd: Option<PathBuf>,
    #[command(flatten)]
    pub permissions: PermissionFlags,
}

#[derive(Args)]
pub struct Move {
    pub id: String,
    /// Fail unless this party may make the move [default: the party that may]
    #[arg(long = "as", value_name = "AGENT")]
    pub actor: Option<String>,
    /// The outcome when closing, and otherwise the reason or a word on progress; `-` is stdin
    #[arg(long, visible_alias = "reason", value_name = "TEXT", allow_hyphen_values = true)]
    pub outcome: Option<String>,
    /// Fail if it has changed since this revision
    #[arg(long, value_name = "N")]
    pub revision: Option<u32>,
}
