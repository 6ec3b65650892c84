//! The service behind Envoy. It echoes each request's body, over HTTP/1.1, HTTP/2, gRPC or an
//! upgrade, and each [`Call`](crate::Call) can ask it to wait or fail.

mod answer;

use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::HeaderMap;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, JoinSet};

use crate::{eventually_eq, free_port};

pub(crate) use answer::order;

const LISTEN_BACKLOG: u32 = 4096;

/// A request that reached the service whole.
#[derive(Clone, Debug)]
pub struct Seen {
    pub method: String,
    /// With the query.
    pub path: String,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub at: Instant,
}

impl Seen {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

#[derive(Default)]
struct State {
    seen: Vec<Seen>,
    /// Oldest first, by path.
    held: Vec<(String, oneshot::Sender<()>)>,
    ignores_holds: bool,
    in_flight: usize,
    peak: usize,
    /// Sent in place of the echo of a request's body.
    body: Option<Bytes>,
    delay: Duration,
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<State>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }
}

pub struct Service {
    port: u16,
    state: Shared,
    server: JoinHandle<()>,
}

impl Service {
    pub fn start() -> Self {
        let (port, state) = (free_port(), Shared::default());
        let listener = listen(port).expect("the port is free");
        let server = tokio::spawn(serve(listener, state.clone()));
        Self {
            port,
            state,
            server,
        }
    }

    /// Answers every request with this body, as one message if the request is a gRPC call.
    pub fn answering(body: impl Into<Bytes>) -> Self {
        let service = Self::start();
        service.state.lock().body = Some(body.into());
        service
    }

    /// From now on, every request takes this much longer.
    pub fn slow_down(&self, delay: Duration) {
        self.state.lock().delay = delay;
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// In order of arrival.
    pub fn seen(&self) -> Vec<Seen> {
        self.state.lock().seen.clone()
    }

    /// Like [`seen`](Self::seen), and forgets them.
    pub fn take_seen(&self) -> Vec<Seen> {
        std::mem::take(&mut self.state.lock().seen)
    }

    pub fn paths(&self) -> Vec<String> {
        self.seen().into_iter().map(|seen| seen.path).collect()
    }

    /// The most requests that it has worked on at once. One whose client hung up counts until the
    /// service notices, which is a moment after Envoy does.
    pub fn peak(&self) -> usize {
        self.state.lock().peak
    }

    /// How many requests wait to be released.
    pub fn held(&self) -> usize {
        self.still_held().held.len()
    }

    /// How many of those have this path.
    pub fn held_at(&self, path: &str) -> usize {
        let state = self.still_held();
        state.held.iter().filter(|(held, _)| held == path).count()
    }

    /// Waits until exactly this many are held.
    pub async fn wait_for_held(&self, count: usize) {
        eventually_eq("held requests", count, async || self.held()).await;
    }

    /// Lets the oldest held requests finish.
    pub fn release(&self, count: usize) {
        self.still_held().held.drain(..count);
    }

    /// Lets the held requests with this path finish.
    pub fn release_path(&self, path: &str) {
        self.state.lock().held.retain(|(held, _)| held != path);
    }

    /// Lets those that are held now finish.
    pub fn release_all(&self) {
        self.state.lock().held.clear();
    }

    /// Lets all finish, and holds none from now on. This drains a queue.
    pub fn stop_holding(&self) {
        self.state.lock().ignores_holds = true;
        self.release_all();
    }

    /// Undoes [`stop_holding`](Self::stop_holding).
    pub fn resume_holding(&self) {
        self.state.lock().ignores_holds = false;
    }

    fn still_held(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        state.held.retain(|(_, release)| !release.is_closed());
        state
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.server.abort();
    }
}

fn listen(port: u16) -> std::io::Result<TcpListener> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.set_nodelay(true)?;
    socket.bind((Ipv4Addr::LOCALHOST, port).into())?;
    socket.listen(LISTEN_BACKLOG)
}

async fn serve(listener: TcpListener, state: Shared) {
    let mut http = auto::Builder::new(TokioExecutor::new());
    http.http2().max_concurrent_streams(None);
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        let state = state.clone();
        let service = service_fn(move |request| answer::answer(request, state.clone()));
        let connection = http.serve_connection_with_upgrades(TokioIo::new(stream), service);
        connections.spawn(connection.into_owned());
        while connections.try_join_next().is_some() {}
    }
}
