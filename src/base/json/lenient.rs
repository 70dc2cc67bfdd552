//! Parsing JSON that JavaScript has cut in the middle of a character.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};
use serde::de::DeserializeOwned;

/// Only what the parser refuses is mended, so that good text is read once.
pub fn parse<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    serde_json::from_slice(json).or_else(|_| serde_json::from_slice(&mended(json)))
}

/// Replaces halves of surrogate pairs, which JavaScript leaves when it cuts a string.
fn mended(line: &[u8]) -> Cow<'_, [u8]> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)\\\\|\\u[dD][89abAB]..\\u[dD][c-fC-F]..|(\\u[dD][89a-fA-F]..)")
            .expect("it is valid")
    });
    if [br"\ud", br"\uD"].iter().all(|start| memchr::memmem::find(line, *start).is_none()) {
        return line.into();
    }
    ESCAPE.replace_all(line, |found: &Captures<'_>| {
        found.get(1).map_or(&found[0], |_| br"\ufffd").to_vec()
    })
}
