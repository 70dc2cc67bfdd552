//! Every recorded screen is a case for the reader.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::catalog::BRANDS;
use crate::catalog::tui::{Answer, Reader, State};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/herdr");

/// By `KIND-SCENARIO/LABEL`, in every format that was recorded.
fn screens() -> BTreeMap<String, Vec<String>> {
    let mut screens = BTreeMap::<String, Vec<String>>::new();
    let files = |folder: &str| {
        std::fs::read_dir(format!("{FOLDER}/{folder}")).unwrap().map(|entry| entry.unwrap().path())
    };
    for path in files("recordings").chain(files("screens")) {
        let (name, text) =
            (path.file_stem().unwrap().to_str().unwrap(), std::fs::read_to_string(&path).unwrap());
        if path.extension().unwrap() == "txt" {
            screens.insert(name.into(), vec![text]);
        } else if let Some(name) = name.strip_prefix("tui-") {
            for message in text.lines().map(|line| line.parse::<Value>().unwrap()["msg"].take()) {
                let label = message["id"].as_str().unwrap_or_default().split(':').next().unwrap();
                let screen = message["result"]["read"]["text"].as_str();
                screen.inspect(|screen| {
                    screens.entry(format!("{name}/{label}")).or_default().push((*screen).into())
                });
            }
        }
    }
    screens
}

fn reader(name: &str) -> Reader {
    Reader::new(BRANDS[name.split('-').next().unwrap()].tui.as_ref().unwrap()).unwrap()
}

fn expected(name: &str) -> &'static str {
    let is = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    match name {
        // Herdr called each of these idle, or for the killed one working.
        "opencode-first-run/when-wait-returned" | "opencode-killed/read" => "unknown",
        "gemini-first-run/first-screen"
        | "gemini-first-run/when-wait-returned"
        | "gemini-hinted/when-wait-returned" => "trust",
        "gemini-input/after-one-write" => "draft",
        "opencode-blind-enter/after-text" => "execute",
        "opencode-long-reply/after-one-esc" => "working",
        _ if name.starts_with("codex-first-run") || is(&["login-dialog", "api-key"]) => "sign_in",
        _ if is(&["trust-dialog", "trust", "trust2"]) => "trust",
        _ if is(&["permission-dialog", "shell-dialog"]) => "execute",
        _ if is(&["edit-dialog"]) => "edit",
        _ if is(&["limit-dialog"]) => "limit",
        _ if is(&["unsubmitted", "after-raw-newline", "typed"]) => "draft",
        _ if is(&["finished-but-working"]) => "ready",
        _ if is(&["mid-turn", "working"]) => "working",
        _ if is(&["palette", "after-enter"]) => "unknown",
        _ => "ready",
    }
}

#[test]
fn each_screen_is_read_as_what_it_is() {
    let (screens, mut wrong) = (screens(), Vec::new());
    assert!(screens.len() > 80);
    for (name, formats) in &screens {
        let reader = reader(name);
        for screen in formats {
            let state = match reader.view(screen, "idle").state {
                State::Ready => "ready".into(),
                State::Draft(_) => "draft".into(),
                State::Working { .. } => "working".into(),
                State::Dialog(dialog) => crate::base::text::word(dialog.kind),
                State::Unknown => "unknown".into(),
            };
            wrong.extend((state != expected(name)).then(|| format!("{name}: {state}")));
        }
    }
    assert_eq!(wrong, [""; 0]);
}

/// On a screen that was empty before the prompt.
fn answer(name: &str, prompt: &str) -> Option<Answer> {
    let reader = reader(name);
    reader.answer(&reader.view(&screens()[name][0], "idle"), &reader.view("", "idle"), prompt, true)
}

#[test]
fn an_answer_on_the_screen_counts_only_behind_its_own_echo() {
    let prompt = "say hello MOCK_SLOW";
    for kind in ["codex", "gemini", "opencode"] {
        let name = format!("{kind}-turn/turn-finished");
        let text = answer(&name, prompt).unwrap().text;
        assert!(
            text.starts_with("Slow reply part 1.") && text.contains("part 6."),
            "{kind}: {text}"
        );
        assert_eq!(answer(&name, "another prompt"), None, "{kind}");
        let (reader, screens) = (reader(kind), screens());
        let view = reader.view(&screens[&name][0], "idle");
        assert_eq!(
            reader.answer(&view, &view, prompt, true),
            None,
            "{kind}: it is an earlier turn's"
        );
        assert_eq!(answer(&format!("{kind}-long-reply/visible"), "list MOCK_LONG"), None);

        let failed = answer(&format!("{kind}-model-error/after-error"), "fail MOCK_ERROR").unwrap();
        assert!(
            failed.error.as_ref().is_some_and(|error| error.contains("mock model failure")),
            "{kind}: {failed:?}"
        );
        let label = if kind == "opencode" { "after-second-esc" } else { "after-one-esc" };
        assert!(
            answer(&format!("{kind}-long-reply/{label}"), "stop me MOCK_SLOW").unwrap().stopped,
            "{kind}"
        );
    }
    assert_eq!(answer("codex-long-reply/recent-300", "list MOCK_LONG"), None);
    let error = answer("claude-quota", "[[fail quota]]").unwrap().error.unwrap();
    assert!(error.starts_with("Credit balance too low"));
    assert!(answer("claude-cancelled", "[[slow 20]]").unwrap().stopped);

    let reader = reader("claude");
    let line = "─".repeat(40);
    let screen =
        format!("❯ go\n\n● Summary:\n\n  Ran 12 tests\n\n  Two failed: go\n{line}\n❯\n{line}");
    let kept = reader.answer(&reader.view(&screen, "idle"), &reader.view("", "idle"), "go", true);
    assert_eq!(kept.unwrap().text, "Summary:\n\nRan 12 tests\n\nTwo failed: go");
}

#[test]
fn a_dialog_gives_its_files_and_only_keys_that_are_safe() {
    let screens = screens();
    let dialog = |name: &str, screen: &str| match reader(name).view(screen, "idle").state {
        State::Dialog(dialog) => dialog,
        other => panic!("{name}: {other:?}"),
    };
    for kind in ["claude", "codex", "gemini", "opencode"] {
        let name = format!("{kind}-edit-dialog");
        assert!(dialog(&name, &screens[&name][0]).paths[0].ends_with("new.txt"), "{kind}");
    }
    assert_eq!(
        dialog("gemini", &screens["gemini-edit-dialog"][0].replace("to new", "to a/.../new")).paths,
        [""; 0]
    );
    let commands = [
        "claude-shell-dialog",
        "codex-permission/permission-dialog",
        "gemini-permission/permission-dialog",
        "opencode-permission/permission-dialog",
    ];
    for name in commands {
        let subject = dialog(name, &screens[name][0]).subject;
        assert!(subject.starts_with("touch ") && subject.lines().count() == 1, "{name}: {subject}");
    }
    let allow = |name: &str| dialog(name, screens[name].last().unwrap()).allow;
    assert_eq!(allow("opencode-permission/permission-dialog"), ["enter"]);
    // Typed text had moved the highlight to "Allow always".
    assert_eq!(allow("opencode-blind-enter/after-text"), [""; 0]);
}

#[test]
fn a_quoted_dialog_is_none() {
    let screens = screens();
    for kind in ["codex", "gemini", "opencode"] {
        let [quoted, idle] = ["permission/permission-dialog", "turn/turn-finished"]
            .map(|label| &screens[&format!("{kind}-{label}")][0]);
        assert_eq!(reader(kind).view(&format!("{quoted}\n{idle}"), "blocked").state, State::Ready);
    }
}

#[test]
fn no_damaged_screen_breaks_the_reader() {
    const PIECES: &str = "\n|\r|\t| |中|\u{301}|\u{fe0f}|\u{a0}|\u{2028}|\u{3000}|┃|\n  ┃  |\n❯ |\n› |\n > \
        |╹▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀|\x1b|\x1b[2m|\x1b[7m|\x1b[48;2m|\x1b]0;";
    let pieces: Vec<_> = PIECES.split('|').collect();
    let screens = screens();
    let brands = ["claude", "codex", "gemini", "opencode"].map(|kind| {
        let own = screens.iter().filter(|(name, _)| name.starts_with(kind));
        (reader(kind), own.flat_map(|(_, formats)| formats).collect::<Vec<_>>())
    });
    let unknown = Reader::new(&Default::default()).unwrap();
    for seed in 0..std::env::var("SEEDS").map_or(200, |seeds| seeds.parse().unwrap()) {
        println!("seed {seed}");
        let mut random = fastrand::Rng::with_seed(seed);
        let (reader, screens) = random.choice(&brands).unwrap();
        let reader = if random.u8(..8) == 0 { &unknown } else { reader };
        let mut screen = random.choice(screens).unwrap().to_string();
        for _ in 0..random.usize(1..6) {
            let start = screen.floor_char_boundary(random.usize(..=screen.len()));
            let end = screen.floor_char_boundary(start + random.usize(..2) * random.usize(..200));
            screen.replace_range(start..end, random.choice(&pieces).unwrap());
        }
        let view = reader.view(&screen, "idle");
        let cut = view.text.floor_char_boundary(random.usize(..=view.text.len()));
        let prompt = if random.bool() { "中 say hello" } else { &view.text[..cut] };
        let answer = reader.answer(&view, &reader.view("", "idle"), prompt, true);
        assert!(answer.unwrap_or_default().text.len() <= view.text.len());
    }
}
