//! Keeping what agents report of tokens, cost, context and quota.

use serde_json::Value;

use super::{BindingKey, ProcessKey, Router, SessionKey};
use crate::acp::usage::{self, QuotaWindow};
use crate::acp::{Object, Raw, Update};
use crate::base::text::one_line;
use crate::catalog::Quota;
use crate::store::Usage;

impl Router {
    /// An attempt that its agent was sent has ended, with this `usage` in its result.
    pub(super) fn count_turn(&mut self, key: SessionKey, binding: BindingKey, usage: &Value) {
        let (binding, tokens) = (&mut self.bindings[binding], usage::tokens(usage));
        let [input_tokens, output_tokens] = tokens.unwrap_or_default();
        let (turns_with_tokens, turns_with_cost) =
            (tokens.is_some().into(), std::mem::take(&mut binding.has_given_cost).into());
        let usage = Usage {
            turns: 1,
            turns_with_tokens,
            turns_with_cost,
            input_tokens,
            output_tokens,
            ..Usage::default()
        };
        self.sessions[key].log.summary.count(&binding.agent.name, self.unix_time, &usage);
    }

    /// An agent gives its session's total cost, and may count from zero again after a restart.
    pub(super) fn count_cost(&mut self, key: BindingKey, update: &Update<'_>) {
        let (body, binding, mut usage) =
            (update.body().fields(), &mut self.bindings[key], Usage::default());
        let cost = body.get("cost").map(Raw::fields).unwrap_or_default();
        if let Some((total, currency)) =
            cost.get("amount").and_then(Raw::parse::<f64>).zip(cost.text("currency"))
        {
            let before = std::mem::replace(&mut binding.cost, total);
            usage.cost.insert(
                one_line(&currency, 8),
                if total >= before { total - before } else { total },
            );
            binding.has_given_cost = true;
        }
        let period = self.sessions[binding.session].log.summary.count(
            &binding.agent.name,
            self.unix_time,
            &usage,
        );
        if let [Some(used), Some(size)] =
            ["used", "size"].map(|key| body.get(key).and_then(Raw::parse))
        {
            period.context = Some([used, size]);
        }
    }

    pub(super) fn learn_quota(&mut self, key: ProcessKey, params: &Object<'_>) {
        let keep = |QuotaWindow { name, used_percent, resets_at, is_main }| Quota {
            window: one_line(&name, 40),
            used_percent,
            resets_at,
            is_main,
            seen: self.unix_time,
        };
        let quota: Vec<_> = usage::quota_windows(params).into_iter().take(16).map(keep).collect();
        self.learn(&self.processes[key].agent.name.clone(), |profile| profile.quota = quota);
    }
}
