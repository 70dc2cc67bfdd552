//! Splitting long JSON that is known to be valid. A parser would check each string again, at every
//! level on the way down to it.

/// The keys and values of an object in turn, or the items of an array.
pub fn members(json: &str) -> Vec<&str> {
    let (bytes, mut members) = (json.as_bytes(), Vec::new());
    let (mut at, mut start, mut depth) = (1, 1, 0usize);
    while let Some(&byte) = bytes.get(at) {
        match byte {
            b'"' => at = closing_quote(bytes, at + 1),
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth > 0 => depth -= 1,
            b',' | b':' | b'}' | b']' if depth == 0 => {
                members
                    .extend(Some(json[start..at].trim_ascii()).filter(|member| !member.is_empty()));
                start = at + 1;
            }
            _ => {}
        }
        at += 1;
    }
    members
}

fn closing_quote(bytes: &[u8], from: usize) -> usize {
    let is_escaped =
        |at: &usize| bytes[..*at].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1;
    let mut quotes = memchr::memchr_iter(b'"', &bytes[from..]).map(|at| from + at);
    quotes.find(|at| !is_escaped(at)).unwrap_or(bytes.len())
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
                let found: Vec<Value> =
                    members(&text).iter().map(|member| member.parse().unwrap()).collect();
                assert_eq!(found, wanted, "seed {seed}");
                members(&text[..text.floor_char_boundary(seed as usize % text.len())]);
            }
        }
    }
}
