//! The keys that this process knows of, so that none is stored, logged or handed to another agent.

mod keys;
mod servers;
mod shapes;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

pub use keys::Keys;
pub use servers::values_of_server;
pub use shapes::scrub;

pub const HIDDEN: &str = "[hidden]";
/// Shorter values are settings, and hiding them would garble the text.
pub const SHORTEST: usize = 8;
const LONGEST_WORD: usize = 10;
const NAME_PARTS: [&str; 7] =
    ["TOKEN", "SECRET", "PASSW", "PASSPHRASE", "AUTHORIZATION", "CREDENTIAL", "COOKIE"];
/// These count only as whole words: `PATH` and `AUTHOR` name no secret.
const NAME_WORDS: [&str; 4] = ["PAT", "PASS", "AUTH", "KEYS"];
/// `SSH_KEY_FILE` says where a key is, and `AUTH_TYPE` what kind.
const SETTING_ENDINGS: [&str; 8] =
    ["FILE", "PATH", "DIR", "SOCK", "TYPE", "MODE", "METHOD", "PROVIDER"];

/// Counts the changes to [`known`], so that a holder of an old set can tell without a lock.
static VERSION: AtomicUsize = AtomicUsize::new(1);

/// The secret in a variable, header or option of this name, if it holds one.
pub fn secret_in<'a>(name: &str, value: &'a str) -> Option<&'a str> {
    let name = name.to_uppercase();
    let words: Vec<_> = name.split(|c: char| !c.is_alphanumeric()).collect();
    let is_named = NAME_PARTS.iter().any(|part| name.contains(part))
        || words.iter().any(|word| word.ends_with("KEY") || NAME_WORDS.contains(word));
    let is_setting = words.last().is_some_and(|last| SETTING_ENDINGS.contains(last))
        || (value.starts_with('/') && std::path::Path::new(value).exists());
    let password =
        || value.split_once("://")?.1.rsplit_once('@')?.0.split_once(':').map(|own| own.1);
    let bare = ["Bearer ", "Basic ", "token "].iter().find_map(|kind| value.strip_prefix(kind));
    let secret = password().or((is_named && !is_setting).then(|| bare.unwrap_or(value).trim()));
    secret.filter(|secret| secret.len() >= SHORTEST && !is_a_word(secret))
}

/// Such as `postgres`, the password of a test database. Hiding it would garble the text.
fn is_a_word(value: &str) -> bool {
    value.len() <= LONGEST_WORD && value.bytes().all(|byte| byte.is_ascii_lowercase())
}

fn current() -> MutexGuard<'static, Arc<Keys>> {
    static KNOWN: LazyLock<Mutex<Arc<Keys>>> = LazyLock::new(|| {
        let secret = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            secret_in(name.to_str()?, value.to_str()?).map(String::from)
        };
        Mutex::new(Arc::new(Keys::new(std::env::vars_os().filter_map(secret))))
    });
    KNOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Those of the environment, and those that were [`learn`]ed.
pub fn known() -> Arc<Keys> {
    current().clone()
}

pub fn version() -> usize {
    VERSION.load(Ordering::Acquire)
}

/// Takes names and values, and keeps those values that are secrets.
pub fn learn(settings: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) {
    for (name, value) in settings {
        let Some(secret) = secret_in(name.as_ref(), value.as_ref()) else { continue };
        let mut known = current();
        if let Some(more) = known.with(secret) {
            *known = Arc::new(more);
            VERSION.fetch_add(1, Ordering::Release);
        }
    }
}

/// The variables whose secrets are in this text, for another process to [`learn`].
pub fn variables_in(text: &str) -> Vec<(String, String)> {
    let variables = std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    variables
        .filter(|(name, value)| secret_in(name, value).is_some_and(|secret| text.contains(secret)))
        .collect()
}

pub fn hide(text: &str) -> String {
    known().hide(text)
}

pub fn hide_in_json(json: &str) -> String {
    known().hide_in_json(json).unwrap_or_else(|| json.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_told_from_a_setting() {
        for (name, value, secret) in [
            ("OPENAI_API_KEY", "abcd1234\n", Some("abcd1234")),
            ("apiKey", "abcd1234", Some("abcd1234")),
            ("GH_PAT", "abcd1234", Some("abcd1234")),
            ("Authorization", "Bearer abcd1234", Some("abcd1234")),
            ("DATABASE_URL", "postgres://app:abcd1234@db/main", Some("abcd1234")),
            ("OPENAI_API_KEY", "dummy", None),
            ("DATABASE_URL", "postgres://postgres:postgres@db/main", None),
            ("GOOGLE_APPLICATION_CREDENTIALS", "/dev/null", None),
            ("KEYBOARD_LAYOUT", "american", None),
            ("GEMINI_AUTH_TYPE", "personal", None),
            ("GIT_AUTHOR_NAME", "Some Body", None),
        ] {
            assert_eq!(secret_in(name, value), secret, "{name}");
        }
    }
}
