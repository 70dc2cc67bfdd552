//! Reduces a prompt to the user's own words, apart from what they pasted or quoted.

/// People say what they want before or after what they paste, so a huge middle is not read.
const END_SIZE: usize = 1500;

#[derive(Debug, Default)]
pub struct Prose {
    /// Lower-case words with one space between them, and a line for each clause. Chinese is not
    /// split into words. A name from the code has become `ident`, or a word for its kind.
    pub text: String,
    pub has_error: bool,
    pub has_diff: bool,
    pub has_paste: bool,
    /// It has a question mark.
    pub asks: bool,
    /// Letters that are neither English nor Chinese.
    pub foreign_letters: usize,
}

pub fn is_chinese(c: char) -> bool {
    matches!(c, '\u{3400}'..='\u{9fff}')
}

impl Prose {
    pub fn of(prompt: &str) -> Self {
        let mut prose = Self::default();
        if prompt.len() <= 2 * END_SIZE {
            prose.read(prompt);
        } else {
            prose.has_paste = true;
            prose.read(&prompt[..prompt.floor_char_boundary(END_SIZE)]);
            // The last paragraph only: the rest may lie inside a fence.
            let end = &prompt[prompt.ceil_char_boundary(prompt.len() - END_SIZE)..];
            prose.read(
                end.trim_end()
                    .rsplit_once("```")
                    .or(end.trim_end().rsplit_once('\n'))
                    .map_or(end, |(_, last)| last),
            );
        }
        prose
    }

    fn read(&mut self, text: &str) {
        let mut fenced = false;
        for (number, line) in text.trim().lines().enumerate() {
            let (is_error, is_fence) = (is_error(line), line.trim_start().starts_with("```"));
            self.has_error |= is_error;
            self.has_diff |= line.starts_with("diff --git") || line.starts_with("@@ ");
            fenced ^= is_fence;
            if fenced || is_fence || (number > 0 && (is_error || is_code(line))) {
                self.has_paste = true;
            } else {
                self.read_line(line);
                self.end_clause();
            }
        }
    }

    fn read_line(&mut self, mut rest: &str) {
        while let Some(c) = rest.chars().next() {
            let mut length = c.len_utf8();
            let closer = match c {
                '`' | '"' | '\'' => Some(c),
                '“' => Some('”'),
                '「' => Some('」'),
                _ => None,
            };
            if let Some((quoted, after)) =
                closer.and_then(|closer| rest[length..].split_once(closer))
            {
                self.push(kind_of_name(&quoted.to_lowercase()));
                length = rest.len() - after.len();
            } else if is_chinese(c) {
                if !self.text.ends_with(is_chinese) {
                    self.push("");
                }
                self.text.push(c);
            } else if c.is_alphanumeric() {
                let is_part =
                    |c: char| (c.is_alphanumeric() && !is_chinese(c)) || "_./:'’".contains(c);
                let word = rest.split(|c| !is_part(c)).next().unwrap_or_default();
                let word = word.trim_end_matches(|c: char| !c.is_alphanumeric());
                length = word.len();
                self.push_word(word);
            } else if ".,;:!?。，；：！？、—".contains(c) {
                self.asks |= "?？".contains(c);
                self.end_clause();
            }
            rest = &rest[length..];
        }
    }

    fn push_word(&mut self, word: &str) {
        self.foreign_letters += word.chars().filter(|c| c.is_alphabetic() && !c.is_ascii()).count();
        let lower = word.to_lowercase().replace(['\'', '’'], "");
        let mut pairs = word.as_bytes().windows(2);
        let is_camel =
            pairs.any(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
        let is_name = word.contains(['_', '.', '/', ':']) || (is_camel && !lower.contains("doc"));
        self.push(if is_name { kind_of_name(&lower) } else { &lower });
    }

    fn push(&mut self, word: &str) {
        if !self.text.is_empty() && !self.text.ends_with('\n') {
            self.text.push(' ');
        }
        self.text.push_str(word);
    }

    fn end_clause(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with('\n') {
            self.text.push('\n');
        }
    }
}

fn kind_of_name(name: &str) -> &'static str {
    if name.ends_with(".md") || name.starts_with("docs/") || name.ends_with(".rst") {
        "readme"
    } else if name.ends_with("error") || name.ends_with("exception") {
        "exception"
    } else {
        "ident"
    }
}

fn is_error(line: &str) -> bool {
    const STARTS: [&str; 12] = [
        "Traceback",
        "File \"",
        "error[",
        "error:",
        "error TS",
        "Error:",
        "panic:",
        "fatal:",
        "npm ERR",
        "Caused by",
        "Uncaught ",
        "goroutine ",
    ];
    const PARTS: [&str; 10] = [
        "Error: ",
        "Exception: ",
        "Exception in thread",
        "panicked at",
        ": error",
        "ERROR",
        "FAIL",
        "FATAL",
        "Segmentation fault",
        "undefined reference",
    ];
    let line = line.trim();
    let is_frame = line.starts_with("at ")
        && line.trim_end_matches(')').ends_with(|c: char| c.is_ascii_digit())
        && line.contains(':');
    is_frame
        || STARTS.iter().any(|start| line.starts_with(start))
        || PARTS.iter().any(|part| line.contains(part))
}

fn is_code(line: &str) -> bool {
    let symbols = line.bytes().filter(|byte| b"{}[]()<>=;|_/\\$#".contains(byte)).count();
    line.starts_with(['\t', '+', '$', '>']) || line.starts_with("  ") || symbols * 12 > line.len()
}
