//! Halves of surrogate pairs, which JSON allows and `serde_json` refuses.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};

/// JavaScript leaves such a half when it cuts a string.
pub fn mended(line: &[u8]) -> Cow<'_, [u8]> {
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
