//! `tower approve`.

use serde_json::json;

use super::output::{self, Output};
use crate::base::error::Result;
use crate::base::home::Home;
use crate::base::presence;
use crate::base::text::reveal;
use crate::client::approvals::{self, Question};

const SHOWN_ROWS: usize = 40;

pub fn run(home: &Home, id: Option<String>, deny: bool, output: &mut Output) -> Result<()> {
    if let Err(other) = presence::check_releases(home, "and its questions may not show here") {
        output::warn(&other);
    }
    let Some(id) = id else {
        let questions = approvals::list(home);
        return output.result(&questions, || match &questions[..] {
            [] => "No question waits".into(),
            all => {
                all.iter().map(describe).collect::<String>()
                    + "Answer with `tower approve ID`, or `tower approve ID --deny`."
            }
        });
    };
    let question = approvals::answer(home, &id, !deny, "approve")?;
    output.result(&json!({"id": question.id, "allowed": !deny}), || {
        format!("{}: {}", if deny { "Denied" } else { "Allowed once" }, reveal(&question.title))
    })
}

fn describe(question: &Question) -> String {
    let Question { id, origin, agent, cwd, title, command, paths, detail, expires, .. } = question;
    let mut text = format!("{id}  {agent} asks: {}\n", reveal(title));
    let until = if expires.is_empty() {
        String::new()
    } else {
        format!(", until {}", output::local(expires))
    };
    text += &format!("    for {origin} in {}{until}\n", reveal(&cwd.to_string_lossy()));
    let more = detail.lines().nth(SHOWN_ROWS).map(|_| "[--json has the rest]");
    let unnamed = paths.iter().filter(|path| !detail.contains(&format!("=== {path}\n")));
    let facts = command.iter().chain(unnamed).map(String::as_str);
    let rows = detail.lines().map(|row| row.strip_prefix("=== ").unwrap_or(row));
    for row in facts.chain(rows.take(SHOWN_ROWS)).chain(more) {
        text += &format!("    {}\n", reveal(row));
    }
    text + "\n"
}
