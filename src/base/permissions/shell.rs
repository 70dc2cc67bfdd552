//! Taking a command line apart, as far as it is plain enough to be judged.

use std::iter::Peekable;
use std::str::Chars;

/// The only redirections that write nothing. The longer of two with one start comes first.
const HARMLESS_REDIRECTIONS: [&str; 6] =
    ["2>&1", "2>/dev/null", "2> /dev/null", ">/dev/null", "> /dev/null", "</dev/null"];
const SHELLS: [&str; 3] = ["bash", "sh", "zsh"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Word {
    /// With its quotes taken off.
    pub text: String,
    /// It has a wildcard, a brace or a tilde outside quotes, which the shell will expand.
    pub expands: bool,
}

/// The script itself, where an agent gives it as a list of words or inside `bash -c`.
pub fn script_of(given: &str) -> String {
    let listed = serde_json::from_str::<Vec<String>>(given).ok();
    let line = listed.map_or_else(|| given.trim().into(), shell_words::join);
    let is_shell = |program: &str| {
        let mut names = ["", "/bin/", "/usr/bin/"].iter().filter_map(|at| program.strip_prefix(at));
        names.any(|name| SHELLS.contains(&name))
    };
    match parse(&line).as_deref() {
        Some([words]) => match &words[..] {
            [shell, flag, script]
                if is_shell(&shell.text)
                    && matches!(&*flag.text, "-c" | "-lc")
                    && !script.expands =>
            {
                script.text.trim().into()
            }
            _ => line,
        },
        _ => line,
    }
}

/// Each command of a chain or a pipeline, as its words. `None` when the line holds anything that
/// could run or write more than those: a substitution, a variable, a redirection, a subshell.
pub fn parse(line: &str) -> Option<Vec<Vec<Word>>> {
    let (mut commands, mut words, mut rest) = (Vec::new(), Vec::new(), line);
    loop {
        rest = rest.trim_start_matches([' ', '\t']);
        let harmless = HARMLESS_REDIRECTIONS.iter().find_map(|harmless_redirection| {
            rest.strip_prefix(harmless_redirection)
                .filter(|after| after.chars().next().is_none_or(ends_word))
        });
        let joint = ["&&", "||", "|", ";", "\n"].iter().find_map(|own| rest.strip_prefix(own));
        if let Some(after) = harmless {
            rest = after;
        } else if joint.is_some() || rest.is_empty() {
            commands.extend(Some(std::mem::take(&mut words)).filter(|words| !words.is_empty()));
            let Some(after) = joint else { return Some(commands).filter(|all| !all.is_empty()) };
            rest = after;
        } else {
            let (word, length) = word(rest)?;
            words.push(word);
            rest = &rest[length..];
        }
    }
}

fn ends_word(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\n' | ';' | '|' | '&')
}

/// The word at the start of `text`, and how many bytes it takes there.
fn word(text: &str) -> Option<(Word, usize)> {
    let mut reader = Reader { chars: text.chars().peekable(), taken: 0 };
    let mut word = Word::default();
    while reader.chars.peek().is_some_and(|c| !ends_word(*c)) {
        let is_first = reader.taken == 0;
        match reader.next()? {
            '\'' => loop {
                match reader.next()? {
                    '\'' => break,
                    c => word.text.push(c),
                }
            },
            '"' => reader.double_quoted(&mut word.text)?,
            '\\' => word.text.push(reader.next().filter(|c| *c != '\n')?),
            '$' | '`' | '(' | ')' | '<' | '>' | '!' => return None,
            // A comment, and zsh's way to name a program's path.
            '#' | '=' if is_first => return None,
            c if c.is_control() => return None,
            c => {
                let is_home = c == '~' && (is_first || word.text.ends_with(['=', ':']));
                word.expands |= is_home || matches!(c, '*' | '?' | '[' | '{');
                word.text.push(c);
            }
        }
    }
    // Nothing is taken of a lone `&`, which would leave a command running behind the others.
    (reader.taken > 0).then_some((word, reader.taken))
}

struct Reader<'a> {
    chars: Peekable<Chars<'a>>,
    taken: usize,
}

impl Reader<'_> {
    fn next(&mut self) -> Option<char> {
        self.chars.next().inspect(|c| self.taken += c.len_utf8())
    }

    fn double_quoted(&mut self, text: &mut String) -> Option<()> {
        loop {
            match self.next()? {
                '"' => return Some(()),
                '`' => return None,
                // Before the closing quote it is plain, as at the end of a regular expression.
                '$' if self.chars.peek() != Some(&'"') => return None,
                '\\' => match self.next()? {
                    '\n' => return None,
                    c @ ('"' | '\\' | '$' | '`') => text.push(c),
                    c => text.extend(['\\', c]),
                },
                c => text.push(c),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whatever is accepted, bash must see as the same commands with the same words.
    #[test]
    fn a_line_that_parses_means_the_same_to_the_shell() {
        let pieces = [
            "a", "b c", " ", "'", "\"", "\\", "$", "$x", "`", "(", ")", ";p ", "&&p ", "&", "\np ",
            ">", "2>&1", "<", "#", "=", "é", "!", "-",
        ];
        let mut checked = 0;
        for seed in 0..3000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let tail = (0..random.usize(..7)).map(|_| pieces[random.usize(..pieces.len())]);
            let line = format!("p {}", tail.collect::<String>());
            let Some(commands) = parse(&line) else { continue };
            let shown = |word: &Word| format!("<{}>", word.text);
            let words = |words: &Vec<Word>| words[1..].iter().map(shown).collect::<String>() + "\n";
            let script = format!("p() {{ for w; do printf '<%s>' \"$w\"; done; echo; }}\n{line}");
            let ran =
                std::process::Command::new("/bin/sh").env_clear().args(["-c", &script]).output();
            let ran = ran.unwrap();
            if ran.status.success() {
                let expected: String = commands.iter().map(words).collect();
                assert_eq!(String::from_utf8_lossy(&ran.stdout), expected, "{line:?}");
                checked += 1;
            }
        }
        assert!(checked > 500, "{checked}");
    }
}
