//! What the filter takes apart from CPU per request.

use std::time::Duration;

use anyhow::Context;
use serde_json::{Value, json};
use spillway_rig::Config;
use spillway_sim::statistics::quantile;

use super::Options;
use super::bench::Bench;
use super::comparisons::{bare, empty, remembering, row, spillway, typical};
use crate::table::Table;

/// Long enough for the filter to notice that traffic has stopped.
const SETTLING: Duration = Duration::from_secs(10);
/// Two of Envoy's stats flushes.
const IDLE: Duration = Duration::from_secs(10);

pub async fn idle(options: &Options) -> anyhow::Result<String> {
    let mut benches = Vec::new();
    for row in [
        row("none", "No filter, 8 workers", bare().workers(8)),
        row("few", "Spillway, 8 workers", typical(options).workers(8)),
        row("none", "No filter, 64 workers", bare().workers(64)),
        row("many", "Spillway, 64 workers", typical(options).workers(64)),
    ] {
        let mut bench = Bench::start(row).await?;
        bench.warm_up().await?;
        benches.push(bench);
    }
    tokio::time::sleep(SETTLING).await;
    let before: anyhow::Result<Vec<_>> = benches.iter().map(Bench::cpu_time).collect();
    tokio::time::sleep(IDLE).await;

    let mut table = Table::new(["", "Share of a core"]);
    for (bench, before) in benches.iter().zip(before?) {
        let percent = 100.0 * (bench.cpu_time()? - before) / IDLE.as_secs_f64();
        table.push([bench.label, &format!("{percent:.2}%")]);
    }
    Ok(format!("Idle for {IDLE:?}, after traffic\n\n{table}"))
}

/// Nearly every request then finds its pool quiet, so this is what the tick costs.
pub async fn clusters(options: &Options) -> anyhow::Result<String> {
    let mut table = Table::new([
        "Clusters",
        "No filter, µs",
        "× for the empty filter",
        "× for Spillway",
    ]);
    for count in [50, 500] {
        let start = async |config: Config| {
            let by_caller =
                json!({"match": {"prefix": "/"}, "route": {"cluster_header": "x-caller"}});
            let mut row = row(
                "clusters",
                "",
                config
                    .route(by_caller)
                    .edit(move |it| copy_cluster(it, count)),
            );
            (
                row.workload.connections,
                row.workload.callers,
                row.workload.round,
            ) = (1, count, count);
            row.workload.interval = Some(Duration::from_secs(1) / count);
            Bench::start(row).await
        };
        let mut none = start(bare()).await?;
        let mut empty = start(empty(options)).await?;
        let mut filter = start(spillway(options, json!({}))).await?;
        let mut rounds = Vec::new();
        for _ in 0..options.rounds.unwrap_or(15) {
            rounds.push(tokio::try_join!(
                none.round(),
                empty.round(),
                filter.round()
            )?);
        }
        let median = |of: fn(&(f64, f64, f64)) -> f64| quantile(rounds.iter().map(of), 0.5);
        table.push([
            count.to_string(),
            format!("{:.0}", median(|it| 1e6 * it.0)),
            format!("{:.2}", median(|it| it.1 / it.0)),
            format!("{:.2}", median(|it| it.2 / it.0)),
        ]);
    }
    Ok(format!(
        "CPU per request, at one a second for each cluster\n\n{table}"
    ))
}

/// Gives each caller a cluster with its name.
fn copy_cluster(bootstrap: &mut Value, count: u32) {
    let clusters = &mut bootstrap["static_resources"]["clusters"];
    let copy = |number| {
        let mut copy = clusters[0].clone();
        copy["name"] = format!("caller-{number}").into();
        copy
    };
    *clusters = (0..count).map(copy).collect();
}

pub async fn memory(options: &Options) -> anyhow::Result<String> {
    // Envoy answers by itself, and over HTTP/2, to get through a million requests sooner.
    let answer = json!({"match": {"prefix": "/"}, "direct_response": {"status": 200}});
    let mut row = row("memory", "", remembering(options).workers(2).route(answer));
    (row.workload.connections, row.workload.streams) = (2, 64);
    row.workload.callers = u32::MAX;
    let mut bench = Bench::start(row).await?;

    let at_start = bench.memory().await?;
    let mut table = Table::new(["Distinct callers", "Resident, MiB", "Heap in use, MiB"]);
    let mut seen = 0;
    for callers in [1000, 100_000, 500_000, 1_000_000] {
        bench.send(callers - seen).await?;
        seen = callers;
        let memory = bench.memory().await?.into_iter().zip(at_start);
        let growth = memory.map(|(now, then)| format!("{:+.1}", now - then));
        table.push([callers.to_string()].into_iter().chain(growth));
    }
    Ok(format!("Growth of Envoy, with two workers\n\n{table}"))
}

pub fn size(options: &Options) -> anyhow::Result<String> {
    let mut table = Table::new(["Module", "KiB"]);
    for (label, path) in [
        ("An empty proxy-wasm filter", &options.empty_module),
        ("Spillway", &options.module),
    ] {
        let file = path
            .metadata()
            .with_context(|| path.display().to_string())?;
        table.push([label, &file.len().div_ceil(1024).to_string()]);
    }
    Ok(format!("Size\n\n{table}"))
}
