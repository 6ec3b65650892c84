//! The model service, on loopback.

mod model;

use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard};

use http::{Request, Response};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::net::{TcpListener, TcpSocket};
use tokio::task::JoinSet;

use self::model::Model;
pub use self::model::{Marks, Shape, Spec};
use crate::time::Clock;

/// A port that is bound before its service starts, so that a proxy can be pointed at it.
pub struct Port {
    pub address: SocketAddr,
    listener: TcpListener,
}

/// Serves until it is dropped.
pub struct Server {
    _accepting: JoinSet<()>,
}

impl Port {
    pub fn bind() -> io::Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.set_nodelay(true)?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let listener = socket.listen(4096)?;
        let address = listener.local_addr()?;
        Ok(Self { address, listener })
    }

    /// Answers each request with 200 once `work` on it is done.
    pub fn serve<Work, Done>(self, work: Work) -> Server
    where
        Work: Fn(&Request<Incoming>) -> Done + Clone + Send + 'static,
        Done: Future<Output = ()> + Send + 'static,
    {
        let handler = service_fn(move |request| {
            let done = work(&request);
            async {
                done.await;
                Ok::<_, Infallible>(Response::new(String::from("ok\n")))
            }
        });
        let mut accepting = JoinSet::new();
        accepting.spawn(async move {
            while let Ok((stream, _)) = self.listener.accept().await {
                let builder = auto::Builder::new(TokioExecutor::new());
                let connection = builder.serve_connection(TokioIo::new(stream), handler.clone());
                tokio::spawn(connection.into_owned());
            }
        });
        Server {
            _accepting: accepting,
        }
    }
}

pub struct Service {
    model: Arc<Mutex<Model>>,
    clock: Clock,
    _server: Server,
}

impl Service {
    pub fn start(port: Port, spec: Spec, clock: Clock, seed: u64) -> Self {
        let model = Arc::new(Mutex::new(Model::new(spec, seed)));
        let shared = Arc::clone(&model);
        let server = port.serve(move |request| {
            let finish = lock(&shared).accept(clock.now(), Marks::of(request.headers()));
            // A service that contention has brought down has finish times beyond any timer.
            clock.sleep_until(finish.min(1e6))
        });
        Self {
            model,
            clock,
            _server: server,
        }
    }

    /// Requests in the service's own queue, whether or not their clients are still there.
    pub fn waiting(&self) -> usize {
        lock(&self.model).waiting(self.clock.now())
    }
}

fn lock(model: &Mutex<Model>) -> MutexGuard<'_, Model> {
    model.lock().expect("the model does not panic")
}
