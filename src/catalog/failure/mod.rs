//! Telling what kind of failure an agent had. The signs are manifest data.
//!
//! Whether something is a failure goes by structure where there is one. Phrases then refine its kind.

mod pattern;
mod reset;
mod sign;

use serde_json::Value;

pub use self::sign::{Meaning, Sign};
use super::Agent;
use crate::acp::Raw;
use crate::base::error::{Error, Kind};
use crate::base::text::one_line;

/// A limit notice is short, so a longer message is an ordinary answer.
pub const NOTICE_LIMIT: usize = 600;
/// The keys under which adapters put a signal's words.
const WORD_KEYS: [&str; 6] =
    ["title", "message", "details", "additionalDetails", "error", "error_status"];

pub enum Signal {
    Retry(Error),
    Failure(Error),
    Remark,
}

/// How a turn's answer has ended.
#[derive(Default)]
pub struct LastWords {
    /// `None` when it is too long for a notice.
    pub message: Option<String>,
    /// Empty behind a tool call, and `None` for one that has a message id.
    pub chunk: Option<String>,
    pub has_message_id: bool,
    pub has_no_tokens: bool,
}

/// Reads what one agent says, at one time.
#[derive(Clone, Copy)]
pub struct Signs<'a> {
    agent: &'a Agent,
    /// In Unix seconds.
    now: i64,
}

impl<'a> Signs<'a> {
    pub fn of(agent: &'a Agent, now: i64) -> Self {
        Self { agent, now }
    }

    /// What a JSON-RPC error means.
    pub fn in_error(self, error: Raw<'_>) -> Error {
        let fields = error.fields();
        // The tower's own agents say what they mean.
        if let Some(whole) = fields.get("data").and_then(|data| data.get("tower")?.parse::<Error>())
        {
            return Error {
                message: one_line(&whole.message, 2 * NOTICE_LIMIT),
                hint: one_line(&whole.hint, NOTICE_LIMIT),
                ..whole
            };
        }
        let mut words = fields.text("message").unwrap_or(error.json().into()).into_owned();
        let data = fields
            .get("data")
            .map(|data| data.get("details").or(data.get("message")).unwrap_or(data));
        if let Some(detail) = data.and_then(Raw::text).filter(|detail| !words.contains(&**detail)) {
            words = format!("{words}: {detail}");
        }
        self.describe(
            self.meaning_of(fields.get("code").and_then(Raw::parse), error.json()),
            &words,
            error.json(),
        )
    }

    /// The failure that a turn's last words report in place of an answer, if they do.
    pub fn in_answer(self, last: &LastWords) -> Option<Error> {
        let in_message = |sign: &&Sign| {
            let may_be_notice = !(sign.without_message_id && last.has_message_id)
                && (!sign.without_tokens || last.has_no_tokens);
            may_be_notice
                && sign
                    .answer
                    .as_ref()
                    .zip(last.message.as_ref())
                    .is_some_and(|(pattern, message)| pattern.is_all_of(message.trim()))
        };
        let by_message = self.agent.signs().find(in_message).zip(last.message.as_ref());
        let (sign, words) = by_message.or_else(|| {
            last.chunk.as_ref().and_then(|chunk| Some((self.sign_of_chunk(chunk)?, chunk)))
        })?;
        match self.signal(
            sign,
            if words.is_empty() { "it ended the turn without a word" } else { words },
            words,
        ) {
            Signal::Failure(error) => Some(error),
            Signal::Retry(_) | Signal::Remark => None,
        }
    }

    /// A chunk's shape is a sign only in an agent whose brand is known.
    fn sign_of_chunk(self, chunk: &str) -> Option<&'a Sign> {
        self.agent
            .manifest
            .signs
            .iter()
            .find(|sign| sign.chunk.as_ref().is_some_and(|pattern| pattern.is_all_of(chunk)))
    }

    pub fn reads_chunks(self) -> bool {
        self.agent
            .manifest
            .signs
            .iter()
            .any(|sign| sign.chunk.is_some() && sign.kind == Meaning::Retry)
    }

    /// In a chunk that may not be the last, and so shows no failure yet.
    pub fn in_chunk(self, chunk: &str) -> Option<Signal> {
        self.sign_of_chunk(chunk)
            .filter(|sign| matches!(sign.kind, Meaning::Retry | Meaning::Remark))
            .map(|sign| self.signal(sign, chunk, chunk))
    }

    pub fn in_message(self, json: &str) -> Option<Signal> {
        let sign = self
            .agent
            .signs()
            .find(|sign| sign.signal.as_ref().is_some_and(|pattern| pattern.is_in(json)))?;
        let mut words = Vec::new();
        gather_words(&serde_json::from_str(json).unwrap_or_default(), &mut words);
        Some(self.signal(sign, &words.join(": "), json))
    }

    pub fn retry_on_stderr(self, line: &str) -> Option<Error> {
        let mut patterns = self
            .agent
            .manifest
            .signs
            .iter()
            .filter(|sign| sign.kind == Meaning::Retry)
            .filter_map(|sign| sign.stderr.as_ref());
        patterns.find_map(|pattern| pattern.words_in(line)).map(|words| self.explain(words))
    }

    /// The last failure that a stretch of stderr reports, if any.
    pub fn on_stderr(self, text: &str) -> Option<Error> {
        text.lines().rev().find_map(|line| {
            let is_in_line = |sign: &&Sign| {
                sign.kind != Meaning::Retry
                    && sign.stderr.as_ref().is_some_and(|pattern| pattern.is_in(line))
            };
            self.agent.signs().find(is_in_line).map(|sign| self.describe(sign.kind, line, line))
        })
    }

    /// For words that are known to tell of a failure.
    pub fn explain(self, words: &str) -> Error {
        self.describe(self.meaning_of(None, words), words, words)
    }

    fn meaning_of(self, code: Option<i64>, text: &str) -> Meaning {
        let fits = |sign: &&Sign| {
            (sign.code.is_some() || sign.error.is_some())
                && sign.code.is_none_or(|wanted| Some(wanted) == code)
                && sign.error.as_ref().is_none_or(|pattern| pattern.is_in(text))
        };
        self.agent.signs().find(fits).map_or(Meaning::Failure(Kind::Failed), |sign| sign.kind)
    }

    fn signal(self, sign: &Sign, words: &str, all: &str) -> Signal {
        let refined =
            || self.describe(self.meaning_of(None, &format!("{words} {all}")), words, all);
        match sign.kind {
            Meaning::Remark => Signal::Remark,
            Meaning::Retry => Signal::Retry(refined()),
            Meaning::Failure(Kind::Failed) => Signal::Failure(refined()),
            meaning => Signal::Failure(self.describe(meaning, words, all)),
        }
    }

    /// `all` is everything that the agent said, of which `words` is the readable part.
    fn describe(self, meaning: Meaning, words: &str, all: &str) -> Error {
        let (agent, wait) = (&self.agent.name, "wait for the limit to end");
        let kind = if let Meaning::Failure(kind) = meaning { kind } else { Kind::Failed };
        let (state, hint) = match (meaning, kind) {
            (Meaning::ContextFull, _) => (
                "has no room left in its context",
                "shorten the prompt or its attachments, or start a new conversation".into(),
            ),
            (Meaning::SessionLost, _) => ("has lost its session", "send the prompt again".into()),
            (Meaning::BadPrompt, _) => ("cannot take this prompt", "change the prompt".into()),
            (_, Kind::SignIn) => ("needs sign-in", format!("run `tower router login {agent}`")),
            (_, Kind::RateLimit) => ("is rate limited", wait.into()),
            (_, Kind::Quota) => ("is out of quota", wait.into()),
            (_, Kind::Overloaded) => ("is overloaded", wait.into()),
            (_, Kind::Refused) => ("refused", "reword the prompt".into()),
            _ => ("failed", "try again".into()),
        };
        // JSON-RPC's name for the code says nothing.
        let words = words.strip_prefix("Internal error: ").unwrap_or(words);
        let words = if words.is_empty() { "it gave no cause" } else { words };
        let resets_at = kind.is_limit().then(|| reset::reset_time(all, self.now)).flatten();
        Error {
            resets_at,
            code: meaning.code().map(String::from),
            ..Error::new(kind, format!("{agent} {state}: {}", one_line(words, NOTICE_LIMIT)), hint)
        }
    }
}

fn gather_words(value: &Value, words: &mut Vec<String>) {
    for (key, value) in value.as_object().into_iter().flatten() {
        match value {
            Value::String(text) if WORD_KEYS.contains(&&**key) => {
                words.push(text.trim_end_matches('.').into())
            }
            Value::Number(status) if WORD_KEYS.contains(&&**key) => {
                words.push(format!("HTTP {status}"))
            }
            _ => gather_words(value, words),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::{Manifest, Source};

    fn agent(like: &str) -> Agent {
        let like = Some(like.to_owned()).filter(|like| !like.is_empty());
        Agent::new(
            "a",
            Source::Registered,
            Manifest { like, ..Manifest::default() },
            &Default::default(),
        )
    }

    #[test]
    fn recorded_errors_have_their_kind() {
        for (brand, error, kind) in [
            (
                "claude",
                r#"{"code":-32603,"message":"Internal error: API Error: Request rejected (429)","data":{"errorKind":"rate_limit"}}"#,
                Kind::RateLimit,
            ),
            (
                "claude",
                r#"{"code":-32603,"message":"Internal error","data":{"errorKind":"billing_error"}}"#,
                Kind::Quota,
            ),
            ("codex", r#"{"code":-32003,"message":"Quota exceeded."}"#, Kind::Quota),
            ("codex", r#"{"code":-32000,"message":"Authentication required"}"#, Kind::SignIn),
            ("gemini", r#"{"code":429,"message":"Rate limit reached"}"#, Kind::RateLimit),
            (
                "gemini",
                r#"{"code":429,"message":"You have exhausted your daily quota on this model."}"#,
                Kind::Quota,
            ),
            ("gemini", r#"{"code":401,"message":"{}"}"#, Kind::SignIn),
            (
                "opencode",
                r#"{"code":-32603,"message":"Internal error: Rate limit reached"}"#,
                Kind::RateLimit,
            ),
            (
                "opencode",
                r#"{"code":-32603,"message":"Internal error: You exceeded your current quota"}"#,
                Kind::Quota,
            ),
            (
                "opencode",
                r#"{"code":-32603,"message":"Internal error: Invalid API key"}"#,
                Kind::SignIn,
            ),
            ("", r#"{"code":-32603,"message":"Internal error: 402 no credits"}"#, Kind::Quota),
            ("", r#"{"code":-32603,"message":"TypeError at main.js:429:402"}"#, Kind::Failed),
        ] {
            assert_eq!(
                Signs::of(&agent(brand), 0).in_error(Raw::trusted(error)).kind,
                kind,
                "{error}"
            );
        }
    }

    #[test]
    fn only_a_whole_notice_is_a_failure() {
        let notice = "exceeded retry limit, last status: 429 Too Many Requests\n\n";
        for (brand, message, has_id, kind) in [
            ("codex", notice, false, Some(Kind::RateLimit)),
            ("codex", notice, true, None),
            ("", notice, false, Some(Kind::RateLimit)),
            ("gemini", notice, false, None),
            ("codex", "Whatever new words it has for a failure.\n\n", false, Some(Kind::Failed)),
            ("codex", "Warning: the model is to be retired.\n\n", false, None),
            ("", "An answer that ends in a blank line.\n\n", false, None),
            ("copilot", "Error: You have exceeded your monthly quota", false, Some(Kind::Quota)),
            ("copilot", "It printed \"Error: You have exceeded your monthly quota\".", false, None),
            ("pi", "", false, Some(Kind::EmptyTurn)),
            (
                "codex",
                "exceeded retry limit, last status: 429 means that you sent too much.",
                false,
                None,
            ),
            ("claude", "Claude AI usage limit reached|1760000400", true, Some(Kind::Quota)),
            (
                "claude",
                "You've hit your limit · resets 11pm (America/Anchorage)",
                true,
                Some(Kind::Quota),
            ),
            ("claude", "5-hour usage limit reached. Resets in 4hr 10min.", true, Some(Kind::Quota)),
            ("claude", "The log says \"Claude AI usage limit reached|1760000400\".", true, None),
            ("", "Error: rate limit reached. To fix this, add a backoff.", false, None),
        ] {
            let last = LastWords {
                message: Some(message.into()),
                chunk: (!has_id).then(|| message.into()),
                has_message_id: has_id,
                has_no_tokens: false,
            };
            let failure = Signs::of(&agent(brand), 0).in_answer(&last);
            assert_eq!(failure.map(|error| error.kind), kind, "{brand}: {message}");
        }
    }
}
