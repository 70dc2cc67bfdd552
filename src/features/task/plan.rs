//! Breaking a request down into steps.

use serde::Deserialize;
use serde_json::Value;

use super::record::Step;

const STEP_LIMIT: usize = 12;

/// A list, or three orders in a row. Planning costs a turn, so two parts go to one agent.
pub fn has_parts(request: &str) -> bool {
    let is_item = |row: &&str| {
        let row = row.trim_start();
        let after_number = row.trim_start_matches(|c: char| c.is_ascii_digit());
        row.starts_with("- ")
            || row.starts_with("* ")
            || (after_number.len() < row.len() && after_number.starts_with(['.', ')', '、']))
    };
    let first = request.lines().next().unwrap_or_default();
    let joints: usize = ["; ", ", then ", " and then ", ", and also ", "；", "然后"]
        .iter()
        .map(|joint| first.matches(joint).count())
        .sum();
    request.lines().filter(is_item).count() >= 2 || joints >= 2
}

pub fn prompt(request: &str) -> String {
    format!(
        "Plan the request below. Read what you need, and change nothing. Break it into 2 to {STEP_LIMIT} steps, each of which \
         another agent can do with no other context. Steps that do not come after each other run at the same time, so they \
         should touch different files. Answer with JSON alone, in this form:\n\
         {{\"steps\": [{{\"id\": \"a\", \"task\": \"...\", \"after\": []}}, {{\"id\": \"b\", \"task\": \"...\", \"after\": [\"a\"]}}]}}\n\n\
         The request:\n{request}"
    )
}

/// The error says why the plan is of no use.
pub fn read(answer: &str) -> Result<Vec<Step>, &'static str> {
    let json_at =
        |at: usize| Value::deserialize(&mut serde_json::Deserializer::from_str(&answer[at..])).ok();
    let plan = answer
        .match_indices('{')
        .take(200)
        .filter_map(|(at, _)| json_at(at))
        .find(|json| json["steps"].is_array())
        .ok_or("it is not JSON")?;
    let name = |id: &Value| {
        crate::base::text::one_line(&id.as_str().map_or(id.to_string(), String::from), 30)
    };
    let step = |step: &Value| {
        let after = step["after"].as_array().into_iter().flatten().map(name).collect();
        let task = step["task"]
            .as_str()
            .filter(|task| !task.trim().is_empty() && !step["id"].is_null())?;
        Some(Step { id: name(&step["id"]), task: task.into(), after, ..Step::default() })
    };
    let steps: Vec<_> = plan["steps"]
        .as_array()
        .into_iter()
        .flatten()
        .map(step)
        .collect::<Option<_>>()
        .ok_or("a step has no id or task")?;
    if !(2..=STEP_LIMIT).contains(&steps.len()) {
        return Err("it has too few or too many steps");
    }
    let mut ordered: Vec<&str> = Vec::new();
    while let Some(next) = steps.iter().find(|step| {
        !ordered.contains(&&*step.id) && step.after.iter().all(|id| ordered.contains(&&**id))
    }) {
        ordered.push(&next.id);
    }
    if ordered.len() == steps.len() {
        Ok(steps)
    } else {
        Err("its steps repeat an id, or wait for each other or for none that exists")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plan_that_can_be_carried_out_is_taken() {
        let plan = |second: &str| {
            read(&format!(
                "Here {{it}} is:\n```json\n{{\"steps\": [{{\"id\": 1, \"task\": \"x\"}}{second}]}}\n```"
            ))
        };
        assert_eq!(plan(r#", {"id": 2, "task": "y", "after": [1]}"#).unwrap()[1].after, ["1"]);
        for second in [
            "",
            r#", {"id": 1, "task": "y"}"#,
            r#", {"id": 2, "task": "y", "after": [2]}"#,
            r#", {"id": 2, "task": "y", "after": [3]}"#,
            r#", {"id": 2}"#,
        ] {
            assert!(plan(second).is_err(), "{second}");
        }
        assert!(
            has_parts("Do these:\n1. a\n2. b")
                && has_parts("add a; rename b; then drop c")
                && !has_parts("fix the bug and add a test")
        );
    }
}
