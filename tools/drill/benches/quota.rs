//! One quota on three Envoys: Spillway beside Envoy's own `ratelimit` filter.

use serde_json::{Value, json};
use spillway_drill::Proxy;
use spillway_drill::driver::{self, Hosts};
use spillway_drill::table::Table;
use spillway_rig::{Config, QuotaService};
use spillway_sim::statistics::quantile;
use spillway_sim::world::World;
use spillway_sim::{Load, Rate, Record, Scenario, Seconds, micros};

/// Requests a second, for the whole fleet.
const QUOTA: u32 = 200;
const WARM_UP: Seconds = 3.0;
const MEASURED: Seconds = 20.0;

#[derive(Clone, Copy, PartialEq)]
enum Limiter {
    None,
    Envoy,
    Spillway,
    /// With a server that sends no `X-RateLimit` headers.
    SpillwayUntold,
}

struct Case {
    name: &'static str,
    /// Demand over quota.
    load: f64,
    shares: [f64; 3],
}

const CASES: [Case; 3] = [
    Case {
        name: "3×, even",
        load: 3.0,
        shares: [1.0, 1.0, 1.0],
    },
    Case {
        name: "3×, 90/5/5",
        load: 3.0,
        shares: [18.0, 1.0, 1.0],
    },
    Case {
        name: "0.5×, even",
        load: 0.5,
        shares: [1.0, 1.0, 1.0],
    },
];

impl Limiter {
    fn name(self) -> &'static str {
        match self {
            Self::None => "No filter",
            Self::Envoy => "Envoy's ratelimit",
            Self::Spillway => "Spillway",
            Self::SpillwayUntold => "Spillway, no headers",
        }
    }

    fn config(self) -> Config {
        match self {
            Self::None => Config::without_filter(),
            Self::Envoy => Config::without_filter()
                .before(envoys_filter())
                .route(envoys_route()),
            Self::Spillway | Self::SpillwayUntold => Config::new(json!({
                "caller": [{"header": "x-caller"}],
                "rate_limits": [{"name": "api", "scope": "fleet", "limit": 100 * QUOTA}],
                "fleet": {"rate_limit_service": {"cluster": QuotaService::NAME, "domain": QuotaService::NAME}},
            })),
        }
    }
}

fn envoys_filter() -> Value {
    json!({"name": "ratelimit", "typed_config": {
        "@type": "type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit",
        "domain": QuotaService::NAME,
        "timeout": "0.1s",
        "rate_limit_service": {"grpc_service": {"envoy_grpc": {"cluster_name": QuotaService::NAME}}},
    }})
}

fn envoys_route() -> Value {
    let actions = json!([
        {"generic_key": {"descriptor_key": "rule", "descriptor_value": "api"}},
        {"request_headers": {"descriptor_key": "key", "header_name": "x-caller"}},
    ]);
    json!({"match": {"prefix": "/"}, "route": {"cluster": "service", "rate_limits": [{"actions": actions}]}})
}

struct Fleet {
    limiter: Limiter,
    proxies: Vec<Proxy>,
    _quota: QuotaService,
}

impl Fleet {
    async fn start(limiter: Limiter, hosts: &Hosts) -> anyhow::Result<Self> {
        let mut quota = QuotaService::new(&[QuotaService::limit("api", QUOTA, 1)]).await;
        let untold = (limiter == Limiter::SpillwayUntold).then_some("--no-headers");
        quota
            .start_server(quota.redis_port, untold.as_slice())
            .await;
        let mut proxies = Vec::new();
        for _ in 0..3 {
            let config = limiter.config().workers(2).upstream(hosts.ports[0][0]);
            proxies.push(Proxy::start(QuotaService::cluster(config, quota.port)).await?);
        }
        Ok(Self {
            limiter,
            proxies,
            _quota: quota,
        })
    }

    async fn calls(&self) -> u64 {
        let name = format!("cluster.{}.upstream_rq_total", QuotaService::NAME);
        let mut calls = 0;
        for proxy in &self.proxies {
            calls += proxy.envoy.stat(&name).await;
        }
        calls
    }

    async fn measure(
        &self,
        case: &Case,
        caller: u32,
        hosts: &mut Hosts,
    ) -> anyhow::Result<[String; 6]> {
        let addresses = Vec::from_iter(self.proxies.iter().map(|proxy| proxy.address));
        let mut latencies = Vec::new();
        let world = World::new(&case.scenario(caller))
            .observed_by(|record| latencies.extend(round_trip_ms(record)));
        let calls_before = self.calls().await;
        let outcome = driver::play(world, &addresses, hosts).await?.outcome;
        let calls = self.calls().await - calls_before;

        let due = (f64::from(QUOTA) * MEASURED).min(outcome.total.offered as f64);
        let milliseconds = |share| format!("{:.2}", quantile(latencies.iter().copied(), share));
        Ok([
            case.name.into(),
            self.limiter.name().into(),
            format!("{:.1}%", 100.0 * outcome.total.served as f64 / due),
            format!("{:.3}", calls as f64 / outcome.sent as f64),
            milliseconds(0.5),
            milliseconds(0.99),
        ])
    }
}

impl Case {
    /// The service answers at once.
    fn scenario(&self, caller: u32) -> Scenario {
        let load = Load {
            name: format!("caller-{caller}"),
            rates: vec![Rate::from(0.0, self.load * f64::from(QUOTA))],
            callers: 1,
            caller_header: Some("x-caller".into()),
            proxy_weights: self.shares.into(),
            deadline: 5.0,
            poll: Some(0.0),
            ..Load::default()
        };
        Scenario {
            seconds: WARM_UP + MEASURED,
            judged_from: WARM_UP,
            proxies: self.shares.len(),
            loads: vec![load],
            ..Scenario::default()
        }
    }
}

/// Of a measured request that was served. The generator's timer is coarser than the differences
/// sought, so this leaves out how late the request was sent.
fn round_trip_ms(record: &Record) -> Option<f64> {
    let is_measured = record.due >= micros(WARM_UP) && record.fate.is_good();
    is_measured.then(|| (record.ended - record.sent) as f64 / 1e3)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let mut hosts = Hosts::start(&Scenario::default())?;
    let mut table = Table::new([
        "Demand",
        "Limiter",
        "Served",
        "Calls per request",
        "p50 ms",
        "p99 ms",
    ]);
    let mut fleets = Vec::new();
    for limiter in [
        Limiter::None,
        Limiter::Envoy,
        Limiter::Spillway,
        Limiter::SpillwayUntold,
    ] {
        fleets.push(Fleet::start(limiter, &hosts).await?);
    }
    for (case, caller) in CASES.iter().zip(0..) {
        for fleet in &fleets {
            eprintln!("{}: {}", case.name, fleet.limiter.name());
            table.push(fleet.measure(case, caller, &mut hosts).await?);
        }
    }
    println!(
        "A quota of {QUOTA} a second. Served is of the quota, or of all if less was asked.\n\n{table}"
    );
    Ok(())
}
