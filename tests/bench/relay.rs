//! The tower between an editor and an agent that answers at once.

use std::process::Command;
use std::time::Duration;

use serde_json::json;

use crate::editor::Editor;
use crate::memory::PEAK;
use crate::{Bench, median, row, time};

pub fn warm(relay: &mut Command) -> Editor {
    let mut editor = Editor::connect(relay);
    editor.time(1, 20);
    editor
}

/// In thousands a second.
pub fn small_chunks(editor: &mut Editor) -> f64 {
    200.0 / editor.time(200_000, 20).as_secs_f64()
}

/// The median, in microseconds.
pub fn one_turn(editor: &mut Editor, turns: usize) -> f64 {
    median((0..turns).map(|_| editor.time(1, 20).as_secs_f64() * 1e6).collect())
}

pub fn editors(bench: &Bench) {
    println!(
        "\n| Relay | tower | conductor | baseline | bare pipe | tower to conductor |\n|---|---|---|---|---|---|"
    );
    row("small chunks, thousands a second", bench.relays(), |relay| small_chunks(&mut warm(relay)));
    for (text, order) in [("ASCII code", "flood"), ("Chinese and escapes", "escapes")] {
        row(&format!("256 KiB chunks of {text}, MB a second"), bench.relays(), |relay| {
            let mut editor = warm(relay);
            (400 << 18) as f64 / 1e3 / time(|| editor.ask(&format!("{order} 400 {}", 256 << 10)))
        });
    }
    row("one turn, µs", bench.relays(), |relay| one_turn(&mut warm(relay), 2000));
    row("a prompt of 10 MB, ms", bench.relays(), |relay| {
        let (mut editor, text) = (warm(relay), "at main (src/app.js:10:5)\n".repeat(400_000));
        let request = editor.prompt_line(&text);
        time(|| editor.ask_by_line(&request))
    });
    row("from start to the first answer, ms", bench.relays(), |relay| {
        let mut editor = None;
        time(|| editor = Some(warm(relay)))
    });
    row("memory while the editor does not read for 3 s, MiB", bench.relays(), |relay| {
        let mut editor = warm(relay);
        editor.prompt("flood 200000 200");
        std::thread::sleep(Duration::from_secs(3));
        PEAK.of_family(editor.pid())
    });

    println!("\n| Another session's | in a flood | in calm | flood to calm |\n|---|---|---|---|");
    bench.register("flooder", &[]);
    for (title, cancels, share) in [
        ("turn, median", false, 50),
        ("turn, 95th percentile", false, 95),
        ("cancel, median", true, 50),
        ("cancel, 95th percentile", true, 95),
    ] {
        row(&format!("{title}, ms"), [Some(true), Some(false)], |floods| {
            beside(bench, *floods, cancels)[share]
        });
    }
    bench.json(&["router", "unregister", "flooder"]);
}

/// A hundred times, in order.
fn beside(bench: &Bench, floods: bool, cancels: bool) -> Vec<f64> {
    let mut editor = warm(&mut bench.relay());
    if floods {
        editor.ask("@flooder hello");
        editor.prompt("@flooder flood 1000000000 20");
    }
    editor.new_session();
    editor.ask("hello");
    let mut once = || {
        if !cancels {
            return time(|| editor.ask("hello"));
        }
        editor.prompt("hold");
        editor.read_up_to("holding");
        editor.notify("session/cancel", json!({"sessionId": editor.session}));
        time(|| editor.answer())
    };
    let mut times: Vec<_> = (0..100).map(|_| once()).collect();
    times.sort_by(f64::total_cmp);
    times
}
