//! The page: one document, put together from the files in `page/`. It holds no data of the user's.

use std::sync::LazyLock;

use axum::http::StatusCode;
use axum::http::header::{CONTENT_SECURITY_POLICY, HeaderValue};
use axum::response::Response;
use base64::Engine;
use sha2::{Digest, Sha256};

use super::reply;

const STYLE: &str = include_str!("page/style.css");
const SCRIPT: &str = concat!(
    "'use strict';\n",
    include_str!("page/dom.js"),
    include_str!("page/buttons.js"),
    include_str!("page/wording.js"),
    include_str!("page/connection.js"),
    include_str!("page/content.js"),
    include_str!("page/split.js"),
    include_str!("page/composer.js"),
    include_str!("page/approvals.js"),
    include_str!("page/blocks.js"),
    include_str!("page/transcript.js"),
    include_str!("page/queue.js"),
    include_str!("page/sessions.js"),
    include_str!("page/attempts.js"),
    include_str!("page/tasks.js"),
    include_str!("page/start.js"),
    include_str!("page/handoffs.js"),
    include_str!("page/notes.js"),
    include_str!("page/agents.js"),
    include_str!("page/panes.js"),
    include_str!("page/main.js"),
);

/// The document, and the policy under which only its own style and script count.
static PAGE: LazyLock<(String, String)> = LazyLock::new(|| {
    let [style, script] = [STYLE, SCRIPT]
        .map(|text| base64::engine::general_purpose::STANDARD.encode(Sha256::digest(text)));
    let policy = format!(
        "default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; connect-src 'self'; \
         img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    );
    let document = include_str!("page/index.html")
        .replace("<style></style>", &format!("<style>{STYLE}</style>"));
    (document.replace("<script></script>", &format!("<script>{SCRIPT}</script>")), policy)
});

/// A reload has no token in its address. The document then finds the one that it has kept, or says
/// how to sign in.
pub fn respond(is_owner: bool) -> Response {
    let status = if is_owner { StatusCode::OK } else { StatusCode::UNAUTHORIZED };
    let mut response = reply::with_body(status, "text/html; charset=utf-8", PAGE.0.as_str());
    response.headers_mut().insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static(&PAGE.1));
    response
}
