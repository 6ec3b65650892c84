//! Changes that turn the listed drills into others.

use serde_json::{Map, Value};

use super::Drill;
use crate::service::{Shape, Spec};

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
    /// The drill's highest load, as a multiple of the service's capacity
    #[arg(long, value_name = "TIMES", value_parser = positive)]
    pub load: Option<f64>,
    /// Separate Envoys in front of the service
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..=16))]
    pub proxies: Option<u8>,
    /// Makes every phase, and the clients' deadline, this many times as long
    #[arg(long, value_name = "TIMES", value_parser = positive)]
    pub stretch: Option<f64>,
    /// Sections to set in Spillway's policy, such as "concurrency: {algorithm: fixed, limit: 20}"
    #[arg(long, value_name = "YAML", value_parser = sections)]
    pub policy: Option<Map<String, Value>>,
}

impl Variation {
    pub(super) fn apply(&self, spec: Spec) -> Spec {
        Spec {
            workers: self.workers.unwrap_or(spec.workers),
            work: self.work.map_or(spec.work, |ms| ms / 1000.0),
            shape: self.shape.unwrap_or(spec.shape),
            contention: self.contention.unwrap_or(spec.contention),
            ..spec
        }
    }

    pub(super) fn load_or(&self, listed: f64) -> f64 {
        self.load.unwrap_or(listed)
    }

    /// Applies the changes that are the same for every drill.
    pub(super) fn finish(&self, mut drill: Drill) -> Drill {
        drill.proxies = self.proxies.map_or(drill.proxies, usize::from);
        for (name, section) in self.policy.iter().flatten() {
            drill.policy[name] = section.clone();
            if let Some(baseline) = &mut drill.baseline {
                baseline.policy[name] = section.clone();
            }
        }
        let factor = self.stretch.unwrap_or(1.0);
        drill.judged = drill.judged.start * factor..drill.judged.end * factor;
        drill.load.duration *= factor;
        drill.load.deadline *= factor;
        let speeds = drill.services.iter_mut().map(|spec| &mut spec.speed);
        let rates = drill.load.traffic.iter_mut().map(|it| &mut it.rate);
        speeds.chain(rates).for_each(|rate| rate.stretch(factor));
        drill
    }
}

fn positive(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|it| (0.001..=1e5).contains(it));
    number.ok_or("expected a number from 0.001 to 100000")
}

fn sections(yaml: &str) -> Result<Map<String, Value>, String> {
    serde_saphyr::from_str(yaml).map_err(|error| error.to_string())
}
