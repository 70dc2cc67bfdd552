//! Trying an agent by a real handshake, without sending it a prompt.

use serde_json::json;

use super::connection::Connection;
use crate::core::extension::Terms;
use crate::error::{Error, Result};

pub async fn probe(mut connection: Connection, agent: &str) -> Result<()> {
    connection.initialize().await?;
    open_session(&mut connection, agent).await
}

/// The session is opened in an empty folder, so that no project's settings are run.
pub async fn open_session(connection: &mut Connection, agent: &str) -> Result<()> {
    let folder =
        tempfile::tempdir().map_err(|cause| Error::file("use", &std::env::temp_dir(), cause))?;
    let session = connection.new_session(folder.path()).await?;
    let terms = Terms { target: Some(agent.into()), probe: true, ..Terms::default() };
    let params = json!({"sessionId": session, "prompt": [], "_meta": terms});
    connection.call("session/prompt", params, |_, _| {}).await.map(drop)
}
