//! The tower between an editor or a script and an agent that answers at once.

use std::process::Command;
use std::time::Duration;

use serde_json::json;

use crate::editor::Editor;
use crate::{Bench, TOWER, median, milliseconds, row, time};

fn warm(relay: &mut Command) -> Editor {
    let mut editor = Editor::connect(relay);
    editor.time(1, 20);
    editor
}

pub fn editors(bench: &Bench) {
    println!(
        "\n| Relay | tower | conductor | bare pipe | tower to conductor |\n|---|---|---|---|---|"
    );
    row("small chunks, thousands a second", bench.relays(), |relay| {
        200.0 / warm(relay).time(200_000, 20).as_secs_f64()
    });
    row("256 KiB chunks, MB a second", bench.relays(), |relay| {
        (400 << 18) as f64 / 1e6 / warm(relay).time(400, 256 << 10).as_secs_f64()
    });
    row("one turn, µs", bench.relays(), |relay| {
        let mut editor = warm(relay);
        median((0..2000).map(|_| editor.time(1, 20).as_secs_f64() * 1e6).collect())
    });
    row("a prompt of 10 MB, ms", bench.relays(), |relay| {
        let (mut editor, text) = (warm(relay), "at main (src/app.js:10:5)\n".repeat(400_000));
        time(|| editor.ask(&text))
    });
    row("from start to the first answer, ms", bench.relays(), |relay| {
        let mut editor = None;
        time(|| editor = Some(warm(relay)))
    });
    row("memory while the editor does not read for 3 s, MiB", bench.relays(), |relay| {
        let mut editor = warm(relay);
        editor.prompt("flood 200000 200");
        std::thread::sleep(Duration::from_secs(3));
        editor.peak_mib()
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

/// Beside the tower that `TOWER_BASELINE` names, and with a second editor on the session.
pub fn clients(bench: &Bench) {
    let start = |program: &str| bench.command(program, &["router", "start", "--target", "instant"]);
    let small = |editor: &mut Editor| 200.0 / editor.time(200_000, 20).as_secs_f64();
    let large =
        |editor: &mut Editor| (400 << 18) as f64 / 1e6 / editor.time(400, 256 << 10).as_secs_f64();
    let turn = |editor: &mut Editor| {
        median((0..2000).map(|_| editor.time(1, 20).as_secs_f64() * 1e6).collect())
    };
    let paced = |editor: &mut Editor| {
        median((0..200).map(|_| editor.time(1000, 20).as_secs_f64() * 1e6).collect())
    };
    type Measure = fn(&mut Editor) -> f64;
    let rows: [(_, Measure); 4] = [
        ("small chunks, thousands a second", small),
        ("256 KiB chunks, MB a second", large),
        ("one turn, µs", turn),
        ("a turn of 1,000 chunks, µs", paced),
    ];

    println!("\n| One client | tower | baseline | tower to baseline |\n|---|---|---|---|");
    for (title, measure) in rows {
        row(title, [Some(TOWER.into()), std::env::var("TOWER_BASELINE").ok()], |program| {
            measure(&mut warm(&mut start(program)))
        });
    }
    println!("\n| The first client's | with a second | alone | with to alone |\n|---|---|---|---|");
    for (title, measure) in rows {
        row(title, [Some(true), Some(false)], |is_shared| {
            let mut first = warm(&mut start(TOWER));
            let _second =
                is_shared.then(|| Editor::connect(&mut start(TOWER)).follow(&first.session));
            measure(&mut first)
        });
    }
}

/// A hundred times, in order.
fn beside(bench: &Bench, floods: bool, cancels: bool) -> Vec<f64> {
    let mut editor = warm(&mut bench.command(TOWER, &["router", "start", "--target", "instant"]));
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

pub fn scripts(bench: &Bench) {
    println!("\n| Headless | tower | acpx | tower to acpx |\n|---|---|---|---|");
    let route = |args: &[&str]| {
        Some(bench.command(TOWER, &[&["router", "route", "--target", "instant"], args].concat()))
    };
    let headless = |prompt: &str| [route(&[prompt]), bench.acpx(&["exec", prompt])];
    row("one prompt, ms", headless("hello"), milliseconds);
    row("an answer of 100,000 chunks, ms", headless("flood 100000 20"), milliseconds);

    let named = || {
        [
            route(&["--session", "work", "hello"]),
            bench.acpx(&["--ttl", "10", "prompt", "--session", "work", "hello"]),
        ]
    };
    for first in bench
        .acpx(&["sessions", "new", "--name", "work"])
        .iter_mut()
        .chain(named().iter_mut().flatten())
    {
        milliseconds(first);
    }
    row("a prompt to a warm named session, ms", named(), milliseconds);
    bench.json(&["session", "close", "work"]);
    bench.acpx(&["sessions", "close", "work"]).map(|mut close| close.output());
}
