//! The start of a turn: reading the user's words for an order to the tower, and choosing the agent.

use super::routing::{Address, Decision, MENTIONED, TARGETED};
use super::turn::Prompt;
use super::{Router, SessionKey};
use crate::acp::messages::END_TURN;
use crate::acp::{Raw, Words, array};
use crate::base::error::{Error, Result};

/// The tower's own slash commands: the name, the hint for its input, and what it does.
pub const COMMANDS: [[&str; 3]; 6] = [
    ["agent", "name, or auto", "Choose the agent for this conversation, or list the agents"],
    ["run", "the task", "Do a task in a copy of the project, and apply it if the checks pass"],
    [
        "task",
        "diff, undo, apply, resume, or reply TEXT",
        "Go on with this conversation's last task",
    ],
    ["remember", "the note", "Store a note for every agent of this project"],
    ["recall", "words, on, or off", "Search the notes, or say whether they go along with prompts"],
    ["detach", "", "Move this conversation to the background, so that a turn outlives the editor"],
];

/// For the context that came with commands, and waits for a prompt to an agent.
const UNSENT_CONTEXT_LIMIT: usize = 4 << 20;

pub fn is_the_towers(command: &str) -> bool {
    COMMANDS.iter().any(|[name, ..]| *name == command)
}

/// A prompt that goes to an agent.
pub struct Routed {
    pub decision: Decision,
    /// The JSON of its blocks as the journal keeps them, where that is not `Prompt::blocks`.
    pub as_typed: Option<String>,
}

impl Router {
    /// `None` when the prompt was for the tower itself, which has then answered it or will.
    pub(super) fn read_prompt(
        &mut self,
        key: SessionKey,
        prompt: &mut Prompt,
    ) -> Result<Option<Routed>> {
        let editor = prompt.sender.editor;
        let unsent = std::mem::take(&mut self.sessions[key].unsent_context);
        if !unsent.is_empty() && editor == crate::acp::Editor::CodeCompanion {
            let blocks = Raw::trusted(&prompt.blocks).items().into_iter().map(Raw::json);
            prompt.blocks = array(unsent.iter().map(String::as_str).chain(blocks));
        }
        let words = Words::find(&prompt.blocks, editor);
        // An agent's prompt gives the tower no orders.
        let order = words.order();
        let for_the_tower = order.as_deref().filter(|_| prompt.terms.depth == 0);
        let target = prompt.terms.target.as_deref().filter(|_| prompt.terms.is_quoted);
        let address =
            for_the_tower.and_then(|order| Address::parse_quoted(order, &self.registry, target));

        let Some(named) =
            self.obey(key, prompt, &words, for_the_tower, address.as_ref()).transpose()
        else {
            let context = words.context();
            if context.iter().map(String::len).sum::<usize>() <= UNSENT_CONTEXT_LIMIT {
                self.sessions[key].unsent_context = context;
            }
            return Ok(None);
        };
        let rest = address.as_ref().map(Address::rest);
        let (sent, bare) = (rest.map(|rest| words.replaced_by(rest)), words.bare(rest));
        let request = bare.as_ref().or(sent.as_ref()).unwrap_or(&prompt.blocks);
        let named = named?.or(self.sessions[key].pick.clone());
        let named = named.as_ref().map(|(name, how)| (name.as_str(), *how));
        let decision = self.choose(key, named, request, &[])?;
        prompt.is_command = words.come_first()
            && rest.or(order.as_deref()).is_some_and(|text| text.trim_start().starts_with('/'));
        let for_the_record = words.for_the_record();
        let as_sent = sent.map(|sent| std::mem::replace(&mut prompt.blocks, sent));
        prompt.bare = bare;
        Ok(Some(Routed { decision, as_typed: for_the_record.or(as_sent) }))
    }

    /// Carries out an order. `None` when nothing is left for an agent, and otherwise the agent that
    /// the prompt names, if any.
    fn obey(
        &mut self,
        key: SessionKey,
        prompt: &Prompt,
        words: &Words<'_>,
        order: Option<&str>,
        address: Option<&Address<'_>>,
    ) -> Result<Option<Option<(String, &'static str)>>> {
        let request = prompt.request.clone();
        let targeted = prompt.terms.target.clone().map(|name| (name, TARGETED));
        let Some(address) = address else {
            let [ahead, behind] = order.map(|_| words.around_the_order()).unwrap_or_default();
            let text = order.unwrap_or_default().to_owned() + &behind;
            let (command, rest) =
                text.trim().split_once(char::is_whitespace).unwrap_or((text.trim(), ""));
            match command {
                "/remember" => self.remember(key, request, ahead.trim(), rest.trim())?,
                "/recall" => self.recall(key, request, rest.trim())?,
                "/detach" if rest.is_empty() => self.detach(key, request)?,
                "/detach" => {
                    let hint = "send it by itself, and then your prompt";
                    return Err(Error::usage("/detach takes no text", hint));
                }
                // CodeCompanion sends one after it has opened an earlier thread.
                _ if words.has_no_blocks() && !prompt.sender.is_own => {
                    self.clients.result(&request, END_TURN)
                }
                _ => return Ok(Some(targeted)),
            }
            return Ok(None);
        };
        let (name, has_prompt) =
            (address.name(), !address.rest().is_empty() || words.have_company());
        if has_prompt && matches!(address, Address::Mention { .. }) {
            return Ok(Some(Some((name.into(), MENTIONED))));
        } else if !name.is_empty() {
            self.pick(key, name, "you picked it")?;
            self.show_controls(key);
        }
        if has_prompt && !name.is_empty() {
            return Ok(Some(None));
        }
        let (session, text) =
            (self.sessions[key].id.clone(), self.describe_pick(key, name.is_empty()));
        self.say(request.client, &session, &text);
        self.clients.result(&request, END_TURN);
        Ok(None)
    }
}
