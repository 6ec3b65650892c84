//! Closed-loop load: a fixed number of requests in flight, as fast as they are answered.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use anyhow::ensure;
use http::{StatusCode, Version};
use http_body_util::BodyExt;
use tokio::task::JoinSet;

use crate::net::{Pool, get, pool};
use crate::run::wrk;

const ADMIN_PATH: &str = "/.spillway";
pub const TOKEN: &str = "benchmark";

/// Gives the path of the request with this number.
pub type Path = fn(u32) -> String;

#[derive(Clone, Copy, Debug)]
pub struct Workload {
    pub connections: u32,
    /// Requests in flight on each connection. More than one makes it HTTP/2.
    pub streams: u32,
    /// Requests in one round.
    pub round: u32,
    /// Requests take these in turn.
    pub callers: u32,
    pub path: Path,
    /// Each lane waits so long between the starts of its requests.
    pub interval: Option<Duration>,
    /// wrk sends the requests, for a second in each round.
    pub is_by_wrk: bool,
    /// Any other answer means that the row measures the wrong thing, and ends the benchmark.
    pub status: StatusCode,
}

impl Default for Workload {
    fn default() -> Self {
        Self {
            connections: 16,
            streams: 1,
            round: 2000,
            callers: 10,
            path: |_| "/api/0/items".into(),
            interval: None,
            is_by_wrk: false,
            status: StatusCode::OK,
        }
    }
}

/// Keeps its connections, and its place among the callers, from one round to the next.
pub struct Driver {
    pub workload: Workload,
    proxy: SocketAddr,
    connections: Vec<Pool>,
    sent: u32,
}

impl Driver {
    pub fn new(workload: Workload, proxy: SocketAddr) -> Self {
        let version = match workload.streams {
            1 => Version::HTTP_11,
            _ => Version::HTTP_2,
        };
        let connections = (0..workload.connections).map(|_| pool(version));
        Self {
            workload,
            proxy,
            connections: connections.collect(),
            sent: 0,
        }
    }

    /// Gives the number of requests.
    pub async fn round(&mut self) -> anyhow::Result<f64> {
        let workload = self.workload;
        if !workload.is_by_wrk {
            return self
                .send(workload.round)
                .await
                .map(|()| workload.round.into());
        }
        self.send_by_wrk().await
    }

    async fn send_by_wrk(&self) -> anyhow::Result<f64> {
        let workload = self.workload;
        let url = format!("http://{}{}", self.proxy, (workload.path)(0));
        let headers = ["x-request-class: normal", "x-caller: caller-0"];
        let tally = wrk::run(&url, &headers, workload.connections, (1.0, 2.0)).await?;
        ensure!(tally.shed == 0, "{} requests were refused", tally.shed);
        Ok(tally.served as f64)
    }

    pub async fn send(&mut self, requests: u32) -> anyhow::Result<()> {
        let next = Arc::new(AtomicU32::new(self.sent));
        self.sent += requests;
        let mut lanes = JoinSet::new();
        for connection in &self.connections {
            for _ in 0..self.workload.streams {
                let (next, end) = (Arc::clone(&next), self.sent);
                let numbers = std::iter::repeat_with(move || next.fetch_add(1, Ordering::Relaxed));
                let numbers = numbers.take_while(move |&number| number < end);
                lanes.spawn(lane(connection.clone(), self.proxy, self.workload, numbers));
            }
        }
        while let Some(ended) = lanes.join_next().await {
            ended??;
        }
        Ok(())
    }
}

async fn lane(
    connection: Pool,
    proxy: SocketAddr,
    workload: Workload,
    numbers: impl Iterator<Item = u32>,
) -> anyhow::Result<()> {
    let mut turns = workload.interval.map(tokio::time::interval);
    for number in numbers {
        if let Some(turns) = &mut turns {
            turns.tick().await;
        }
        let path = (workload.path)(number);
        let mut request = get(proxy, &path, "normal", number % workload.callers);
        if path.starts_with(ADMIN_PATH) {
            (request.headers_mut()).insert("x-spillway-token", TOKEN.try_into()?);
        }
        let (head, body) = connection.request(request).await?.into_parts();
        let body = body.collect().await?.to_bytes();
        ensure!(
            head.status == workload.status,
            "expected {}, got {}: {body:?}",
            workload.status,
            head.status,
        );
    }
    Ok(())
}
