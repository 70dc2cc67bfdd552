//! A permission request as rows: the exact command, or the change as hunks.

use super::rows::{ACCENT, BAD, BOLD, DIM, GOOD, NOTICE, PLAIN, Row};
use crate::base::text::reveal;
use crate::router::extension::Question;

/// Nothing is cut or left out, and the terminal wraps what is too wide.
pub fn rows(question: &Question, width: usize) -> Vec<Row> {
    let Question { agent, origin, kind, title, command, paths, detail, .. } = question;
    let asker = if origin.is_empty() { agent.clone() } else { format!("For {origin}, {agent}") };
    let headline = match (&**kind, command) {
        _ if origin == Question::FAILED_TURN => reveal(title),
        ("execute", Some(_)) => format!("{asker} asks to run this command"),
        ("edit", _) if detail.starts_with("=== ") => format!("{asker} asks to make this change"),
        ("" | "other", _) => format!("{asker} asks: {}", reveal(title)),
        _ => format!("{asker} asks to {}: {}", reveal(kind), reveal(title)),
    };
    let mut rows = Row::of(BOLD, &headline).behind(Row::of(NOTICE, "? "), width);
    let exactly = |style, line: &str| {
        Row::of(
            style,
            &format!("  {}", line.split('\t').map(reveal).collect::<Vec<_>>().join("\t")),
        )
    };
    rows.extend(
        command.iter().flat_map(|command| command.split('\n')).map(|line| exactly(PLAIN, line)),
    );
    let unnamed =
        paths.iter().filter(|path| !detail.contains(&format!("=== {path}\n")) && *path != title);
    rows.extend(unnamed.map(|path| exactly(DIM, path)));
    match detail.starts_with("=== ") {
        true => {
            rows.extend(detail.split_terminator('\n').map(|line| match line.strip_prefix("=== ") {
                Some(path) => exactly(BOLD, &near(path)),
                None => exactly(style_in_a_diff(line), line.strip_suffix('\r').unwrap_or(line)),
            }))
        }
        false => rows.extend((!["", "{}"].contains(&&**detail)).then(|| exactly(DIM, detail))),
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
    let mut is_in_hunk = false;
    let row = |line: &str| {
        is_in_hunk = line.starts_with("@@") || (is_in_hunk && !line.starts_with("diff "));
        match line.strip_prefix("diff --git ") {
            _ if is_in_hunk => Some(Row::of(style_in_a_diff(line), line)),
            Some(names) => Some(Row::of(
                BOLD,
                &names.get(names.len() / 2 + 1..).unwrap_or(names).replacen("b/", "", 1),
            )),
            None => ["new ", "deleted ", "old ", "GIT binary", "Files "]
                .iter()
                .any(|start| line.starts_with(start))
                .then(|| Row::of(DIM, line)),
        }
    };
    patch.lines().filter_map(row).collect()
}
