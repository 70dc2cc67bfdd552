//! Recognising a secret that the tower was never told, by its shape.

use std::sync::LazyLock;

use regex::Regex;

use super::HIDDEN;

/// Each shape has the secret as its last group. One of the second kind also fits ordinary prose,
/// so it counts only when that group has both letters and digits.
static SHAPES: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    let strong = "(?i-u:secret|token|pass(?:word|wd|phrase)|pwd|credentials?|cookie|(?:api|access|private|license)[ _-]?key)";
    let name = format!("(?:{strong}|_KEY|_PASS)(?:_[A-Za-z0-9_]+)?");
    let (marks, value) = (r#"[*`"']*"#, r#"("[^"\n]+"|'[^'\n]+'|[^ \t\r\n"'`*,;|]+)"#);
    let certain: [String; 8] = [
        r"(-----BEGIN [A-Z ]*PRIVATE KEY-----(?s:.)*?(?:-----END [A-Z ]*-----|$))".into(),
        r"://[^ \n/:@]*:([^ \n/]+)@".into(),
        r"(?:Bearer|Basic|bearer) +([A-Za-z0-9+/=._~-]{16,})".into(),
        format!(r"{name}{marks} *(?:=>?|:=?|：)[*` ]*{value}"),
        format!(r"(?:--[a-z-]*{strong} +|(?:-u|--user) +[^ :]+:|mysql[^\n]* -p){value}"),
        format!(r"(?:密码|密钥|パスワード)[是为は:：] *{value}"),
        r"(?-u:\b)((?:sk|pk|rk|gh[pousr]|github_pat|glpat|xox[a-z]|npm|hf|pypi)[-_][A-Za-z0-9_-]{16,})".into(),
        r"(?-u:\b)((?:AKIA|ASIA|AIza|eyJ)[A-Za-z0-9._-]{16,})".into(),
    ];
    let likely = format!(
        r#"(?:{name}|(?-u:\b)(?i-u:key|pass))(?:[*`"' |:=]+(?:is|was|to))?[*`"' |:=]+([^ \t\r\n"'`*,;|/]{{6,}})"#
    );
    [certain.join("|"), likely].map(|shapes| Regex::new(&shapes).expect("the shapes are valid"))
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

/// As in `token: expires hourly`, `api_key: str` and `token = lexer.next()`.
fn is_prose_or_code(name: &str, value: &str, after: &str) -> bool {
    const CODE: [&str; 10] =
        ["str", "string", "bytes", "int", "bool", "none", "null", "nil", "true", "false"];
    let (name, word) = (name.to_lowercase(), value.trim_end_matches([')', '.']).to_lowercase());
    let is_name = |text: &str| {
        !text.is_empty() && text.chars().all(|c| c.is_alphabetic() || "._:".contains(c))
    };
    let is_call = value.split_once(['(', '[']).is_some_and(|(callee, rest)| {
        is_name(callee) && (rest.ends_with([')', ']']) || after.starts_with(['"', '\'']))
    });
    // A password is often a plain word, and a token never.
    let opens_a_sentence = name.trim_end().ends_with("token:")
        && value.len() <= 12
        && value.chars().all(|c| c.is_ascii_lowercase())
        && after.strip_prefix(' ').is_some_and(|rest| rest.starts_with(char::is_alphanumeric));
    opens_a_sentence || (name.ends_with(' ') && (is_call || CODE.contains(&&*word)))
}

/// The text without the known keys, and without what has the shape of one.
pub fn scrub(text: &str) -> String {
    let mut text = super::hide(text);
    let lower = text.to_lowercase();
    let cues = [
        "key",
        "token",
        "secret",
        "pass",
        "pwd",
        "credential",
        "cookie",
        ":/",
        " -u",
        " -p",
        " --",
        "密",
        "パス",
    ];
    // Compiling the shapes takes longer than most commands do.
    if cues.iter().any(|cue| lower.contains(cue))
        || text.split_whitespace().any(|word| word.len() >= 16)
    {
        for (shapes, is_certain) in SHAPES.iter().zip([true, false]) {
            let hide = |found: &regex::Captures<'_>| {
                let whole = found.get_match();
                let secret = found.iter().flatten().last().unwrap_or(whole);
                let is_mixed = [char::is_alphabetic, char::is_numeric]
                    .iter()
                    .all(|is| secret.as_str().contains(is));
                let (before, after) = (&text[whole.start()..secret.start()], &text[secret.end()..]);
                let is_secret = if is_certain {
                    !is_prose_or_code(before, secret.as_str(), after)
                } else {
                    is_mixed
                };
                let shown = if is_secret { HIDDEN } else { secret.as_str() };
                [before, shown, &text[secret.end()..whole.end()]].concat()
            };
            text = shapes.replace_all(&text, hide).into_owned();
        }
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
            ("**Password:** ", "hunter", ""),
            ("password: ", "hunter", " in staging"),
            ("token: ", "abc123", " in staging"),
            ("password = ", "pa(ss9", ""),
            ("SECRET_KEY_BASE=", "hunter", ""),
            ("the token is `", "f00dfeed99", "`"),
            ("The API key is ", "abcd1234", ""),
            ("curl -u admin:", "hunter", " localhost"),
            ("mysql -u root -p", "hunter", ""),
            ("with password ", "hunter2x", ""),
            ("| DB_PASSWORD | ", "hunter2x", " |"),
        ] {
            assert_eq!(scrub(&[before, secret, after].concat()), [before, HIDDEN, after].concat());
        }
        for prose in [
            "the token refresh in src/auth/TokenRefreshScheduler2.ts passes its tests",
            "fixed in 15ee36c7463144ceb7ab890550fab522e6ca60ad, see https://example.com/a:b",
            "Auth token: expires after 15 minutes; token = lexer.next() runs twice",
            "def connect(api_key: str, password = os.environ['PW'], secret: Optional[str])",
            "the password reset page needs a key rotation",
            "primary key: order_id. Tests pass: 42. max_tokens: 4096, foreign_key: user_id",
        ] {
            assert_eq!(scrub(prose), prose);
        }
    }
}
