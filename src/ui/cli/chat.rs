//! `tower chat`, and the options that it shares with `tower ask`.

use std::path::{Path, PathBuf};

use clap::Args;

use super::permissions::PermissionFlags;
use crate::base::config::{AUTO, Config};
use crate::base::error::{Error, Kind, Result};
use crate::base::home::Home;
use crate::base::permissions::Policy;
use crate::base::presence;
use crate::catalog::Level;
use crate::catalog::project::working_folder;
use crate::client::{self, Asks, Job, Style};
use crate::store::{Listed, Store};
use crate::ui::chat;

#[derive(Args)]
pub struct Conversation {
    /// The agent to use
    #[arg(long, value_name = "NAME")]
    pub target: Option<String>,
    /// Go on with this project's latest conversation
    #[arg(short = 'c', long = "continue", group = "earlier")]
    pub continues: bool,
    /// Start or continue the conversation of this name in this project, or of this id
    #[arg(long, value_name = "NAME|ID", group = "earlier", value_parser = client::named::session_name)]
    pub session: Option<String>,
    /// The folder to work in [default: the current one]
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// One of the models that the agent offers
    #[arg(long, value_name = "ID")]
    model: Option<String>,
    /// Instead of a permission flag: plan, ask, edit or full
    #[arg(long, conflicts_with = super::permissions::ONE_OF)]
    mode: Option<Level>,
    /// Give the agent the MCP servers of this JSON file
    #[arg(long, value_name = "FILE")]
    mcp_config: Option<PathBuf>,
    /// Give the agent these instructions along with the prompt
    #[arg(long, value_name = "TEXT", visible_alias = "append-system-prompt")]
    pub instructions: Option<String>,
    /// With every agent at its limit, wait for the first to return
    #[arg(long)]
    wait_for_reset: bool,
    /// Send no notes along
    #[arg(long)]
    no_memory: bool,
    #[command(flatten)]
    permissions: PermissionFlags,
}

#[derive(Args)]
pub struct Chat {
    /// The first prompt
    prompt: Vec<String>,
    #[command(flatten)]
    conversation: Conversation,
}

impl Conversation {
    /// With no prompt yet, and nobody to ask.
    pub fn job(&self, default_mode: Option<Level>, style: Style) -> Result<Job> {
        let mode = self.mode.or(default_mode.filter(|_| self.permissions.policy().is_none()));
        let mut permissions = self.permissions.for_folder(working_folder(self.cwd.clone())?)?;
        permissions.policy = mode.map_or(permissions.policy, Policy::for_mode);
        Ok(Job {
            target: self.target.clone().filter(|name| name != AUTO),
            model: self.model.clone(),
            no_memory: self.no_memory,
            waits_for_reset: self.wait_for_reset,
            plans: mode == Some(Level::Plan),
            servers: self
                .mcp_config
                .as_deref()
                .map(client::servers::read)
                .transpose()?
                .unwrap_or_default(),
            witness: Some(crate::features::turns::witness),
            style,
            ..Job::new(permissions, "", Asks::Nobody)
        })
    }

    /// The stored session that is meant, if any. A name that is new makes one.
    pub fn earlier(&self, home: &Home, cwd: &Path) -> Result<Option<Listed>> {
        match &self.session {
            Some(name) => {
                let mut session =
                    Store::open(home)?.named(&crate::base::repository::root(cwd), name, cwd)?;
                // A commit's id is a good name, so this cannot be refused.
                let looks_like_id = name.len() >= 6 && name.chars().all(|c| c.is_ascii_hexdigit());
                if looks_like_id
                    && session.name.as_ref() == Some(name)
                    && session.summary.turns == 0
                {
                    super::output::remark(&format!(
                        "no session has the id {name}, so a new one gets that name"
                    ));
                }
                if !Path::new(&session.cwd).is_dir() {
                    move_here(home, &mut session, cwd)?;
                }
                Ok(Some(session))
            }
            None => self
                .continues
                .then(|| crate::features::conversations::latest(&mut Store::open(home)?, cwd))
                .transpose(),
        }
    }
}

/// For a session whose folder was renamed or deleted.
fn move_here(home: &Home, session: &mut Listed, cwd: &Path) -> Result<()> {
    let gone = format!("this session's folder {} is gone", session.cwd);
    if session.owner.as_ref().is_some_and(|owner| presence::lives(home, owner)) {
        let hint = format!("run `tower session close {}`, and it goes on here", session.id);
        return Err(Error::new(Kind::NotFound, gone, hint));
    }
    session.cwd = cwd.to_string_lossy().into();
    super::output::remark(&format!("{gone}, so it goes on in {}", session.cwd));
    Ok(())
}

pub async fn run(home: &Home, Chat { prompt, conversation }: Chat) -> Result<()> {
    if !chat::is_possible() {
        return Err(Error::usage(
            "a conversation needs a terminal",
            "send one prompt with `tower ask PROMPT`",
        ));
    }
    let job = conversation.job(Config::load(home)?.default_mode, Style::Rich)?;
    let start = chat::Start {
        mode: chat::mode_of(&job),
        earlier: conversation.earlier(home, &job.permissions.folder)?,
        job: Job { asks: Asks::Person("a prompt in a terminal".into()), ..job },
        prompt: (!prompt.is_empty()).then(|| prompt.join(" ")),
        instructions: conversation.instructions,
    };
    chat::run(home, start).await
}
