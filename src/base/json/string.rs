//! Finding the end of a JSON string, several times faster than a parser that stops at each escape.
//!
//! It looks at a block of bytes at once. In a mask, bit N stands for the block's byte N.

use wide::u8x32;

const BLOCK: usize = 32;

/// The length of the valid string content that `bytes` starts with, if a quote ends it.
pub fn checked_length(bytes: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        let block = Block::at(bytes, at)?;
        let escaped = block.escaped();
        let stops = (block.mask_of(b'"') & !escaped) | block.controls();
        if escaped != 0 {
            let up_to_the_stop = stops ^ stops.wrapping_sub(1);
            let mut unusual = escaped & !block.usual_escapes() & up_to_the_stop;
            while unusual != 0 {
                is_escape(bytes.get(at + unusual.trailing_zeros() as usize..)?).then_some(())?;
                unusual &= unusual - 1;
            }
        }
        if stops != 0 {
            let end = at + stops.trailing_zeros() as usize;
            return (bytes.get(end) == Some(&b'"')).then_some(end);
        }
        at += Block::step(escaped);
    }
}

/// The same for content that is known to be valid.
pub fn length(bytes: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        let block = Block::at(bytes, at)?;
        let (quotes, escaped) = (block.mask_of(b'"'), block.escaped());
        if quotes & !escaped != 0 {
            return Some(at + (quotes & !escaped).trailing_zeros() as usize);
        }
        at += Block::step(escaped);
        if quotes == 0 {
            // On to the next quote, or to the backslashes ahead of it.
            let ahead = &bytes.get(at..)?[..memchr::memchr(b'"', bytes.get(at..)?)?];
            at += ahead.iter().rposition(|byte| *byte != b'\\').map_or(0, |last| last + 1);
        }
    }
}

/// `bytes` follows a backslash.
fn is_escape(bytes: &[u8]) -> bool {
    match bytes {
        [b'u', a, b, c, d, ..] => [a, b, c, d].into_iter().all(u8::is_ascii_hexdigit),
        [letter, ..] => b"\"\\/bfnrt".contains(letter),
        [] => false,
    }
}

/// It never starts behind the backslash of an escape.
struct Block(u8x32);

impl Block {
    /// The last one is filled up with zeros.
    #[inline(always)]
    fn at(bytes: &[u8], at: usize) -> Option<Self> {
        let rest = bytes.get(at..)?;
        Some(Self(u8x32::from_array(rest.first_chunk().copied().unwrap_or_else(|| {
            let mut padded = [0; BLOCK];
            padded[..rest.len()].copy_from_slice(rest);
            padded
        }))))
    }

    #[inline(always)]
    fn mask_of(&self, byte: u8) -> u64 {
        self.0.simd_eq(u8x32::splat(byte)).to_bitmask().into()
    }

    /// The bytes that most often follow a backslash.
    #[inline(always)]
    fn usual_escapes(&self) -> u64 {
        let is = |byte| self.0.simd_eq(u8x32::splat(byte));
        (is(b'"') | is(b'\\') | is(b'n') | is(b't') | is(b'r')).to_bitmask().into()
    }

    #[inline(always)]
    fn controls(&self) -> u64 {
        self.0.min(u8x32::splat(0x1f)).simd_eq(self.0).to_bitmask().into()
    }

    /// The bytes that a backslash escapes, of which the last may be just behind the block.
    #[inline(always)]
    fn escaped(&self) -> u64 {
        const ODD: u64 = 0xaaaa_aaaa_aaaa_aaaa;
        let backslashes = self.mask_of(b'\\');
        // In a run of backslashes, every other one starts an escape. The subtraction borrows along
        // each run that starts on an odd bit, and so flips the pattern there.
        let starts = ((backslashes << 1 | ODD).wrapping_sub(backslashes) ^ ODD) & backslashes;
        starts << 1
    }

    /// From one block to the next.
    #[inline(always)]
    fn step(escaped: u64) -> usize {
        BLOCK + (escaped >> BLOCK) as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_the_parser() {
        let common =
            ["word ", "é", r"\n", r#"\""#, r"\\", r"\u4e2d", "a longer run of plain text, "];
        let rare = [r"\b", r"\u00e9", r"\/", "\"", r"\x", r"\u12", "\t", "\\"];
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
            let content = &json.as_bytes()[1..];
            assert_eq!(checked_length(content), expected, "seed {seed}");
            assert!(expected.is_none() || length(content) == expected, "seed {seed}");
        }
    }
}
