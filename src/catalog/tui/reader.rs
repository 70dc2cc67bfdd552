//! Telling from a screen what a TUI is doing, by its manifest's patterns.

use regex::{Captures, Regex, RegexBuilder};
use unicode_width::UnicodeWidthStr;

use super::screen::Screen;
use super::shapes::{DialogKind, DialogShape, Tui};

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    /// An empty composer, and no turn.
    Ready,
    Draft(String),
    Working {
        draft: String,
    },
    Dialog(Dialog),
    /// No key may be pressed.
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Dialog {
    pub kind: DialogKind,
    pub text: String,
    /// The command or the tool, or else the first row.
    pub subject: String,
    /// Empty unless all of the files can be read off the screen.
    pub paths: Vec<String>,
    /// Empty when there is no safe way to give that answer.
    pub allow: Vec<String>,
    pub reject: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct View {
    pub state: State,
    pub is_starting: bool,
    pub text: String,
    /// How much of `text` lies above the composer.
    pub above: usize,
}

/// A pattern that the manifest may leave out, and that then matches nothing.
pub struct Pattern(pub Option<Regex>);

impl Pattern {
    pub fn is_in(&self, text: &str) -> bool {
        self.0.as_ref().is_some_and(|pattern| pattern.is_match(text))
    }

    pub fn captures<'a>(&self, text: &'a str) -> Option<Captures<'a>> {
        self.0.as_ref()?.captures(text)
    }

    /// What follows it, if the row starts with it.
    pub fn strip<'a>(&self, row: &'a str) -> Option<&'a str> {
        self.0
            .as_ref()?
            .find(row)
            .filter(|found| found.start() == 0)
            .map(|found| &row[found.end()..])
    }
}

pub struct Reader {
    pub tui: Tui,
    composer: Pattern,
    quiet_composer: Pattern,
    gutter: Pattern,
    placeholder: Pattern,
    pub pasted: Pattern,
    working: Pattern,
    starting: Pattern,
    covered: Pattern,
    edge: Pattern,
    pub(super) echo: Pattern,
    pub(super) answer: Pattern,
    pub(super) error: Pattern,
    pub(super) stopped: Pattern,
    dialogs: Vec<(Pattern, DialogShape)>,
}

impl Reader {
    /// The error names the pattern that is wrong.
    pub fn new(tui: &Tui) -> Result<Self, String> {
        let compile = |source: Option<&String>| {
            let build = |source: &String| {
                RegexBuilder::new(source)
                    .multi_line(true)
                    .build()
                    .map_err(|_| format!("`{source}` is not a regular expression"))
            };
            source.filter(|source| !source.is_empty()).map(build).transpose().map(Pattern)
        };
        compile(tui.record.as_ref().and_then(|record| record.wrapping.as_ref()))?;
        let screen = tui.screen.clone().unwrap_or_default();
        let dialogs =
            tui.dialogs.iter().map(|dialog| Ok((compile(Some(&dialog.shape))?, dialog.clone())));
        Ok(Self {
            tui: tui.clone(),
            composer: compile(Some(&screen.composer))?,
            quiet_composer: compile(screen.quiet_composer.as_ref())?,
            gutter: compile(screen.gutter.as_ref())?,
            placeholder: compile(screen.placeholder.as_ref())?,
            pasted: compile(screen.pasted.as_ref())?,
            working: compile(screen.working.as_ref())?,
            starting: compile(screen.starting.as_ref())?,
            covered: compile(screen.covered.as_ref())?,
            edge: compile(screen.edge.as_ref())?,
            echo: compile(Some(&screen.echo))?,
            answer: compile(Some(&screen.answer))?,
            error: compile(screen.error.as_ref())?,
            stopped: compile(screen.stopped.as_ref())?,
            dialogs: dialogs.collect::<Result<_, String>>()?,
        })
    }

    pub fn knows_screens(&self) -> bool {
        self.tui.screen.is_some()
    }

    /// `status` is Herdr's, and counts only where the screen says nothing.
    pub fn view(&self, raw: &str, status: &str) -> View {
        let mut screen = Screen::of(raw);
        let mut text = screen.text();
        if let Some(edge) = self.edge.captures(&text).and_then(|found| found.get(0)) {
            screen.crop(text[..edge.end()].rsplit('\n').next().unwrap_or_default().width());
            text = screen.text();
        }
        // The composer comes first: with it at the bottom, a dialog above is only being quoted.
        let usual = self.composer.captures(&text);
        let herdr_sees_work = usual.is_none() && status == "working";
        let composer = usual.or_else(|| self.quiet_composer.captures(&text));
        let composer = composer.filter(|_| !self.covered.is_in(&text));
        let status_line = composer
            .as_ref()
            .and_then(|found| found.name("status"))
            .map_or("", |status| status.as_str());
        let state = match (&composer, status) {
            (Some(found), _) => match self.draft(&screen, &text, found) {
                draft if self.working.is_in(status_line) || herdr_sees_work => {
                    State::Working { draft }
                }
                draft if draft.is_empty() => State::Ready,
                draft => State::Draft(draft),
            },
            (None, "idle" | "done") if !self.knows_screens() => State::Ready,
            (None, "working") if !self.knows_screens() => State::Working { draft: String::new() },
            (None, _) => self.dialog(&screen, &text).map_or(State::Unknown, State::Dialog),
        };
        let above = composer.as_ref().map_or(text.len(), |found| found.get_match().start());
        View { state, is_starting: self.starting.is_in(status_line), above, text }
    }

    fn draft(&self, screen: &Screen, text: &str, composer: &Captures<'_>) -> String {
        let Some(found) = composer.name("text") else { return String::new() };
        let rows: Vec<_> = found
            .as_str()
            .lines()
            .map(|row| self.gutter.strip(row).unwrap_or(row).trim())
            .collect();
        let draft = rows.join("\n").trim().to_owned();
        // A suggestion is dim, but for the cursor on its first character.
        let styles: Vec<_> = screen.styles(text, found.range()).collect();
        let is_ghost = styles.iter().any(|style| style.dim)
            && styles.iter().all(|style| style.dim || style.reverse);
        let is_empty =
            self.placeholder.strip(&draft) == Some("") || (is_ghost && !self.pasted.is_in(&draft));
        if is_empty { String::new() } else { draft }
    }

    fn dialog(&self, screen: &Screen, text: &str) -> Option<Dialog> {
        let (found, shape) = self
            .dialogs
            .iter()
            .find_map(|(pattern, shape)| Some((pattern.captures(text)?, shape)))?;
        let rows = found.name("paths").into_iter().flat_map(|paths| paths.as_str().lines());
        let mut paths: Vec<String> =
            rows.map(|row| row.trim().trim_start_matches(&shape.label).trim().into()).collect();
        if paths.iter().any(|path| path.is_empty() || path.contains("...") || path.contains('…'))
        {
            paths.clear();
        }
        let look = |choice: &String| {
            text.rfind(choice).and_then(|at| screen.styles(text, at..at + choice.len()).next())
        };
        let looks: Vec<_> = shape.highlighted.iter().map(look).collect();
        let is_on_allow = looks.split_first().is_none_or(|(first, others)| {
            others.iter().all(|other| other != first && *other == others[0])
        });
        let text = unframed(found.get_match().as_str());
        let subject = found.name("subject").map(|subject| unframed(subject.as_str()));
        Some(Dialog {
            kind: shape.kind,
            subject: subject.or(text.lines().next().map(String::from)).unwrap_or_default(),
            text,
            paths,
            allow: if is_on_allow { shape.allow.clone() } else { Vec::new() },
            reject: shape.reject.clone(),
        })
    }
}

/// Without box lines, and the rows that held nothing else.
pub fn unframed(text: &str) -> String {
    let is_frame = |c: char| c.is_whitespace() || matches!(c, '\u{2500}'..='\u{259f}');
    let rows = text.lines().map(|row| row.trim_matches(is_frame)).filter(|row| !row.is_empty());
    rows.map(|row| {
        row.split("   ")
            .map(str::trim)
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join("  ")
    })
    .collect::<Vec<_>>()
    .join("\n")
}

/// What is left of a text after a TUI has wrapped it and rendered its Markdown.
pub fn essence(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).collect()
}

/// The last few letters and digits of a text.
pub fn ending(text: &str) -> String {
    let essence = essence(&text[text.floor_char_boundary(text.len().saturating_sub(400))..]);
    essence[essence.char_indices().rev().nth(23).map_or(0, |(at, _)| at)..].into()
}
