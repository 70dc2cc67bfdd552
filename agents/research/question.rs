//! What kind of answer a question wants.

use super::paths::{Role, one_of};
use super::terms;
use super::vocabulary::is_filler;
use crate::base::words::{self, is_cjk};

/// The rest of a longer prompt is not read.
const MAX_QUESTION_BYTES: usize = 2000;
const MAX_NAMES: usize = 4;

#[derive(Debug, PartialEq)]
pub enum Lookup {
    Definition(Name),
    Uses(Name),
    Text(String),
    Files(String),
}

#[derive(Debug, PartialEq)]
pub struct Name {
    pub own: String,
    /// The `Foo` of `Foo::bar` or `Foo.bar`.
    pub owner: Option<String>,
}

impl Name {
    fn new(token: &str) -> Self {
        let mut parts = token.rsplit([':', '.']).filter(|part| !part.is_empty()).map(String::from);
        Self { own: parts.next().unwrap_or_default(), owner: parts.next() }
    }
}

pub struct Question {
    pub text: String,
    pub lookup: Option<Lookup>,

    /// Identifiers, which an answer must hold.
    pub names: Vec<String>,
    /// A file that holds the quote, or has one of these names or roles, is favoured.
    pub quote: Option<String>,
    pub files: Vec<String>,
    pub roles: Vec<Role>,
    pub asks_where: bool,
}

impl Question {
    pub fn parse(prompt: &str) -> Self {
        let prompt = prompt.trim();
        let text = &prompt[..prompt.floor_char_boundary(MAX_QUESTION_BYTES)];
        let tokens = tokens(text);
        let is_name = |token: &str| {
            !is_file_name(token) && (is_identifier(token) || text.contains(&format!("`{token}`")))
                || text.contains(&format!("{token}()"))
        };
        let names = tokens.iter().filter(|token| is_name(token)).map(|token| Name::new(token).own);
        let names: Vec<_> = names.filter(|name| !name.is_empty()).take(MAX_NAMES).collect();
        let quote = quoted(text);
        let lookup = match (lookup(text, &tokens), quote) {
            (Some(Lookup::Uses(name)), Some(quote)) if name.own == quote => {
                Some(Lookup::Uses(name))
            }
            (Some(Lookup::Definition(name)), Some(_)) if text.contains("defin") => {
                Some(Lookup::Definition(name))
            }
            (lookup @ Some(Lookup::Files(_)), _) | (lookup, None) => lookup,
            // A quote inside a longer description may be an example rather than the text.
            (_, Some(quote)) if terms::of(&text.replace(quote, " ")).len() > 3 => None,
            (_, Some(quote)) => Some(Lookup::Text(quote.into())),
        };
        let words = words::split(text);
        let files = tokens.iter().filter(|token| is_file_name(token)).take(MAX_NAMES);
        Self {
            text: text.into(),
            lookup,
            names,
            quote: quote.map(String::from),
            files: files.map(|file| file.to_string()).collect(),
            roles: words.iter().filter_map(|word| Role::asked_by(word)).collect(),
            asks_where: text.contains(['哪', '找'])
                || words.iter().any(|word| one_of!(word.as_str(); "where" "which" "find" "search" "grep" "locate" "show")),
        }
    }

    /// "Where is the timeout defined" may mean no name at all.
    pub fn may_be_ranked(&self) -> bool {
        match self.lookup {
            Some(Lookup::Definition(_)) => self.names.is_empty(),
            Some(_) => false,
            None => true,
        }
    }
}

fn tokens(text: &str) -> Vec<&str> {
    text.split(|c: char| is_cjk(c) || !c.is_alphanumeric() && !"_.:/*-".contains(c))
        .map(|token| token.trim_end_matches(['.', ':', '-']))
        .filter(|token| !token.is_empty())
        .collect()
}

/// `snake_case`, `a::b` and `camelCase`, but not "IPv6", "macOS" or "PostgreSQL".
fn is_identifier(token: &str) -> bool {
    let is_hump = |w: &[u8]| {
        w[0].is_ascii_lowercase() && w[1].is_ascii_uppercase() && w[2].is_ascii_lowercase()
    };
    let is_product = one_of!(token; "JavaScript" "TypeScript" "GitHub" "WebAssembly" "WebSocket"
        "WebSockets" "PowerShell");
    !token.contains(['/', '*', '-'])
        && !is_product
        && (token.contains('_') || token.contains("::") || token.as_bytes().windows(3).any(is_hump))
}

fn is_file_name(token: &str) -> bool {
    let extension = token.rsplit_once('.').map_or("", |(_, extension)| extension);
    token.contains('*')
        || token.starts_with('.')
        || super::paths::is_source(token)
        || super::paths::is_prose(token)
        || one_of!(extension; "toml" "json" "yaml" "yml" "txt" "xml" "ini" "cfg" "html" "css" "lock")
        || one_of!(token; "Makefile" "Dockerfile" "README" "LICENSE")
}

/// The first text in quotes. In backticks, a lone identifier is a name instead.
fn quoted(text: &str) -> Option<&str> {
    [('"', '"'), ('“', '”'), ('「', '」'), ('`', '`'), ('\'', '\'')].iter().find_map(
        |&(open, close)| {
            let (before, rest) = text.split_once(open)?;
            let (quote, after) = rest.split_once(close)?;
            let is_letter = |c: char| c.is_ascii_alphanumeric();
            let is_apostrophe = before.ends_with(is_letter) || after.starts_with(is_letter);
            let is_name = open == '`'
                && tokens(quote) == [quote.trim_end_matches(['(', ')', '!'])]
                && !quote.contains('-');
            let fits =
                !is_apostrophe && !is_name && !quote.trim().is_empty() && !quote.contains('\n');
            fits.then_some(quote)
        },
    )
}

/// A lookup is a question with a single subject; its other words say what is wanted.
fn lookup(text: &str, tokens: &[&str]) -> Option<Lookup> {
    let words: Vec<_> = tokens.iter().map(|token| token.to_lowercase()).collect();
    let says = |english: fn(&str) -> bool, chinese: &[&str]| {
        words.iter().any(|word| english(word)) || chinese.iter().any(|word| text.contains(word))
    };
    let asks_uses: fn(&str) -> bool = |word| {
        one_of!(word; "calls" "call" "called" "callers" "caller" "uses" "use" "used" "usage" "usages"
            "users" "references" "referenced" "invokes" "invoked" "imports" "imported")
    };
    let asks_definition: fn(&str) -> bool =
        |word| one_of!(word; "defined" "defines" "definition" "declared" "declares" "declaration");
    let is_frame = |word: &str| {
        one_of!(word; "file" "files" "named" "function" "method" "struct" "class" "type" "enum"
            "trait" "interface" "macro" "constant" "variable" "search" "grep" "list" "comments"
            "sites" "places" "s")
    };
    let candidates =
        || tokens.iter().zip(&words).filter(|(_, word)| !asks_uses(word) && !asks_definition(word));
    // A capital inside the sentence makes a name of any word, as in "where is File defined".
    let is_capitalised = |token: &str| {
        token.starts_with(char::is_uppercase) && token.len() > 1 && token != tokens[0]
    };
    let subjects: Vec<&str> = candidates()
        .filter(|(token, word)| is_capitalised(token) || !is_filler(word) && !is_frame(word))
        .map(|(token, _)| *token)
        .collect();
    let is_marker = |token: &&str| one_of!(token.trim_end_matches('s'); "TODO" "FIXME" "XXX" "HACK" "todo" "fixme");
    if let Some(marker) = subjects.iter().copied().find(is_marker).filter(|_| subjects.len() < 3) {
        return Some(Lookup::Text(marker.trim_end_matches('s').to_uppercase()));
    }
    if let [subject, file] = subjects[..]
        && says(asks_definition, &[])
        && super::paths::is_source(file)
        && !is_file_name(subject)
    {
        let module =
            std::path::Path::new(file).file_stem().map(|stem| stem.to_string_lossy().into());
        let name = Name::new(subject);
        return Some(Lookup::Definition(Name { owner: name.owner.or(module), ..name }));
    }
    let [subject] = subjects[..] else { return None };
    let names_files = says(|word| word == "file" || word == "files", &["文件"])
        && says(|word| word == "named" || word == "called", &["名为", "叫"]);
    let wants_uses = says(asks_uses, &["调用", "使用", "引用", "用到"]);
    Some(if names_files || is_file_name(subject) && !wants_uses {
        Lookup::Files(subject.into())
    } else if is_file_name(subject) || subject.contains(['/', '-']) {
        return wants_uses.then(|| Lookup::Text(subject.into()));
    } else if says(asks_definition, &["定义", "声明"]) {
        Lookup::Definition(Name::new(subject))
    } else if wants_uses {
        Lookup::Uses(Name::new(subject))
    } else if is_identifier(subject)
        || text.contains('`')
        || is_capitalised(subject) && text.is_ascii()
    {
        Lookup::Definition(Name::new(subject))
    } else {
        return None;
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_question_is_told_apart() {
        let definition = |name| Some(Lookup::Definition(Name::new(name)));
        let uses = |name| Some(Lookup::Uses(Name::new(name)));
        for (question, lookup) in [
            ("Where is the struct File defined?", definition("File")),
            ("what is `Pool::get`", definition("Pool::get")),
            ("parse_args在哪里定义？", definition("parse_args")),
            ("where is loads defined in toml/decoder.py?", definition("decoder.loads")),
            ("who calls flush()?", uses("flush")),
            ("谁调用了 flush", uses("flush")),
            ("find all TODOs", Some(Lookup::Text("TODO".into()))),
            ("what prints 'disk full'?", Some(Lookup::Text("disk full".into()))),
            ("find files named config.toml", Some(Lookup::Files("config.toml".into()))),
            ("where's the user's session cache cleared?", None),
            ("where is the retry limit defined?", None),
        ] {
            assert_eq!(Question::parse(question).lookup, lookup, "{question}");
        }
    }
}
