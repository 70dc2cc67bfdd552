//! An agent that does to each prompt what its last word says, and otherwise says it back.

use std::collections::HashMap;
use std::io::{self, BufRead, Write};

use serde_json::{Value, json};

fn send(mut message: Value) -> io::Result<()> {
    message["jsonrpc"] = json!("2.0");
    io::stdout().write_all(format!("{message}\n").as_bytes())
}

fn say(session: &Value, text: &str) -> io::Result<()> {
    let update =
        json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}});
    send(json!({"method": "session/update", "params": {"sessionId": session, "update": update}}))
}

fn end(id: &Value, reason: &str) -> io::Result<()> {
    send(json!({"id": id, "result": {"stopReason": reason}}))
}

fn main() -> io::Result<()> {
    // By session, and by the id of the question: the prompts that are still open.
    let (mut held, mut asking, mut folders) = (HashMap::new(), HashMap::new(), HashMap::new());
    for (number, line) in io::stdin().lock().lines().enumerate() {
        let message: Value = line?.parse()?;
        let (id, params) = (&message["id"], &message["params"]);
        let session = &params["sessionId"];
        match message["method"].as_str() {
            Some("initialize") => {
                let capabilities = json!({"sessionCapabilities": {"resume": {}, "close": {}}});
                send(
                    json!({"id": id, "result": {"protocolVersion": 1, "agentCapabilities": capabilities}}),
                )?;
            }
            // Each run counts from the start again, so its ids collide with those of earlier ones.
            Some("session/new") => {
                folders.insert(json!(number.to_string()), params["cwd"].clone());
                send(json!({"id": id, "result": {"sessionId": number.to_string()}}))?;
            }
            Some("session/cancel") => {
                held.remove(session).iter().try_for_each(|id| end(id, "cancelled"))?
            }
            Some("session/prompt") => {
                let text = params["prompt"]
                    .as_array()
                    .and_then(|blocks| blocks.last()?["text"].as_str())
                    .unwrap_or_default();
                say(session, text)?;
                match text.rsplit(' ').next().unwrap_or_default() {
                    "die" => {
                        io::stdout().write_all(br#"{"jsonrpc":"2.0","method":"sess"#)?;
                        return io::stdout().flush();
                    }
                    "hang" => drop(held.insert(session.clone(), id.clone())),
                    "deaf" => {}
                    "limit" => send(
                        json!({"id": id, "error": {"code": -32003, "message": "out of quota, try again in 1s"}}),
                    )?,
                    "ask" => {
                        asking.insert(json!(number), id.clone());
                        let options =
                            [json!({"optionId": "yes", "name": "Yes", "kind": "allow_once"})];
                        let params = json!({"sessionId": session, "toolCall": {"toolCallId": "t", "title": text}, "options": options});
                        send(
                            json!({"id": number, "method": "session/request_permission", "params": params}),
                        )?;
                    }
                    "noise" => {
                        io::stdout().write_all(b"INFO \xff\xfe ready\n{}\n[1]\n")?;
                        io::stderr().write_all(&[b'x'; 5000])?;
                        say(&json!("nobody's"), "stray")?;
                        [(); 2].iter().try_for_each(|()| end(id, "end_turn"))?;
                        say(session, text)?;
                    }
                    _ => {
                        let is_a_task = text.contains("Make the change in the files");
                        let folder =
                            folders.get(session).and_then(Value::as_str).map(std::path::Path::new);
                        folder
                            .filter(|_| is_a_task)
                            .map(|own| std::fs::write(own.join("done.txt"), text))
                            .transpose()?;
                        end(id, "end_turn")?;
                    }
                }
            }
            Some(_) if id.is_null() => {}
            Some(_) => send(json!({"id": id, "result": {}}))?,
            None => asking.remove(id).iter().try_for_each(|id| end(id, "end_turn"))?,
        }
    }
    Ok(())
}
