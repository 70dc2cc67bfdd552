//! Making agents' text safe to show.

use anstyle_parse::{Parser, Perform};

/// Removes terminal control sequences from a stream, even when one is split over chunks.
#[derive(Default)]
pub struct Sanitizer {
    parser: Parser,
    /// The current line has had an escape character, so it needs the parser.
    escaped: bool,
}

struct Printable<'a>(&'a mut String);

impl Perform for Printable<'_> {
    fn print(&mut self, c: char) {
        if !is_hidden(c) {
            self.0.push(c);
        }
    }

    fn execute(&mut self, byte: u8) {
        self.print(byte.into());
    }
}

fn is_hidden(c: char) -> bool {
    c.is_control() && c != '\t' && c != '\n'
}

impl Sanitizer {
    pub fn push(&mut self, text: &str, clean: &mut String) {
        for line in text.split_inclusive('\n') {
            self.escaped |= line.contains('\x1b');
            if !self.escaped {
                clean.extend(line.split(is_hidden));
                continue;
            }
            for byte in line.trim_end_matches('\n').bytes() {
                self.parser.advance(&mut Printable(clean), byte);
            }
            if line.ends_with('\n') {
                // A sequence that is never terminated must not swallow the rest of the answer.
                *self = Self::default();
                clean.push('\n');
            }
        }
    }
}

pub fn sanitize(text: &str) -> String {
    let mut clean = String::with_capacity(text.len());
    Sanitizer::default().push(text, &mut clean);
    clean
}

/// Safe text on one line, of at most `limit` characters and an ellipsis.
pub fn one_line(text: &str, limit: usize) -> String {
    let head = &text[..text.floor_char_boundary(limit * 16)];
    let line = sanitize(head).split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}

/// Whether `text` is `pattern` with any text in place of each `*`.
pub fn fits_wildcards(pattern: &str, text: &str) -> bool {
    let Some((first, later)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = later.rsplit_once('*').unwrap_or(("", later));
    let inner = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    let find_each = |inner| {
        middle.split('*').try_fold(inner, |rest: &str, part| Some(rest.split_once(part)?.1))
    };
    inner.and_then(find_each).is_some()
}

/// Such as `1 file` and `2 files`.
pub fn counted(number: impl std::fmt::Display, thing: &str) -> String {
    let number = number.to_string();
    format!("{number} {thing}{}", if number == "1" { "" } else { "s" })
}

/// The word that a plain enum has in JSON.
pub fn word(value: impl serde::Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().into()
}

/// RFC 3339, from Unix milliseconds.
pub fn time(milliseconds: i64) -> String {
    jiff::Timestamp::from_second(milliseconds / 1000).unwrap_or_default().to_string()
}

/// Unix seconds as the user's clock shows them, with the date if that is a week or more away.
pub fn local_time(seconds: i64) -> String {
    let time = jiff::Timestamp::from_second(seconds)
        .unwrap_or_default()
        .to_zoned_datetime(jiff::tz::TimeZone::system());
    let is_near = seconds - jiff::Timestamp::now().as_second() < 6 * 86_400;
    time.strftime(if is_near { "%a %H:%M:%S %Z" } else { "%F %R %Z" }).to_string()
}

/// How long ago a time in Unix milliseconds was, such as `5 min`.
pub fn ago(milliseconds: i64) -> String {
    match (jiff::Timestamp::now().as_millisecond() - milliseconds) / 60_000 {
        ..1 => "now".into(),
        minutes @ 1..60 => format!("{minutes} min"),
        minutes @ 60..2880 => format!("{} h", minutes / 60),
        minutes => format!("{} days", minutes / 1440),
    }
}

/// The same for a time as [`time`] writes it.
pub fn age(time: &str) -> String {
    time.parse().map(|time: jiff::Timestamp| ago(time.as_millisecond())).unwrap_or_default()
}

pub fn now() -> String {
    time(jiff::Timestamp::now().as_millisecond())
}

/// Shows hidden characters as escapes. Where a person approves a command, dropping them would
/// show something other than what runs.
pub fn reveal(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if c.is_control() || reorders {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// JSON may hold DEL, C1 controls and carriage returns as they are, and terminals obey them.
pub fn terminal_safe_json(json: String) -> String {
    if memchr::memchr3(0x7f, 0xc2, b'\r', json.as_bytes()).is_none() {
        return json;
    }
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            '\u{7f}'..='\u{9f}' => safe.push_str(&format!("\\u{:04x}", c as u32)),
            '\r' => {}
            _ => safe.push(c),
        }
    }
    safe
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sequences_are_removed_wherever_the_chunks_split() {
        let dirty = "a\x1b[31mé\x1b]0;title\x07c\u{9b}\r\x08\td\x1b]never ended\n中";
        for (split, _) in dirty.char_indices() {
            let (mut sanitizer, mut clean) = (Sanitizer::default(), String::new());
            sanitizer.push(&dirty[..split], &mut clean);
            sanitizer.push(&dirty[split..], &mut clean);
            assert_eq!(clean, "aéc\td\n中", "split at {split}");
        }
    }

    #[test]
    fn safe_json_means_the_same() {
        let json = serde_json::json!("a\u{9b}2J\u{7f}é").to_string();
        assert_eq!(terminal_safe_json(json), r#""a\u009b2J\u007fé""#);
    }

    #[test]
    fn a_command_cannot_hide_its_parts() {
        assert_eq!(reveal("ls\x1b]; rm x\x07\n\u{202e}"), r"ls\u{1b}]; rm x\u{7}\n\u{202e}");
    }
}
