//! Plays drills through real Envoy.

mod contender;
mod rivals;
mod stage;
mod tiers;
pub(crate) mod wrk;

use std::convert::Infallible;
use std::num::NonZeroU16;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use spillway_sim::drills::Drill;
use spillway_sim::world::World;
use spillway_sim::{Outcome, Record};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep_until};

pub use self::contender::Contender;
pub use self::rivals::Adaptive;
use self::stage::Stage;
use self::tiers::Tiers;
use crate::contest::Contest;
use crate::driver::{self, Hosts, Played};
use crate::servers::System;

/// What all runs have in common.
#[derive(Clone, Debug, clap::Args)]
pub struct Setup {
    /// The Spillway module to load
    #[arg(long, value_name = "FILE", default_value = "dist/spillway.wasm")]
    pub module: PathBuf,
    /// Decides the arrivals and the work; each contender gets the same
    #[arg(long, default_value_t = 1)]
    pub seed: u32,
    #[command(flatten)]
    pub adaptive: Adaptive,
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
    setup: &Setup,
    watch: impl FnMut(&Record),
) -> anyhow::Result<Run> {
    let seed = setup.seed.into();
    let scenario = &drill.scenario.with_seed(seed);
    let Played {
        outcome,
        disturbances,
    } = if saturates_proxy(drill) {
        let host = wrk::Host::start()?;
        let stage = Stage::set(drill, contender, setup, &[vec![host.port]]).await?;
        let playing = wrk::play(scenario, stage.entrances()[0], &host);
        with_stats(playing, &stage, scenario.interval).await?
    } else if let Some(system) = System::of(drill) {
        let tiers = Tiers::start(system, drill, contender, setup).await?;
        let (world, mut hosts) = (World::new(scenario).observed_by(watch), Hosts::real());
        let entrances = tiers.edge().entrances();
        let (stage, server) = tiers.bottleneck();
        let drift = system.drift(server, drill).await?;
        let playing = driver::play(world, &entrances, &mut hosts);
        let mut played = with_stats(playing, stage, scenario.interval).await?;
        played.disturbances.extend(drift);
        played
    } else {
        let mut hosts = Hosts::start(scenario)?;
        let stage = Stage::set(drill, contender, setup, &hosts.ports).await?;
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
/// a time. A drill that saturates a core, the proxy's or a real server's, runs alone.
pub async fn play_all(
    drills: Vec<Drill>,
    contenders: &[Contender],
    setup: &Setup,
    seeds: Range<u32>,
    jobs: NonZeroU16,
) -> anyhow::Result<Vec<Contest>> {
    let turns = Arc::new(Semaphore::new(jobs.get().into()));
    let mut started = Vec::new();
    for drill in drills {
        let mut runs = Vec::new();
        for seed in seeds.clone() {
            for contender in Contender::in_drill(&drill, contenders) {
                let needed = if saturates_proxy(&drill) || System::of(&drill).is_some() {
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
                let (drill, setup) = (
                    drill.clone(),
                    Setup {
                        seed,
                        ..setup.clone()
                    },
                );
                runs.push(tokio::task::spawn_blocking(move || {
                    let _turn = turn;
                    // With a runtime of its own, a run leaves no connection or timer behind.
                    let runtime = tokio::runtime::Builder::new_current_thread()
                        .enable_all()
                        .build()?;
                    runtime.block_on(play(&drill, contender, &setup, |_| ()))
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
