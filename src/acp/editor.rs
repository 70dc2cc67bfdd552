//! The editors whose habits the tower allows for.

use serde_json::json;

use super::{Object, Raw, field};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Editor {
    Zed,
    CodeCompanion,
    Avante,
    #[default]
    Other,
}

impl Editor {
    /// From the params of `initialize`.
    pub fn of(params: &Object<'_>) -> Self {
        let name = params.get("clientInfo").and_then(|info| info.get("name")?.text());
        let offered = params.get(field::CLIENT_CAPABILITIES).and_then(Raw::parse);
        let only_files = json!({"fs": {"readTextFile": true, "writeTextFile": true}});
        match name.map(|name| name.to_lowercase()).as_deref() {
            Some("zed") => Self::Zed,
            Some("codecompanion.nvim") => Self::CodeCompanion,
            Some("avante" | "avante.nvim") => Self::Avante,
            // avante gives no name.
            None if offered == Some(only_files) => Self::Avante,
            _ => Self::Other,
        }
    }

    /// Zed puts an error into a banner, and keeps showing the first one's text. CodeCompanion
    /// prints it as a table. Other clients may be programs, which need the error.
    pub fn wants_errors_in_the_thread(self) -> bool {
        matches!(self, Self::Zed | Self::CodeCompanion)
    }

    /// avante has pickers only for models and modes.
    pub fn category_of_the_agent_picker(self) -> &'static str {
        if self == Self::Avante { "model" } else { "_agent" }
    }
}
