//! The list of tools, and the ones that need no file of their own. Doc comments on arguments are
//! what agents read.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::call::{Call, Source};
use super::delegate::{self, Delegates};
use super::{conversation, handoffs, panes};
use crate::base::config::Config;
use crate::base::error::{Error, Result};
use crate::base::home::Home;
use crate::base::runtime::blocking;
use crate::catalog::Registry;
use crate::catalog::project::Project;
use crate::features::memory::{Draft, Memory, NoteKind};

const MOST_FOUND: usize = 50;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Search {
    query: String,
    limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Add {
    /// One or two sentences that stand by themselves
    text: String,
    kind: Option<NoteKind>,
    tags: Option<Vec<String>>,
    /// The id of the note that it replaces
    supersedes: Option<i64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Nothing {}

pub struct Server {
    home: Home,
    source: Source,
    pub delegates: Arc<Delegates>,
    handed: Arc<handoffs::Handed>,
}

impl Server {
    pub fn new(home: &Home, source: Source) -> Self {
        Self { home: home.clone(), source, delegates: Arc::default(), handed: Arc::default() }
    }

    /// `None` when there is no such tool.
    pub async fn run(&self, name: &str, input: Value) -> Option<Result<String>> {
        let call = match Call::begin(&self.home, &self.source, &input).await {
            Ok(call) => call,
            Err(error) => return Some(Err(error)),
        };
        let handed = self.handed.clone();
        Some(match name {
            "memory_search" => on_thread(call, input, search).await,
            "memory_add" => on_thread(call, input, add).await,
            "conversation" if matches!(self.source, Source::Tower(_)) => {
                on_thread(call, input, conversation::call).await
            }
            "list_agents" => on_thread(call, input, agents).await,
            "delegate" => async { self.delegates.call(call, arguments(input)?).await }.await,
            "handoff_create" => {
                on_thread(call, input, move |call, new| handoffs::create(call, new, &handed)).await
            }
            "handoff_update" => on_thread(call, input, handoffs::update).await,
            "handoff_list" => on_thread(call, input, handoffs::list).await,
            "pane" => async { panes::call(call, arguments(input)?).await }.await,
            _ => return None,
        })
    }
}

fn arguments<A: DeserializeOwned>(input: Value) -> Result<A> {
    serde_json::from_value(input)
        .map_err(|cause| Error::usage(cause.to_string(), "correct the arguments"))
}

async fn on_thread<A: DeserializeOwned>(
    call: Call,
    input: Value,
    tool: impl FnOnce(&Call, A) -> Result<Value> + Send + 'static,
) -> Result<String> {
    blocking(move || Ok(tool(&call, arguments(input)?)?.to_string())).await
}

/// With plain types and no references: Gemini and strict function calling refuse the rest.
fn tool<A: JsonSchema>(name: &'static str, only_reads: bool, description: &'static str) -> Value {
    fn plain(schema: &mut schemars::Schema) {
        if schema.as_bool().is_some() {
            return;
        }
        for key in ["title", "format", "minimum", "$schema"] {
            schema.remove(key);
        }
        if let Some(Value::Array(types)) = schema.get("type") {
            schema.insert("type".into(), types[0].clone());
        }
        let choices = schema.remove("anyOf").and_then(|either| either[0].as_object().cloned());
        schema
            .ensure_object()
            .extend(choices.into_iter().flatten().filter(|(key, _)| key != "description"));
        if let Some(Value::Array(words)) = schema.remove("oneOf").or_else(|| schema.remove("enum"))
        {
            let words = words
                .iter()
                .map(|word| word.get("const").unwrap_or(word))
                .filter(|word| word.is_string());
            schema.insert("enum".into(), words.cloned().collect());
            schema.insert("type".into(), json!("string"));
        }
    }
    let settings = schemars::generate::SchemaSettings::draft07()
        .with(|settings| settings.inline_subschemas = true)
        .with_transform(schemars::transform::RecursiveTransform(plain));
    let mut schema = settings.into_generator().into_root_schema_for::<A>();
    schema.remove("$schema");
    let mut schema = std::mem::take(schema.ensure_object());
    schema.entry("properties").or_insert(json!({}));
    let mut hints = json!({"readOnlyHint": only_reads});
    let stays_in_the_store = only_reads || name == "memory_add";
    if stays_in_the_store {
        (hints["destructiveHint"], hints["openWorldHint"]) = (json!(false), json!(false));
    }
    json!({"name": name, "description": description, "inputSchema": schema, "annotations": hints})
}

impl Server {
    pub fn tools(&self) -> Vec<Value> {
        let mut tools = vec![
            tool::<Search>(
                "memory_search",
                true,
                "Search the notes that this project's agents share.",
            ),
            tool::<Add>(
                "memory_add",
                false,
                "Store a lasting note for other agents and later sessions.",
            ),
            tool::<Nothing>("list_agents", true, "List the agents that can take work."),
            tool::<delegate::Arguments>(
                "delegate",
                false,
                "Give another agent a prompt, and get its answer.",
            ),
            tool::<handoffs::Create>(
                "handoff_create",
                false,
                "Hand work over, to be done after or beside your turn.",
            ),
            tool::<handoffs::Update>(
                "handoff_update",
                false,
                "Change the status of a handoff from or to you.",
            ),
            tool::<handoffs::List>("handoff_list", true, "List your open handoffs, or show one."),
        ];
        if matches!(self.source, Source::Tower(_)) {
            tools.push(tool::<conversation::Arguments>(
                "conversation",
                true,
                "List, search or read the turns of this conversation.",
            ));
        }
        if crate::catalog::herdr::is_listening() {
            tools.push(tool::<panes::Arguments>(
                "pane",
                false,
                "Work with terminals in this session's Herdr workspace.",
            ));
        }
        tools
    }
}

fn notes_of(call: &Call) -> Result<Memory> {
    Memory::open(&call.home, &call.caller.cwd)
        .map(|memory| memory.for_a_turn_under(call.caller.permissions.policy))
}

fn search(call: &Call, Search { query, limit }: Search) -> Result<Value> {
    call.may_use_notes(false)?;
    let limit = limit.unwrap_or(8).min(MOST_FOUND);
    Ok(json!(notes_of(call)?.search(&query, limit)?))
}

fn add(call: &Call, Add { text, kind, tags, supersedes }: Add) -> Result<Value> {
    call.refuse_under_deny_all()?;
    call.may_use_notes(true)?;
    let (kind, tags) = (kind.unwrap_or_default(), tags.unwrap_or_default());
    let draft = Draft { kind, tags, supersedes, ..Draft::new(&call.author(), &text) };
    let added = notes_of(call)?.add(draft)?;
    let stored = (!added.duplicate && added.note.text != text.trim()).then_some(added.note.text);
    Ok(json!({"id": added.note.id, "duplicate": added.duplicate, "changed_to": stored}))
}

fn agents(call: &Call, _: Nothing) -> Result<Value> {
    let (config, project) = (Config::load(&call.home)?, Project::load(&call.caller.cwd)?);
    let (registry, now) = (Registry::load(&call.home, &config), jiff::Timestamp::now().as_second());
    let agents =
        registry.installed().filter(|agent| project.check_open_to_agents(agent, &config).is_ok());
    let describe = |agent: &Arc<crate::catalog::Agent>| {
        let status = registry
            .rest(agent, now)
            .map_or(registry.health(agent).status, |_| crate::catalog::Status::Resting);
        json!({"name": agent.name, "good_for": agent.manifest.capabilities, "status": status})
    };
    Ok(agents.map(describe).collect())
}
