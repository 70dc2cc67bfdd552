//! Looking into JSON text, and changing parts of it, with every other byte left as it was.

mod decoder;
mod lenient;
mod scanner;
pub mod string;

use std::borrow::Cow;
use std::cmp::Ordering;

use serde::de::{Deserialize, DeserializeOwned, Deserializer};
use serde_json::value::RawValue;

pub use self::decoder::TextDecoder;
pub use self::lenient::parse;
use self::scanner::{Check, Scanner};

/// The text of one valid JSON value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Raw<'a>(&'a str);

impl<'de: 'a, 'a> Deserialize<'de> for Raw<'a> {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        <&RawValue>::deserialize(source).map(|value| Self(value.get()))
    }
}

impl<'a> Raw<'a> {
    /// For text that came out of a `Raw`, or that the tower wrote.
    pub fn trusted(json: &'a str) -> Self {
        Self(json)
    }

    pub fn json(self) -> &'a str {
        self.0
    }

    /// A string's content with its escapes still in it.
    pub fn escaped(self) -> Option<&'a str> {
        matches!(self.0.as_bytes(), [b'"', .., b'"']).then(|| &self.0[1..self.0.len() - 1])
    }

    /// A string's content.
    pub fn text(self) -> Option<Cow<'a, str>> {
        let escaped = self.escaped()?;
        if !has_escapes(escaped) {
            return Some(escaped.into());
        }
        self.parse().map(Cow::Owned)
    }

    pub fn is(self, text: &str) -> bool {
        // An escape is longer than what it stands for, so most strings differ without being read.
        self.escaped().is_some_and(|own| match own.len().cmp(&text.len()) {
            Ordering::Less => false,
            Ordering::Equal => own == text && !has_escapes(own),
            Ordering::Greater => self.text().is_some_and(|own| own == text),
        })
    }

    pub fn is_object(self) -> bool {
        self.0.as_bytes().first() == Some(&b'{')
    }

    /// Empty for anything but an object.
    pub fn fields(self) -> Object<'a> {
        Object::scan(self.0, Check::Structure).unwrap_or_default()
    }

    /// Empty for anything but an array.
    pub fn items(self) -> Vec<Self> {
        let mut items = Vec::new();
        let add = |key: Option<_>, item| items.extend(key.is_none().then_some(Self(item)));
        Scanner::new(self.0, Check::Structure).members(add).map(|()| items).unwrap_or_default()
    }

    pub fn get(self, key: &str) -> Option<Self> {
        self.fields().get(key)
    }

    /// A lone surrogate becomes the replacement character.
    pub fn parse<T: DeserializeOwned>(self) -> Option<T> {
        parse(self.0.as_bytes()).ok()
    }
}

fn has_escapes(content: &str) -> bool {
    content.as_bytes().contains(&b'\\')
}

/// One level of an object, in order.
#[derive(Clone, Debug, Default)]
pub struct Object<'a>(Vec<(Raw<'a>, Raw<'a>)>);

impl<'a> Object<'a> {
    /// `None` for anything but one valid JSON object.
    pub fn parse(json: &'a str) -> Option<Self> {
        json.trim_ascii_start().starts_with('{').then(|| Self::scan(json, Check::Everything))?
    }

    fn scan(json: &'a str, check: Check) -> Option<Self> {
        let mut fields = Vec::with_capacity(8);
        Scanner::new(json, check).members(|key, value| {
            fields.extend(key.map(|key| (Raw(key), Raw(value))));
        })?;
        Some(Self(fields))
    }

    /// A field, even when it is `null`. Of repeated keys the last counts, as in JavaScript.
    pub fn field(&self, key: &str) -> Option<Raw<'a>> {
        self.0.iter().rev().find(|(own, _)| own.is(key)).map(|(_, value)| *value)
    }

    /// A field that is there and not `null`.
    pub fn get(&self, key: &str) -> Option<Raw<'a>> {
        self.field(key).filter(|value| value.0 != "null")
    }

    pub fn text(&self, key: &str) -> Option<Cow<'a, str>> {
        self.get(key)?.text()
    }

    pub fn items(&self, key: &str) -> Vec<Raw<'a>> {
        self.get(key).map(Raw::items).unwrap_or_default()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Raw<'a>, Raw<'a>)> {
        self.0.iter().copied()
    }

    /// This object's text with fields set to the given JSON, or removed where it is `None`.
    pub fn with(&self, changes: &[(&str, Option<&str>)]) -> String {
        let mut json = String::with_capacity(256) + "{";
        let mut add = |key: &str, value: &str| {
            let comma = if json.len() > 1 { "," } else { "" };
            json.extend([comma, key, ":", value]);
        };
        for (key, value) in changes {
            if let Some(value) = value {
                add(&quote(key), value);
            }
        }
        for (key, value) in self.iter() {
            if !changes.iter().any(|(changed, _)| key.is(changed)) {
                add(key.0, value.0);
            }
        }
        json + "}"
    }
}

pub fn quote(text: &str) -> String {
    serde_json::to_string(text).expect("any text is JSON")
}

pub fn array<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    let mut json = String::from("[");
    for item in items {
        json.extend([if json.len() > 1 { "," } else { "" }, item.as_ref()]);
    }
    json + "]"
}

/// JSON text, and replacements for values that were parsed out of it.
pub struct Splice<'a> {
    json: &'a str,
    /// Start, end and replacement, in order of position.
    edits: Vec<(usize, usize, Cow<'a, str>)>,
}

impl<'a> Splice<'a> {
    pub fn new(json: &'a str) -> Self {
        Self { json, edits: Vec::new() }
    }

    /// Does nothing for a value that is not there.
    pub fn replace<'v>(
        &mut self,
        value: impl Into<Option<Raw<'v>>>,
        json: impl Into<Cow<'a, str>>,
    ) -> &mut Self {
        let Some(value) = value.into() else { return self };
        let start = self.offset(value);
        self.edit(start, start + value.0.len(), json.into())
    }

    /// Puts `prefix`, which needs no escaping, at the start of a string.
    pub fn prefix(&mut self, string: Option<Raw<'_>>, prefix: &'a str) -> &mut Self {
        match string.filter(|string| !prefix.is_empty() && string.escaped().is_some()) {
            Some(string) => {
                let start = self.offset(string) + 1;
                self.edit(start, start, prefix.into())
            }
            None => self,
        }
    }

    pub fn write(&self, mut put: impl FnMut(&str)) {
        let mut done = 0;
        for (start, end, json) in &self.edits {
            put(&self.json[done..*start]);
            put(json);
            done = *end;
        }
        put(&self.json[done..]);
    }

    /// How many bytes of the result follow that value.
    pub fn length_behind(&self, value: Raw<'_>) -> usize {
        let from = self.offset(value) + value.0.len();
        let later = self.edits.iter().filter(|(start, ..)| *start >= from);
        later.fold(self.json.len() - from, |sum, (start, end, json)| {
            sum + json.len() - (end - start)
        })
    }

    pub fn finish(&self) -> String {
        let mut json = String::with_capacity(self.json.len() + 64);
        self.write(|piece| json.push_str(piece));
        json
    }

    fn offset(&self, value: Raw<'_>) -> usize {
        let offset = value.0.as_ptr().addr().wrapping_sub(self.json.as_ptr().addr());
        assert!(offset < self.json.len(), "a spliced value comes from the spliced text");
        offset
    }

    fn edit(&mut self, start: usize, end: usize, json: Cow<'a, str>) -> &mut Self {
        let at = self.edits.partition_point(|edit| edit.0 < start);
        self.edits.insert(at, (start, end, json));
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Values that a parsed tree would change or refuse.
    const AWKWARD: [&str; 7] = [
        "123456789012345678901234567890",
        "1e999",
        "-0.10",
        r#""\ud83d""#,
        r#""\"id\":\u00e9""#,
        r#"{"id" : 1, "\udc00":[ ]}"#,
        "null",
    ];

    #[test]
    fn a_splice_changes_only_its_own_bytes() {
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut fields = vec![("id", r#""old""#, "42"), ("tool", r#""c\n""#, r#""2:c\n""#)];
            for _ in 0..random.usize(..6) {
                let value = AWKWARD[random.usize(..AWKWARD.len())];
                fields.push((r"other\ud800", value, value));
            }
            random.shuffle(&mut fields);
            let gap = " ".repeat(random.usize(..3));
            let (before, after): (Vec<_>, Vec<_>) = fields
                .iter()
                .map(|(key, old, new)| {
                    (format!("\"{key}\":{gap}{old}{gap}"), format!("\"{key}\":{gap}{new}{gap}"))
                })
                .unzip();
            let text = format!("{{{}}}", before.join(","));

            let object = Raw::trusted(&text).fields();
            let mut splice = Splice::new(&text);
            splice.prefix(object.get("tool"), "2:").replace(object.get("id").unwrap(), "42");
            assert_eq!(splice.finish(), format!("{{{}}}", after.join(",")), "seed {seed}");
        }
    }

    #[test]
    fn fields_are_set_and_removed() {
        let object = Raw::trusted(r#"{"a":1e999,"b":2,"c":3}"#).fields();
        assert_eq!(object.with(&[("b", None), ("c", Some("[]"))]), r#"{"c":[],"a":1e999}"#);
    }

    #[test]
    fn text_survives_a_lone_surrogate() {
        let text = Raw::trusted(r#""a\ud83d\ude00\ud83db""#).text().unwrap();
        assert_eq!(text, "a😀\u{fffd}b");
    }
}
