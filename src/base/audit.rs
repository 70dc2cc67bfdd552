//! Who did what: routes, permission decisions and pane actions. It holds no text of a prompt.

use std::io::Write;

use serde::{Deserialize, Serialize};

use crate::base::home::Home;
use crate::base::text::one_line;

/// The file before this one is kept too.
const ROTATE_AT: u64 = 2 << 20;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub time: String,
    /// `editor`, `headless` or `pane`, and the process.
    pub actor: String,
    pub action: String,
    pub target: String,
    pub outcome: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
}

impl Record {
    pub fn new(actor: &str, action: &str, target: &str, outcome: &str) -> Self {
        let [actor, action, target, outcome] = [actor, action, target, outcome]
            .map(|text| one_line(&crate::base::secrets::hide(text), 120));
        Self { actor, action, target, outcome, ..Self::default() }
    }
}

/// One write, so that the lines of several towers do not mix. A failure must not stop the work.
pub fn record(home: &Home, record: &Record) {
    let mut line = serde_json::json!(record);
    line["time"] = format!("{:.3}", jiff::Timestamp::now()).into();
    line["actor"] = format!("{} {}", record.actor, std::process::id()).into();
    let file = crate::base::files::open_rotating(&home.audit_file(), ROTATE_AT);
    file.and_then(|mut file| file.write_all(format!("{line}\n").as_bytes())).ok();
}

/// The oldest first.
pub fn read(home: &Home) -> Vec<Record> {
    let texts = [crate::base::files::rotated(&home.audit_file()), home.audit_file()]
        .map(|path| std::fs::read(path).unwrap_or_default());
    texts
        .iter()
        .flat_map(|text| text.split(|byte| *byte == b'\n'))
        .filter_map(|line| serde_json::from_slice(line).ok())
        .collect()
}
