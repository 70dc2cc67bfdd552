//! The official SDKs of ACP and MCP, as independent clients.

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

#[tokio::test]
async fn the_mcp_sdks_client_uses_the_tools_with_and_without_a_handshake() {
    use rmcp::model::{CallToolRequestParams, ProtocolVersion};
    use rmcp::service::{ClientLifecycleMode, ClientServiceExt};

    let world = World::new();
    world.json(&["memory", "add", "Deployments need the staging flag"]);
    let discover =
        ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
    for lifecycle in [ClientLifecycleMode::Initialize, discover] {
        let mut command = tokio::process::Command::from(world.command(&["mcp"]));
        let mut server = command.stdin(std::process::Stdio::piped()).spawn().unwrap();
        let pipes = (server.stdout.take().unwrap(), server.stdin.take().unwrap());
        let client = ().serve_with_lifecycle(pipes, lifecycle).await.unwrap();
        let tools = client.list_all_tools().await.unwrap();
        assert!(tools.iter().any(|tool| tool.name == "delegate"));
        let arguments = json!({"query": "staging"}).as_object().unwrap().clone();
        let search = CallToolRequestParams::new("memory_search").with_arguments(arguments);
        assert_has(json!(client.call_tool(search).await.unwrap()), "the staging flag");
        client.cancel().await.unwrap();
        assert!(server.wait().await.unwrap().success());
    }
}

#[test]
fn mcp_calls_are_answered_after_the_end_of_the_input() {
    let revision = json!({"io.modelcontextprotocol/protocolVersion": "2099-01-01"});
    let lines = [
        json!({"id": 1, "method": "tools/call", "params": {"name": "list_agents"}}),
        json!({"id": 2, "method": "tools/list", "params": {"_meta": revision}}),
        json!({"id": 3, "method": "tools/call", "params": 7}),
        json!({"id": 4}),
    ];
    let input = lines.map(|line| format!("{line}\n")).concat() + "no JSON\n";
    let answers = World::new().run_with_input(&["mcp"], input.as_bytes()).exits(0).stdout;
    for part in ["research", "-32022", "no such tool", "-32600", "-32700"] {
        assert_has(&answers, part);
    }
}
