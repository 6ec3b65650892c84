//! What each real server is asked, and what that costs it on this machine.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use spillway_rig::Client;
use spillway_sim::drills::Drill;
use tokio::task::JoinSet;

use super::program::Program;

/// Lets a JIT compiler and the database's caches settle.
const WARM_UP: Duration = Duration::from_millis(500);
const MEASURED: Duration = Duration::from_secs(3);
const CHECKED: Duration = Duration::from_secs(1);
const TOLERATED_DRIFT: f64 = 0.1;
/// Enough to keep a server's core busy, and too few to make it thrash.
const CLIENTS: u64 = 4;

/// What is behind the proxy in a drill.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum System {
    Flask,
    Node,
    Postgres,
    /// Three tiers, of which the last is the bottleneck.
    Chain,
}

/// One kind of request.
#[derive(Clone, Copy, Debug)]
pub struct Endpoint {
    pub method: &'static str,
    pub path: &'static str,
    /// Of the usual traffic.
    pub share: f64,
}

impl System {
    pub fn name(self) -> &'static str {
        match self {
            Self::Flask => "flask",
            Self::Node => "node",
            Self::Postgres => "postgres",
            Self::Chain => "chain",
        }
    }

    /// The last is the dearest.
    pub fn endpoints(self) -> Vec<Endpoint> {
        let endpoint = |method, path, share| Endpoint {
            method,
            path,
            share,
        };
        match self {
            Self::Flask | Self::Node => vec![
                endpoint("GET", "/items/{id}", 0.93),
                endpoint("GET", "/search/{id}", 0.07),
            ],
            Self::Postgres => vec![
                endpoint("GET", "/items/{id}", 0.75),
                endpoint("POST", "/orders/{id}", 0.25),
                endpoint("GET", "/search/{id}", 0.0),
            ],
            Self::Chain => vec![endpoint("GET", "/pages/{id}", 1.0)],
        }
    }

    /// How many requests the bottleneck works on at once: its processes, or its connections.
    pub fn workers(self) -> u32 {
        match self {
            Self::Flask | Self::Chain => 3,
            Self::Node => 1,
            Self::Postgres => 10,
        }
    }

    /// The tiers in front of the bottleneck. Each makes two calls for each request that it gets.
    pub fn calling_tiers(self) -> u32 {
        if self == Self::Chain { 2 } else { 0 }
    }

    /// Starts it, and warms it up.
    pub async fn start_bottleneck(self) -> Result<Program> {
        let program = match self {
            Self::Flask => Program::flask().await,
            Self::Node => Program::node().await,
            Self::Postgres => Program::postgres().await,
            Self::Chain => Program::last_tier().await,
        }?;
        for endpoint in self.endpoints() {
            saturate(&program, endpoint, WARM_UP).await?;
        }
        Ok(program)
    }

    /// The milliseconds of the bottleneck's core that a client's request to each endpoint takes.
    pub async fn measure_costs(self) -> Result<Vec<f64>> {
        let (program, mut costs) = (self.start_bottleneck().await?, Vec::new());
        for endpoint in self.endpoints() {
            costs.push(self.cost(&program, endpoint, MEASURED).await?);
        }
        Ok(costs)
    }

    /// A phrase, if the bottleneck is no longer as fast as when the drill's capacity was measured.
    pub async fn drift(self, program: &Program, drill: &Drill) -> Result<Option<String>> {
        let work = drill.scenario.loads[0].costs[0].work.unwrap_or_default();
        let then = work.mean_ms / f64::from(self.workers());
        let speed = then / self.cost(program, self.endpoints()[0], CHECKED).await?;
        Ok(((speed - 1.0).abs() > TOLERATED_DRIFT).then(|| {
            format!(
                "the server began at {:.0}% of its measured speed",
                100.0 * speed
            )
        }))
    }

    async fn cost(self, program: &Program, endpoint: Endpoint, span: Duration) -> Result<f64> {
        let calls = f64::from(2_u32.pow(self.calling_tiers()));
        Ok(calls * 1e3 / saturate(program, endpoint, span).await?)
    }
}

/// Keeps a server busy with one endpoint, with no proxy between. Returns its answers a second.
async fn saturate(program: &Program, endpoint: Endpoint, span: Duration) -> Result<f64> {
    let (start, port) = (Instant::now(), program.port);
    let client = |seed| async move {
        let (mut ids, mut answers) = (fastrand::Rng::with_seed(seed), 0_u32);
        while start.elapsed() < span {
            let path = (endpoint.path).replace("{id}", &ids.u32(..100_000_000).to_string());
            let call = Client::new(port).request(endpoint.method, &path);
            let status = call.try_send().await?.status;
            ensure!(status == 200, "{path} got {status}");
            answers += 1;
        }
        Ok(answers)
    };
    let clients: JoinSet<_> = (0..CLIENTS).map(client).collect();
    let answers: Result<u32> = clients.join_all().await.into_iter().sum();
    let answers = answers.with_context(|| program.log())?;
    Ok(f64::from(answers) / start.elapsed().as_secs_f64())
}
