//! Plays drills through real Envoy.

mod contender;
mod stage;
mod wrk;

use std::convert::Infallible;
use std::num::NonZeroU16;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use spillway_sim::drills::Drill;
use spillway_sim::world::World;
use spillway_sim::{Outcome, Record};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep_until};

pub use self::contender::{Contender, adaptive_concurrency};
use self::stage::Stage;
use crate::contest::Contest;
use crate::driver::{self, Hosts, Played};

/// What all runs have in common.
#[derive(Clone, Debug, clap::Args)]
pub struct Setup {
    /// The Spillway module to load
    #[arg(long, value_name = "FILE", default_value = "dist/spillway.wasm")]
    pub module: PathBuf,
    /// Decides the arrivals and the work; each contender gets the same
    #[arg(long, default_value_t = 1)]
    pub seed: u32,
}

/// What happened in one drill with one contender and one seed.
pub struct Run {
    pub contender: Contender,
    pub seed: u64,
    pub outcome: Outcome,
    /// A phrase for each way in which the machine may have bent the figures.
    pub disturbances: Vec<String>,
}

/// Tells `watch` of each attempt that has ended.
pub async fn play(
    drill: &Drill,
    contender: Contender,
    module: &Path,
    seed: u64,
    watch: impl FnMut(&Record),
) -> anyhow::Result<Run> {
    let scenario = &drill.scenario.with_seed(seed);
    let Played {
        outcome,
        disturbances,
    } = if saturates_proxy(drill) {
        let host = wrk::Host::start()?;
        let stage = Stage::set(drill, contender, module, &[vec![host.port]]).await?;
        let playing = wrk::play(scenario, stage.entrances()[0], &host);
        with_stats(playing, &stage, scenario.interval).await?
    } else {
        let mut hosts = Hosts::start(scenario)?;
        let stage = Stage::set(drill, contender, module, &hosts.ports).await?;
        let (world, entrances) = (World::new(scenario).observed_by(watch), stage.entrances());
        let playing = driver::play(world, &entrances, &mut hosts);
        with_stats(playing, &stage, scenario.interval).await?
    };
    Ok(Run {
        contender,
        seed,
        outcome,
        disturbances,
    })
}

fn saturates_proxy(drill: &Drill) -> bool {
    drill.scenario.proxy_cpu > 0.0
}

/// Adds to the outcome what only the proxies know.
async fn with_stats(
    playing: impl Future<Output = anyhow::Result<Played>>,
    stage: &Stage,
    interval: f64,
) -> anyhow::Result<Played> {
    let mut gauges = Vec::new();
    let mut played = tokio::select! {
        played = playing => played?,
        never = keep_reading(stage, interval, &mut gauges) => match never {},
    };
    played.outcome.set_gauges(gauges);
    played.outcome.proxied = stage.proxied().await;
    Ok(played)
}

async fn keep_reading(stage: &Stage, interval: f64, gauges: &mut Vec<[u64; 3]>) -> Infallible {
    let mut next = Instant::now();
    loop {
        next += Duration::from_secs_f64(interval);
        sleep_until(next).await;
        gauges.push(stage.gauges().await);
    }
}

/// Plays each drill with each seed and each of `contenders` that takes part in it, `jobs` runs at
/// a time. A drill that saturates the proxy runs alone.
pub async fn play_all(
    drills: Vec<Drill>,
    contenders: &[Contender],
    module: &Path,
    seeds: Range<u64>,
    jobs: NonZeroU16,
) -> anyhow::Result<Vec<Contest>> {
    let turns = Arc::new(Semaphore::new(jobs.get().into()));
    let mut started = Vec::new();
    for drill in drills {
        let mut runs = Vec::new();
        for seed in seeds.clone() {
            for contender in Contender::in_drill(&drill, contenders) {
                let needed = if saturates_proxy(&drill) {
                    jobs.get()
                } else {
                    1
                };
                let turn = Arc::clone(&turns).acquire_many_owned(needed.into()).await?;
                let (name, label) = (drill.name, contender.label(&drill));
                eprintln!(
                    "{name}, {label}, seed {seed}: {:.0} s",
                    drill.scenario.seconds
                );
                let (drill, module) = (drill.clone(), module.to_owned());
                runs.push(tokio::task::spawn_blocking(move || {
                    let _turn = turn;
                    // With a runtime of its own, a run leaves no connection or timer behind.
                    let runtime = tokio::runtime::Builder::new_current_thread()
                        .enable_all()
                        .build()?;
                    runtime.block_on(play(&drill, contender, &module, seed, |_| ()))
                }));
            }
        }
        started.push((drill, runs));
    }
    let mut contests = Vec::new();
    for (drill, pending) in started.into_iter().filter(|(_, runs)| !runs.is_empty()) {
        let mut runs = Vec::new();
        for run in pending {
            runs.push(run.await??);
        }
        contests.push(Contest { drill, runs });
    }
    Ok(contests)
}
