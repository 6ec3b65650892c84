//! What the filter takes apart from CPU per request.

use std::time::Duration;

use anyhow::Context;
use serde_json::json;

use super::Options;
use super::bench::Bench;
use super::comparisons::{bare, remembering, row, typical};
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
