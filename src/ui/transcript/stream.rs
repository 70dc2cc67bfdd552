//! Markdown that arrives in pieces. A row is given out once it cannot change, since it then goes into
//! the terminal's scrollback.

use super::highlight::Highlighter;
use super::markdown;
use super::rows::{PLAIN, Row};
use crate::base::text::Sanitizer;

/// Past this a block or a line is ended where it is, so that drawing it again stays quick.
const BLOCK_LIMIT: usize = 16 << 10;

#[derive(Default)]
pub struct Stream {
    pub width: usize,
    sanitizer: Sanitizer,
    /// The whole lines of the open block, and the start of the next line.
    block: String,
    line: String,
    /// How many of the block's rows have been given out.
    given: usize,
    /// The open code fence. One at the margin has a highlighter, and is no part of `block`.
    fence: Option<(String, Option<Highlighter>)>,
    /// A blank line has come. The next row that is given out gets one ahead of it.
    is_after_blank: bool,
    owes_gap: bool,
    has_rows: bool,
    finished: Vec<Row>,
}

/// The marks that open or close a code fence, and what follows them.
fn fence_of(line: &str) -> Option<(&str, &str)> {
    let text = line.trim_start();
    let mark = text.chars().next().filter(|mark| "`~".contains(*mark))?;
    let (marks, info) = text.split_at(text.len() - text.trim_start_matches(mark).len());
    (marks.len() >= 3 && !(mark == '`' && info.contains('`'))).then_some((marks, info.trim()))
}

impl Stream {
    pub fn push(&mut self, text: &str) {
        let mut clean = String::new();
        self.sanitizer.push(text, &mut clean);
        for part in clean.split_inclusive('\n') {
            self.line.push_str(part.trim_end_matches('\n'));
            if part.ends_with('\n') || (self.line.len() > BLOCK_LIMIT && self.fence.is_none()) {
                let line = std::mem::take(&mut self.line);
                self.take_line(&line);
            }
        }
    }

    fn take_line(&mut self, line: &str) {
        let (fence, is_indented) = (fence_of(line), line.starts_with([' ', '\t']));
        if let Some((marks, highlighter)) = &mut self.fence {
            let closes = fence
                .is_some_and(|(closing, info)| info.is_empty() && closing.starts_with(&**marks));
            match highlighter.as_mut().map(|highlighter| (!closes).then(|| highlighter.row(line))) {
                Some(Some(row)) => self.give(vec![row]),
                Some(None) => self.owes_gap = true,
                None => self.block.extend([line, "\n"]),
            }
            self.fence.take_if(|_| closes);
            return;
        } else if line.trim().is_empty() {
            self.is_after_blank = true;
            return self.block.push('\n');
        }
        // A line at the margin ends a block, unless that may be a table.
        let starts_anew = !is_indented && (self.is_after_blank || fence.is_some());
        let is_table = self.block.contains('|') && self.block.len() < 4 * BLOCK_LIMIT;
        let is_long = self.block.len() > if is_indented { BLOCK_LIMIT } else { BLOCK_LIMIT / 16 };
        if starts_anew || (is_long && !is_table) {
            self.end_block();
            self.owes_gap |= starts_anew;
        }
        self.is_after_blank = false;
        self.fence = fence.map(|(marks, info)| {
            (marks.into(), (!is_indented).then(|| Highlighter::for_terminal(info)))
        });
        if fence.is_none() || is_indented {
            self.block.extend([line, "\n"]);
        }
    }

    fn give(&mut self, mut rows: Vec<Row>) {
        if !rows.is_empty() && std::mem::take(&mut self.owes_gap) && self.has_rows {
            self.finished.push(Row::default());
        }
        self.has_rows |= !rows.is_empty();
        self.finished.append(&mut rows);
    }

    fn give_block(&mut self) {
        let rows: Vec<_> =
            markdown::rows(&self.block, self.width).into_iter().skip(self.given).collect();
        self.given += rows.len();
        self.give(rows);
    }

    fn end_block(&mut self) {
        self.give_block();
        (self.block, self.given) = Default::default();
    }

    /// Rows that are counted have to keep their width.
    pub fn resize(&mut self, width: usize) {
        if self.given > 0 {
            self.end_block();
        }
        self.width = width;
    }

    pub fn finished(&mut self) -> Vec<Row> {
        // A table's columns are known only at its end.
        if !self.block.contains('|') {
            self.give_block();
        }
        std::mem::take(&mut self.finished)
    }

    /// What may still change.
    pub fn preview(&self) -> Vec<Row> {
        let gap =
            (self.has_rows && (self.owes_gap || self.is_after_blank) && !self.line.is_empty())
                .then(Row::default);
        let rows = match &self.fence {
            Some((_, Some(_))) => {
                vec![Row::of(PLAIN, &self.line[..self.line.floor_char_boundary(BLOCK_LIMIT)])]
            }
            _ => {
                return markdown::rows(&[&*self.block, &self.line].concat(), self.width)
                    .into_iter()
                    .skip(self.given)
                    .collect();
            }
        };
        gap.into_iter().chain(rows.into_iter().filter(|row| !row.is_empty())).collect()
    }

    /// The message is over.
    pub fn end(&mut self) -> Vec<Row> {
        if !self.line.is_empty() {
            self.push("\n");
        }
        self.end_block();
        std::mem::replace(self, Self { width: self.width, ..Self::default() }).finished
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = "# Title\nSome **bold** text that is long enough to be wrapped, 还有一些没有空格的中文也需要换行。\n\n\
        1. one\n   - inner\n\n   more\n2. two\n   ```\n   a\n\n   b\n   ```\n\n```rust\nlet a = 1;\n\n| no table\n```\n\
        | a | b |\n|---|---|\n| 中 | a cell that is rather long for its column |\n\n> quoted\n\n\x1b[2Jend";

    fn drawn(pieces: impl Iterator<Item = String>) -> Vec<String> {
        let (mut stream, mut rows) = (Stream { width: 30, ..Stream::default() }, Vec::new());
        for piece in pieces {
            stream.push(&piece);
            rows.extend(stream.finished());
            stream.preview();
        }
        rows.iter().chain(&stream.end()).map(Row::text).collect()
    }

    #[test]
    fn the_rows_do_not_depend_on_where_the_pieces_end() {
        let (whole, characters) =
            (drawn([SAMPLE.into()].into_iter()), Vec::from_iter(SAMPLE.chars()));
        assert!(
            whole.iter().all(|row| Row::of(PLAIN, row).width() <= 30)
                && whole.ends_with(&["end".into()]),
            "{whole:#?}"
        );
        for seed in 0..30 {
            let mut random = fastrand::Rng::with_seed(seed);
            let pieces = characters.chunk_by(|_, _| random.u8(..8) > 0).map(String::from_iter);
            assert_eq!(drawn(pieces), whole, "seed {seed}");
        }
    }
}
