//! `tower serve`: a thin layer of HTTP over the calls that the command line makes.

mod chores;
mod feed;
mod guard;
mod items;
mod methods;
mod page;
mod reply;
mod rest;
mod rpc;

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use hyper::body::Incoming;
use hyper::{Method, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

use self::feed::Feed;
use self::reply::{Refusal, Response};
use self::rpc::Rpc;
use crate::base::error::{Error, Kind, Result};
use crate::base::home::Home;
use crate::features::handoff::Handoffs;
use crate::store::{Holder, Store, Token};

const BODY_LIMIT: usize = 1 << 20;
const CONNECTION_LIMIT: usize = 256;
/// For a request's head, for its body, and for the next request on a connection.
const PATIENCE: Duration = Duration::from_secs(30);
const LINK_LASTS: Duration = Duration::from_secs(30 * 24 * 3600);
const KEPT_READERS: usize = 8;

type Request = hyper::Request<Incoming>;

/// What requests work on. Its calls block.
struct State {
    home: Home,
    /// Where work goes that names no folder.
    cwd: PathBuf,
    readers: Mutex<Vec<Handoffs>>,
    /// One for all changes of handoffs: SQLite makes writers that meet sleep.
    writer: Mutex<Handoffs>,
    feed: Feed,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl State {
    fn read<T>(&self, work: impl FnOnce(&mut Handoffs) -> Result<T>) -> Result<T> {
        let idle = lock(&self.readers).pop();
        let mut reader = idle.map_or_else(|| Handoffs::open(&self.home), Ok)?;
        let outcome = work(&mut reader);
        let mut readers = lock(&self.readers);
        if readers.len() < KEPT_READERS {
            readers.push(reader);
        }
        outcome
    }

    fn write<T>(&self, work: impl FnOnce(&mut Handoffs) -> Result<T>) -> Result<T> {
        work(&mut lock(&self.writer))
    }
}

pub struct Server {
    state: Arc<State>,
    rpc: Rpc,
    /// For tokens, which are looked up on the spot.
    store: Mutex<Store>,
    listener: TcpListener,
    pub url: String,
    /// It signs the owner in.
    pub token: String,
    link_id: String,
}

impl Drop for Server {
    fn drop(&mut self) {
        lock(&self.store).revoke(&self.link_id).ok();
    }
}

impl Server {
    pub async fn bind(home: &Home, cwd: PathBuf, port: u16) -> Result<Self> {
        let unusable = |cause: std::io::Error| {
            let why = if cause.kind() == std::io::ErrorKind::AddrInUse {
                "it is taken".into()
            } else {
                cause.to_string()
            };
            let hint = "if that is `tower serve`, use it; otherwise choose another with --port";
            Error::new(Kind::Config, format!("cannot listen on port {port}: {why}"), hint)
        };
        crate::base::config::Config::load(home)?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(unusable)?;
        let url = format!("http://{}", listener.local_addr().map_err(unusable)?);
        let mut store = Store::open(home)?;
        let (link_id, token) = store.add_token(&Holder::Link, Some(LINK_LASTS))?;
        let (writer, feed) = (Mutex::new(Handoffs::open(home)?), Feed::start(home));
        let state =
            Arc::new(State { home: home.clone(), cwd, readers: Mutex::default(), writer, feed });
        Ok(Self {
            rpc: Rpc::new(&state),
            state,
            store: Mutex::new(store),
            listener,
            url,
            token,
            link_id,
        })
    }

    /// It never ends by itself.
    pub async fn serve(self) {
        let (server, places) = (Arc::new(self), Arc::new(Semaphore::new(CONNECTION_LIMIT)));
        tokio::spawn(chores::run(server.clone()));
        loop {
            let Ok((mut stream, _)) = server.listener.accept().await else {
                // Out of descriptors, most likely.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let (server, place) = (server.clone(), places.clone().try_acquire_owned());
            tokio::spawn(async move {
                match place {
                    Ok(_place) => server.converse(stream).await,
                    Err(_) => stream.write_all(reply::TOO_MANY).await.unwrap_or_default(),
                }
            });
        }
    }

    async fn converse(self: Arc<Self>, stream: TcpStream) {
        stream.set_nodelay(true).ok();
        let service = hyper::service::service_fn(move |request| {
            let server = self.clone();
            async move {
                Ok::<_, Infallible>(reply::hardened(
                    server.answer(request).await.unwrap_or_else(Refusal::into_response),
                ))
            }
        });
        let mut http = hyper::server::conn::http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(64 << 10);
        http.serve_connection(TokioIo::new(stream), service).with_upgrades().await.ok();
    }

    async fn answer(&self, request: Request) -> Result<Response, Refusal> {
        guard::check_source(&request)?;
        let (path, is_get) = (
            request.uri().path().trim_end_matches('/').to_owned(),
            request.method() == Method::GET,
        );
        if is_get && path == "/v1/health" {
            return Ok(reply::json(
                StatusCode::OK,
                &json!({"ok": true, "service": "bridge-api", "server": "tower"}),
            ));
        }
        let token = guard::secret(&request)
            .map(|secret| lock(&self.store).token(&secret))
            .transpose()?
            .flatten()
            .and_then(|token| match token.holder {
                // A browser shows what it has kept to whatever listens on the port, so an earlier link is worth nothing.
                Holder::Link => {
                    (token.id == self.link_id).then_some(Token { holder: Holder::Owner, ..token })
                }
                _ => Some(token),
            });
        match (token, &*path) {
            (token, "") if is_get => {
                Ok(page::respond(token.is_some_and(|token| matches!(token.holder, Holder::Owner))))
            }
            (None, _) => Err(Refusal::new(
                StatusCode::UNAUTHORIZED,
                "unauthorized",
                "give a token from `tower token create`, as a Bearer",
            )),
            (Some(token), "/rpc") => match token.holder {
                Holder::Owner | Holder::Link => self.rpc.answer(request, token.id).await,
                Holder::Agent { .. } => Err(Refusal::new(
                    StatusCode::FORBIDDEN,
                    "forbidden",
                    "an agent's token reaches only its handoffs",
                )),
            },
            (Some(token), _) => {
                rest::answer(self.state.clone(), token.holder, &path, request).await
            }
        }
    }
}
