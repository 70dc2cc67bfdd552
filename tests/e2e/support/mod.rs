mod editor;
mod level;
mod mcp;
mod peer;
mod puppet;
mod schema;
mod world;

use std::time::{Duration, Instant};

pub use editor::{Editor, Turn};
pub use level::Level;
pub use mcp::Mcp;
pub use peer::{PATIENCE, Peer, wait_readable};
pub use puppet::{Puppet, Stage};
pub use serde_json::{Value, json};
pub use world::{Outcome, Running, World, test_agent};

#[track_caller]
pub fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in: {text}");
}

/// For what has no event to wait on, such as a terminal's drawing or another process's file.
#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::try_from(PATIENCE).unwrap();
    while !holds() {
        assert!(Instant::now() < deadline, "it never came true");
        std::thread::park_timeout(Duration::from_millis(20));
    }
}

pub fn chunk(text: &str) -> Value {
    json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}})
}

/// The `modes` of a session setup. The first is current.
pub fn modes(ids: &[&str]) -> Value {
    let available: Vec<_> = ids.iter().map(|id| json!({"id": id, "name": id})).collect();
    json!({"currentModeId": ids[0], "availableModes": available})
}

/// A config option. The first value is current.
pub fn select(id: &str, values: &[&str]) -> Value {
    let options: Vec<_> = values.iter().map(|id| json!({"value": id, "name": id})).collect();
    json!({"id": id, "name": id, "category": id, "type": "select", "currentValue": values[0], "options": options})
}

/// An editor with one session open on the agent `alpha`, whose id for it is `s`.
pub struct Scene {
    pub editor: Editor,
    pub session: String,
    pub agent: Puppet,
    pub stage: Stage,
    pub world: World,
}

impl Scene {
    pub fn new() -> Self {
        Self::with("", json!({}), json!({}))
    }

    pub fn with(config: &str, capabilities: Value, setup: Value) -> Self {
        let world = World::new();
        world.config(config);
        let stage = world.agent("alpha");
        let mut editor = world.editor();
        let id = editor.request("session/new", json!({"cwd": world.project, "mcpServers": []}));
        let mut agent = stage.greeted(capabilities);
        agent.open("s", setup);
        agent.sync();
        let session = editor.answer(&id)["result"]["sessionId"].as_str().unwrap().into();
        Self { editor, session, agent, stage, world }
    }

    /// Starts a turn. Returns the editor's id for it, and the request that the agent got.
    pub fn begin(&mut self) -> (Value, Value) {
        (self.editor.prompt(&self.session, "go"), self.agent.prompt())
    }

    /// A whole turn that goes well.
    #[track_caller]
    pub fn works(&mut self) -> Turn {
        let id = self.editor.prompt(&self.session, "go");
        self.agent.answers("fine");
        let turn = self.editor.turn(&id);
        assert_eq!((turn.stop(), &*turn.text()), ("end_turn", "fine"));
        turn
    }

    /// Ends the agent's process, and waits until the tower has noticed.
    pub fn crash(&mut self) -> Turn {
        let (id, _) = self.begin();
        self.agent.exit(9);
        self.editor.turn(&id)
    }
}
