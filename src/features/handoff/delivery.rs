//! Delivering events. Each sink has one background process, which ends when nothing is
//! left to try.

use std::collections::HashSet;
use std::time::Duration;

use tokio::time::Instant;

use super::post::Post;
use crate::base::config::Config;
use crate::base::config::handoffs::{Settings, Sink};
use crate::base::error::Result;
use crate::base::files::expand_home;
use crate::base::home::Home;
use crate::base::text::one_line;
use crate::process::{self, Ending, Launch};
use crate::store::records::handoff::Event;
use crate::store::{Delivery, Store};

const PATIENCE: Duration = Duration::from_secs(15);
const LONGEST_WAIT: Duration = Duration::from_secs(300);
const PACE: Duration = Duration::from_millis(100);

pub fn call(home: &Home, sink: &str) -> Result<()> {
    let lock =
        home.running().join(format!("{:08x}.courier", crate::router::routing::hash(&[sink])));
    Post::fill(&lock, &["handoff", "deliver", "--", sink])
}

/// For each handoff, the first of the sink's events that is not delivered. A dead one holds the
/// later ones back, or they would come out of order.
pub fn next_in_line(store: &mut Store, settings: &Settings, sink: &str) -> Result<Vec<i64>> {
    let mut seen = HashSet::new();
    let waiting = store.undelivered(|party| settings.sink_of(party) == Some(sink))?;
    Ok(waiting
        .into_iter()
        .filter(|own| seen.insert(own.handoff) && !own.is_dead)
        .map(|own| own.key)
        .collect())
}

pub async fn deliver(home: &Home, sink: &str) -> Result<()> {
    let (post, mut store) = (Post::inherit()?, Store::open(home)?);
    loop {
        let (settings, version) = (Config::load(home)?.handoffs, store.version()?);
        let line = next_in_line(&mut store, &settings, sink)?;
        let has_work =
            || Ok(!next_in_line(&mut store, &Config::load(home)?.handoffs, sink)?.is_empty());
        if line.is_empty() && !post.stays(has_work)? {
            return Ok(());
        }
        let mut pause = if line.is_empty() { Duration::ZERO } else { LONGEST_WAIT };
        for key in line {
            pause = pause.min(attempt(&mut store, &settings, sink, key).await?);
        }
        // A removed store ends the process, and a new event or a replay ends its wait.
        let until = Instant::now() + pause;
        while Instant::now() < until && store.version()? == version {
            tokio::time::sleep_until(until.min(Instant::now() + PACE)).await;
        }
        if !home.store().exists() {
            return Ok(());
        }
    }
}

/// Returns how long until this handoff has to be looked at again.
async fn attempt(store: &mut Store, settings: &Settings, sink: &str, key: i64) -> Result<Duration> {
    let (entry, now) = (store.outbox_entry(key)?, jiff::Timestamp::now().as_millisecond());
    if entry.due > now {
        return Ok(Duration::from_millis((entry.due - now) as u64));
    } else if !matches!(entry.delivery_state, Delivery::Pending | Delivery::Retrying) {
        return Ok(Duration::ZERO);
    }
    let sent = match &settings.notify[sink] {
        Sink::Url { url, token } => post(url, token.as_deref(), &entry.event),
        Sink::Command { command } => pipe(command, &entry.event).await,
    };
    let backoff =
        settings.retry_after.saturating_mul(1 << entry.attempts.min(20)).min(LONGEST_WAIT);
    let (state, wait) = match sent {
        Ok(()) => (Delivery::Delivered, Duration::ZERO),
        Err(_) if entry.attempts + 1 >= settings.attempts => (Delivery::DeadLetter, Duration::ZERO),
        Err(_) => (Delivery::Retrying, backoff),
    };
    let error = sent.err().map(|cause| one_line(&crate::base::secrets::scrub(&cause), 400));
    store.record_attempt(key, state, wait, error.as_deref()).map(|()| wait)
}

fn post(url: &str, token: Option<&str>, event: &Event) -> Result<(), String> {
    let mut config = crate::base::http::client().max_redirects(0).timeout_global(Some(PATIENCE));
    if crate::base::http::is_local(url) {
        config = config.proxy(None);
    }
    let mut request =
        config.build().new_agent().post(url).header("X-Bridge-Event-ID", &event.event_id);
    if let Some(token) = token {
        request = request.header("Authorization", format!("Bearer {token}"));
    }
    let body = serde_json::json!(event).to_string();
    match request
        .content_type("application/json")
        .send(body)
        .map_err(|cause| cause.to_string())?
        .status()
    {
        status if status.is_success() => Ok(()),
        status => Err(format!("it answered {status}")),
    }
}

/// The shell only opens the event's file as stdin. The command's words are arguments to it.
async fn pipe(command: &[String], event: &Event) -> Result<(), String> {
    let (program, args) = command.split_first().ok_or("`command` is empty")?;
    let lead = ["-c", r#"exec "$@" < "$0""#, "{file}", &expand_home(program).to_string_lossy()]
        .map(String::from);
    let launch = Launch {
        program: "/bin/sh".into(),
        args: [&lead, args].concat(),
        file: Some(format!("{}\n", serde_json::json!(event))),
        env: Default::default(),
        cwd: None,
        ..Launch::default()
    };
    match process::run(&launch, 400, tokio::time::sleep(PATIENCE)).await {
        (Some(Ending::Exited(0)), _) => Ok(()),
        (Some(ending), said) => Err(format!("{program} {ending}: {said}")),
        (None, _) => Err(format!("{program} did not end within {} s", PATIENCE.as_secs())),
    }
}
