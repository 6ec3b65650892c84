//! One HTTP/1.1 or HTTP/2 connection, in plain text.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use http::{Request, Response};
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpSocket;
use tokio::sync::Mutex;

use super::payload::Payload;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Http1,
    Http2,
}

/// Closes once every clone and every request on it is gone.
#[derive(Clone)]
pub struct Connection(Sender);

#[derive(Clone)]
enum Sender {
    Http1(Arc<Mutex<http1::SendRequest<Payload>>>),
    Http2(http2::SendRequest<Payload>),
}

impl Connection {
    pub(super) async fn open(
        server: SocketAddr,
        source: Ipv4Addr,
        protocol: Protocol,
    ) -> anyhow::Result<Self> {
        let socket = TcpSocket::new_v4()?;
        if source != Ipv4Addr::LOCALHOST {
            socket.bind((source, 0).into())?;
        }
        let stream = socket.connect(server).await?;
        stream.set_nodelay(true)?;
        let stream = TokioIo::new(stream);
        Ok(Self(match protocol {
            Protocol::Http1 => {
                let (sender, driver) = http1::handshake(stream).await?;
                tokio::spawn(driver.with_upgrades());
                Sender::Http1(Arc::new(Mutex::new(sender)))
            }
            Protocol::Http2 => {
                let (sender, driver) = http2::handshake(TokioExecutor::new(), stream).await?;
                tokio::spawn(driver);
                Sender::Http2(sender)
            }
        }))
    }

    /// The request's URI is a path, and its `host` header is set.
    pub(super) async fn send(
        &self,
        mut request: Request<Payload>,
    ) -> anyhow::Result<Response<Incoming>> {
        match &self.0 {
            Sender::Http1(sender) => {
                let mut sender = sender.lock().await;
                sender.ready().await?;
                Ok(sender.send_request(request).await?)
            }
            Sender::Http2(sender) => {
                let host = request.headers_mut().remove("host").expect("a host header");
                *request.uri_mut() =
                    format!("http://{}{}", host.to_str()?, request.uri()).parse()?;
                Ok(sender.clone().send_request(request).await?)
            }
        }
    }
}
