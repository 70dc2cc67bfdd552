//! Keeping other sites out, and finding a request's token.

use axum::extract::Request;
use axum::http::header::{AUTHORIZATION, AsHeaderName, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{Method, StatusCode};

use super::reply::Refusal;

pub fn header(request: &Request, name: impl AsHeaderName) -> Option<&str> {
    request.headers().get(name)?.to_str().ok().map(str::trim)
}

pub fn query(request: &Request, name: &str) -> Option<String> {
    let mut pairs = url::form_urlencoded::parse(request.uri().query()?.as_bytes());
    pairs.find(|(own, _)| own == name).map(|(_, value)| value.into())
}

/// A foreign `Host` is a site whose name was pointed at this machine, and a foreign `Origin` is a
/// site's script. The port is free, so that a forwarded one works.
pub fn check_source(request: &Request) -> Result<(), Refusal> {
    let is_local = |host: &&str| {
        let name = host.parse::<Authority>().map(|own| own.host().to_lowercase());
        !host.contains('@')
            && name.is_ok_and(|name| ["127.0.0.1", "localhost", "[::1]"].contains(&&*name))
    };
    let refusal = |what| Refusal::new(StatusCode::FORBIDDEN, "forbidden", what);
    let host = header(request, HOST).filter(is_local).filter(|_| request.uri().host().is_none());
    let own = format!(
        "http://{}",
        host.ok_or_else(|| refusal("the Host must be 127.0.0.1 or localhost"))?
    );
    match request
        .headers()
        .get_all(ORIGIN)
        .iter()
        .all(|origin| origin.as_bytes().eq_ignore_ascii_case(own.as_bytes()))
    {
        true => Ok(()),
        false => Err(refusal("another site's page may not call this server")),
    }
}

/// Bridge takes a path with or without one.
pub fn drop_trailing_slash(request: &mut Request) {
    let (path, query) = (request.uri().path(), request.uri().query().unwrap_or_default());
    if path.len() > 1
        && path.ends_with('/')
        && let Ok(uri) = format!("/{}?{query}", path.trim_matches('/')).parse()
    {
        *request.uri_mut() = uri;
    }
}

pub fn is_public(request: &Request) -> bool {
    request.method() == Method::GET && matches!(request.uri().path(), "/" | "/v1/health")
}

/// No cookie counts: browsers send those to every port of a host. A link and a browser's WebSocket
/// can set no header, so only they may have it in the query.
pub fn secret(request: &Request) -> Option<String> {
    let bearer = header(request, AUTHORIZATION).and_then(|value| value.split_once(' '));
    let bearer = bearer
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, token)| token.trim());
    let may_be_in_query =
        request.method() == Method::GET && matches!(request.uri().path(), "/" | "/rpc");
    let given = bearer.or_else(|| header(request, "x-bridge-token")).map(String::from);
    given.or_else(|| query(request, "token").filter(|_| may_be_in_query))
}
