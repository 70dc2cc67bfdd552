//! The text that is being typed: several lines, with a history.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use tui_input::{Input, InputRequest};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::base::text::sanitize;
use crate::ui::transcript::rows::{ACCENT, PLAIN, Row};

#[derive(Default)]
pub struct Editor {
    input: Input,
    pub history: Vec<String>,
    /// The entry that is shown, and what was being typed before.
    browsing: Option<(usize, String)>,
}

impl Editor {
    pub fn text(&self) -> &str {
        self.input.value()
    }

    /// The text ahead of the cursor, and behind it.
    pub fn halves(&self) -> (&str, &str) {
        let text = self.text();
        text.split_at(text.char_indices().nth(self.input.cursor()).map_or(text.len(), |(at, _)| at))
    }

    pub fn set(&mut self, ahead: &str, behind: &str) {
        self.input = Input::new([ahead, behind].concat()).with_cursor(ahead.chars().count());
    }

    /// Takes the last `replaced` bytes ahead of the cursor out first.
    pub fn insert(&mut self, replaced: usize, text: &str) {
        let (ahead, behind) = self.halves();
        let text = sanitize(&text.replace("\r\n", "\n").replace('\r', "\n"));
        let (ahead, behind) =
            ([&ahead[..ahead.len() - replaced], &text].concat(), behind.to_owned());
        self.set(&ahead, &behind);
    }

    /// On lines of its own, ahead of what is being typed.
    pub fn put_above(&mut self, text: &str) {
        let (ahead, behind) = self.halves();
        let gap = if text.is_empty() || self.text().is_empty() { "" } else { "\n" };
        let (ahead, behind) = ([text, gap, ahead].concat(), behind.to_owned());
        self.set(&ahead, &behind);
    }

    pub fn submit(&mut self) -> String {
        let text = self.input.value_and_reset();
        self.browsing = None;
        if !text.trim().is_empty() && self.history.last() != Some(&text) {
            self.history.push(text.clone());
        }
        text
    }

    pub fn press(&mut self, key: KeyEvent) {
        use InputRequest::*;
        let [control, alt] =
            [KeyModifiers::CONTROL, KeyModifiers::ALT].map(|held| key.modifiers.contains(held));
        let (ahead, behind) = self.halves();
        let (line_ahead, line_behind) = (
            ahead.rsplit('\n').next().unwrap_or_default(),
            behind.split('\n').next().unwrap_or_default(),
        );
        let (cursor, column) = (self.input.cursor(), line_ahead.chars().count());
        let request = match (key.code, control, alt) {
            (KeyCode::Enter, ..) | (KeyCode::Char('j'), true, _) => InsertChar('\n'),
            (KeyCode::Char(character), false, false) => InsertChar(character),
            (KeyCode::Backspace, _, true) | (KeyCode::Char('w'), true, _) => DeletePrevWord,
            (KeyCode::Backspace, ..) | (KeyCode::Char('h'), true, _) => DeletePrevChar,
            (KeyCode::Char('d'), _, true) => DeleteNextWord,
            (KeyCode::Delete, ..) | (KeyCode::Char('d'), true, _) => DeleteNextChar,
            (KeyCode::Left, false, false) | (KeyCode::Char('b'), true, _) => GoToPrevChar,
            (KeyCode::Right, false, false) | (KeyCode::Char('f'), true, _) => GoToNextChar,
            (KeyCode::Left, ..) | (KeyCode::Char('b'), ..) => GoToPrevWord,
            (KeyCode::Right, ..) | (KeyCode::Char('f'), ..) => GoToNextWord,
            (KeyCode::Home, ..) | (KeyCode::Char('a'), true, _) => SetCursor(cursor - column),
            (KeyCode::End, ..) | (KeyCode::Char('e'), true, _) => {
                SetCursor(cursor + line_behind.chars().count())
            }
            (KeyCode::Char('u'), true, _) => DeleteFromStart,
            (KeyCode::Char('k'), true, _) => DeleteTillEnd,
            (KeyCode::Char('y'), true, _) => Yank,
            (KeyCode::Up, ..) | (KeyCode::Char('p'), true, _) => {
                match ahead.rsplit('\n').nth(1).map(|above| above.chars().count()) {
                    Some(above) => SetCursor(cursor - column - 1 - above + column.min(above)),
                    None => return self.browse(-1),
                }
            }
            (KeyCode::Down, ..) | (KeyCode::Char('n'), true, _) => {
                match behind.split('\n').nth(1).map(|below| below.chars().count()) {
                    Some(below) => {
                        SetCursor(cursor + line_behind.chars().count() + 1 + column.min(below))
                    }
                    None => return self.browse(1),
                }
            }
            _ => return,
        };
        self.input.handle(request);
    }

    fn browse(&mut self, step: isize) {
        let (at, draft) = self.browsing.take().unwrap_or((self.history.len(), self.text().into()));
        let at = at.saturating_add_signed(step).min(self.history.len());
        self.set(&self.history.get(at).unwrap_or(&draft).clone(), "");
        self.browsing = (at < self.history.len()).then_some((at, draft));
    }

    /// At most `height` rows around the cursor, and the cursor's row and column among them.
    pub fn rows(&self, width: usize, height: usize) -> (Vec<Row>, (usize, usize)) {
        let ((ahead, behind), room) = (self.halves(), width.saturating_sub(3).max(4));
        // Only so much of a long paste can be near the cursor.
        let near = 4 * width * height;
        let (cut, end) = (
            ahead.floor_char_boundary(ahead.len().saturating_sub(near)),
            behind.floor_char_boundary(near),
        );
        let (mut lines, mut used, mut cursor) = (vec![String::new()], 0, (0, 0));
        for text in [&ahead[cut..], &behind[..end]] {
            cursor = (lines.len() - 1, used);
            for grapheme in text
                .graphemes(true)
                .map(|grapheme| if grapheme == "\t" { "    " } else { grapheme })
            {
                if grapheme == "\n" || used + grapheme.width() > room {
                    lines.push(String::new());
                    used = 0;
                }
                if let Some(line) = lines.last_mut().filter(|_| grapheme != "\n") {
                    line.push_str(grapheme);
                    used += grapheme.width();
                }
            }
        }
        let first = (cursor.0 + 1).saturating_sub(height);
        let row = |(at, line): (usize, &String)| {
            Row::of(ACCENT, if at == 0 && cut == 0 { "> " } else { "  " }).and(PLAIN, line)
        };
        (
            lines.iter().enumerate().skip(first).take(height).map(row).collect(),
            (cursor.0 - first, cursor.1 + 2),
        )
    }
}
