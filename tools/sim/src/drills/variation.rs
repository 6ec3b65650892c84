//! Changes that turn the listed drills into others.

use fastrand::Rng;

use super::Drill;
use crate::scenario::{Contention, Scenario, Service, Work};
use crate::statistics::quantile;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Vary the drills")]
pub struct Variation {
    /// The service's workers
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pub workers: Option<u32>,
    /// The mean work of a request, in milliseconds
    #[arg(long, value_name = "MS", value_parser = positive)]
    pub work: Option<f64>,
    /// How work is spread around its mean
    #[arg(long)]
    pub shape: Option<Shape>,
    /// How much dearer work gets for each request waiting per worker, such as 0.2
    #[arg(long, value_name = "SHARE", value_parser = positive)]
    pub contention: Option<f64>,
    /// An overload drill's highest load, as a multiple of the service's capacity
    #[arg(long, value_name = "TIMES", value_parser = positive)]
    pub load: Option<f64>,
    /// Separate Envoys in front of the service
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..=16))]
    pub proxies: Option<u8>,
    /// Makes every phase, and the clients' deadline, this many times as long
    #[arg(long, value_name = "TIMES", value_parser = positive)]
    pub stretch: Option<f64>,
}

/// How work is spread around its mean.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Shape {
    /// Lognormal, σ 0.05
    Narrow,
    /// Lognormal, σ 0.5
    Lognormal,
    /// Lognormal, σ 1.2
    Heavy,
    /// One request in ten takes 31 times as long as the others
    Mixed,
}

impl Shape {
    pub fn around(self, mean_ms: f64) -> Work {
        let plain = |sigma| Work {
            sigma,
            ..Work::of(mean_ms)
        };
        match self {
            Self::Narrow => plain(0.05),
            Self::Lognormal => plain(0.5),
            Self::Heavy => plain(1.2),
            Self::Mixed => Work {
                sigma: 0.0,
                ..Work::cached(0.9, 0.25, 7.75).times(mean_ms)
            },
        }
    }
}

impl Variation {
    pub(super) fn apply(&self, service: Service) -> Service {
        let listed_ms = service.work.mean() * 1e3;
        let work = self
            .shape
            .map_or(service.work, |shape| shape.around(listed_ms));
        let thrash = self
            .contention
            .map(|penalty| Contention::Thrash { penalty });
        Service {
            workers: self.workers.unwrap_or(service.workers),
            work: work.times(self.work.map_or(1.0, |ms| ms / listed_ms)),
            contention: thrash.unwrap_or(service.contention),
            ..service
        }
    }

    pub(super) fn load_or(&self, listed: f64) -> f64 {
        self.load.unwrap_or(listed)
    }

    /// How many times longer the p99 of the usual service's work gets.
    pub(super) fn tail_growth(&self) -> f64 {
        let p99 = |service: Service| {
            let mut rng = Rng::with_seed(0);
            quantile((0..10_000).map(|_| service.work.draw(&mut rng)), 0.99)
        };
        p99(self.apply(Service::default())) / p99(Service::default())
    }

    /// Applies the changes that are the same for every drill.
    pub(super) fn finish(&self, mut drill: Drill) -> Drill {
        let scenario = &mut drill.scenario;
        scenario.proxies = self.proxies.map_or(scenario.proxies, usize::from);
        stretch(scenario, self.stretch.unwrap_or(1.0));
        drill
    }
}

fn stretch(scenario: &mut Scenario, factor: f64) {
    let mut times = vec![
        &mut scenario.seconds,
        &mut scenario.judged_from,
        &mut scenario.interval,
    ];
    times.extend(&mut scenario.judged_until);
    for service in &mut scenario.services {
        times.extend(service.changes.iter_mut().map(|change| &mut change.at));
        for pause in &mut service.pauses {
            times.extend(
                [&mut pause.at, &mut pause.seconds]
                    .into_iter()
                    .chain(&mut pause.every),
            );
        }
    }
    for load in &mut scenario.loads {
        times.extend(
            [&mut load.deadline, &mut load.upload]
                .into_iter()
                .chain(&mut load.route_timeout),
        );
        times.extend(load.costs.iter_mut().map(|cost| &mut cost.at));
        for rate in &mut load.rates {
            times.extend([&mut rate.at].into_iter().chain(&mut rate.every));
        }
    }
    for time in times {
        *time *= factor;
    }
}

fn positive(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|it| (0.001..=1e5).contains(it));
    number.ok_or("expected a number from 0.001 to 100000")
}
