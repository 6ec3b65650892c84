//! How the service answers one request.

use std::time::{Duration, Instant};

use anyhow::{anyhow, ensure};
use bytes::Bytes;
use http::{HeaderMap, HeaderName, Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Empty, Full};
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::sync::oneshot;

use super::{Seen, Shared};

/// The request headers that steer the service.
pub mod order {
    pub const HOLD: &str = "x-test-hold";
    pub const HOLD_BODY: &str = "x-test-hold-body";
    pub const WORK_MS: &str = "x-test-work-ms";
    pub const STATUS: &str = "x-test-status";
    pub const RESET: &str = "x-test-reset";
    pub const HEADER_PREFIX: &str = "x-test-reply-";
    pub const TRAILER_PREFIX: &str = "x-test-trailer-";
}

type Body = UnsyncBoxBody<Bytes, anyhow::Error>;

pub async fn answer(
    mut request: Request<Incoming>,
    state: Shared,
) -> anyhow::Result<Response<Body>> {
    let upgrade = hyper::upgrade::on(&mut request);
    let job = Job::begin(read(request).await?, state);
    if let Some(millis) = job.number(order::WORK_MS) {
        tokio::time::sleep(Duration::from_millis(millis.into())).await;
    }
    let delay = job.state.lock().delay;
    if !delay.is_zero() {
        tokio::time::sleep(delay).await;
    }
    job.hold_if_ordered(order::HOLD).await;
    ensure!(job.has(order::HOLD_BODY) || !job.has(order::RESET), "reset");

    let mut response = Response::builder();
    for (name, value) in &job.request.headers {
        if let Some(name) = name.as_str().strip_prefix(order::HEADER_PREFIX) {
            response = response.header(name, value);
        }
    }
    if let Some(protocol) = job.request.header("upgrade") {
        tokio::spawn(echo_upgraded(upgrade));
        let response = response.status(101).header("connection", "upgrade");
        let empty = Empty::new().map_err(anyhow::Error::from).boxed_unsync();
        return Ok(response.header("upgrade", protocol).body(empty)?);
    }
    let response = if job.is_grpc() {
        response.header("content-type", "application/grpc")
    } else {
        response.status(job.number(order::STATUS).unwrap_or(200))
    };
    Ok(response.body(job.into_body())?)
}

async fn read(request: Request<Incoming>) -> anyhow::Result<Seen> {
    let (head, body) = request.into_parts();
    let path = head.uri.path_and_query().map(ToString::to_string);
    Ok(Seen {
        method: head.method.to_string(),
        path: path.unwrap_or_default(),
        headers: head.headers,
        body: body.collect().await?.to_bytes(),
        at: Instant::now(),
    })
}

async fn echo_upgraded(upgrade: OnUpgrade) -> anyhow::Result<u64> {
    let (mut from, mut to) = tokio::io::split(TokioIo::new(upgrade.await?));
    Ok(tokio::io::copy(&mut from, &mut to).await?)
}

/// Counts as in flight until it is dropped, which is before Envoy can see the response end.
struct Job {
    request: Seen,
    state: Shared,
}

impl Job {
    fn begin(request: Seen, state: Shared) -> Self {
        let mut counts = state.lock();
        counts.seen.push(request.clone());
        counts.in_flight += 1;
        counts.peak = counts.peak.max(counts.in_flight);
        drop(counts);
        Self { request, state }
    }

    fn has(&self, order: &str) -> bool {
        self.request.headers.contains_key(order)
    }

    fn number(&self, order: &str) -> Option<u16> {
        self.request.header(order)?.parse().ok()
    }

    fn is_grpc(&self) -> bool {
        self.request.header("content-type") == Some("application/grpc")
    }

    async fn hold_if_ordered(&self, order: &str) {
        let (release, released) = oneshot::channel();
        {
            let mut state = self.state.lock();
            if !self.has(order) || state.ignores_holds {
                return;
            }
            state.held.push((self.request.path.clone(), release));
        }
        // The test releases a request by dropping the sender.
        let _ = released.await;
    }

    fn into_body(self) -> Body {
        let body = match self.state.lock().body.clone() {
            Some(body) if self.is_grpc() => {
                let length = (body.len() as u32).to_be_bytes();
                [&[0][..], &length, &body].concat().into()
            }
            Some(body) => body,
            None => self.request.body.clone(),
        };
        let echo = Full::new(body).map_err(anyhow::Error::from);
        if !self.has(order::HOLD_BODY) && !self.is_grpc() {
            return echo.boxed_unsync();
        }
        // Without a known length, the response stays open until the trailers are ready.
        let echo = echo.map_frame(|frame| frame);
        echo.with_trailers(self.into_trailers()).boxed_unsync()
    }

    async fn into_trailers(self) -> Option<anyhow::Result<HeaderMap>> {
        self.hold_if_ordered(order::HOLD_BODY).await;
        if self.has(order::RESET) {
            return Some(Err(anyhow!("reset")));
        }
        let status = self.number(order::STATUS).unwrap_or(0);
        let ordered = self.request.headers.iter().filter_map(|(name, value)| {
            let name = name.as_str().strip_prefix(order::TRAILER_PREFIX)?;
            Some((name.parse().ok()?, value.clone()))
        });
        let status = (HeaderName::from_static("grpc-status"), status.into());
        self.is_grpc()
            .then(|| Ok(ordered.chain([status]).collect()))
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.state.lock().in_flight -= 1;
    }
}
