//! Plays a scenario in which the proxy's CPU is the bottleneck.
//!
//! A request costs the world's driver about as much as it costs Envoy, so that driver cannot
//! saturate it. Here wrk is the closed-loop clients of the first load, each with an HTTP/1.1
//! connection, and the service answers at once.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, ensure};
use spillway_sim::{Marks, Outcome, Point, Scenario, Tally};
use tokio::process::Command;

use crate::Seconds;
use crate::driver::{LOAD_HEADER, Played};
use crate::net::{Port, Server};

pub struct Host {
    pub port: u16,
    /// Requests that came with a mark.
    marked: Arc<AtomicU64>,
    _server: Server,
}

impl Host {
    pub fn start() -> anyhow::Result<Self> {
        let (port, marked) = (Port::bind()?, Arc::new(AtomicU64::new(0)));
        let count = Arc::clone(&marked);
        Ok(Self {
            port: port.address.port(),
            marked,
            _server: port.serve(move |request| {
                let marks = Marks::of(|name| request.headers().contains_key(name));
                count.fetch_add(marks.any().into(), Ordering::Relaxed);
                async {}
            }),
        })
    }
}

/// Each of the load's rates is one run of wrk, and one point of the timeline.
pub async fn play(scenario: &Scenario, proxy: SocketAddr, host: &Host) -> anyhow::Result<Played> {
    let load = &scenario.loads[0];
    let mut timeline = Vec::new();
    for rate in &load.rates {
        let (url, header) = (
            format!("http://{proxy}{}", load.path),
            format!("{LOAD_HEADER}: 0"),
        );
        let spans = (scenario.interval, load.deadline);
        let mut tally = run(&url, &[&header], rate.clients, spans).await?;
        tally.degraded = host.marked.swap(0, Ordering::Relaxed).min(tally.served);
        timeline.push(Point {
            at: rate.at,
            loads: vec![tally.clone()],
            tally,
            ..Point::default()
        });
    }
    let total = Tally::sum(timeline.iter().map(|point| &point.tally));
    let outcome = Outcome {
        timeline,
        loads: vec![total.clone()],
        sent: total.offered,
        total,
        ..Outcome::default()
    };
    Ok(Played {
        outcome,
        disturbances: Vec::new(),
    })
}

pub async fn run(
    url: &str,
    headers: &[&str],
    connections: impl ToString,
    (duration, timeout): (Seconds, Seconds),
) -> anyhow::Result<Tally> {
    let seconds = |span: Seconds| format!("{}s", span.ceil());
    let output = Command::new("wrk")
        .args(["--threads", "1", "--connections", &connections.to_string()])
        .args([
            "--duration",
            &seconds(duration),
            "--timeout",
            &seconds(timeout),
        ])
        .args(headers.iter().flat_map(|header| ["--header", header]))
        .arg(url)
        .kill_on_drop(true)
        .output()
        .await
        .context("cannot run wrk: is it installed?")?;
    let printed = String::from_utf8_lossy(&output.stdout);
    ensure!(
        output.status.success(),
        "wrk failed: {printed}{}",
        String::from_utf8_lossy(&output.stderr)
    );
    tally(&printed).with_context(|| format!("wrk printed: {printed}"))
}

/// The service fails nothing, so every error is the proxy's refusal.
fn tally(printed: &str) -> Option<Tally> {
    let (before, _) = printed.split_once(" requests in ")?;
    let mut tally = Tally::default();
    tally.offered = before.split_whitespace().next_back()?.parse().ok()?;
    if let Some((_, after)) = printed.split_once("Non-2xx or 3xx responses:") {
        tally.shed = after.split_whitespace().next()?.parse().ok()?;
    }
    tally.served = tally.offered.checked_sub(tally.shed)?;
    Some(tally)
}

#[cfg(test)]
mod tests {
    use super::tally;

    #[test]
    fn errors_count_as_refusals() {
        let counts = |printed| tally(printed).map(|it| (it.served, it.shed));
        let clean = "Req/Sec 2.4k\n  12000 requests in 5.01s, 1.2MB read\n";
        assert_eq!(counts(clean), Some((12_000, 0)));
        let refused = format!("{clean}  Non-2xx or 3xx responses: 500\nRequests/sec: 2395\n");
        assert_eq!(counts(&refused), Some((11_500, 500)));
        assert_eq!(counts("unable to connect"), None);
    }
}
