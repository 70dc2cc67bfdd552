//! What one line of code is, in any language, judged from that line alone.

use std::ops::Range;

use super::paths::one_of;

pub fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// The line around a position, without its line feed.
pub fn line_around(text: &[u8], at: usize) -> Range<usize> {
    let start = memchr::memrchr(b'\n', &text[..at]).map_or(0, |feed| feed + 1);
    start..memchr::memchr(b'\n', &text[at..]).map_or(text.len(), |feed| at + feed)
}

pub fn is_comment(line: &[u8]) -> bool {
    matches!(
        line.trim_ascii(),
        [b'/', b'/' | b'*', ..]
            | [b'*' | b'#']
            | [b'*' | b'#', b' ' | b'\t', ..]
            | [b'-', b'-', ..]
            | [b'"', b'"', b'"', ..]
    )
}

pub fn is_import(line: &[u8]) -> bool {
    let line = line.trim_ascii_start();
    [
        "use ",
        "pub use ",
        "pub(crate) use ",
        "mod ",
        "pub mod ",
        "import ",
        "from ",
        "#include",
        "using ",
    ]
    .iter()
    .any(|start| line.starts_with(start.as_bytes()))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strength {
    /// A field, variant, variable, prototype, module declaration or `impl` block.
    Minor,
    /// A function, type, macro or constant.
    Major,
}

struct Cursor<'a> {
    line: &'a [u8],
    at: usize,
}

impl<'a> Cursor<'a> {
    fn rest(&self) -> &'a [u8] {
        &self.line[self.at..]
    }

    fn skip(&mut self, fits: impl Fn(u8) -> bool) -> Range<usize> {
        let start = self.at;
        self.at += self.rest().iter().take_while(|byte| fits(**byte)).count();
        start..self.at
    }

    fn skip_group(&mut self, open: u8, close: u8) {
        let mut depth = 0;
        while let Some(&byte) = self.rest().first().filter(|byte| depth > 0 || **byte == open) {
            depth += i32::from(byte == open) - i32::from(byte == close);
            self.at += 1;
        }
    }

    fn word(&mut self) -> Option<Range<usize>> {
        self.skip(|byte| b" \t*&".contains(&byte));
        Some(self.skip(|byte| is_name_byte(byte) || byte >= 0x80)).filter(|word| !word.is_empty())
    }

    fn text(&self, word: &Range<usize>) -> &'a str {
        str::from_utf8(&self.line[word.clone()]).unwrap_or_default()
    }
}

/// Where the name is that the line defines.
pub fn definition(line: &[u8]) -> Option<(Range<usize>, Strength)> {
    let line = line.trim_ascii_end();
    if is_comment(line) {
        return None;
    }
    let mut cursor = Cursor { line, at: 0 };
    let indented = !cursor.skip(|byte| byte.is_ascii_whitespace()).is_empty();
    cursor.skip(|byte| byte == b'#');
    let mut keyword = None;
    // Modifiers and types come first, then the name, then punctuation.
    for position in 0..8 {
        let word = cursor.word()?;
        let text = cursor.text(&word);
        if keyword.is_none() && starts_statement(text) {
            return None;
        }
        if one_of!(text; "pub" "func") {
            cursor.skip(|byte| byte == b' ');
            cursor.skip_group(b'(', b')');
        }
        cursor.skip_group(b'<', b'>');
        cursor.skip_group(b'[', b']');
        if text == "macro_rules" {
            cursor.skip(|byte| byte == b'!');
        }
        if text == "extern" {
            cursor.skip(|byte| b" \"C".contains(&byte));
        }
        let rest = cursor.rest().trim_ascii_start();
        let word_follows = rest.first().is_some_and(|&byte| is_name_byte(byte) || byte >= 0x80);
        let pointer_follows = rest.starts_with(b"*") || rest.starts_with(b"&");
        if let Some(strength) = keyword_strength(text, indented)
            && (word_follows || pointer_follows)
            && keyword.is_none_or(|(first, _)| one_of!(first; "const" "enum"))
        {
            keyword = Some((text, strength));
            continue;
        }
        match (keyword, rest) {
            // In C these also begin a function's or a variable's type.
            (Some(("struct" | "enum" | "const", _)), _)
                if (pointer_follows || word_follows) && !rest.starts_with(b"implements") =>
            {
                keyword = None;
            }
            (Some((_, strength)), _) => return Some((word, strength)),
            (None, [b':', b':', ..]) if !indented => cursor.at += 2,
            (None, _) if word_follows || pointer_follows => {}
            (None, _) => return Some((word, by_shape(rest, position > 0, indented)?)),
        }
    }
    None
}

/// Whether the last of these lines defines a member of `owner`.
pub fn belongs_to(lines: &[&[u8]], owner: &str) -> bool {
    let Some((line, above)) = lines.split_last() else { return false };
    let has_owner =
        |text: &[u8]| text.split(|byte| !is_name_byte(*byte)).any(|word| word == owner.as_bytes());
    let indent = |line: &[u8]| line.len() - line.trim_ascii_start().len();
    if indent(line) == 0 {
        // As in `func (s *Server) start` and `void Server::start`, but not `Server start`.
        let ahead = definition(line).map_or(&[][..], |(name, _)| line[..name.start].trim_ascii());
        return has_owner(ahead) && (ahead.ends_with(b")") || ahead.ends_with(b"::"));
    }
    // A heading may run over several lines, and labels such as `public:` stand between.
    let mut outer = above.iter().filter(|own| indent(own) < indent(line)).rev();
    let is_its_heading = |own: &&[u8]| match own.trim_ascii_start().strip_prefix(b"impl") {
        Some([b' ' | b'<', ..]) => Some(has_owner(own)),
        _ => definition(own).map(|(name, _)| &own[name] == owner.as_bytes()),
    };
    outer.find_map(is_its_heading).unwrap_or(false)
}

fn starts_statement(word: &str) -> bool {
    one_of!(word; "return" "if" "elif" "else" "for" "while" "switch" "match" "case" "catch" "await"
        "yield" "throw" "raise" "new" "assert" "use" "import" "from" "with" "in" "not" "and" "or"
        "go" "defer" "except" "the" "a" "to" "of" "is")
}

fn keyword_strength(word: &str, indented: bool) -> Option<Strength> {
    let major = one_of!(word; "fn" "def" "defp" "func" "fun" "function" "sub" "class" "struct" "enum"
        "union" "trait" "interface" "protocol" "record" "object" "type" "module" "defmodule"
        "macro_rules" "define" "const");
    match word {
        _ if major => Some(Strength::Major),
        "let" | "var" | "val" if !indented => Some(Strength::Major),
        "mod" | "impl" | "namespace" => Some(Strength::Minor),
        _ => None,
    }
}

/// For definitions without a keyword. `rest` follows the name, and `typed` says that words precede.
fn by_shape(rest: &[u8], typed: bool, indented: bool) -> Option<Strength> {
    let has = |part: &[u8]| memchr::memmem::find(rest, part).is_some();
    match rest {
        [b'(', .., b';'] if typed => Some(Strength::Minor),
        [b'(', ..] if typed => Some(Strength::Major),
        [b'(', .., b'{'] if !has(b"=>") && !has(b"|") && !has(b"func") && has(b")") => {
            Some(Strength::Major)
        }
        [b'=', b'=' | b'>', ..] | [b':', b':', ..] => None,
        [b'=' | b':', _, ..] if !indented => Some(Strength::Major),
        [b'=' | b':', _, ..] | [b','] | [b'{'] | [b'(', .., b')', b','] => Some(Strength::Minor),
        [b';'] if typed => Some(Strength::Minor),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn major(line: &str) -> Option<&str> {
        let found = definition(line.as_bytes());
        found.filter(|(_, strength)| *strength == Strength::Major).map(|(name, _)| &line[name])
    }

    #[test]
    fn definitions_are_known_in_many_languages() {
        for line in [
            "    pub(crate) const unsafe fn it<T>(a: T) {",
            "pub extern \"C\" fn it() {",
            "pub struct it;",
            "pub static it: u8 = 1;",
            "macro_rules! it {",
            "    async def it(self):",
            "it = {",
            "export default class it extends Base {",
            "export const it = (a) => {",
            "  it (a, b) {",
            "func (s *Server) it(a int) error {",
            "type it struct {",
            "    public static List<String> it(int a) throws IOException {",
            "static struct node *it(const char *name)",
            "void Server::it() {\r",
            "#define it 4",
        ] {
            assert_eq!(major(line), Some("it"), "{line}");
        }
    }

    #[test]
    fn a_member_is_traced_to_its_type() {
        for (code, belongs) in [
            ("class It(Base):\n\n    a = 1\n    def run(self):", true),
            ("class It:\n    pass\nclass Other(It):\n    def run(self):", false),
            ("impl<T> Runner for It<T>\nwhere\n    T: Send,\n{\n    fn run(&self) {", true),
            ("class It {\npublic:\n    void run() {", true),
            ("func (s *It) run() {", true),
            ("void It::run() {", true),
            ("It run() {", false),
        ] {
            let lines: Vec<_> = code.lines().map(str::as_bytes).collect();
            assert_eq!(belongs_to(&lines, "It"), belongs, "{code}");
        }
    }

    #[test]
    fn uses_are_not_definitions() {
        for line in [
            "    return it(a);",
            "    it(a);",
            "    if it(a) {",
            "    let a = it(b);",
            "    a.it(b)",
            "// fn it() {",
            "use crate::it;",
            "  it('works', () => {",
            "int it(void);",
        ] {
            assert_eq!(major(line), None, "{line}");
        }
    }
}
