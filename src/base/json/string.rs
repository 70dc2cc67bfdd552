//! Finding the end of a long JSON string, several times faster than a parser that stops at each escape.

const BLOCK: usize = 128;

/// The length of the valid string content that `bytes` starts with, if a quote ends it.
pub fn content_length(bytes: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        while let Some(window) = bytes.get(at..at + BLOCK + 1).filter(|window| is_plain(window)) {
            // The last byte was looked at only as the second half of an escape.
            at += BLOCK + usize::from(window[BLOCK - 1] == b'\\');
        }
        let block_end = at + BLOCK;
        while at < block_end {
            at += match *bytes.get(at..)? {
                [b'"', ..] => return Some(at),
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
                [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(u8::is_ascii_hexdigit) => {
                    6
                }
                [] | [b'\\' | ..0x20, ..] => return None,
                _ => 1,
            };
        }
    }
}

/// It has only the commonest escapes, and no end. Without branches, so that it is vectorised.
fn is_plain(window: &[u8]) -> bool {
    let odd = window.iter().zip(&window[1..]).fold(false, |odd, (&first, &second)| {
        let escapes = first == b'\\';
        let is_common = (second == b'n') | (second == b'"') | (second == b't');
        odd | (first < 0x20) | (escapes & !is_common) | (!escapes & (second == b'"'))
    });
    !odd && window[0] != b'"'
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_the_parser() {
        let common = ["word ", "é", r"\n", r#"\""#, "a longer run of plain text, "];
        let rare = [r"\\", r"\u00e9", r"\/", "\"", r"\x", r"\u12", "\t", "\\"];
        for seed in 0..3000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut text = String::new();
            for _ in 0..random.usize(..150) {
                text += if random.u8(..50) == 0 {
                    rare[random.usize(..rare.len())]
                } else {
                    common[random.usize(..common.len())]
                };
            }
            let json = format!("\"{text}\"{}", " ".repeat(random.usize(..200)));
            let mut values =
                serde_json::Deserializer::from_str(&json).into_iter::<serde::de::IgnoredAny>();
            let expected = values.next().unwrap().ok().map(|_| values.byte_offset() - 2);
            assert_eq!(content_length(&json.as_bytes()[1..]), expected, "seed {seed}");
        }
    }
}
