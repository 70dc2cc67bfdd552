//! Decoding the text of a JSON string that comes in pieces.

use super::Raw;

/// An agent in JavaScript may cut a chunk between the halves of a surrogate pair.
#[derive(Default)]
pub struct TextDecoder {
    half_character: String,
}

impl TextDecoder {
    pub fn decode(&mut self, escaped: &str) -> String {
        let (whole, half) =
            escaped.split_at(escaped.len() - if ends_in_high_surrogate(escaped) { 6 } else { 0 });
        let json =
            ["\"", &std::mem::replace(&mut self.half_character, half.into()), whole, "\""].concat();
        Raw::trusted(&json).text().unwrap_or_default().into()
    }
}

fn ends_in_high_surrogate(escaped: &str) -> bool {
    let Some((before, [b'\\', b'u', b'd' | b'D', b'8' | b'9' | b'a' | b'b' | b'A' | b'B', _, _])) =
        escaped.as_bytes().split_last_chunk()
    else {
        return false;
    };
    before.iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 0
}
