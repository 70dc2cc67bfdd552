//! Splitting JSON into its members without decoding it, at any depth of nesting.

use serde::de::IgnoredAny;

use super::string;

#[derive(Clone, Copy)]
pub enum Check {
    Everything,
    /// For text that has been checked before: the inside of a string is skipped.
    Structure,
}

pub struct Scanner<'a> {
    json: &'a str,
    at: usize,
    check: Check,
    /// The bracket that ends each open array or object.
    closers: Vec<u8>,
}

/// Each step gives `None` where the text is not JSON.
impl<'a> Scanner<'a> {
    pub fn new(json: &'a str, check: Check) -> Self {
        Self { json, at: 0, check, closers: Vec::new() }
    }

    /// Calls `each` with every value of the one object or array that the text is, and its key.
    pub fn members(mut self, mut each: impl FnMut(Option<&'a str>, &'a str)) -> Option<()> {
        let closer = self.open()?;
        let mut is_first = true;
        while !self.takes(closer) {
            (std::mem::take(&mut is_first) || self.takes(b',')).then_some(())?;
            let key = if closer == b'}' { Some(self.key()?) } else { None };
            self.peek()?;
            let start = self.at;
            self.value()?;
            each(key, &self.json[start..self.at]);
        }
        self.peek().is_none().then_some(())
    }

    fn value(&mut self) -> Option<()> {
        loop {
            if let Some(closer) = self.open() {
                if !self.takes(closer) {
                    self.closers.push(closer);
                    self.begin_member(closer)?;
                    continue;
                }
            } else if self.peek()? == b'"' {
                self.string()?;
            } else {
                self.word()?;
            }
            loop {
                let Some(&closer) = self.closers.last() else { return Some(()) };
                if self.takes(b',') {
                    break self.begin_member(closer)?;
                }
                self.takes(closer).then(|| self.closers.pop())?;
            }
        }
    }

    /// Takes an opening bracket, and returns the closing one.
    fn open(&mut self) -> Option<u8> {
        let closer = match self.peek()? {
            b'{' => b'}',
            b'[' => b']',
            _ => return None,
        };
        self.at += 1;
        Some(closer)
    }

    fn begin_member(&mut self, closer: u8) -> Option<()> {
        (closer == b']' || self.key().is_some()).then_some(())
    }

    fn key(&mut self) -> Option<&'a str> {
        self.string().filter(|_| self.takes(b':'))
    }

    fn string(&mut self) -> Option<&'a str> {
        self.takes(b'"').then_some(())?;
        let (start, content) = (self.at - 1, &self.json.as_bytes()[self.at..]);
        self.at += 1 + match self.check {
            Check::Everything => string::checked_length(content)?,
            Check::Structure => string::length(content)?,
        };
        Some(&self.json[start..self.at])
    }

    /// A number, `true`, `false` or `null`.
    fn word(&mut self) -> Option<()> {
        let rest = &self.json.as_bytes()[self.at..];
        let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
        let word = &self.json[self.at..][..rest.iter().take_while(is_part).count()];
        self.at += word.len();
        serde_json::from_str::<IgnoredAny>(word).ok().map(drop)
    }

    /// The next byte behind any blanks.
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.json.as_bytes().get(self.at)? {
                b' ' | b'\t' | b'\r' | b'\n' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    fn takes(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == Some(byte);
        self.at += usize::from(is_next);
        is_next
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn value(random: &mut fastrand::Rng, depth: u32) -> Value {
        let text = |random: &mut fastrand::Rng| -> String {
            (0..random.usize(..6))
                .map(|_| *random.choice(&['"', '\\', ',', ':', '}', '[', 'é', '\n']).unwrap())
                .collect()
        };
        match random.u32(if depth == 0 {
            3..5
        } else if depth < 4 {
            0..5
        } else {
            0..3
        }) {
            0 => json!(random.i32(..)),
            1 => Value::Null,
            2 => json!(text(random)),
            3 => (0..random.usize(..4)).map(|_| value(random, depth + 1)).collect(),
            _ => (0..random.usize(..4)).map(|_| (text(random), value(random, depth + 1))).collect(),
        }
    }

    #[test]
    fn it_splits_as_a_parser_does() {
        for seed in 0..3000 {
            let whole = value(&mut fastrand::Rng::with_seed(seed), 0);
            let wanted: Vec<_> = match &whole {
                Value::Object(fields) => {
                    fields.iter().flat_map(|(key, own)| [json!(key), own.clone()]).collect()
                }
                items => items.as_array().unwrap().clone(),
            };
            for text in [format!("{whole}"), format!("{whole:#}")] {
                for check in [Check::Everything, Check::Structure] {
                    let mut found = Vec::<Value>::new();
                    let mut add = |member: &str| found.push(member.parse().unwrap());
                    Scanner::new(&text, check)
                        .members(|key, value| key.into_iter().chain([value]).for_each(&mut add));
                    assert_eq!(found, wanted, "seed {seed}");
                    let cut = &text[..text.floor_char_boundary(seed as usize % text.len())];
                    assert!(Scanner::new(cut, check).members(|_, _| {}).is_none(), "seed {seed}");
                }
            }
        }
    }
}
