//! The command line.

mod agents;
mod approve;
mod args;
mod changes;
mod chat;
mod compare;
mod doctor;
mod export;
mod front;
mod handoffs;
mod listing;
mod manual;
mod memory;
mod outbox;
mod output;
mod panes;
mod permissions;
mod route;
mod serve;
mod sessions;
mod setup;
mod status;
mod tasks;
mod usage;

use std::process::ExitCode;

use self::args::{Builtin, Command, Mcp, Router, Start};
use self::output::Output;
use crate::base::config::{AUTO, Config};
use crate::base::error::{Error, Kind, Result};
use crate::base::home::Home;
use crate::base::logging;
use crate::base::runtime::block_on;
use crate::base::signals::StopSignals;
use crate::base::stdio::Stdio;
use crate::catalog::Registry;
use crate::client;
use crate::features::herdr::Reporter;
use crate::features::mcp;
use crate::host;
use crate::process::{filter, keeper};
use crate::router::{self, Caller, ClientKind, Lifetime};

/// The whole of the `tower` program.
pub fn main() -> ExitCode {
    let name = std::path::PathBuf::from(std::env::args_os().next().unwrap_or_default());
    if name.ends_with(filter::NAME) {
        return filter::run().unwrap_or_else(|cause| {
            eprintln!("{cause}");
            ExitCode::FAILURE
        });
    } else if name.ends_with(crate::base::changes::WATCHDOG) {
        let folder = std::env::args_os().nth(1).unwrap_or_default();
        return crate::base::changes::watch(folder.as_ref())
            .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    } else if name.ends_with(keeper::NAME) {
        return if matches!(block_on(keeper::run()), Ok(Ok(()))) {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        };
    }
    let cli = match front::parse() {
        Ok(cli) => cli,
        Err(mistake) => return output::bad_usage(&mistake),
    };
    let mut output = Output::new(cli.json);
    let outcome = block_on(run(cli.command, &mut output)).flatten();
    output.conclude(outcome)
}

async fn run(command: Command, output: &mut Output) -> Result<()> {
    match command {
        Command::Agent(Builtin::Echo) => crate::agents::echo::serve().await.map_err(unserved),
        Command::Agent(Builtin::Research) => {
            crate::agents::research::serve().await.map_err(unserved)
        }
        Command::Agent(Builtin::Pane { name }) => {
            crate::agents::pane::serve(&home()?, &name).await?.map_err(unserved)
        }
        Command::Agent(Builtin::Run) => crate::agents::run::serve(&home()?).await.map_err(unserved),
        Command::Run(run) => tasks::run(&home()?, run, output).await,
        Command::Task(command) => tasks::manage(&home()?, command, output).await,
        Command::Pane(command) => panes::run(command, output).await,
        Command::Audit { limit } => panes::audit(&home()?, limit, output),
        Command::Session(command) => sessions::run(&home()?, command, output).await,
        Command::Status { watch } => status::run(&home()?, watch, output).await,
        Command::Memory(command) => memory::run(&home()?, command, output),
        Command::Handoff(command) => handoffs::run(&home()?, command, output).await,
        Command::Approve { id, deny } => approve::run(&home()?, id, deny, output),
        Command::Trust { folder, revoke } => permissions::trust(&home()?, folder, revoke, output),
        Command::Mcp(Mcp { via: Some(socket), .. }) => mcp::relay::relay(&socket),
        Command::Mcp(mcp) => serve_tools(&home()?, mcp).await,
        Command::Serve { port } => serve::serve(&home()?, port, output).await,
        Command::Token(command) => serve::tokens(&home()?, command, output),
        Command::Usage { since } => usage::usage(&home()?, since, output),
        Command::Router(Router::Models { name }) => usage::models(&home()?, name, output).await,
        Command::Doctor => doctor::run(&home()?, output).await,
        Command::Setup { editor } => setup::run(editor, output),
        Command::Completions { shell } => manual::completions(shell, output),
        Command::Man { folder } => manual::man(folder, output),
        Command::Acp(start) | Command::Router(Router::Start(start)) => {
            serve_editor(&home()?, start).await.inspect_err(logging::failed_start)
        }
        Command::Chat(options) => chat::run(&home()?, options).await,
        Command::Diff(turn) => changes::diff(&home()?, &turn, output),
        Command::Undo(undo) => changes::undo(&home()?, &undo, output).await,
        Command::Ask(route) | Command::Router(Router::Route(route)) => {
            route::run(&home()?, *route, output).await
        }
        Command::Router(Router::List(list)) => listing::list(&home()?, &list, output),
        Command::Router(Router::Discover(discover)) => {
            listing::discover(&home()?, &discover, output).await
        }
        Command::Router(Router::Register(register)) => {
            agents::register(&home()?, register, output).await
        }
        Command::Router(Router::Unregister { name }) => agents::unregister(&home()?, &name, output),
        Command::Router(Router::Login { name, method }) => {
            agents::login(&home()?, &name, method.as_deref(), output).await
        }
    }
}

fn unserved(cause: agent_client_protocol::Error) -> Error {
    Error::new(Kind::Failed, cause.to_string(), "connect an ACP client to it")
}

fn home() -> Result<Home> {
    Home::locate().inspect(logging::start)
}

async fn serve_tools(home: &Home, mcp: Mcp) -> Result<()> {
    let cwd = crate::catalog::project::working_folder(mcp.cwd)?;
    let caller = Caller {
        agent: crate::features::handoff::name(&mcp.name)?,
        session: uuid::Uuid::new_v4().to_string(),
        permissions: mcp.permissions.for_folder(cwd.clone())?,
        cwd,
        may_ask: true,
        is_attended: Config::load(home).is_ok_and(|own| own.approval_wait.is_some()),
        is_confined: false,
        depth: 0,
        turn: 0,
    };
    mcp::serve_alone(home, caller).await;
    Ok(())
}

async fn serve_editor(home: &Home, start: Start) -> Result<()> {
    if let Some(id) = start.sign_in {
        let (name, method) =
            id.split_once(':').map_or((&*id, None), |(name, method)| (name, Some(method)));
        return client::login::login(home, name, method).await.map(drop);
    }
    let mut services = mcp::services(home);
    services.prepare_for_a_turn(home);
    let config = Config::load(home)?;
    let registry = Registry::load(home, &config);
    for (_, problem) in &registry.problems {
        output::warn(problem);
    }
    let target = start.target.filter(|name| name != AUTO);
    let target =
        target.map(|name| registry.reachable(&name).map(|agent| agent.name.clone())).transpose()?;
    let mut signals = StopSignals::new()?;
    let mut stdio = Stdio::open().map_err(|cause| Error::system("use stdin and stdout", cause))?;
    let router = router::Router::new(config, registry, Lifetime::Foreground);
    services.display = Reporter::in_this_pane();
    let editor =
        (ClientKind::Editor { target }, tokio::io::join(&mut stdio.input, &mut stdio.output));
    host::serve(router, home, services, editor, signals.next_by_name()).await;
    Ok(())
}
