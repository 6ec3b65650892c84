//! Fleet quotas on real Envoys, with Limitador's engine and a real Redis.

mod compose;
mod costs;
mod outages;
mod sharing;

use serde_json::{Value, json};
use spillway_rig::{Call, Config, Envoy, QuotaService, Service};

const HOUR: u32 = 3600;

/// The rule `api`, with `local` requests an hour for each caller on each proxy. Its timeout is so
/// long that a busy machine is not taken for an outage.
fn policy(local: u32) -> Value {
    json!({
        "caller": [{"header": "x-caller"}],
        "rate_limits": [{"name": "api", "scope": "fleet", "limit": local, "period": "1h"}],
        "fleet": {"rate_limit_service": {
            "cluster": QuotaService::NAME,
            "domain": QuotaService::NAME,
            "timeout": "30s",
        }},
    })
}

/// A running service that gives each caller of `api` so many hits an hour.
async fn quota_of(hits: u32) -> QuotaService {
    let mut quota = QuotaService::new(&[QuotaService::limit("api", hits, HOUR)]).await;
    quota.start_server(quota.redis_port, &[]).await;
    quota
}

async fn proxy(policy: &Value, quota_port: u16, service: &Service) -> Envoy {
    let config = Config::new(policy).workers(2).upstream(service.port());
    QuotaService::cluster(config, quota_port).start().await
}

async fn three_proxies(policy: &Value, quota_port: u16, service: &Service) -> [Envoy; 3] {
    let start = || proxy(policy, quota_port, service);
    tokio::join!(start(), start(), start()).into()
}

fn from(envoy: &Envoy, caller: &str) -> Call {
    envoy.get("/").header("x-caller", caller)
}

/// The statuses of one request to each of these proxies in turn.
async fn statuses(envoys: impl IntoIterator<Item = &Envoy>, caller: &str) -> Vec<u16> {
    let mut statuses = Vec::new();
    for envoy in envoys {
        statuses.push(from(envoy, caller).await.status);
    }
    statuses
}
