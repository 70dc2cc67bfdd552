//! The page in real browsers, inside the rig.

mod browser;
mod chromium;
mod conversation;
mod firefox;
mod questions;
mod records;
mod tasks;
mod transcript;

use self::browser::Browser;
use self::chromium::Chromium;
use super::client::Server;
use crate::real::once;
use crate::support::*;

const HOSTILE: &str =
    r#"<img src=x onerror="window.taken=1"><script>window.taken=1</script><b>bold</b>"#;

fn open(world: &World) -> (Server, Chromium) {
    let (server, mut browser) = (Server::start(world), Chromium::launch(world));
    browser.go(&server.link);
    browser.sees("#link", "live");
    (server, browser)
}

/// The page shows an editor's session, under the start of its id. The last is the prompt that its agent has.
fn in_an_editors_turn(world: &World, stage: &Stage) -> (Server, Chromium, Editor, Puppet, Value) {
    let mut editor = world.editor_offering(json!({}));
    let session = editor.session();
    editor.prompt(&session, "@alpha go");
    let mut agent = stage.opened();
    let prompt = agent.prompt();
    let (server, mut browser) = open(world);
    browser.evaluate(&format!("location.hash = 'sessions/{}'", &session[..5]));
    browser.sees(".transcript", "alpha was chosen");
    (server, browser, editor, agent, prompt)
}

fn command(id: &str, line: &str) -> Value {
    json!({"toolCallId": id, "title": line, "kind": "execute", "rawInput": {"command": line}})
}
