//! What a session's turns have used, by agent and hour. It is a part of the session's summary.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Summary;

const HOUR: i64 = 3600;
/// Past this many, an agent's two oldest become one.
const MOST_PERIODS: usize = 64;

/// One agent's turns in one stretch of time.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Period {
    pub agent: String,
    /// In Unix seconds.
    pub from: i64,
    pub to: i64,
    #[serde(flatten)]
    pub usage: Usage,
    /// The tokens in its context and the size of that, as last reported.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<[u64; 2]>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub turns: u32,
    /// Those for which the agent gave tokens, and those for which it gave a cost.
    pub turns_with_tokens: u32,
    pub turns_with_cost: u32,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// By currency.
    pub cost: BTreeMap<String, f64>,
}

impl Usage {
    pub fn add(&mut self, other: &Self) {
        self.turns += other.turns;
        self.turns_with_tokens += other.turns_with_tokens;
        self.turns_with_cost += other.turns_with_cost;
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        other.cost.iter().for_each(|(currency, amount)| {
            *self.cost.entry(currency.clone()).or_default() += amount
        });
    }
}

impl Summary {
    /// Adds it to the totals, and returns the period that it has gone into.
    pub fn count(&mut self, agent: &str, now: i64, usage: &Usage) -> &mut Period {
        self.input_tokens = self.input_tokens.saturating_add(usage.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(usage.output_tokens);
        usage.cost.iter().for_each(|(currency, amount)| {
            *self.cost.entry(currency.clone()).or_default() += amount
        });
        let at = self
            .periods
            .iter()
            .rposition(|period| period.agent == agent && now < period.from + HOUR)
            .unwrap_or_else(|| {
                self.make_room(agent);
                self.periods.push(Period { agent: agent.into(), from: now, ..Period::default() });
                self.periods.len() - 1
            });
        let period = &mut self.periods[at];
        period.usage.add(usage);
        period.to = now;
        period
    }

    fn make_room(&mut self, agent: &str) {
        let mut places = (0..self.periods.len()).filter(|at| self.periods[*at].agent == agent);
        if let (MOST_PERIODS.., Some(first), Some(second)) =
            (self.periods.len(), places.next(), places.next())
        {
            let Period { to, usage, .. } = self.periods.remove(second);
            self.periods[first].to = to;
            self.periods[first].usage.add(&usage);
        }
    }

    /// What was used before the tower kept it by agent.
    pub fn unattributed(&self) -> Usage {
        let mut known = Usage::default();
        self.periods.iter().for_each(|period| known.add(&period.usage));
        let rest = |(currency, amount): (&String, &f64)| {
            (currency.clone(), amount - known.cost.get(currency).unwrap_or(&0.0))
        };
        Usage {
            turns: if self.periods.is_empty() && self.agent.is_some() && !self.is_fork {
                self.turns
            } else {
                0
            },
            input_tokens: self.input_tokens.saturating_sub(known.input_tokens),
            output_tokens: self.output_tokens.saturating_sub(known.output_tokens),
            cost: self.cost.iter().map(rest).filter(|(_, amount)| *amount > 1e-9).collect(),
            ..Usage::default()
        }
    }
}
