//! One quota on three Envoys: Spillway beside Envoy's own `ratelimit` filter.

use std::net::SocketAddr;

use serde_json::{Value, json};
use spillway_drill::Proxy;
use spillway_drill::load::{Load, Record, Retries, Traffic};
use spillway_drill::statistics::quantile;
use spillway_drill::table::Table;
use spillway_drill::time::{Clock, Rate, Seconds};
use spillway_rig::{Config, QuotaService, Service};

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
    shares: [usize; 3],
}

const CASES: [Case; 3] = [
    Case {
        name: "3×, even",
        load: 3.0,
        shares: [1, 1, 1],
    },
    Case {
        name: "3×, 90/5/5",
        load: 3.0,
        shares: [18, 1, 1],
    },
    Case {
        name: "0.5×, even",
        load: 0.5,
        shares: [1, 1, 1],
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
    async fn start(limiter: Limiter, service: &Service) -> anyhow::Result<Self> {
        let mut quota = QuotaService::new(&[QuotaService::limit("api", QUOTA, 1)]).await;
        let untold = (limiter == Limiter::SpillwayUntold).then_some("--no-headers");
        quota
            .start_server(quota.redis_port, untold.as_slice())
            .await;
        let mut proxies = Vec::new();
        for _ in 0..3 {
            let config = limiter.config().workers(2).upstream(service.port());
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

    async fn measure(&self, case: &Case, caller: u32) -> [String; 6] {
        let shares = self.proxies.iter().zip(case.shares);
        let targets: Vec<SocketAddr> = shares
            .flat_map(|(proxy, share)| vec![proxy.address; share])
            .collect();
        let calls_before = self.calls().await;
        let records = case
            .load(caller)
            .send(&targets, Clock::start(), 1, |_| {})
            .await;
        let calls = self.calls().await - calls_before;

        let measured = || records.iter().filter(|record| record.due >= WARM_UP);
        let latencies: Vec<_> = measured().filter_map(round_trip).collect();
        let due = (f64::from(QUOTA) * MEASURED).min(measured().count() as f64);
        let milliseconds =
            |share| format!("{:.2}", 1e3 * quantile(latencies.iter().copied(), share));
        [
            case.name.into(),
            self.limiter.name().into(),
            format!("{:.1}%", 100.0 * latencies.len() as f64 / due),
            format!("{:.3}", calls as f64 / records.len() as f64),
            milliseconds(0.5),
            milliseconds(0.99),
        ]
    }
}

impl Case {
    fn load(&self, caller: u32) -> Load {
        let traffic = Traffic {
            path: "/".into(),
            class: "normal",
            callers: caller..caller + 1,
            rate: Rate::steady(self.load * f64::from(QUOTA)),
            protected: false,
        };
        Load {
            traffic: vec![traffic],
            duration: WARM_UP + MEASURED,
            deadline: 5.0,
            retries: Retries::Never,
        }
    }
}

/// Of a request that was served. The generator's timer is coarser than the differences sought, so
/// this leaves out how late the request was sent.
fn round_trip(record: &Record) -> Option<Seconds> {
    Some(record.latency()? - record.lateness())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let service = Service::start();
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
        fleets.push(Fleet::start(limiter, &service).await?);
    }
    for (case, caller) in CASES.iter().zip(0..) {
        for fleet in &fleets {
            eprintln!("{}: {}", case.name, fleet.limiter.name());
            table.push(fleet.measure(case, caller).await);
            service.take_seen();
        }
    }
    println!(
        "A quota of {QUOTA} a second. Served is of the quota, or of all if less was asked.\n\n{table}"
    );
    Ok(())
}
