//! Signing in to an agent from a terminal.

use std::io::Write;

use serde_json::{Value, json};

use super::connection::with_host;
use super::probe::{open_session, probe};
use crate::acp::{field, method};
use crate::base::config::Config;
use crate::base::error::{Error, Kind, Result};
use crate::base::home::Home;
use crate::base::text::{one_line, sanitize};
use crate::catalog::{Agent, Profile, Registry};
use crate::host::Services;
use crate::router::ClientKind;
use crate::router::extension::PRINTED;

/// Returns the id of the method that was used.
pub async fn login(home: &Home, name: &str, method: Option<&str>) -> Result<String> {
    let config = Config::load(home)?;
    let registry = Registry::load(home, &config);
    let agent = registry.usable(name)?.clone();
    let name = &agent.name;
    // The agent's own handshake is the only source of the command that a terminal method runs.
    let (probed, mut registry) = with_host(
        home,
        Services::default(),
        config.clone(),
        registry,
        ClientKind::SCRIPT,
        async |host| probe(host, name).await,
    )
    .await;
    let Some(methods) = registry.profile(name).and_then(|profile| profile.auth_methods.clone())
    else {
        return Err(probed.err().unwrap_or_else(|| no_method(name, &[])));
    };
    let chosen = match (method, &methods[..]) {
        (None, [only]) => Some(only),
        _ => methods.iter().find(|own| own["id"].as_str() == method),
    };
    let chosen = chosen.ok_or_else(|| no_method(name, &methods))?;
    let id = chosen["id"].as_str().unwrap_or_default();
    if chosen["type"] == "terminal" {
        if let Some([before, after]) = registry.learn(name, Profile::forgive) {
            after.save(&before, home, name);
        }
        run_in_terminal(&agent, chosen)?;
        return Ok(id.into());
    }

    if let Some(description) = chosen["description"].as_str() {
        writeln!(std::io::stderr(), "{}", one_line(description, 400)).ok();
    }
    let (outcome, _) = with_host(
        home,
        Services::default(),
        config,
        registry,
        ClientKind::SCRIPT,
        async |mut host| {
            host.initialize().await?;
            let params = json!({field::METHOD_ID: format!("{name}:{id}")});
            host.call(method::AUTHENTICATE, params, |method, params| {
                if method == PRINTED {
                    write!(
                        std::io::stderr(),
                        "{}",
                        sanitize(&params.text("text").unwrap_or_default())
                    )
                    .ok();
                }
            })
            .await?;
            // Some agents accept `authenticate` without doing anything.
            open_session(&mut host, name).await
        },
    )
    .await;
    outcome.map(|()| id.into()).map_err(|error| Error { kind: Kind::SignIn, ..error })
}

fn run_in_terminal(agent: &Agent, method: &Value) -> Result<()> {
    let mut command = agent.launch(false)?.command();
    command.args(method["args"].as_array().into_iter().flatten().filter_map(Value::as_str));
    let env = method["env"].as_object().into_iter().flatten();
    command.envs(env.filter_map(|(name, value)| Some((name, value.as_str()?))));
    // It replaces the tower, so it has the terminal, gives the exit status, and cannot outlive us.
    let cause = std::os::unix::process::CommandExt::exec(&mut command);
    Err(Error::new(
        Kind::StartFailed,
        format!("{} could not be started: {cause}", agent.name),
        "install it again",
    ))
}

fn no_method(name: &str, methods: &[Value]) -> Error {
    let describe = |method: &Value| {
        let [id, title] =
            ["id", "name"].map(|key| one_line(method[key].as_str().unwrap_or_default(), 80));
        format!("{id} ({title})")
    };
    match methods.iter().map(describe).collect::<Vec<_>>().join(", ") {
        listed if listed.is_empty() => Error::usage(
            format!("{name} offers no sign-in over ACP"),
            "sign in with the agent's own command, or set its API key",
        ),
        listed => Error::usage(
            format!("{name} signs in by one of: {listed}"),
            format!("run `tower router login {name} METHOD`"),
        ),
    }
}
