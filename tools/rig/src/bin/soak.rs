//! Overloads one Envoy with rude clients and policy reloads, for ten minutes or for the number of
//! seconds given. Fails if a request hangs, memory grows or a count does not return to zero.

use std::time::Duration;

use anyhow::{Result, ensure};
use spillway_rig::{Config, Discovery, Manners, Outcome, Service, Traffic, Way};

const DEFAULT_SECONDS: u64 = 600;
const ROUNDS: u32 = 20;
const CLIENTS: u64 = 40;
const LIMIT: usize = 8;
/// From the middle of the run, when the tables have filled, to its end.
const ALLOWED_GROWTH: f64 = 0.03;

/// Each round changes the queue, so that the reload is a real one.
fn policy(round: u32) -> String {
    let queue_size = 20 + round;
    format!(
        "
        caller: [{{header: x-caller}}]
        class: {{header: x-class}}
        rate_limits: [{{name: api, limit: 5, period: 1m}}]
        rate_table: {{size: 10000}}
        concurrency: {{algorithm: fixed, limit: {LIMIT}, critical_reserve: 2}}
        queue: {{size: {queue_size}, timeout: 150ms}}
        features: [{{name: extras, kill: soft, when: {{enter: 15, exit: 5, hold: 1s}}}}]
        "
    )
}

#[tokio::main]
async fn main() -> Result<()> {
    let seconds = std::env::args().nth(1);
    let seconds = seconds.map_or(Ok(DEFAULT_SECONDS), |text| text.parse())?;
    let service = Service::start();
    let config = Config::new(policy(0)).upstream(service.port());
    let config = config.reloadable(Discovery::Ecds).way(Way::Binary);
    let mut envoy = config.try_start().await?;

    let traffic = Traffic::start(&envoy, CLIENTS, Manners::Rude);
    let mut memory = Vec::new();
    println!("round   served  resident MiB");
    for round in 1..=ROUNDS {
        let reloaded = envoy.reload_policy(policy(round)).await;
        ensure!(reloaded.is_ok(), "a reload failed:\n{}", envoy.log());
        tokio::time::sleep(Duration::from_secs(seconds) / ROUNDS).await;
        let (served, resident) = (service.take_seen().len(), envoy.memory()?);
        println!("{round:5} {served:8} {resident:13.1}");
        ensure!(served > 0, "nothing was served:\n{}", envoy.log());
        memory.push(resident);
    }

    let outcomes = traffic.stop().await;
    println!("requests: {outcomes:?}");
    ensure!(!outcomes.contains_key(&Outcome::Hung), "requests hung");
    envoy.wait_until_idle().await;
    let every_slot = envoy.get("/").header("x-class", "critical").hold();
    let callers = (0..LIMIT).map(|n| every_slot.clone().header("x-caller", format!("last-{n}")));
    let _held: Vec<_> = callers.map(|call| call.spawn()).collect();
    service.wait_for_held(LIMIT).await;
    println!("every count returned to zero, and all {LIMIT} slots can be taken");

    let growth = memory[memory.len() - 1] / memory[memory.len() / 2 - 1] - 1.0;
    println!("memory in the second half: {:+.1}%", growth * 100.0);
    ensure!(growth <= ALLOWED_GROWTH, "memory is not flat");
    Ok(())
}
