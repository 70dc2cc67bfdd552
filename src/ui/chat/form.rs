//! What the keys go to, and the rows that show it: the editor, a question, or a list to choose from.

use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::completion::{Choice, Vocabulary};
use super::editor::Editor;
use crate::ui::transcript::rows::{ACCENT, BOLD, DIM, PLAIN, Row};

/// A key that comes this soon after a question has appeared was meant for something else.
const TIME_TO_SEE: Duration = Duration::from_millis(350);
/// Someone who is in the middle of a sentence has to stop for this long.
const PAUSE_IN_TYPING: Duration = Duration::from_millis(900);
const CHOICES_SHOWN: usize = 6;

pub enum Typed {
    Prompt(String),
    /// Esc, or Ctrl-C.
    Cancel,
    Answer(u64, Answer),
    /// The value of a choice from the list.
    Picked(String),
    Quit,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Answer {
    Yes,
    No,
    Always,
}

#[derive(Clone, PartialEq)]
pub struct Asked {
    pub number: u64,
    /// What "always" would allow.
    pub always: Option<String>,
}

#[derive(Default)]
pub struct Form {
    pub editor: Editor,
    pub vocabulary: Vocabulary,
    pub files: Vec<String>,
    /// With the time from which a key answers it.
    question: Option<(Asked, Instant)>,
    answered: Option<(u64, Instant)>,
    /// The editor's text searches it.
    list: Option<Vec<Choice>>,
    selected: usize,
    /// Completions show while typing, but not for a text from the history.
    offers: bool,
    last_key: Option<Instant>,
}

impl Form {
    pub fn ask(&mut self, asked: Option<Asked>) {
        let asked =
            asked.filter(|asked| self.answered.is_none_or(|(number, _)| number != asked.number));
        if asked.as_ref() != self.question.as_ref().map(|(shown, _)| shown) {
            self.question = asked.map(|asked| (asked, Instant::now() + TIME_TO_SEE));
        }
    }

    pub fn offer_list(&mut self, choices: Vec<Choice>) {
        (self.list, self.selected) = (Some(choices), 0);
    }

    /// When the question takes an answer.
    pub fn armed_at(&self) -> Option<Instant> {
        let typing = self
            .last_key
            .filter(|_| !self.editor.text().is_empty())
            .map(|key| key + PAUSE_IN_TYPING);
        self.question.as_ref().map(|(_, from)| typing.map_or(*from, |typing| typing.max(*from)))
    }

    pub fn paste(&mut self, text: &str, at: Instant) {
        self.editor.insert(0, text);
        (self.last_key, self.offers) = (Some(at), false);
    }

    /// `at` is when the key was read.
    pub fn press(&mut self, key: KeyEvent, at: Instant, is_busy: bool) -> Option<Typed> {
        let control = key.modifiers.contains(KeyModifiers::CONTROL);
        let is_interrupt = control && key.code == KeyCode::Char('c');
        // Any other letter begins a sentence, whose later letters must not answer.
        let is_text = matches!(key.code, KeyCode::Char(letter) if !"yYnNaA".contains(letter));
        if self.armed_at().is_some_and(|armed| at >= armed) && !is_interrupt && !is_text {
            return self.answer(key, at);
        }
        let (replaced, choices) = self.choices();
        let chosen = choices.get(self.selected).map(|choice| choice.value.clone());
        let (is_empty, is_plain) = (self.editor.text().is_empty(), key.modifiers.is_empty());
        let typed = self.editor.text();
        let is_half_a_command = typed.starts_with('/')
            && replaced == typed.len()
            && choices.iter().all(|choice| choice.value != typed);
        match key.code {
            KeyCode::Esc | KeyCode::Char('c')
                if self.list.is_some() && (is_interrupt || key.code == KeyCode::Esc) =>
            {
                self.list = None;
                self.editor.set("", "");
            }
            KeyCode::Esc if !choices.is_empty() && !is_busy => self.offers = false,
            KeyCode::Esc => return Some(Typed::Cancel),
            _ if is_interrupt && is_busy => return Some(Typed::Cancel),
            _ if is_interrupt && !is_empty => drop(self.editor.submit()),
            KeyCode::Char('c' | 'd') if control && is_empty => return Some(Typed::Quit),
            KeyCode::Up if !choices.is_empty() => {
                self.selected = (self.selected + choices.len() - 1) % choices.len()
            }
            KeyCode::Down if !choices.is_empty() => {
                self.selected = (self.selected + 1) % choices.len()
            }
            KeyCode::Enter | KeyCode::Tab if self.list.is_some() => {
                self.list.take_if(|_| chosen.is_some())?;
                self.editor.set("", "");
                return chosen.map(Typed::Picked);
            }
            KeyCode::Tab | KeyCode::Enter
                if chosen.is_some()
                    && (key.code == KeyCode::Tab || self.selected > 0 || is_half_a_command) =>
            {
                self.editor.insert(replaced, &(chosen? + " "));
                self.selected = 0;
            }
            KeyCode::Tab => self.offers = true,
            KeyCode::Enter if self.editor.halves().0.ends_with('\\') => self.editor.insert(1, "\n"),
            // Many end an answer with Enter, which must not send the draft.
            KeyCode::Enter
                if self.answered.is_some_and(|(_, answered)| at < answered + PAUSE_IN_TYPING)
                    && self.last_key < self.answered.map(|(_, answered)| answered) => {}
            KeyCode::Enter if is_plain => {
                return Some(self.editor.submit())
                    .filter(|text| !text.trim().is_empty())
                    .map(Typed::Prompt);
            }
            code => {
                self.editor.press(key);
                (self.selected, self.last_key, self.offers) =
                    (0, Some(at), !matches!(code, KeyCode::Up | KeyCode::Down));
            }
        }
        None
    }

    fn answer(&mut self, key: KeyEvent, at: Instant) -> Option<Typed> {
        let (asked, _) = self.question.as_ref()?;
        let answer = match key.code {
            _ if key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT) => {
                return None;
            }
            KeyCode::Char('y' | 'Y') => Answer::Yes,
            KeyCode::Char('n' | 'N') => Answer::No,
            KeyCode::Char('a' | 'A') if asked.always.is_some() => Answer::Always,
            KeyCode::Esc => return Some(Typed::Cancel),
            _ => return None,
        };
        let number = asked.number;
        (self.question, self.answered) = (None, Some((number, at)));
        Some(Typed::Answer(number, answer))
    }

    /// How much of the text a choice would replace, and the choices.
    fn choices(&self) -> (usize, Vec<Choice>) {
        let Some(list) = &self.list else {
            return if self.offers {
                self.vocabulary.complete(self.editor.halves().0, &self.files)
            } else {
                Default::default()
            };
        };
        let search = self.editor.text().to_lowercase();
        let fits = |choice: &&Choice| {
            let text = format!("{} {}", choice.value, choice.about).to_lowercase();
            search.split_whitespace().all(|word| text.contains(word))
        };
        (0, list.iter().filter(fits).cloned().collect())
    }

    /// With the cursor's row and column.
    pub fn rows(&self, width: usize, height: usize) -> (Vec<Row>, (usize, usize)) {
        if let Some((asked, _)) =
            self.question.as_ref().filter(|_| self.armed_at() <= Some(Instant::now()))
        {
            let key = |row: Row, key: &str, what: &str| {
                row.and(BOLD, &format!("[{key}] ")).and(PLAIN, &format!("{what}  "))
            };
            let row = key(key(Row::default(), "y", "yes"), "n", "no");
            let rows =
                asked.always.iter().fold(row, |row, what| key(row, "a", what)).wrapped(width - 1);
            let cursor = (rows.len() - 1, rows.last().map_or(0, Row::width).min(width - 1));
            return (rows, cursor);
        }
        let (mut rows, cursor) = self.editor.rows(width, (height / 3).max(1));
        let (choices, shown) = (self.choices().1, CHOICES_SHOWN.min(height / 3));
        let first = (self.selected + 1).saturating_sub(shown);
        rows.extend(choices.iter().enumerate().skip(first).take(shown).map(|(at, choice)| {
            let (mark, style) = if at == self.selected { ("▸ ", ACCENT) } else { ("  ", PLAIN) };
            Row::of(style, mark).and(style, &choice.value).and(DIM, &format!("  {}", choice.about))
        }));
        rows.extend(
            self.list
                .as_ref()
                .map(|_| Row::of(DIM, "Type to search, Enter to choose, Esc to go back.")),
        );
        (rows, cursor)
    }
}
