//! Herdr's panes.

use serde::Deserialize;
use serde_json::json;

use super::Nothing;
use crate::base::error::{Error, Kind, Result};
use crate::features::herdr::{Herdr, Pane};
use crate::ui::web::rpc::Module;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Which {
    pane: String,
    /// A pane's id can pass to another, so a caller that has seen the pane names its terminal too.
    terminal: Option<String>,
    label: Option<String>,
    #[serde(default)]
    confirm: bool,
}

impl Which {
    fn find(&self) -> Result<Pane> {
        let pane = Herdr::connect()?.pane(&self.pane)?;
        let is_it =
            self.terminal.as_ref().is_none_or(|terminal| *terminal == pane.info().terminal_id);
        is_it.then_some(pane).ok_or(Error::new(
            Kind::NotFound,
            "that pane has gone",
            "list the panes again",
        ))
    }
}

pub fn register(module: &mut Module) {
    module.add("panes.list", |_, _: Nothing| {
        let herdr = Herdr::connect()?;
        Ok(json!({"workspaces": herdr.workspaces()?, "panes": herdr.list()?}))
    });
    module.add("panes.read", |_, which: Which| Ok(json!({"text": which.find()?.preview()?})));
    module.add("panes.rename", |_, which: Which| {
        which.find()?.rename(which.label.as_deref().unwrap_or_default()).map(|()| json!({}))
    });
    module.add("panes.close", |_, which: Which| match which.confirm {
        true => which.find()?.stop(true, true).map(|()| json!({})),
        false => Err(Error::usage("closing a pane ends what runs in it", "pass `confirm: true`")),
    });
}
