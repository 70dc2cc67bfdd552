//! An agent that answers at once. The prompt `flood COUNT SIZE` gets that many chunks of that size,
//! `escapes COUNT SIZE` the same with harder text, and `hold` waits for a cancel.

use std::io::{self, BufRead, BufWriter, Write};

use serde_json::{Value, json};

pub fn serve() -> io::Result<()> {
    let mut out = BufWriter::with_capacity(
        64 << 10,
        std::fs::File::from(std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned()?),
    );
    let (mut sessions, mut held, mut folder) = (0, Value::Null, std::path::PathBuf::new());
    for line in io::stdin().lock().lines() {
        let request: Value = line?.parse()?;
        let params = &request["params"];
        let result = match request["method"].as_str() {
            Some("session/cancel") => {
                writeln!(
                    out,
                    "{}",
                    json!({"jsonrpc": "2.0", "id": held, "result": {"stopReason": "cancelled"}})
                )?;
                out.flush()?;
                continue;
            }
            _ if request.get("id").is_none() => continue,
            Some("initialize") => {
                json!({"protocolVersion": 1, "agentCapabilities": {"loadSession": true}})
            }
            Some("session/new") => {
                sessions += 1;
                folder = params["cwd"].as_str().unwrap_or_default().into();
                json!({"sessionId": format!("session-{sessions}")})
            }
            Some("session/prompt") => {
                let last = params["prompt"].as_array().and_then(|blocks| blocks.last());
                let text = last.and_then(|block| block["text"].as_str()).unwrap_or_default();
                if text == "fail" && std::env::var_os("BENCH_FAILS").is_some() {
                    let error = json!({"code": -32003, "message": "out of quota, try again in 1s"});
                    writeln!(
                        out,
                        "{}",
                        json!({"jsonrpc": "2.0", "id": request["id"], "error": error})
                    )?;
                    out.flush()?;
                    continue;
                }
                if text.starts_with("write a file") {
                    std::fs::write(folder.join("made.txt"), fastrand::u64(..).to_string())?;
                }
                let has_escapes = text.starts_with("escapes ");
                let flood = text.strip_prefix("flood ").or(text.strip_prefix("escapes "));
                let flood = flood.and_then(|rest| rest.split_once(' '));
                let [count, size] = flood.map_or([1, 20], |(count, size)| {
                    [count, size].map(|word| word.parse().unwrap_or(1))
                });
                let content = json!({"type": "text", "text": if text == "hold" { "holding".into() } else { code(size, has_escapes) }});
                let update = json!({"sessionUpdate": "agent_message_chunk", "content": content});
                let params = json!({"sessionId": params["sessionId"], "update": update});
                let line = format!(
                    "{}\n",
                    json!({"jsonrpc": "2.0", "method": "session/update", "params": params})
                );
                (0..count).try_for_each(|_| out.write_all(line.as_bytes()))?;
                if text == "hold" {
                    held = request["id"].clone();
                    out.flush()?;
                    continue;
                }
                json!({"stopReason": "end_turn"})
            }
            _ => json!({}),
        };
        writeln!(out, "{}", json!({"jsonrpc": "2.0", "id": request["id"], "result": result}))?;
        out.flush()?;
    }
    Ok(())
}

/// With the line breaks and quotes that real answers have, since escapes cost a relay time.
fn code(size: usize, has_escapes: bool) -> String {
    let line = if has_escapes {
        "\tlet 路径 = \"C:\\\\用户\\\\文档\"; // 匹配 r\"\\d+\\s*\"，然后打印 \"\u{1b}[1m完成\\n\"\r\n"
    } else {
        "    let answer = relay.send(\"one more line of an ordinary answer\", &mut buffer)?;\n"
    };
    let text = line.repeat(size / line.len() + 1);
    text[..text.floor_char_boundary(size)].into()
}
