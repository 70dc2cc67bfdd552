//! `tower serve`: a thin layer of HTTP over the calls that the command line makes.

mod chores;
mod feed;
mod guard;
mod items;
mod markdown;
mod methods;
mod page;
mod reply;
mod rest;
mod routes;
mod rpc;

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

use self::feed::Feed;
use self::rpc::Rpc;
use crate::base::error::{Error, Kind, Result};
use crate::base::home::Home;
use crate::features::handoff::Handoffs;
use crate::store::{Holder, Store};

const BODY_LIMIT: usize = 1 << 20;
const CONNECTION_LIMIT: usize = 256;
/// For a request's head, for its body, and for the next request on a connection.
const PATIENCE: Duration = Duration::from_secs(30);
const LINK_LASTS: Duration = Duration::from_secs(30 * 24 * 3600);
const KEPT_READERS: usize = 8;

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
        let router = routes::router(&server);
        tokio::spawn(chores::run(server.clone()));
        loop {
            let Ok((mut stream, _)) = server.listener.accept().await else {
                // Out of descriptors, most likely.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let (router, place) = (router.clone(), places.clone().try_acquire_owned());
            tokio::spawn(async move {
                match place {
                    Ok(_place) => converse(stream, router).await,
                    Err(_) => stream.write_all(reply::TOO_MANY).await.unwrap_or_default(),
                }
            });
        }
    }
}

/// axum's own `serve` would wait for a request's head without end.
async fn converse(stream: TcpStream, router: axum::Router) {
    stream.set_nodelay(true).ok();
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(64 << 10);
    let service = TowerToHyperService::new(router);
    http.serve_connection(TokioIo::new(stream), service).with_upgrades().await.ok();
}
