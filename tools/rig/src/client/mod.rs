//! An HTTP client that gives a test control over connections.

mod call;
mod connection;
mod payload;
mod pending;
mod reply;

use std::collections::VecDeque;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};

pub use call::Call;
pub use connection::{Connection, Protocol};
pub use pending::{Batch, Pending};
pub use reply::{Reply, Stream};

/// More than Envoy has workers in any test.
const CONNECTIONS_KEPT_OPEN: usize = 8;

/// Makes each call on a new connection, unless it is given one.
#[derive(Clone)]
pub struct Client {
    address: SocketAddr,
    /// Envoy gives a connection to the worker that has the fewest. While the latest ones stay
    /// open, even calls made one after another go round all the workers.
    used: Arc<Mutex<VecDeque<Connection>>>,
}

impl Client {
    /// A client of this loopback port.
    pub fn new(port: u16) -> Self {
        Self {
            address: (Ipv4Addr::LOCALHOST, port).into(),
            used: Arc::default(),
        }
    }

    pub fn port(&self) -> u16 {
        self.address.port()
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub fn request(&self, method: &str, path: &str) -> Call {
        Call::new(self.clone(), method, path)
    }

    pub fn get(&self, path: &str) -> Call {
        self.request("GET", path)
    }

    pub fn post(&self, path: &str, body: impl Into<bytes::Bytes>) -> Call {
        self.request("POST", path).body(body)
    }

    /// A unary gRPC call with an empty message. Its upstream needs `Config::http2_to`.
    pub fn grpc(&self, path: &str) -> Call {
        self.post(path, vec![0; 5])
            .protocol(Protocol::Http2)
            .header("content-type", "application/grpc")
            .header("te", "trailers")
    }

    /// A WebSocket handshake, for [`Call::open`].
    pub fn websocket(&self, path: &str) -> Call {
        self.get(path)
            .header("connection", "upgrade")
            .header("upgrade", "websocket")
    }

    /// A connection for [`Call::on`]. All its requests go to one worker, and those opened first
    /// on a new Envoy each get a worker of their own.
    pub async fn connect(&self, protocol: Protocol) -> Connection {
        let connection = Connection::open(self.address, Ipv4Addr::LOCALHOST, protocol).await;
        connection.expect("the server accepts connections")
    }

    fn keep_open(&self, connection: Connection) {
        let mut used = self.used.lock().unwrap();
        used.push_back(connection);
        if used.len() > CONNECTIONS_KEPT_OPEN {
            used.pop_front();
        }
    }
}
