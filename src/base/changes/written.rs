//! Which of the files that a command line names it writes. The others may change at the user's hand meanwhile.

use crate::base::permissions::reading::only_reads;
use crate::base::permissions::shell::{Word, script_of};

const READERS: &str = "diff cmp file less awk du tree md5sum sha256sum cd";
const RUNNERS: &str = "python pypy node deno ruby perl php sh bash zsh";
const TESTERS: &str = "test t pytest py.test unittest doctest py_compile tox rspec mocha jest vitest \
    mypy pyright pylint flake8 pyflakes tsc shellcheck vet";
/// They run the command that follows them.
const WRAPPERS: &str = "env time timeout nice uv uvx poetry pipenv pdm hatch coverage bundle go cargo \
    npm npx pnpm yarn bun run exec";
/// Programs, subcommands and options that write the files named beside them.
const WRITERS: &str = "rm rmdir unlink mv cp ln touch mkdir tee chmod truncate dd install rsync patch \
    apply_patch sed awk gawk ed ex sponge dos2unix unix2dos gzip gunzip tar unzip zip \
    checkout restore apply reset clean stash fmt format fix black isort autopep8 yapf rustfmt gofmt \
    goimports -i -o -delete --in-place --write --fix --output --out --outfile";
/// Starts the title of an edit that is known only once it is over, as a pane's is. Its files follow.
pub const WROTE: &str = "Wrote";

/// How well it is known that a command writes a file.
#[derive(Clone, Copy, PartialEq)]
pub enum Writes {
    Surely,
    /// A program that the tower does not know may write what it names, or only read it.
    Perhaps,
}

fn is_among(names: &str, word: &str) -> bool {
    let name = word.rsplit('/').next().unwrap_or(word);
    let unnumbered = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    names.split(' ').any(|own| own == name || own == unnumbered)
}

/// What is left of a script names the files that it writes.
pub fn writing_parts(script: &str, writes: Writes) -> String {
    let script = script_of(script);
    // What a reader lists may be handed to a writer, as with `ls *.tmp | xargs rm`.
    if script.contains("xargs") {
        return script;
    }
    let (mut sure, mut unsure, mut has_indirect_names) = (String::new(), String::new(), false);
    for command in commands(&script) {
        let (call, redirected) = command.split_once('>').unwrap_or((command, ""));
        let words: Vec<_> = call.trim_end_matches([';', '&', '|']).split_whitespace().collect();
        let (named, certainty) = written_by(&words);
        let part = if certainty == Writes::Surely { &mut sure } else { &mut unsure };
        part.extend([&named.join(" "), "\n"]);
        sure.extend([redirected, "\n"]);
        // A writer's files may stand elsewhere: in a loop's list, or in the code that follows it.
        has_indirect_names |= has_variable(redirected)
            || (certainty == Writes::Surely && (has_variable(call) || call.contains("<<")));
    }
    if writes == Writes::Perhaps || has_indirect_names { sure + &unsure } else { sure }
}

/// Split where a separator stands outside quotes.
fn commands(script: &str) -> impl Iterator<Item = &str> {
    let mut open_quote = None;
    script.split_inclusive(move |c| {
        match open_quote {
            None if c == '\'' || c == '"' => open_quote = Some(c),
            Some(quote) if quote == c => open_quote = None,
            _ => {}
        }
        open_quote.is_none() && ";&|\n".contains(c)
    })
}

fn has_variable(text: &str) -> bool {
    let starts_a_name = |c: char| c.is_alphabetic() || c == '{' || c == '(';
    text.split('$').skip(1).any(|rest| rest.starts_with(starts_a_name))
}

/// The words of one command that may name a file which it writes.
fn written_by<'a>(all: &'a [&'a str]) -> (&'a [&'a str], Writes) {
    const NONE: (&[&str], Writes) = (&[], Writes::Perhaps);
    let leads_in = |word: &str| {
        is_among(WRAPPERS, word)
            || word.contains('=')
            || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
    };
    let words = &all[all.iter().take_while(|word| leads_in(word)).count()..];
    let Some((program, rest)) = words.split_first() else { return (all, Writes::Perhaps) };
    if *program == WROTE {
        return (rest, Writes::Surely);
    }
    let unquoted =
        |word: &&str| Word { text: word.trim_matches(['\'', '"']).into(), expands: false };
    if is_among(TESTERS, program)
        || (is_among(READERS, program) && !rest.contains(&"-i"))
        || only_reads(&words.iter().map(unquoted).collect::<Vec<_>>())
    {
        return NONE;
    }
    let is_writer = |word: &&str| is_among(WRITERS, word.split('=').next().unwrap_or(word));
    let certainty = if words.iter().any(is_writer) { Writes::Surely } else { Writes::Perhaps };
    let is_plain = |word: &str| {
        word.starts_with("-W") || is_among("-B -u -O -I -E -s -x --trace-warnings", word)
    };
    match &rest[rest.iter().take_while(|word| is_plain(word)).count()..] {
        _ if !is_among(RUNNERS, program) => (all, certainty),
        ["-m", module @ ..] => written_by(module),
        ["--test" | "--check" | "test", ..] => NONE,
        [script, arguments @ ..] if !script.starts_with(['-', '<']) => (arguments, certainty),
        // With other options, such as `-c` or `-pi`, the code is in the command itself.
        _ => (all, Writes::Surely),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_is_only_read_or_run_is_not_named() {
        for script in [
            "python3 -B -m unittest mine.py; python3 -V",
            "CI=1 timeout 60 .venv/bin/pytest -q mine.py 2>&1 | tail",
            "/bin/bash -lc 'uv run pytest mine.py > out.log'",
            "python3.12 -u mine.py",
            "python -m coverage run -m pytest mine.py",
            "sed -n '1,9p' mine.py && git diff mine.py && make",
            "npm run test -- mine.py",
            "node --test mine.py",
        ] {
            assert!(!writing_parts(script, Writes::Perhaps).contains("mine.py"), "{script}");
        }
    }

    #[test]
    fn a_program_that_is_not_known_may_only_read_what_it_names() {
        for script in [
            "npx tape mine.py",
            "python3 -B report.py mine.py",
            "sed -i 's/a$/b/' other; ./bin/ava mine.py > out.log",
            "cat > other <<E\nx\nE\nbats mine.py",
        ] {
            let is_named = |writes| writing_parts(script, writes).contains("mine.py");
            assert!(is_named(Writes::Perhaps) && !is_named(Writes::Surely), "{script}");
        }
    }

    #[test]
    fn a_file_that_is_written_is_named() {
        for script in [
            "cat a > its.py",
            "echo x>>its.py",
            "sed -i 's|a|b|; s/c/d/' its.py",
            "for f in its.py; do echo x >> $f; done",
            "F=its.py; mv \"$F\" other",
            "npx prettier --write its.py",
            "git checkout -- its.py",
            "python3 -m black its.py",
            "uv run ruff format its.py",
            "perl -pi -e s/a/b/ its.py",
            "awk -i inplace 1 its.py",
            "python3 -c \"open('its.py', 'w')\"",
            "python3 - <<E\nname='its.py'\nE",
            "ls its.py | xargs rm",
            "Wrote 'a; b' its.py",
        ] {
            assert!(writing_parts(script, Writes::Surely).contains("its.py"), "{script}");
        }
    }
}
