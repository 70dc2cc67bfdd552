//! What agents report of tokens and quota.

use serde_json::Value;

use super::{Object, Raw};

pub struct QuotaWindow {
    pub name: String,
    pub used_percent: f64,
    /// In Unix seconds.
    pub resets_at: Option<i64>,
    /// It is of the first pool. The others are for one model, or for extra credit.
    pub is_main: bool,
}

/// Input and output, from the `usage` of a prompt's result.
pub fn tokens(usage: &Value) -> Option<[u64; 2]> {
    let counts = ["inputTokens", "outputTokens"].map(|key| usage[key].as_u64());
    counts.iter().any(Option::is_some).then(|| counts.map(Option::unwrap_or_default))
}

/// From the params of `quota/status_update`.
pub fn quota_windows(params: &Object<'_>) -> Vec<QuotaWindow> {
    let window = |is_main: bool, pool: &Object<'_>, meter: Raw<'_>| {
        let meter = meter.fields();
        let name = [
            pool.text("label").or(pool.text("poolId")),
            meter.text("label").or(meter.text("meterId")),
        ];
        let exceeded = meter.text("status").filter(|status| status == "exceeded").map(|_| 100.0);
        Some(QuotaWindow {
            name: name.into_iter().flatten().collect::<Vec<_>>().join(" "),
            used_percent: meter.get("usedPercent").and_then(Raw::parse).or(exceeded)?,
            resets_at: meter
                .text("resetsAt")
                .and_then(|time| time.parse().ok())
                .map(jiff::Timestamp::as_second),
            is_main,
        })
    };
    let pools = params.items("pools").into_iter().map(Raw::fields).enumerate();
    pools
        .flat_map(|(at, pool)| {
            pool.items("meters")
                .into_iter()
                .filter_map(|meter| window(at == 0, &pool, meter))
                .collect::<Vec<_>>()
        })
        .collect()
}
