//! What an operator waits for: a reload, and each command of the CLI.

use std::process::Command;
use std::time::Instant;

use anyhow::anyhow;
use spillway_rig::{Discovery, run};
use spillway_sim::statistics::quantile;

use super::Options;
use super::bench::Bench;
use super::comparisons::{row, spillway};
use super::growth::operated;
use super::workload::TOKEN;
use crate::table::Table;

const TRIES: u32 = 7;

pub async fn commands(options: &Options) -> anyhow::Result<String> {
    let (small, large) = (
        time_all(options, 100).await?,
        time_all(options, 1000).await?,
    );
    let mut table = Table::new(["", "100 rules, ms", "1,000 rules, ms", "Ratio"]);
    for ((name, small), (_, large)) in small.into_iter().zip(large) {
        let figures = [1e3 * small, 1e3 * large, large / small].map(|it| format!("{it:.1}"));
        table.push([name].into_iter().chain(figures));
    }
    Ok(format!(
        "Reloads and commands, the median of {TRIES}\n\n{table}"
    ))
}

/// Seconds: of Envoy's CPU for a reload, and from start to end for a command.
async fn time_all(options: &Options, rules: u32) -> anyhow::Result<Vec<(String, f64)>> {
    let config = spillway(options, operated(rules)).reloadable(Discovery::Ecds);
    let mut bench = Bench::start(row("commands", "", config)).await?;
    let mut reloads = Vec::new();
    for number in 0..TRIES {
        let (mut policy, before) = (operated(rules), bench.cpu_time()?);
        policy["rate_limits"][0]["burst"] = (100_000 + number).into();
        let reloaded = bench.proxy.envoy.reload_policy(policy).await;
        reloaded.map_err(|_| anyhow!("a reload was rejected"))?;
        // The worker takes up the policy at its first request.
        bench.send(1).await?;
        reloads.push(bench.cpu_time()? - before);
    }
    let mut medians = vec![("A reload".to_owned(), quantile(reloads, 0.5))];

    let (folder, module) = (tempfile::tempdir()?, options.module.canonicalize()?);
    std::fs::write(
        folder.path().join("policy.json"),
        operated(rules).to_string(),
    )?;
    let upstreams = (0..rules / 10).map(|it| format!(" --upstream 127.0.0.1:{}", 8000 + it));
    for line in [
        &format!(
            "init --force --module module.wasm{}",
            String::from_iter(upstreams)
        ),
        "check policy.json",
        "explain policy.json /api/7/items",
        "simulate policy.json --request /api/7/items",
        "schema",
        "token",
        "status",
        "switch brownout forced --reason benchmark",
    ] {
        let mut command = Command::new(options.cli.canonicalize()?);
        let words = line.split(' ').map(|word| match word {
            "module.wasm" => module.as_os_str(),
            word => word.as_ref(),
        });
        command
            .args(words)
            .current_dir(&folder)
            .env("SPILLWAY_TOKEN", TOKEN);
        command.env("SPILLWAY_URL", format!("http://{}", bench.proxy.address));
        let time = |_| {
            let start = Instant::now();
            run(&mut command).map(|_| start.elapsed().as_secs_f64())
        };
        let times = (0..TRIES).map(time).collect::<Result<Vec<_>, _>>()?;
        let name = line.split(' ').next().unwrap_or(line);
        medians.push((format!("`spillway {name}`"), quantile(times, 0.5)));
    }
    Ok(medians)
}
