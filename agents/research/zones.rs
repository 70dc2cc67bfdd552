//! The parts of a file, which differ in how much a word in them says about the file.

use std::ops::Range;

use memchr::{memchr_iter, memmem};

use super::paths;
use super::syntax::{self, Strength};

const SUMMARY_LINES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Zone {
    Code,
    Comment,
    /// The first lines of the comment that opens the file.
    Summary,
    /// The name that a line defines, or a heading of prose.
    Name,
    /// It says that the thing is somewhere else.
    Import,
    /// An example in a comment, or the tests at the end of a file.
    Aside,
}

pub const ZONES: usize = 6;

/// Tells the line and the zone of positions, which must be asked for in order.
pub struct Zones<'a> {
    text: &'a [u8],
    is_prose: bool,
    summary_end: usize,
    tests_start: usize,
    /// Where fences open or close, the last first.
    fences: Vec<usize>,
    is_fenced: bool,
    number: u32,
    line: Range<usize>,
    name: Range<usize>,
    zone: Zone,
}

impl<'a> Zones<'a> {
    pub fn new(path: &str, text: &'a [u8]) -> Self {
        let mut fences: Vec<_> = memmem::find_iter(text, "```").collect();
        fences.reverse();
        Self {
            text,
            is_prose: paths::is_prose(path),
            summary_end: summary_end(text),
            tests_start: tests_start(text),
            fences,
            is_fenced: false,
            number: 1,
            line: 0..0,
            name: 0..0,
            zone: Zone::Code,
        }
    }

    pub fn at(&mut self, at: usize) -> (u32, Zone) {
        if at >= self.line.end {
            self.enter_line(at);
        }
        (self.number, if self.name.contains(&at) { Zone::Name } else { self.zone })
    }

    fn enter_line(&mut self, at: usize) {
        self.number += memchr_iter(b'\n', &self.text[self.line.end..at]).count() as u32;
        self.line = syntax::line_around(self.text, at);
        while self.fences.pop_if(|fence| *fence < at).is_some() {
            self.is_fenced = !self.is_fenced;
        }
        let (line, start) = (&self.text[self.line.clone()], self.line.start);
        let is_text = self.is_prose || syntax::is_comment(line);
        self.zone = match is_text {
            _ if at > self.tests_start => Zone::Aside,
            true if self.is_fenced => Zone::Aside,
            true if self.is_prose && line.starts_with(b"#") => Zone::Name,
            _ if at < self.summary_end => Zone::Summary,
            true => Zone::Comment,
            false if syntax::is_import(line) => Zone::Import,
            false => Zone::Code,
        };
        let defined = (self.zone == Zone::Code).then(|| syntax::definition(line)).flatten();
        self.name = defined
            .filter(|(_, strength)| *strength == Strength::Major)
            .map_or(0..0, |(name, _)| start + name.start..start + name.end);
    }
}

fn summary_end(text: &[u8]) -> usize {
    let lines = text.split_inclusive(|byte| *byte == b'\n').take(SUMMARY_LINES);
    let is_opening = |line: &&[u8]| {
        syntax::is_comment(line) || line.starts_with(b"#!") || line.trim_ascii().is_empty()
    };
    lines.take_while(is_opening).map(<[u8]>::len).sum()
}

/// Rust keeps a file's tests in a module at its end.
fn tests_start(text: &[u8]) -> usize {
    let opens =
        |at: &usize| text[syntax::line_around(text, at + 1)].trim_ascii_end().ends_with(b"{");
    memmem::find_iter(text, "\nmod test").find(opens).unwrap_or(text.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_part_of_a_file_is_told_apart() {
        let text =
            "//! it\nuse it;\n/// ```\n/// it\n/// ```\n/// it\nfn it(a: it) {}\nmod tests {\nit";
        let mut zones = Zones::new("a.rs", text.as_bytes());
        let found: Vec<_> = text.match_indices("it").map(|(at, _)| zones.at(at)).collect();
        use Zone::*;
        assert_eq!(
            found,
            [(1, Summary), (2, Import), (4, Aside), (6, Comment), (7, Name), (7, Code), (9, Aside)]
        );
    }
}
