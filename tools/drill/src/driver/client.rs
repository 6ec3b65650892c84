//! Sends the world's requests, and reports what comes back.

use std::net::SocketAddr;

use http::{Request, Version};
use http_body_util::BodyExt;
use spillway_sim::world::{Answer, Call, Head};
use spillway_sim::{Marks, RequestId};
use tokio::task::JoinHandle;

use super::body::SlowBody;
use super::{ID_HEADER, LOAD_HEADER, Report, Reporter};
use crate::net::{Pool, pool};

/// To each proxy, so that all its workers get a share.
const CONNECTIONS: usize = 8;

/// Speaks HTTP/2. Over HTTP/1.1 each timeout costs a new connection, and on a small machine that
/// overloads the proxy in place of the service.
pub struct Client {
    pools: [Pool<SlowBody>; CONNECTIONS],
    proxies: Vec<SocketAddr>,
    reporter: Reporter,
}

/// Resets its request when it is dropped.
pub struct Sending(JoinHandle<()>);

impl Drop for Sending {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Client {
    pub fn new(proxies: &[SocketAddr], reporter: Reporter) -> Self {
        Self {
            pools: std::array::from_fn(|_| pool(Version::HTTP_2)),
            proxies: proxies.to_vec(),
            reporter,
        }
    }

    pub fn send(&self, call: &Call, head: &Head, body: SlowBody) -> http::Result<Sending> {
        let mut request = Request::builder()
            .header(ID_HEADER, call.id)
            .header(LOAD_HEADER, call.load);
        for (name, value) in head.headers() {
            request = match name {
                ":method" => request.method(value),
                ":path" => request.uri(format!("http://{}{value}", self.proxies[call.proxy])),
                // It is the address to connect to.
                ":authority" => request,
                _ => request.header(name, value),
            };
        }
        let request = request.body(body)?;
        let pool = self.pools[call.nonce as usize % CONNECTIONS].clone();
        Ok(Sending(tokio::spawn(exchange(
            pool,
            call.id,
            request,
            self.reporter.clone(),
        ))))
    }
}

async fn exchange(
    pool: Pool<SlowBody>,
    id: RequestId,
    request: Request<SlowBody>,
    reporter: Reporter,
) {
    let Ok(response) = pool.request(request).await else {
        return reporter.send(Report::Broken(id));
    };
    let (head, body) = response.into_parts();
    let answer = Answer::new(head.status.as_u16(), |name| {
        head.headers.get(name)?.to_str().ok()
    });
    // Envoy's router adds this to a response that came from a host.
    if head.headers.contains_key("x-envoy-upstream-service-time") {
        let marks = Marks::of(|name| head.headers.contains_key(name));
        reporter.send(Report::Relayed(id, marks));
    }
    reporter.send(Report::Answered(id, answer));
    let is_whole = body.collect().await.is_ok();
    reporter.send(Report::Closed { id, is_whole });
}
