//! Reduces a message that is too large to keep to its outline, as it streams past.
//!
//! Agents put `id` and `sessionId` before or after the bulk, so neither end alone will do.

/// The envelope and `params`. Anything deeper becomes an empty container.
const DEPTH: usize = 2;
/// Longer strings become empty. No id is this long.
const STRING_LIMIT: usize = 1024;
const SIZE_LIMIT: usize = 64 << 10;
/// Past this size, a wide `params` or `result` loses members, to leave room for the ids after them.
const CROWDED: usize = SIZE_LIMIT / 2;

#[derive(Default)]
pub struct Skeleton {
    kept: Vec<u8>,
    depth: usize,
    /// Where in `kept` the comma before the current member at `DEPTH` is.
    comma: Option<usize>,
    string: Option<Vec<u8>>,
    escaped: bool,
}

impl Skeleton {
    pub fn feed(&mut self, mut bytes: &[u8]) {
        while let Some((&byte, rest)) = bytes.split_first() {
            if self.string.is_some() {
                bytes = self.feed_string(bytes);
                continue;
            }
            bytes = rest;
            if self.depth == DEPTH && matches!(byte, b',' | b'}' | b']') {
                self.end_member();
                self.comma = (byte == b',').then_some(self.kept.len());
            }
            match byte {
                b'"' => self.string = Some(Vec::new()),
                b'{' | b'[' => {
                    self.keep(&[byte]);
                    self.depth += 1;
                }
                b'}' | b']' => {
                    self.depth = self.depth.saturating_sub(1);
                    self.keep(&[byte]);
                }
                _ if byte.is_ascii_whitespace() => {}
                _ => self.keep(&[byte]),
            }
        }
    }

    pub fn bytes(&self) -> &[u8] {
        self.kept.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.kept)
    }

    fn end_member(&mut self) {
        if let Some(comma) = self.comma
            && self.kept.len() > CROWDED
            && !self.kept[comma..].starts_with(br#","sessionId":"#)
        {
            self.kept.truncate(comma);
        }
    }

    /// Takes bytes up to the next quote or backslash, and returns the rest.
    fn feed_string<'a>(&mut self, bytes: &'a [u8]) -> &'a [u8] {
        let skip = usize::from(std::mem::take(&mut self.escaped));
        let special = memchr::memchr2(b'"', b'\\', &bytes[skip..]).map(|at| at + skip);
        let (taken, rest) = bytes.split_at(special.map_or(bytes.len(), |at| at + 1));
        let mut string = self.string.take().unwrap_or_default();
        string.extend(taken.iter().take((STRING_LIMIT + 1).saturating_sub(string.len())));
        if special.is_some_and(|at| bytes[at] == b'"') {
            self.keep(b"\"");
            self.keep(if string.len() > STRING_LIMIT { b"\"" } else { &string });
        } else {
            self.escaped = special.is_some();
            self.string = Some(string);
        }
        rest
    }

    fn keep(&mut self, bytes: &[u8]) {
        if self.depth <= DEPTH && self.kept.len() < SIZE_LIMIT {
            self.kept.extend_from_slice(bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn outline(line: &str) -> Value {
        let mut skeleton = Skeleton::default();
        line.as_bytes().chunks(2).for_each(|bytes| skeleton.feed(bytes));
        serde_json::from_slice(skeleton.bytes()).unwrap()
    }

    #[test]
    fn a_byte_order_mark_is_dropped() {
        assert_eq!(outline("\u{feff}{\"id\":7}"), json!({"id": 7}));
    }

    #[test]
    fn ids_survive_a_bulk_of_many_small_members() {
        let items = r#""item",{"a":1},"#.repeat(SIZE_LIMIT / 4);
        assert_eq!(outline(&format!(r#"{{"result":[{items}0],"id":7}}"#))["id"], 7);
        let fields = r#""key":[1],"#.repeat(SIZE_LIMIT / 4);
        let call =
            outline(&format!(r#"{{"params":{{{fields}"sessionId":"s",{fields}"z":0}},"id":7}}"#));
        assert_eq!((&call["id"], &call["params"]["sessionId"]), (&json!(7), &json!("s")));
    }

    #[test]
    fn ids_survive_on_either_side_of_the_bulk() {
        let bulk = "x\"}]\\\n".repeat(500);
        let message = json!({
            "params": {"update": {"deep": [bulk]}, "text": bulk, "sessionId": "s\"1\\"},
            "id": 7,
        });
        let text = message.to_string();
        for chunk in 1..40 {
            let mut skeleton = Skeleton::default();
            text.as_bytes().chunks(chunk).for_each(|bytes| skeleton.feed(bytes));
            assert_eq!(
                serde_json::from_slice::<Value>(skeleton.bytes()).unwrap(),
                json!({"params": {"update": {}, "text": "", "sessionId": "s\"1\\"}, "id": 7}),
            );
        }
    }
}
