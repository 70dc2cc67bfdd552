//! Recognising secrets, to keep them out of what the tower stores and shows.

use std::sync::LazyLock;

use regex::Regex;

pub const HIDDEN: &str = "[hidden]";
/// Shorter values are settings, and hiding them would garble the text.
pub const SHORTEST: usize = 8;
const NAMES: [&str; 8] =
    ["KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "AUTHORIZATION", "CREDENTIAL", "COOKIE"];

pub fn names_a_secret(name: &str) -> bool {
    let name = name.to_uppercase();
    NAMES.iter().any(|word| name.contains(word))
}

/// The values of the variables, this process's and `more`, whose names say that they are secret.
pub fn in_environment(more: impl IntoIterator<Item = (String, String)>) -> Vec<String> {
    let own = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let is_secret =
        |(name, value): &(String, String)| names_a_secret(name) && value.len() >= SHORTEST;
    own.chain(more).filter(is_secret).map(|(_, value)| value).collect()
}

/// Each has the secret as its last group.
static SHAPES: LazyLock<Regex> = LazyLock::new(|| {
    let name = r"(?:key|token|secret|pass(?:word|wd|phrase)?|pwd|credentials?|cookie)";
    let value = r#"("[^"\n]+"|'[^'\n]+'|[^\s"',;]+)"#;
    let shapes: [String; 8] = [
        r"(-----BEGIN [A-Z ]*PRIVATE KEY-----(?s:.)*?(?:-----END [A-Z ]*-----|$))".into(),
        r"://[^\s/:@]*:([^\s/]+)@".into(),
        r"\b(?:Bearer|Basic) +([A-Za-z0-9+/=._~-]{12,})".into(),
        format!(r#"(?i){name}["']? *(?:=>?|:=?|：) *{value}"#),
        format!(r"(?i)--[a-z-]*{name} +{value}"),
        format!(
            r"(?i)(?:\bpass(?:word|phrase) +(?:is|was|to) +|(?:密码|密钥|パスワード)[是为は:：]? *){value}"
        ),
        r"\b((?:sk|pk|rk|gh[pousr]|github_pat|glpat|xox[a-z]|npm|hf|pypi)[-_][A-Za-z0-9_-]{12,})"
            .into(),
        r"\b((?:AKIA|ASIA|AIza|eyJ)[A-Za-z0-9._-]{16,})".into(),
    ];
    // ASCII classes only: the Unicode ones take ten times as long to compile.
    let pattern = shapes.map(|shape| format!("(?:{shape})")).join("|").replace(r"\b", r"(?-u:\b)");
    Regex::new(&pattern.replace(r"\s", r" \t\r\n")).expect("the shapes are valid")
});

/// A long word with upper and lower case and digits in it, as no person would name a thing.
fn looks_random(word: &str) -> bool {
    let classes = [u8::is_ascii_digit, u8::is_ascii_uppercase, u8::is_ascii_lowercase];
    let class = |byte: &u8| classes.iter().position(|is| is(byte));
    let changes = word.as_bytes().windows(2).filter(|pair| class(&pair[0]) != class(&pair[1]));
    let is_hex = word.bytes().all(|byte| byte.is_ascii_hexdigit());
    // A commit's id has 40 digits.
    let is_mixed = classes.iter().all(|is| word.bytes().any(|byte| is(&byte)));
    word.len() >= 24
        && changes.count() * 5 >= word.len() * 2
        && (is_mixed || is_hex && word.len() != 40)
}

/// The text without this process's secrets, and without what has the shape of one.
pub fn scrub(text: &str) -> String {
    static OWN: LazyLock<Vec<String>> = LazyLock::new(|| in_environment([]));
    let mut text = OWN.iter().fold(text.to_owned(), |text, secret| text.replace(secret, HIDDEN));
    let lower = text.to_lowercase();
    let cues = [
        "key",
        "token",
        "secret",
        "pass",
        "pwd",
        "credential",
        "cookie",
        "://",
        "bearer",
        "basic",
        "密",
        "パス",
    ];
    let is_long = |word: &str| word.len() >= 15;
    // Compiling the shapes takes longer than most commands do.
    if cues.iter().any(|cue| lower.contains(cue)) || text.split_whitespace().any(is_long) {
        let hide = |found: &regex::Captures<'_>| {
            let (whole, secret) = (found.get_match(), found.iter().flatten().last());
            let secret = secret.unwrap_or(whole).range();
            [&text[whole.start()..secret.start], HIDDEN, &text[secret.end..whole.end()]].concat()
        };
        text = SHAPES.replace_all(&text, hide).into_owned();
    }
    let ends_word = |c: char| !c.is_ascii_alphanumeric() && !"+/_-".contains(c);
    let hide = |piece: &str| {
        let word = piece.trim_end_matches(ends_word);
        if looks_random(word) { piece.replacen(word, HIDDEN, 1) } else { piece.into() }
    };
    text.split_inclusive(ends_word).map(hide).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_go_and_prose_stays() {
        let random = "q7Zp2LxV9mKd4RtB8wYc1NhF6s";
        for (before, secret, after) in [
            ("set API_KEY=", "hunter2", " in .env"),
            ("{\"password\": ", "\"two words\"", "}"),
            ("the password is ", "tr0ub4dor", ", sadly"),
            ("postgres://app:", "s3cr@t", "@db/main"),
            ("Authorization: Bearer ", "abcdefghijklmnop", ""),
            ("use ", "ghp_abcdefghijklmnopqrst", " for CI"),
            ("deploy --api-token ", "abc123", " now"),
            ("密码是", "abc123", " 别改"),
            ("", "-----BEGIN RSA PRIVATE KEY-----\nabc\ndef", ""),
            ("signed with ", random, "."),
        ] {
            assert_eq!(scrub(&[before, secret, after].concat()), [before, HIDDEN, after].concat());
        }
        for prose in [
            "the token refresh in src/auth/TokenRefreshScheduler2.ts passes its tests",
            "fixed in 15ee36c7463144ceb7ab890550fab522e6ca60ad, see https://example.com/a:b",
            "the password reset page needs a key rotation",
        ] {
            assert_eq!(scrub(prose), prose);
        }
    }
}
