//! A pane's screen as cells, for the little that text alone does not tell.

use anstyle_parse::{Params, Parser, Perform};
use unicode_width::UnicodeWidthChar;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Style {
    pub dim: bool,
    pub reverse: bool,
    background: [u16; 5],
}

#[derive(Clone, Debug, Default)]
pub struct Screen {
    rows: Vec<Vec<(char, Style)>>,
    style: Style,
}

impl Perform for Screen {
    fn print(&mut self, c: char) {
        if let Some(row) = self.rows.last_mut() {
            row.push((if c == '\u{a0}' { ' ' } else { c }, self.style));
        }
    }

    fn execute(&mut self, byte: u8) {
        if byte == b'\n' {
            self.rows.push(Vec::new());
        }
    }

    fn csi_dispatch(&mut self, params: &Params, _: &[u8], _: bool, action: u8) {
        let mut codes =
            params.iter().filter(|_| action == b'm').map(|param| (param[0], param.len()));
        while let Some((code, parts)) = codes.next() {
            let mut colour = [code, 0, 0, 0, 0];
            if matches!(code, 38 | 48 | 58) && parts == 1 {
                colour[1] = codes.next().map_or(0, |(depth, _)| depth);
                let length = if colour[1] == 2 { 3 } else { 1 };
                colour[2..2 + length].fill_with(|| codes.next().map_or(0, |(part, _)| part));
            }
            match code {
                0 => self.style = Style::default(),
                2 | 22 => self.style.dim = code == 2,
                7 | 27 => self.style.reverse = code == 7,
                40..=48 | 100..=107 => self.style.background = colour,
                49 => self.style.background = [0; 5],
                _ => {}
            }
        }
    }
}

impl Screen {
    /// From Herdr's `ansi` format, or from plain text.
    pub fn of(text: &str) -> Self {
        let (mut screen, mut parser) = (
            Self { rows: vec![Vec::new()], ..Self::default() },
            Parser::<anstyle_parse::Utf8Parser>::default(),
        );
        text.bytes().for_each(|byte| parser.advance(&mut screen, byte));
        screen
    }

    /// Rows have no trailing blanks, and there are no blank rows at the end.
    pub fn text(&self) -> String {
        let row = |cells: &Vec<(char, Style)>| {
            cells.iter().map(|(c, _)| c).collect::<String>().trim_end().to_owned()
        };
        self.rows.iter().map(row).collect::<Vec<_>>().join("\n").trim_end().into()
    }

    /// Drops what lies past that many columns.
    pub fn crop(&mut self, columns: usize) {
        for row in &mut self.rows {
            let mut width = 0;
            row.retain(|(c, _)| {
                width += c.width().unwrap_or(0);
                width <= columns
            });
        }
    }

    /// The style of each character that is not blank, for a byte range of [`Self::text`].
    pub fn styles(&self, text: &str, range: std::ops::Range<usize>) -> impl Iterator<Item = Style> {
        let count = |part: &str| part.chars().filter(|c| !c.is_whitespace()).count();
        let cells = self.rows.iter().flatten().filter(|(c, _)| !c.is_whitespace());
        cells.skip(count(&text[..range.start])).take(count(&text[range])).map(|(_, style)| *style)
    }
}
