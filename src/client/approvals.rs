//! The questions that wait in any of the user's hosts, for `tower approve` and the page.

use serde_json::json;

use super::connection::{Connection, with_host};
use crate::base::config::Config;
use crate::base::error::{Error, Kind, Result};
use crate::base::home::Home;
use crate::base::presence;
use crate::catalog::Registry;
use crate::host::{Services, socket};
use crate::router::ClientKind;
pub use crate::router::extension::Question;
use crate::router::extension::{ANSWER, ASK, Ask, Decision, QUESTIONS, no_such_question};

/// The oldest first.
pub fn list(home: &Home) -> Vec<Question> {
    let of_host = |host: presence::HostId| {
        socket::call::<Vec<Question>>(home, host.as_str(), QUESTIONS, json!({})).ok()?.ok()
    };
    let mut questions: Vec<_> =
        presence::with_questions(home).into_iter().filter_map(of_host).flatten().collect();
    questions.sort_by(|a, b| a.asked.cmp(&b.asked));
    questions
}

/// `actor` is for the audit log.
pub fn answer(home: &Home, id: &str, allows: bool, actor: &str) -> Result<Question> {
    let decision = Decision { id: id.trim().into(), allows, actor: actor.into() };
    let of_host =
        |host: presence::HostId| socket::call(home, host.as_str(), ANSWER, &decision).ok();
    let is_elsewhere =
        |answer: &Result<Question>| matches!(answer, Err(Error { kind: Kind::NotFound, .. }));
    let mut answers = presence::with_questions(home).into_iter().filter_map(of_host);
    answers.find(|answer| !is_elsewhere(answer)).unwrap_or_else(|| Err(no_such_question(id)))
}

/// For a question from outside any session, which gets a host to itself. Says whether it was allowed.
pub async fn ask(
    home: &Home,
    services: Services,
    question: Ask,
    withdrawn: impl Future<Output = ()>,
) -> bool {
    let ask = async |mut host: Connection| {
        tokio::select! {
            answer = host.call(ASK, json!(question), |_, _| {}) => answer.is_ok_and(|answer| answer["allowed"] == true),
            () = withdrawn => false,
        }
    };
    with_host(home, services, Config::default(), Registry::default(), ClientKind::SCRIPT, ask)
        .await
        .0
}
