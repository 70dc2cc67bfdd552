//! `tower usage` and `tower router models`: what the agents have reported.

use std::time::Duration;

use serde_json::json;

use super::output::{self, Output};
use crate::acp::controls::Dial;
use crate::base::config::Config;
use crate::base::error::Result;
use crate::base::home::Home;
use crate::catalog::{Agent, Registry, Source};
use crate::client::probe::probe_all;
use crate::store::Usage;
use crate::ui::overview::usage::{QuotaRow, Row, quota, rows};

pub fn usage(home: &Home, since: Option<Duration>, output: &mut Output) -> Result<()> {
    let now = jiff::Timestamp::now().as_second();
    let since = since.map_or(i64::MIN, |span| now.saturating_sub_unsigned(span.as_secs()));
    let rows = rows(home, since)?;
    let quota = quota(&Registry::load(home, &Config::load(home)?));
    let line = |QuotaRow { agent, window, used_percent, resets_at, seen }: &QuotaRow| {
        let until = resets_at.as_deref().map(|at| format!(", until {}", output::local(at)));
        let (until, seen) = (until.unwrap_or_default(), output::local(seen));
        format!("\n{agent}: {used_percent:.0}% of its {window} quota is used{until}, as of {seen}")
    };
    let lines = quota.iter().map(line).collect();
    output.result(&json!({"usage": rows, "quota": quota}), || {
        [table(&rows), lines].join("\n").trim_end().into()
    })
}

fn table(rows: &[Row]) -> String {
    let figure = |text: String, is_known: bool, is_partial: bool| match (is_known, is_partial) {
        (false, _) => "?".into(),
        (true, true) => text + "+",
        (true, false) => text,
    };
    let cells = |row: &Row| {
        let Usage { turns, input_tokens, output_tokens, cost, .. } = &row.usage;
        let [input, output] = [input_tokens, output_tokens].map(|count| {
            figure(count.to_string(), *count > 0 || !row.tokens_partial, row.tokens_partial)
        });
        let costs: Vec<_> =
            cost.iter().map(|(currency, amount)| format!("{amount:.4} {currency}")).collect();
        let context =
            row.context_used.zip(row.context_size).map(|(used, size)| format!("{used} of {size}"));
        let (agent, turns) = (
            row.agent.clone().unwrap_or("(not kept)".into()),
            format!("{turns}{}", if row.reaches_back { "*" } else { "" }),
        );
        [
            agent,
            row.project.display().to_string(),
            turns,
            input,
            output,
            figure(costs.join(", "), !costs.is_empty(), row.cost_partial),
            context.unwrap_or("?".into()),
        ]
    };
    if rows.is_empty() {
        return "No turns".into();
    }
    let mut text = output::table(
        ["AGENT", "PROJECT", "TURNS", "INPUT", "OUTPUT", "COST", "LAST CONTEXT"],
        rows.iter().map(cells),
    );
    let cells: Vec<_> = rows.iter().flat_map(|row| cells(row).into_iter().skip(3)).collect();
    if cells.iter().any(|cell| cell.ends_with('+')) {
        text += "\n+ is a partial sum, since some turns reported nothing.";
    }
    if cells.iter().any(|cell| cell == "?") {
        text += "\n? means that no turn reported it.";
    }
    if rows.iter().any(|row| row.reaches_back) {
        text += "\n* has some turns from before that time.";
    }
    text
}

pub async fn models(home: &Home, name: Option<String>, output: &mut Output) -> Result<()> {
    let config = Config::load(home)?;
    let mut registry = Registry::load(home, &config);
    let name =
        name.map(|name| registry.usable(&name).map(|agent| agent.name.clone())).transpose()?;
    let is_wanted = |agent: &Agent| {
        name.as_ref()
            .map_or(agent.source != Source::Builtin && !agent.is_pane(), |name| *name == agent.name)
    };
    // An agent's models change without a new release of it, so one that is named is asked again.
    let is_unknown = |registry: &Registry, agent: &Agent| {
        name.is_some()
            || registry.profile(&agent.name).is_none_or(|profile| profile.controls.is_none())
    };
    probe_all(home, &config, &mut registry, |registry, agent| {
        is_wanted(agent) && is_unknown(registry, agent)
    })
    .await;
    let mut rows = Vec::new();
    for agent in registry.installed().filter(|agent| is_wanted(agent)) {
        let Some(controls) =
            registry.profile(&agent.name).and_then(|profile| profile.controls.as_ref())
        else {
            match registry.health(agent).problem {
                Some(problem) if name.is_some() => return Err(problem),
                problem => problem.iter().for_each(output::warn),
            }
            continue;
        };
        let default = agent.manifest.model.clone().or(controls.current(Dial::Model));
        let is_default = |text: &String| {
            default.as_ref().is_some_and(|default| default.eq_ignore_ascii_case(text))
        };
        rows.extend(
            controls.choices(Dial::Model).into_iter().map(|model| {
                (&agent.name, is_default(&model.id) || is_default(&model.name), model)
            }),
        );
    }
    let document: Vec<_> = rows.iter().map(|(agent, is_default, model)| json!({"agent": agent, "id": model.id, "name": model.name, "default": is_default})).collect();
    let cells = rows.into_iter().map(|(agent, is_default, model)| {
        [agent.clone(), model.id, model.name, if is_default { "yes" } else { "" }.into()]
    });
    output.result(&document, || {
        if document.is_empty() {
            "No agent offers a choice of models".into()
        } else {
            output::table(["AGENT", "MODEL", "NAME", "DEFAULT"], cells)
        }
    })
}
