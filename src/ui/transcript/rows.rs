//! Styled rows of text. Nothing but a style can bring a control sequence into one.

use anstyle::{AnsiColor, Style};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

pub const PLAIN: Style = Style::new();
pub const DIM: Style = Style::new().dimmed();
pub const BOLD: Style = Style::new().bold();
pub const ACCENT: Style = AnsiColor::Cyan.on_default();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const NOTICE: Style = AnsiColor::Yellow.on_default();

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Row(Vec<(Style, String)>);

pub fn has_colour() -> bool {
    std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// That of the terminal on stdout.
pub fn terminal_width() -> usize {
    let columns = rustix::termios::tcgetwinsize(std::io::stdout()).map_or(0, |size| size.ws_col);
    if columns == 0 { 80 } else { columns.into() }
}

impl Row {
    pub fn of(style: Style, text: &str) -> Self {
        Self::default().and(style, text)
    }

    pub fn and(mut self, style: Style, text: &str) -> Self {
        self.push(style, text);
        self
    }

    pub fn push(&mut self, style: Style, text: &str) {
        if self.0.last().is_none_or(|(last, _)| *last != style) {
            self.0.push((style, String::new()));
        }
        let Some((_, last)) = self.0.last_mut() else { return };
        for character in text.chars() {
            match character {
                '\t' => last.push_str("    "),
                _ if character.is_control() => {}
                _ => last.push(character),
            }
        }
    }

    pub fn followed_by(mut self, other: &Self) -> Self {
        other.0.iter().for_each(|(style, text)| self.push(*style, text));
        self
    }

    pub fn width(&self) -> usize {
        self.0.iter().map(|(_, text)| text.width()).sum()
    }

    pub fn text(&self) -> String {
        self.0.iter().map(|(_, text)| &**text).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|(_, text)| text.is_empty())
    }

    pub fn paint(&self, has_colour: bool, out: &mut String) {
        use std::fmt::Write;
        for (style, text) in &self.0 {
            let style = if has_colour { *style } else { PLAIN };
            write!(out, "{style}{text}{style:#}").ok();
        }
    }

    fn graphemes(&self) -> impl Iterator<Item = (Style, &str)> {
        self.0
            .iter()
            .flat_map(|(style, text)| text.graphemes(true).map(|grapheme| (*style, grapheme)))
    }

    fn from_graphemes(graphemes: &[(Style, &str)]) -> Self {
        graphemes.iter().fold(Self::default(), |row, (style, text)| row.and(*style, text))
    }

    /// With an ellipsis where it is too wide.
    pub fn cut(self, width: usize) -> Self {
        if self.width() <= width {
            return self;
        }
        let mut used = 1;
        let fitting = self.graphemes().take_while(|(_, text)| {
            used += text.width();
            used <= width
        });
        Self::from_graphemes(&fitting.collect::<Vec<_>>()).and(DIM, "…")
    }

    /// Breaks at spaces, and beside the wide characters of scripts that have none.
    pub fn wrapped(self, width: usize) -> Vec<Self> {
        if self.width() <= width {
            return vec![self];
        }
        let (all, mut rows): (Vec<_>, _) = (self.graphemes().collect(), Vec::new());
        let (mut start, mut used, mut last_break) = (0, 0, None);
        for (at, (_, text)) in all.iter().enumerate() {
            let may_start_row =
                at > start && *text != " " && !"，。、；：？！）」』".contains(text);
            if may_start_row
                && (all[at - 1].1 == " " || text.width() > 1 || all[at - 1].1.width() > 1)
            {
                last_break = Some(at);
            }
            if used + text.width() > width && *text != " " && at > start {
                let end = last_break.take().unwrap_or(at);
                let spaces =
                    all[start..end].iter().rev().take_while(|(_, text)| *text == " ").count();
                rows.push(Self::from_graphemes(&all[start..end - spaces]));
                (start, used) = (end, all[end..at].iter().map(|(_, text)| text.width()).sum());
            }
            used += text.width();
        }
        rows.push(Self::from_graphemes(&all[start..]));
        rows
    }

    /// Wrapped, with `lead` ahead of the first row and as much space ahead of the others.
    pub fn behind(self, lead: Self, width: usize) -> Vec<Self> {
        let space = Self::of(PLAIN, &" ".repeat(lead.width()));
        let rows = self.wrapped(width.saturating_sub(lead.width()).max(8));
        rows.iter()
            .enumerate()
            .map(|(at, row)| if at == 0 { lead.clone() } else { space.clone() }.followed_by(row))
            .collect()
    }
}

/// Each with its line end.
pub fn painted(rows: &[Row]) -> String {
    let (mut text, has_colour) = (String::new(), has_colour());
    for row in rows {
        row.paint(has_colour, &mut text);
        text.push('\n');
    }
    text
}
