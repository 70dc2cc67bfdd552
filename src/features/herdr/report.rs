//! Inside a Herdr pane, the tower shows its own state there like any agent.

use std::sync::mpsc;
use std::time::Duration;

use serde_json::json;

use super::socket::Herdr;
use crate::host::ActivityDisplay;
use crate::router::Activity;

const NAME: &str = "tower";
/// Herdr that is slow must not hold up the exit.
const TIME_TO_RELEASE: Duration = Duration::from_secs(1);

pub struct Reporter {
    last: Option<Activity>,
    changes: Option<mpsc::Sender<Activity>>,
    ended: mpsc::Receiver<()>,
}

impl Reporter {
    pub fn in_this_pane() -> Option<Box<dyn ActivityDisplay>> {
        let pane = std::env::var("HERDR_PANE_ID")
            .ok()
            .filter(|_| std::env::var_os("HERDR_ENV").is_some())?;
        let ((changes, states), (end, ended)) = (mpsc::channel(), mpsc::channel::<()>());
        std::thread::spawn(move || {
            report(&pane, &states);
            drop(end);
        });
        Some(Box::new(Self { last: None, changes: Some(changes), ended }))
    }
}

impl ActivityDisplay for Reporter {
    fn set(&mut self, activity: Activity) {
        if self.last.replace(activity) != Some(activity) {
            self.changes.as_ref().map(|changes| changes.send(activity));
        }
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        self.changes = None;
        self.ended.recv_timeout(TIME_TO_RELEASE).ok();
    }
}

fn report(pane: &str, states: &mpsc::Receiver<Activity>) -> Option<()> {
    let herdr = Herdr::connect().ok()?;
    // The tower may be a command of the agent whose pane this is.
    herdr
        .pane(pane)
        .ok()
        .filter(|pane| pane.info.agent.as_deref().is_none_or(|agent| agent == NAME))?;
    let tell = |method: &str, state: Option<Activity>| {
        // Herdr drops a report whose number is not above the last from that source.
        let seq = jiff::Timestamp::now().as_microsecond();
        let mut params =
            json!({"pane_id": pane, "source": "custom:tower", "agent": NAME, "seq": seq});
        state.inspect(|state| params["state"] = json!(state));
        herdr.change(method, params).ok();
    };
    for state in states {
        tell("pane.report_agent", Some(states.try_iter().last().unwrap_or(state)));
    }
    tell("pane.release_agent", None);
    Some(())
}
