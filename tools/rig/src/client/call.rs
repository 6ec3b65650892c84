//! A request that has not been sent yet.

use std::net::Ipv4Addr;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use http::{HeaderName, HeaderValue, Request};

use super::payload::Payload;
use super::{Batch, Client, Connection, Pending, Protocol, Reply, Stream};
use crate::PATIENCE;
use crate::service::order;

/// Await it for the whole [`Reply`], or [`spawn`](Self::spawn) it and go on.
#[derive(Clone)]
#[must_use = "a call does nothing until it is awaited or spawned"]
pub struct Call {
    client: Client,
    request: Request<Payload>,
    protocol: Protocol,
    source: Ipv4Addr,
    connection: Option<Connection>,
}

impl Call {
    pub(super) fn new(client: Client, method: &str, path: &str) -> Self {
        let request = Request::builder().method(method).uri(path);
        Self {
            client,
            request: request.body(Payload::default()).expect("a method and path"),
            protocol: Protocol::Http1,
            source: Ipv4Addr::LOCALHOST,
            connection: None,
        }
    }

    /// Adds a header, even if there is one of that name. The value need not be UTF-8.
    pub fn header(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.request.headers_mut().append(
            HeaderName::try_from(name).expect("a header name"),
            HeaderValue::from_bytes(value.as_ref()).expect("a header value"),
        );
        self
    }

    pub fn body(mut self, body: impl Into<Bytes>) -> Self {
        self.request.body_mut().rest = body.into();
        self
    }

    /// Announces one more byte of body than it ever sends.
    pub fn unfinished(mut self) -> Self {
        self.request.body_mut().withheld = 1;
        self
    }

    pub fn protocol(mut self, protocol: Protocol) -> Self {
        self.protocol = protocol;
        self
    }

    /// Connects from `127.0.0.{host}`.
    pub fn source(mut self, host: u8) -> Self {
        self.source = Ipv4Addr::new(127, 0, 0, host);
        self
    }

    pub fn on(mut self, connection: &Connection) -> Self {
        self.connection = Some(connection.clone());
        self
    }

    /// Asks the service to send nothing until the test releases the request.
    pub fn hold(self) -> Self {
        self.header(order::HOLD, "1")
    }

    /// Asks the service to begin its response, and to end it when the test releases the request.
    pub fn hold_body(self) -> Self {
        self.header(order::HOLD_BODY, "1")
    }

    /// Asks the service to work this long.
    pub fn work(self, time: Duration) -> Self {
        self.header(order::WORK_MS, time.as_millis().to_string())
    }

    /// Asks the service to answer with this status; for a gRPC call, this `grpc-status`.
    pub fn reply_status(self, status: u16) -> Self {
        self.header(order::STATUS, status.to_string())
    }

    /// Asks the service to put this header on its response.
    pub fn reply_header(self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.header(&format!("{}{name}", order::HEADER_PREFIX), value)
    }

    /// Asks the service to put this trailer on its gRPC response.
    pub fn reply_trailer(self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.header(&format!("{}{name}", order::TRAILER_PREFIX), value)
    }

    /// Asks the service to break off where it would have answered or, with `hold_body`, ended.
    pub fn reset(self) -> Self {
        self.header(order::RESET, "1")
    }

    /// Sends the call in the background.
    pub fn spawn(mut self) -> Pending {
        let sent = Arc::default();
        self.request.body_mut().sent = Arc::clone(&sent);
        let task = tokio::spawn(self.exchange());
        Pending { task, sent }
    }

    /// Sends this many copies at once, in the background.
    pub fn times(self, count: usize) -> Batch {
        std::iter::repeat_n(self, count).map(Self::spawn).collect()
    }

    /// Returns at the response's headers, and leaves the stream open.
    pub async fn open(self) -> Stream {
        let opened = tokio::time::timeout(PATIENCE, self.begin()).await;
        opened.expect("no response in time").expect("a response")
    }

    pub async fn try_send(self) -> anyhow::Result<Reply> {
        let reply = tokio::time::timeout(PATIENCE, self.exchange()).await;
        reply.context("no reply in time")?
    }

    async fn exchange(self) -> anyhow::Result<Reply> {
        let client = self.connection.is_none().then(|| self.client.clone());
        let stream = self.begin().await?;
        let connection = stream.connection.clone();
        let reply = stream.try_finish().await?;
        if let Some(client) = client {
            client.keep_open(connection);
        }
        Ok(reply)
    }

    async fn begin(mut self) -> anyhow::Result<Stream> {
        let server = self.client.address;
        let host = self.request.headers_mut().entry("host");
        host.or_insert(server.to_string().try_into()?);
        let connection = match self.connection {
            Some(connection) => connection,
            None => Connection::open(server, self.source, self.protocol).await?,
        };
        let response = connection.send(self.request).await?;
        Ok(Stream::new(response, connection))
    }
}

impl IntoFuture for Call {
    type Output = Reply;
    type IntoFuture = Pin<Box<dyn Future<Output = Reply> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        self.spawn().into_future()
    }
}
