//! The usual scenario, described by flags: one service, and a spike between two calm phases.

use std::collections::BTreeMap;

use anyhow::{Context, bail, ensure};
use spillway::policy::{CallerSource, Policy, parse_duration};
use spillway::time::as_seconds;
use spillway_sim::{Load, Rate, Scenario, Seconds, Service, Work};

/// Of the service's capacity, or the spike's rate if that is lower.
const CALM_LOAD: f64 = 0.5;
/// Each calm phase, relative to the spike.
const CALM_LENGTH: f64 = 1.0 / 3.0;
const TIMELINE_POINTS: f64 = 50.0;

/// The traffic of a policy that takes the class from a header, unless `--request` says otherwise.
const CLASS_MIX: [(&str, f64); 3] = [("critical", 10.0), ("normal", 60.0), ("background", 30.0)];

#[derive(clap::Args)]
#[command(next_help_heading = "The service and its load")]
pub struct Flags {
    /// How many requests the service works on at once
    #[arg(long, default_value_t = 16, value_parser = clap::value_parser!(u32).range(1..))]
    workers: u32,
    /// The mean time that a request takes on the idle service
    #[arg(long, default_value = "40ms", value_parser = seconds)]
    latency: Seconds,
    /// The spike: requests a second, or a multiple of capacity such as 3x
    #[arg(long, default_value = "3x", value_parser = demand)]
    load: Demand,
    /// How long the spike lasts
    #[arg(long, default_value = "30s", value_parser = seconds)]
    duration: Seconds,
    /// One kind of request, as in '10% POST /pay x-plan:pro'; can be repeated [default: GET /]
    #[arg(long = "request", value_name = "[SHARE] [METHOD] PATH [NAME:VALUE]...", value_parser = kind)]
    kinds: Vec<Kind>,
    /// How many callers send each kind
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    callers: u32,
    /// How long a client waits
    #[arg(long, default_value = "1s", value_parser = seconds)]
    deadline: Seconds,
    /// How often a client tries again, at once
    #[arg(long, default_value_t = 0)]
    retries: u32,
    /// The cluster's name
    #[arg(long, default_value = "service")]
    upstream: String,
    /// How many proxies share the service
    #[arg(long, default_value_t = 1)]
    proxies: usize,
    /// The same seed gives the same run
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

#[derive(Clone, Copy)]
enum Demand {
    PerSecond(f64),
    TimesCapacity(f64),
}

#[derive(Clone)]
struct Kind {
    /// In percent. Kinds without one divide the rest.
    share: Option<f64>,
    load: Load,
}

fn seconds(text: &str) -> anyhow::Result<Seconds> {
    let span = parse_duration(text).filter(|&span| span > 0);
    span.map(as_seconds)
        .context("expected a duration such as 40ms or 2m")
}

fn positive(text: &str) -> Option<f64> {
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_normal() && *number > 0.0)
}

fn demand(text: &str) -> anyhow::Result<Demand> {
    let demand = match text.strip_suffix(['x', 'X', '×']) {
        Some(multiple) => positive(multiple).map(Demand::TimesCapacity),
        None => positive(text.trim_end_matches("/s")).map(Demand::PerSecond),
    };
    demand
        .context("expected requests a second, such as 1200, or a multiple of capacity, such as 3x")
}

fn kind(text: &str) -> anyhow::Result<Kind> {
    let mut words = text.split_whitespace().peekable();
    let share = words.next_if(|word| word.ends_with('%') && !word.starts_with('/'));
    let share = share
        .map(|share| positive(share.trim_end_matches('%')).context("expected a share above 0%"));
    let method = words
        .next_if(|word| !word.starts_with('/'))
        .unwrap_or("GET")
        .to_ascii_uppercase();
    let path = words
        .next_if(|word| word.starts_with('/'))
        .context("expected a path that begins with /")?;
    let mut name = format!("{method} {path}");
    let mut headers = BTreeMap::new();
    for header in words {
        match header.split_once(':') {
            Some((key, value)) if !value.is_empty() => {
                headers.insert(key.to_owned(), value.to_owned())
            }
            _ => bail!("found {header:?}, expected NAME:VALUE without spaces"),
        };
        name += &format!(" {header}");
    }
    let load = Load {
        name,
        method,
        path: path.to_owned(),
        headers,
        ..Load::default()
    };
    Ok(Kind {
        share: share.transpose()?,
        load,
    })
}

impl Flags {
    pub fn scenario(&self, policy: &Policy) -> anyhow::Result<Scenario> {
        let kinds = if self.kinds.is_empty() {
            usual_kinds(policy)?
        } else {
            self.kinds.clone()
        };
        let shares = shares(&kinds)?;
        let seconds = self.duration * (1.0 + 2.0 * CALM_LENGTH);
        let work = Work {
            mean_ms: self.latency * 1e3,
            ..Work::default()
        };
        let load = |(kind, share): (Kind, f64)| Load {
            rates: self.rates(share),
            callers: self.callers,
            caller_header: caller_header(policy, &kind.load),
            deadline: self.deadline,
            retries: self.retries,
            ..kind.load
        };
        Ok(Scenario {
            seed: self.seed,
            seconds,
            interval: seconds / TIMELINE_POINTS,
            proxies: self.proxies,
            services: vec![Service {
                name: self.upstream.clone(),
                workers: self.workers,
                work,
                ..Service::default()
            }],
            loads: kinds.into_iter().zip(shares).map(load).collect(),
            ..Scenario::default()
        })
    }

    fn rates(&self, share: f64) -> Vec<Rate> {
        let capacity = f64::from(self.workers) / self.latency;
        let spike = match self.load {
            Demand::PerSecond(rate) => rate,
            Demand::TimesCapacity(multiple) => multiple * capacity,
        };
        let (calm, start) = (spike.min(CALM_LOAD * capacity), self.duration * CALM_LENGTH);
        let phases = [(0.0, calm), (start, spike), (start + self.duration, calm)];
        phases.map(|(at, rate)| Rate::from(at, rate * share)).into()
    }
}

fn usual_kinds(policy: &Policy) -> anyhow::Result<Vec<Kind>> {
    match &policy.identity.class_header {
        Some(header) => CLASS_MIX
            .iter()
            .map(|(class, share)| kind(&format!("{share}% / {header}:{class}")))
            .collect(),
        None => Ok(vec![kind("/")?]),
    }
}

/// They add up to 1.
fn shares(kinds: &[Kind]) -> anyhow::Result<Vec<f64>> {
    const ROUNDING: f64 = 1.0;
    let given: f64 = kinds.iter().filter_map(|kind| kind.share).sum();
    let open = kinds.iter().filter(|kind| kind.share.is_none()).count();
    let is_whole = if open == 0 {
        (given - 100.0).abs() <= ROUNDING
    } else {
        given < 100.0
    };
    ensure!(
        is_whole,
        "the shares of --request add up to {given}%; make it 100%, or leave one out to take the rest"
    );
    let total = if open == 0 { given } else { 100.0 };
    Ok(kinds
        .iter()
        .map(|kind| kind.share.unwrap_or((100.0 - given) / open as f64) / total)
        .collect())
}

/// Gives each simulated caller its own value of the policy's header, unless the request fixes one.
fn caller_header(policy: &Policy, load: &Load) -> Option<String> {
    let header = policy
        .identity
        .callers
        .iter()
        .find_map(|rule| match &rule.source {
            CallerSource::Header(name) => Some(name.clone()),
            _ => None,
        });
    header.filter(|header| {
        !load
            .headers
            .keys()
            .any(|given| given.eq_ignore_ascii_case(header))
    })
}
