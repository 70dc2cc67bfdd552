//! Taking a turn's answer off the screen, for a TUI whose record does not have the turn.
//!
//! It counts only behind the prompt's own echo, and no row of it is left out for how it looks.

use super::reader::{Reader, View, ending, essence, unframed};

/// The end of a prompt is looked for over this many rows.
const WORDY_ROWS: usize = 48;

#[derive(Debug, Default, PartialEq)]
pub struct Answer {
    pub text: String,
    pub error: Option<String>,
    /// The TUI says that the turn was interrupted.
    pub stopped: bool,
    /// What looks like another prompt follows it.
    pub is_overtaken: bool,
}

impl Answer {
    /// A slash command may leave no echo, so all that the screen has gained is its output.
    pub fn of_command(view: &View, before: &View) -> Self {
        let known = rows(before);
        let is_new = |row: &&str| !essence(row).is_empty() && !known.contains(row);
        Self {
            text: Vec::from_iter(rows(view).into_iter().filter(is_new)).join("\n"),
            ..Self::default()
        }
    }

    pub fn has_begun(&self) -> bool {
        *self != Self::default()
    }
}

fn rows(view: &View) -> Vec<&str> {
    view.text[..view.above].lines().collect()
}

impl Reader {
    /// The last row of each echo of the prompt.
    fn echoes(&self, rows: &[&str], prompt: &str) -> Vec<usize> {
        let tail = ending(prompt);
        let is_marked = |row: &&&str| self.echo.is_in(row) || self.answer.is_in(row);
        let is_end = |at: &usize| {
            let said = || essence(&rows[at.saturating_sub(WORDY_ROWS)..=*at].concat());
            let ends_with_it = match tail.is_empty() {
                true => rows[*at].ends_with(prompt.trim()),
                false => !essence(rows[*at]).is_empty() && said().ends_with(&tail),
            };
            // An answer may repeat the prompt's last words.
            ends_with_it
                && rows[..=*at].iter().rfind(is_marked).is_none_or(|row| self.echo.is_in(row))
        };
        (0..rows.len()).filter(is_end).collect()
    }

    /// `None` without an echo that is this turn's. One that the screen had `before` is an earlier
    /// turn's, unless the agent `has_worked` since and may have scrolled that away.
    pub fn answer(
        &self,
        view: &View,
        before: &View,
        prompt: &str,
        has_worked: bool,
    ) -> Option<Answer> {
        let (earlier, rows) = (self.echoes(&rows(before), prompt).len(), rows(view));
        let echoes = self.echoes(&rows, prompt);
        let is_scrolled = has_worked && !view.text.starts_with(&before.text[..before.above]);
        let rows = &rows[echoes.get(earlier).or(echoes.last().filter(|_| is_scrolled))? + 1..];

        let turn = rows.join("\n").trim_end().to_owned();
        let stopped = self.stopped.is_in(&turn);
        let error =
            self.error.captures(&turn).filter(|_| !stopped).and_then(|all| all.name("error"));
        let error = error.map(|error| unframed(error.as_str()).replace('\n', " "));

        // What is left of the echo's own frame has no words.
        let start = rows.iter().position(|row| self.answer.is_in(row) || !essence(row).is_empty());
        let rows = &rows[start.unwrap_or(rows.len())..];
        let lacks_start =
            rows.first().is_some_and(|row| start == Some(0) || !self.answer.is_in(row));
        let is_pinned = lacks_start && self.tui.screen.as_ref().is_some_and(|own| own.pins_echo);
        if is_pinned && !stopped && error.is_none() {
            return None;
        }
        let end = rows.iter().position(|row| self.echo.is_in(row));
        let indent = " ".repeat(self.tui.screen.as_ref().map_or(0, |screen| screen.indent));
        let bare = rows[..end.unwrap_or(rows.len())]
            .iter()
            .map(|row| self.answer.strip(row).or(row.strip_prefix(&indent)).unwrap_or(row));
        let text = Vec::from_iter(bare).join("\n").trim_matches('\n').to_owned();
        Some(Answer { text, error, stopped, is_overtaken: end.is_some() })
    }
}
