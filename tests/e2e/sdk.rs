//! The official SDK as an independent client, and as the agent behind the tower.

use std::sync::{Arc, Mutex};

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{
    ContentBlock, InitializeRequest, NewSessionRequest, PromptRequest, SessionNotification,
    SessionUpdate, StopReason,
};
use agent_client_protocol::{AcpAgent, Client, on_receive_notification};

use crate::support::*;

#[tokio::test]
async fn the_sdks_client_talks_to_the_sdks_agent_through_the_tower() {
    let world = World::new();
    let tower = world.command(&[]);
    let env = tower
        .get_envs()
        .map(|(name, value)| format!("{}={}", name.display(), value.unwrap().display()));
    let words = ["/usr/bin/env", "-i"].map(String::from).into_iter().chain(env);
    let line =
        shell_words::join(words.chain([world.tower_path().display().to_string(), "acp".into()]));
    let said = Arc::new(Mutex::new(Vec::new()));
    let heard = said.clone();
    let stop_reason = Client
        .v1()
        .on_receive_notification(
            async move |notification: SessionNotification, _| {
                if let SessionUpdate::AgentMessageChunk(chunk) = notification.update {
                    heard.lock().unwrap().push(chunk.content);
                }
                Ok(())
            },
            on_receive_notification!(),
        )
        .connect_with(line.parse::<AcpAgent>().unwrap(), async |agent| {
            agent.send_request(InitializeRequest::new(ProtocolVersion::V1)).block_task().await?;
            let session =
                agent.send_request(NewSessionRequest::new(&world.project)).block_task().await?;
            assert_eq!(session.config_options.unwrap().len(), 2);
            let prompt = PromptRequest::new(session.session_id, vec!["@echo héllo".into()]);
            Ok(agent.send_request(prompt).block_task().await?.stop_reason)
        })
        .await
        .unwrap();
    assert_eq!(stop_reason, StopReason::EndTurn);
    assert_eq!(*said.lock().unwrap(), [ContentBlock::from("héllo")]);
}
