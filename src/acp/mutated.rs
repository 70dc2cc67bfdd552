//! Damaged messages, read by each path and by `serde_json`, which must all agree.

use serde::de::IgnoredAny;
use serde_json::Value;

use super::message::{Body, Message, code};
use super::update::{Incoming, Update, UpdateReader};
use crate::base::json::{Raw, Splice};

/// `FILL` stands for nothing, or for a long text.
const LINES: [&str; 6] = [
    r#"{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"s","update":{"sessionUpdate":"agent_message_chunk","messageId":"m","content":{"type":"text","text":"aFILL"}}}}"#,
    r#"{"params":{"update":{"content":{"text":"FILL\u00e9\\"},"messageId":"","sessionUpdate":"k"},"sessionId":"s\"1"},"method":"session/update","jsonrpc":"2.0"}"#,
    r#"{"jsonrpc":"2.0","method":"session/update","params":{"_meta":{"text":"FILL"},"sessionId":"s","update":{"sessionUpdate":"tool_call","content":[{"text":"b"}]}}}"#,
    r#"{"jsonrpc":"2.0","id":7,"method":"session/update","params":{"sessionId":"s","update":{"sessionUpdate":"k","content":null}}}"#,
    r#"{"jsonrpc":"2.0","id":"a","result":{"big":1e999,"lone":"\ud83dFILL"}}"#,
    r#"{ "jsonrpc" : "2.0" , "id" : 1 , "error" : { "code" : -1 } }"#,
];
const PIECES: [&str; 16] = [
    "\"",
    "\\",
    "\t",
    ",",
    ":",
    "}",
    "]",
    "中",
    "null",
    "[]",
    r"\ud83d",
    r"\u12",
    r#""id":null,"#,
    r#""text":"","#,
    r#","te\u0078t":"c""#,
    r#""sessionId":"t","#,
];

fn is_json(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

/// The `reader` has read the line as it was before the damage.
fn check(line: &str, reader: &mut UpdateReader) {
    let message = Message::parse(line);
    let is_refused = message.as_ref().is_err_and(|fault| fault.code == code::PARSE_ERROR);
    assert_eq!(is_refused, !is_json(line), "{line}");
    let general = match &message {
        Ok(Message { id: None, body: Body::Call { method, params }, .. })
            if method == "session/update" =>
        {
            Update::from_params(line, params)
        }
        _ => None,
    };
    let read = match reader.read(line) {
        Ok(Incoming::Update(update)) => Some(Update { envelope: None, ..update }),
        _ => None,
    };
    assert_eq!(format!("{read:?}"), format!("{general:?}"), "{line}");
    read.iter().for_each(check_splice);
    if message.is_ok() {
        check_with(line);
    }
}

fn check_splice(update: &Update<'_>) {
    let line = update.line;
    let spliced =
        Splice::new(line).prefix(update.message, "2:").replace(update.session, "42").finish();
    assert!(is_json(&spliced), "{line}");
    // A tree cannot hold every number or string.
    let Ok(mut tree) = line.parse::<Value>() else { return };
    let text = tree["params"]["update"]["content"]["text"].as_str();
    assert_eq!(update.text.and_then(Raw::text).as_deref(), text, "{line}");
    tree["params"]["sessionId"] = 42.into();
    if let Some(Value::String(id)) = tree.pointer_mut("/params/update/messageId") {
        id.insert_str(0, "2:");
    }
    assert_eq!(spliced.parse::<Value>().unwrap(), tree, "{line}");
}

fn check_with(line: &str) {
    let changed = Raw::trusted(line).fields().with(&[("id", Some("42")), ("method", None)]);
    assert!(is_json(&changed), "{line}");
    let Ok(Value::Object(mut tree)) = line.parse() else { return };
    tree.insert("id".into(), 42.into());
    tree.remove("method");
    assert_eq!(changed.parse::<Value>().unwrap(), Value::Object(tree), "{line}");
}

#[test]
fn every_path_reads_a_damaged_message_alike() {
    for seed in 0..std::env::var("SEEDS").map_or(4000, |seeds| seeds.parse().unwrap()) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut line = random.choice(LINES).unwrap().to_owned();
        let mut reader = UpdateReader::default();
        reader.read(&line).ok();
        for _ in 0..random.usize(..3) {
            let marks = line.match_indices(['{', '}', ',', ':', '"']).map(|(at, _)| at);
            let edges: Vec<_> = marks.flat_map(|at| [at, at + 1]).chain([line.len()]).collect();
            let first = random.usize(..edges.len());
            let last = (first + random.usize(..2) * random.usize(..6)).min(edges.len() - 1);
            line.replace_range(edges[first]..edges[last], random.choice(PIECES).unwrap());
        }
        let mut fill = String::new();
        if random.u8(..4) == 0 {
            fill = r#"some \"text\", é\n"#.repeat(random.usize(220..240));
            let at = fill.floor_char_boundary(random.usize(..fill.len()));
            fill.insert_str(at, random.choice(PIECES).unwrap());
        }
        check(&line.replace("FILL", &fill), &mut reader);
    }
}
