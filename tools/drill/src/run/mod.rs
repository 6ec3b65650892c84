//! Plays drills through real Envoy.

mod contender;
mod stage;

use std::convert::Infallible;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::Semaphore;

pub use self::contender::{Contender, adaptive_concurrency};
use self::stage::Stage;
use crate::drill::Drill;
use crate::load::Record;
use crate::score::Contest;
use crate::time::Seconds;

const SAMPLE_EVERY: Seconds = 0.25;

/// What all runs have in common.
#[derive(Clone, Debug, clap::Args)]
pub struct Setup {
    /// The Spillway module to load
    #[arg(long, value_name = "FILE", default_value = "dist/spillway.wasm")]
    pub module: PathBuf,
    /// Decides the arrivals and the work; each contender gets the same
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
}

/// What happened in one drill with one contender.
pub struct Run {
    pub contender: Contender,
    pub records: Vec<Record>,
    pub samples: Vec<Sample>,
    /// Requests that the proxies received.
    pub proxied: u64,
}

/// The state of the first service, and of all the proxies together for that service.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub at: Seconds,
    pub limit: Option<f64>,
    pub proxy_queue: Option<f64>,
    pub service_queue: f64,
}

/// Tells `watch` of each request that has ended.
pub async fn play(
    drill: &Drill,
    contender: Contender,
    setup: &Setup,
    watch: impl FnMut(&Record),
) -> anyhow::Result<Run> {
    let stage = Stage::set(drill, contender, setup).await?;
    let entrances = stage.entrances();
    let mut samples = Vec::new();
    let records = tokio::select! {
        records = drill.load.send(&entrances, stage.clock, setup.seed, watch) => records,
        never = keep_sampling(&stage, &mut samples) => match never {},
    };
    samples.retain(|sample| sample.at <= drill.load.duration);
    Ok(Run {
        contender,
        records,
        samples,
        proxied: stage.proxied().await,
    })
}

async fn keep_sampling(stage: &Stage, samples: &mut Vec<Sample>) -> Infallible {
    loop {
        let next = stage.clock.now() + SAMPLE_EVERY;
        stage.clock.sleep_until(next).await;
        samples.push(stage.sample().await);
    }
}

/// Plays each drill with each contender that takes part in it, `jobs` runs at a time.
pub async fn play_all(
    drills: Vec<Drill>,
    contenders: &[Contender],
    setup: &Setup,
    jobs: NonZeroUsize,
) -> anyhow::Result<Vec<Contest>> {
    let turns = Arc::new(Semaphore::new(jobs.get()));
    let mut started = Vec::new();
    for drill in drills {
        let mut runs = Vec::new();
        for &contender in contenders.iter().filter(|it| it.takes_part_in(&drill)) {
            let turn = Arc::clone(&turns).acquire_owned().await?;
            let (name, label) = (drill.name, contender.label(&drill));
            eprintln!("{name}, {label}: {:.0} s", drill.load.duration);
            let (drill, setup) = (drill.clone(), setup.clone());
            runs.push(tokio::task::spawn_blocking(move || {
                let _turn = turn;
                play_on_this_thread(&drill, contender, &setup)
            }));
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

/// With a runtime of its own, a run leaves no connection or timer behind for the next.
fn play_on_this_thread(drill: &Drill, contender: Contender, setup: &Setup) -> anyhow::Result<Run> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    runtime.block_on(play(drill, contender, setup, |_| ()))
}
