//! The names of ACP version 1.

/// Those of `session/*` go without that word.
pub mod method {
    pub const INITIALIZE: &str = "initialize";
    pub const AUTHENTICATE: &str = "authenticate";
    pub const CANCEL_REQUEST: &str = "$/cancel_request";
    pub const AUTH_STATUS_UPDATE: &str = "auth/status_update";
    pub const QUOTA_STATUS_UPDATE: &str = "quota/status_update";
    pub const ELICITATION_COMPLETE: &str = "elicitation/complete";
    pub const ELICITATION_CREATE: &str = "elicitation/create";
    pub const FS_READ_TEXT_FILE: &str = "fs/read_text_file";
    pub const FS_WRITE_TEXT_FILE: &str = "fs/write_text_file";
    pub const MCP_MESSAGE: &str = "mcp/message";
    pub const TERMINAL_CREATE: &str = "terminal/create";
    pub const TERMINAL_RELEASE: &str = "terminal/release";
    pub const ARCHIVE: &str = "session/archive";
    pub const CANCEL: &str = "session/cancel";
    pub const CLOSE: &str = "session/close";
    pub const DELETE: &str = "session/delete";
    pub const FORK: &str = "session/fork";
    pub const LIST: &str = "session/list";
    pub const LOAD: &str = "session/load";
    pub const NEW: &str = "session/new";
    pub const OPTIONS: &str = "session/options";
    pub const PROMPT: &str = "session/prompt";
    pub const REQUEST_PERMISSION: &str = "session/request_permission";
    pub const RESUME: &str = "session/resume";
    pub const SET_CONFIG_OPTION: &str = "session/set_config_option";
    pub const SET_MODE: &str = "session/set_mode";
    pub const SET_MODEL: &str = "session/set_model";
    pub const SET_TITLE: &str = "session/set_title";
    pub const STATUS: &str = "session/status";
    pub const UNARCHIVE: &str = "session/unarchive";
    pub const UPDATE: &str = "session/update";
}

/// The kinds of `session/update`.
pub mod kind {
    pub const AGENT_MESSAGE_CHUNK: &str = "agent_message_chunk";
    pub const USER_MESSAGE_CHUNK: &str = "user_message_chunk";
    pub const AGENT_THOUGHT_CHUNK: &str = "agent_thought_chunk";
    pub const AVAILABLE_COMMANDS_UPDATE: &str = "available_commands_update";
    pub const COMPACTION_SUMMARY_CHUNK: &str = "compaction_summary_chunk";
    pub const COMPACTION_UPDATE: &str = "compaction_update";
    pub const CONFIG_OPTION_UPDATE: &str = "config_option_update";
    pub const CURRENT_MODE_UPDATE: &str = "current_mode_update";
    pub const PLAN_REMOVED: &str = "plan_removed";
    pub const PLAN_UPDATE: &str = "plan_update";
    pub const PROMPT_SUGGESTIONS_UPDATE: &str = "prompt_suggestions_update";
    pub const SESSION_INFO_UPDATE: &str = "session_info_update";
    pub const SESSION_MESSAGE: &str = "session_message";
    pub const SESSION_MESSAGE_CHUNK: &str = "session_message_chunk";
    pub const SUBAGENT_UPDATE: &str = "subagent_update";
    pub const TOOL_CALL: &str = "tool_call";
    pub const TOOL_CALL_UPDATE: &str = "tool_call_update";
    pub const USAGE_UPDATE: &str = "usage_update";
}

/// Fields whose name is one plain word are written as they are.
pub mod field {
    pub const META: &str = "_meta";
    pub const ADDITIONAL_DIRECTORIES: &str = "additionalDirectories";
    pub const AGENT_INFO: &str = "agentInfo";
    pub const AUTH_METHODS: &str = "authMethods";
    pub const AVAILABLE_COMMANDS: &str = "availableCommands";
    pub const CLIENT_CAPABILITIES: &str = "clientCapabilities";
    pub const COMPACTION_ID: &str = "compactionId";
    pub const CONFIG_ID: &str = "configId";
    pub const CONFIG_OPTIONS: &str = "configOptions";
    pub const CURRENT_MODE_ID: &str = "currentModeId";
    pub const CURRENT_VALUE: &str = "currentValue";
    pub const ELICITATION_ID: &str = "elicitationId";
    pub const MCP_SERVERS: &str = "mcpServers";
    pub const METHOD_ID: &str = "methodId";
    pub const MIME_TYPE: &str = "mimeType";
    pub const MODE_ID: &str = "modeId";
    pub const MODEL_ID: &str = "modelId";
    pub const NEW_TEXT: &str = "newText";
    pub const NEXT_CURSOR: &str = "nextCursor";
    pub const OLD_TEXT: &str = "oldText";
    pub const OPTION_ID: &str = "optionId";
    pub const PLAN_ID: &str = "planId";
    pub const PROTOCOL_VERSION: &str = "protocolVersion";
    pub const AVAILABLE_MODES: &str = "availableModes";
    pub const RAW_INPUT: &str = "rawInput";
    pub const RAW_OUTPUT: &str = "rawOutput";
    pub const RECIPIENT_MESSAGE_ID: &str = "recipientMessageId";
    pub const RECIPIENT_SESSION_ID: &str = "recipientSessionId";
    pub const REQUEST_ID: &str = "requestId";
    pub const SENDER_MESSAGE_ID: &str = "senderMessageId";
    pub const SENDER_SESSION_ID: &str = "senderSessionId";
    pub const SESSION_ID: &str = "sessionId";
    pub const SESSION_UPDATE: &str = "sessionUpdate";
    pub const STOP_REASON: &str = "stopReason";
    pub const SYSTEM_PROMPT: &str = "systemPrompt";
    pub const TERMINAL_ID: &str = "terminalId";
    pub const TOOL_CALL: &str = "toolCall";
    pub const TOOL_CALL_ID: &str = "toolCallId";
    pub const UPDATED_AT: &str = "updatedAt";
}

/// JSON pointers into a client's capabilities.
pub mod capability {
    pub const TERMINAL_SIGN_IN: &str = "/auth/terminal";
    /// Zed's way to say the same. It needs a whole command in each method's `_meta`.
    pub const SIGN_IN_BY_COMMAND: &str = "/_meta/terminal-auth";
    pub const ELICITATION: &str = "/elicitation";
    pub const FORM_ELICITATION: &str = "/elicitation/form";
    pub const URL_ELICITATION: &str = "/elicitation/url";
    pub const READ_FILE: &str = "/fs/readTextFile";
    pub const WRITE_FILE: &str = "/fs/writeTextFile";
    pub const TERMINAL: &str = "/terminal";
    pub const PLAN: &str = "/plan";
    pub const SUBAGENTS: &str = "/subagents";
    pub const COMPACTION: &str = "/session/compaction";
    pub const BOOLEAN_OPTIONS: &str = "/session/configOptions/boolean";
    pub const NOTICES: &str = "/session/notices";
    pub const PROMPT_SUGGESTIONS: &str = "/session/promptSuggestions";
}
