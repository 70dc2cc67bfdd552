//! A permission request as rows: the exact command, or the change as hunks.

use super::content::Change;
use super::rows::{ACCENT, BAD, BOLD, DIM, GOOD, NOTICE, PLAIN, Row};
use crate::base::text::reveal;
use crate::router::extension::Question;

pub fn headline(question: &Question) -> String {
    let Question { agent, origin, kind, title, command, detail, .. } = question;
    let asker = if origin.is_empty() { agent.clone() } else { format!("For {origin}, {agent}") };
    match (&**kind, command) {
        _ if origin == Question::FAILED_TURN => reveal(title),
        ("execute", Some(_)) => format!("{asker} asks to run this command"),
        ("edit", _) if detail.starts_with("=== ") => format!("{asker} asks to make this change"),
        ("" | "other", _) => format!("{asker} asks: {}", reveal(title)),
        _ => format!("{asker} asks to {}: {}", reveal(kind), reveal(title)),
    }
}

/// Nothing is cut or left out, and the terminal wraps what is too wide.
pub fn rows(question: &Question, width: usize) -> Vec<Row> {
    let Question { title, command, folder, cwd, paths, detail, .. } = question;
    let mut rows = Row::of(BOLD, &headline(question)).behind(Row::of(NOTICE, "? "), width);
    let exactly = |style, line: &str| {
        Row::of(
            style,
            &format!("  {}", line.split('\t').map(reveal).collect::<Vec<_>>().join("\t")),
        )
    };
    rows.extend(
        command.iter().flat_map(|command| command.split('\n')).map(|line| exactly(PLAIN, line)),
    );
    let elsewhere = folder.iter().filter(|folder| cwd != std::path::Path::new(folder));
    rows.extend(elsewhere.map(|folder| exactly(DIM, &format!("in {folder}"))));
    let unnamed =
        paths.iter().filter(|path| !detail.contains(&format!("=== {path}\n")) && *path != title);
    rows.extend(unnamed.map(|path| exactly(DIM, path)));
    let changes = Change::in_question(detail);
    if changes.is_empty() {
        rows.extend(detail.lines().filter(|_| detail != "{}").map(|line| exactly(DIM, line)));
    }
    for Change { path, hunks } in changes {
        rows.push(exactly(BOLD, &near(&path)));
        rows.extend(hunks.lines().map(|line| exactly(style_in_a_diff(line), line)));
    }
    rows
}

/// A text with the working folder left out of its paths.
pub fn near(text: &str) -> String {
    match std::env::current_dir().ok().filter(|folder| folder.parent().is_some()) {
        Some(folder) => text.replace(&format!("{}/", folder.display()), ""),
        None => text.into(),
    }
}

fn style_in_a_diff(line: &str) -> anstyle::Style {
    match line.as_bytes().first() {
        Some(b'+') => GOOD,
        Some(b'-') => BAD,
        Some(b'@') => ACCENT,
        _ => PLAIN,
    }
}

/// A patch in git's form, with each file under its name alone.
pub fn patch_rows(patch: &str) -> Vec<Row> {
    let mut rows = Vec::new();
    for Change { path, hunks } in Change::in_patch(patch) {
        rows.push(Row::of(BOLD, &path));
        let is_fact = |line: &str| line.starts_with(char::is_alphabetic);
        let style = |line| if is_fact(line) { DIM } else { style_in_a_diff(line) };
        rows.extend(hunks.lines().map(|line| Row::of(style(line), line)));
    }
    rows
}
