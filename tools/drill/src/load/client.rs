//! A client with a deadline and a habit of retrying.

use std::net::SocketAddr;

use http::{Request, StatusCode, Version, header};
use http_body_util::BodyExt;
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;

use super::{Answer, Attempt};
use crate::service::Marks;
use crate::time::{Clock, Seconds};

/// What a client does when it is not served, and how many times.
#[derive(Clone, Copy, Debug)]
pub enum Retries {
    Never,
    AtOnce(usize),
    /// Waits exactly as long as `Retry-After` says, and gives up without one.
    WhenTold(usize),
}

impl Retries {
    /// The pause before another attempt, after `made` attempts of which the last got `answer`.
    fn pause(self, made: usize, answer: Answer) -> Option<Seconds> {
        match (self, answer) {
            (_, Answer::Served(_)) => None,
            (Self::AtOnce(most), _) if made <= most => Some(0.0),
            (Self::WhenTold(most), Answer::Refused { retry_after }) if made <= most => retry_after,
            _ => None,
        }
    }
}

pub fn get(proxy: SocketAddr, path: &str, class: &str, caller: u32) -> Request<String> {
    Request::get(format!("http://{proxy}{path}"))
        .header("x-request-class", class)
        .header("x-caller", format!("caller-{caller}"))
        .body(String::new())
        .expect("the path and class are valid in a request")
}

pub type Pool = legacy::Client<HttpConnector, String>;

/// With HTTP/2, a pool has one connection to each address.
pub fn pool(version: Version) -> Pool {
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    legacy::Client::builder(TokioExecutor::new())
        .http2_only(version == Version::HTTP_2)
        // Replies to requests that were given up may still be on their way.
        .http2_max_concurrent_reset_streams(10_000)
        .build(connector)
}

/// Speaks HTTP/2. Over HTTP/1.1 each timeout costs a new connection, and on a small machine that
/// overloads the proxy in place of the service.
#[derive(Clone)]
pub struct Client {
    http: Pool,
    clock: Clock,
    deadline: Seconds,
    retries: Retries,
}

impl Client {
    pub fn new(clock: Clock, deadline: Seconds, retries: Retries) -> Self {
        Self {
            http: pool(Version::HTTP_2),
            clock,
            deadline,
            retries,
        }
    }

    pub async fn call(&self, request: Request<String>, mut due: Seconds) -> Vec<Attempt> {
        let mut attempts = Vec::with_capacity(1);
        loop {
            let attempt = self.attempt(request.clone(), due + self.deadline).await;
            attempts.push(attempt);
            let Some(pause) = self.retries.pause(attempts.len(), attempt.answer) else {
                return attempts;
            };
            due = attempt.ended + pause;
            self.clock.sleep_until(due).await;
        }
    }

    async fn attempt(&self, request: Request<String>, give_up: Seconds) -> Attempt {
        let sent = self.clock.now();
        let result = tokio::time::timeout_at(self.clock.at(give_up), self.exchange(request)).await;
        let ended = self.clock.now();
        // After a stall the timer loses to a reply that came too late, so look at the clock too.
        let answer = match result {
            Ok(answer) if ended <= give_up => answer.unwrap_or(Answer::Broken),
            _ => Answer::TimedOut,
        };
        Attempt {
            sent,
            ended,
            answer,
        }
    }

    async fn exchange(&self, request: Request<String>) -> anyhow::Result<Answer> {
        let (head, body) = self.http.request(request).await?.into_parts();
        body.collect().await?;
        if head.status == StatusCode::OK {
            return Ok(Answer::Served(Marks::of(&head.headers)));
        }
        let retry_after = head.headers.get(header::RETRY_AFTER);
        let retry_after = retry_after.and_then(|value| value.to_str().ok()?.parse().ok());
        Ok(Answer::Refused { retry_after })
    }
}
