//! Taking a turn's answer out of what a TUI has drawn.

use super::reader::{Reader, View, ending, essence};

/// The end of a prompt is looked for over this many rows.
const WORDY_ROWS: usize = 48;

#[derive(Debug, Default, PartialEq)]
pub struct Answer {
    pub text: String,
    pub error: Option<String>,
    /// The TUI says that the turn was interrupted.
    pub stopped: bool,
    /// The turn's start is among the rows, so nothing is missing.
    pub is_whole: bool,
    /// The TUI has drawn something after the prompt.
    pub has_begun: bool,
}

impl Reader {
    /// The conversation's rows on one screen.
    pub fn page(&self, view: &View) -> Vec<String> {
        let mut rows =
            view.text[..view.above].lines().take_while(|row| !self.scrolled.is_in(row)).peekable();
        // Codex and Claude pin the prompt to the top row while its answer scrolls beneath.
        rows.next_if(|row| self.scrolled.0.is_some() && self.echo.is_in(row));
        rows.map(String::from).collect()
    }

    pub fn has_echo(&self, view: &View, prompt: &str) -> bool {
        let last = view.text[..view.above].lines().rev().find_map(|row| self.echo.strip(row));
        last.is_some_and(|said| said.split_whitespace().next() == prompt.split_whitespace().next())
    }

    pub fn answer(&self, rows: &[String], prompt: &str) -> Answer {
        let rows: Vec<&str> = rows.iter().map(String::as_str).collect();
        let tail = ending(prompt);
        if !self.knows_screens() {
            let echo = rows.iter().position(|row| {
                !tail.is_empty()
                    && essence(row)
                        .ends_with(&tail[tail.floor_char_boundary(tail.len().saturating_sub(8))..])
            });
            let echo = rows.iter().rposition(|row| echo.is_some_and(|echo| *row == rows[echo]));
            let text = rows[echo.map_or(0, |at| at + 1)..].join("\n").trim_matches('\n').to_owned();
            return Answer {
                has_begun: !text.is_empty(),
                text,
                is_whole: echo.is_some(),
                ..Answer::default()
            };
        }

        let echoes = || (0..rows.len()).rev().filter(|at| self.echo.is_in(rows[*at]));
        let ends_ours = |at: &usize| {
            let said = essence(&rows[at.saturating_sub(WORDY_ROWS)..=*at].concat());
            self.pasted.is_in(rows[*at])
                || (said.ends_with(&tail) && !essence(rows[*at]).is_empty())
        };
        // Where tools are drawn like prompts, only the words tell them apart.
        let last = echoes().next();
        let own = if last.is_some_and(|last| self.other.is_in(rows[last])) {
            echoes().find(ends_ours)
        } else {
            last
        };
        let start = own.or(last);
        let rows = &rows[start.map_or(0, |at| at + 1)..];
        let first_mark = rows.iter().position(|row| self.answer.is_in(row));
        let ends_the_echo = !tail.is_empty()
            && first_mark.is_some_and(|at| essence(&rows[..at].concat()).ends_with(&tail));
        let is_whole = own.is_some() || ends_the_echo;

        let indent = " ".repeat(self.tui.screen.as_ref().map_or(0, |screen| screen.indent));
        let (mut parts, mut is_answer) = (Vec::new(), start.is_none() && !ends_the_echo);
        let mut has_begun = false;
        for row in rows {
            if self.other.is_in(row) {
                is_answer = false;
            } else if let Some(text) = self.answer.strip(row) {
                if !is_answer && parts.last().is_some_and(|last: &&str| !last.is_empty()) {
                    parts.push("");
                }
                (is_answer, has_begun) = (true, true);
                parts.push(text);
            } else if is_answer {
                parts.push(row.strip_prefix(&indent).unwrap_or(row.trim_start()));
            }
        }
        let turn = rows.join("\n").trim_end().to_owned();
        let stopped = self.stopped.is_in(&turn);
        let error =
            self.error.captures(&turn).filter(|_| !stopped).and_then(|found| found.name("error"));
        let error = error.map(|error| super::reader::unframed(error.as_str()).replace('\n', " "));
        let text = parts.join("\n").trim_matches('\n').to_owned();
        Answer {
            has_begun: has_begun || stopped || error.is_some(),
            text,
            error,
            stopped,
            is_whole,
        }
    }
}
