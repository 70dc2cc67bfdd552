//! Telling from an agent's words what kind of failure it had. The signs are manifest data.

mod pattern;
mod reset;

use serde::Deserialize;

use self::pattern::Pattern;
use crate::acp::Raw;
use crate::base::error::{Error, Kind};
use crate::base::text::one_line;

/// A limit notice is short, so a longer message is an ordinary answer.
pub const NOTICE_LIMIT: usize = 600;

/// One way in which a failure shows. Every part that is given must match.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sign {
    kind: Kind,
    /// The code of a JSON-RPC error.
    code: Option<i64>,
    /// Searched for in the JSON of an error.
    error: Option<Pattern>,
    /// Matched against the whole last message of a turn that ended as usual.
    answer: Option<Pattern>,
    /// Searched for in each line of stderr, when a turn fails or falls silent.
    stderr: Option<Pattern>,
    #[serde(default)]
    without_message_id: bool,
}

impl Sign {
    pub fn check(&self) -> Result<(), String> {
        let on_error = self.code.is_some() || self.error.is_some();
        if [on_error, self.answer.is_some(), self.stderr.is_some()]
            .iter()
            .filter(|given| **given)
            .count()
            != 1
        {
            return Err("a sign needs one of: `answer`; `stderr`; `code` or `error`".into());
        }
        self.error.iter().chain(&self.answer).chain(&self.stderr).try_for_each(Pattern::check)
    }
}

/// What a JSON-RPC error from `agent` means.
pub fn of_error<'a>(
    agent: &str,
    mut signs: impl Iterator<Item = &'a Sign>,
    error: Raw<'_>,
    now: i64,
) -> Error {
    let fields = error.fields();
    // The tower's own agents say what they mean.
    if let Some(own) = fields.get("data").and_then(|data| data.get("tower")?.parse::<Error>()) {
        return Error {
            message: one_line(&own.message, 2 * NOTICE_LIMIT),
            hint: one_line(&own.hint, NOTICE_LIMIT),
            ..own
        };
    }
    let code = fields.get("code").and_then(Raw::parse::<i64>);
    let sign = signs.find(|sign| {
        (sign.code.is_some() || sign.error.is_some())
            && sign.code.is_none_or(|own| Some(own) == code)
            && sign.error.as_ref().is_none_or(|pattern| pattern.is_in(error.json()))
    });
    let mut words = fields.text("message").unwrap_or(error.json().into()).into_owned();
    let data =
        fields.get("data").map(|data| data.get("details").or(data.get("message")).unwrap_or(data));
    if let Some(detail) = data.and_then(Raw::text).filter(|detail| !words.contains(&**detail)) {
        words = format!("{words}: {detail}");
    }
    describe(agent, sign.map_or(Kind::Failed, |sign| sign.kind), &words, error.json(), now)
}

/// The failure that a turn's last message reports in place of an answer, if it does.
pub fn of_answer<'a>(
    agent: &str,
    mut signs: impl Iterator<Item = &'a Sign>,
    message: &str,
    has_message_id: bool,
    now: i64,
) -> Option<Error> {
    let sign = signs.find(|sign| {
        !(sign.without_message_id && has_message_id)
            && sign.answer.as_ref().is_some_and(|pattern| pattern.is_all_of(message.trim()))
    })?;
    Some(describe(agent, sign.kind, message, message, now))
}

/// The last failure that a stretch of stderr reports, if any.
pub fn of_stderr<'a>(
    agent: &str,
    signs: impl Iterator<Item = &'a Sign> + Clone,
    text: &str,
    now: i64,
) -> Option<Error> {
    text.lines().rev().find_map(|line| {
        let sign = signs
            .clone()
            .find(|sign| sign.stderr.as_ref().is_some_and(|pattern| pattern.is_in(line)))?;
        Some(describe(agent, sign.kind, line, line, now))
    })
}

/// `all` is everything that the agent said, of which `words` is the readable part.
fn describe(agent: &str, kind: Kind, words: &str, all: &str, now: i64) -> Error {
    let wait = "wait for the limit to end";
    let (state, hint) = match kind {
        Kind::SignIn => ("needs sign-in", format!("run `tower router login {agent}`")),
        Kind::RateLimit => ("is rate limited", wait.into()),
        Kind::Quota => ("is out of quota", wait.into()),
        Kind::Overloaded => ("is overloaded", wait.into()),
        _ => ("failed", "try again".into()),
    };
    let error =
        Error::new(kind, format!("{agent} {state}: {}", one_line(words, NOTICE_LIMIT)), hint);
    Error { resets_at: kind.is_limit().then(|| reset::reset_time(all, now)).flatten(), ..error }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::{Agent, Manifest, Source};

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
                of_error("a", agent(brand).signs(), Raw::trusted(error), 0).kind,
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
            let failure = of_answer("a", agent(brand).signs(), message, has_id, 0);
            assert_eq!(failure.map(|error| error.kind), kind, "{brand}: {message}");
        }
    }
}
