//! HTTP clients and servers on loopback.

use std::convert::Infallible;
use std::error::Error;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use http::{Request, Response, Version};
use hyper::body::{Body, Bytes, Incoming};
use hyper::service::service_fn;
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::net::{TcpListener, TcpSocket};
use tokio::task::JoinSet;

pub type Pool<B = String> = legacy::Client<HttpConnector, B>;

/// With HTTP/2, a pool has one connection to each address.
pub fn pool<B: Body<Data = Bytes> + Send>(version: Version) -> Pool<B> {
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    legacy::Client::builder(TokioExecutor::new())
        .http2_only(version == Version::HTTP_2)
        // Replies to requests that were given up may still be on their way.
        .http2_max_concurrent_reset_streams(10_000)
        .build(connector)
}

pub fn get(proxy: SocketAddr, path: &str, class: &str, caller: u32) -> Request<String> {
    Request::get(format!("http://{proxy}{path}"))
        .header("x-request-class", class)
        .header("x-caller", format!("caller-{caller}"))
        .body(String::new())
        .expect("the path and class are valid in a request")
}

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
        self.serve_with(move |request| {
            let done = work(&request);
            async {
                done.await;
                Response::new(String::from("ok\n"))
            }
        })
    }

    pub fn serve_with<Handle, Handled, B>(self, handle: Handle) -> Server
    where
        Handle: Fn(Request<Incoming>) -> Handled + Clone + Send + 'static,
        Handled: Future<Output = Response<B>> + Send + 'static,
        B: Body<Data = Bytes, Error: Error + Send + Sync> + Send + 'static,
    {
        let handler = service_fn(move |request| {
            let response = handle(request);
            async { Ok::<_, Infallible>(response.await) }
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
