//! Parts of a policy, each as a phrase.

use std::time::Duration;

use spillway::policy::{
    Feature, Kill, Limit, Mode, Per, Policy, Pool, Quota, RateAlgorithm, RateLimit, Reserve, Scope,
    Trigger,
};
use spillway::time::Micros;

fn span(micros: Micros) -> String {
    humantime::format_duration(Duration::from_micros(micros)).to_string()
}

pub fn mode(mode: Mode) -> &'static str {
    match mode {
        Mode::Enforce => "",
        Mode::Observe => " (only observed)",
    }
}

pub fn rate_limit(rule: &RateLimit, quota: &Quota) -> String {
    let Quota {
        limit,
        period,
        burst,
        cost,
    } = *quota;
    let algorithm = match rule.algorithm {
        RateAlgorithm::TokenBucket => format!("token_bucket, burst {burst}"),
        RateAlgorithm::LeakyBucket => format!("leaky_bucket, {burst} may wait"),
        RateAlgorithm::FixedWindow => "fixed_window".to_owned(),
        RateAlgorithm::SlidingWindowLog => "sliding_window_log".to_owned(),
        RateAlgorithm::SlidingWindowCounter => "sliding_window_counter".to_owned(),
    };
    let parts: Vec<_> = rule.per.iter().map(per).collect();
    let key = if parts.is_empty() {
        "shared by all".to_owned()
    } else {
        format!("per {}", parts.join(" and "))
    };
    let scope = if rule.scope == Scope::Fleet {
        ", then the fleet's quota"
    } else {
        ""
    };
    format!(
        "{limit} in {} {key}, {algorithm}, cost {cost}{scope}",
        span(period)
    )
}

fn per(per: &Per) -> &str {
    match per {
        Per::Caller => "caller",
        Per::Path => "path",
        Per::Address => "address",
        Per::Host => "host",
        Per::Header(name) => name,
    }
}

pub fn slots(pool: &Pool) -> String {
    let limit = match pool.limit {
        Limit::Auto { min, max } => format!("auto limit from {min} to {max}"),
        Limit::Aimd {
            min,
            max,
            latency_target,
        } => {
            format!(
                "aimd limit from {min} to {max}, aiming at {}",
                span(latency_target)
            )
        }
        Limit::Fixed(limit) => format!("fixed limit of {limit}"),
        Limit::None => "no limit".to_owned(),
    };
    let reserve = match pool.reserve {
        Reserve::Slots(0) => String::new(),
        Reserve::Slots(slots) => format!(", {slots} reserved for critical"),
        Reserve::Share(share) => format!(", {:.0}% reserved for critical", share * 100.0),
    };
    let per_caller = pool
        .per_caller
        .map(|slots| format!(", {slots} per caller"))
        .unwrap_or_default();
    format!("{limit}{reserve}{per_caller}")
}

pub fn queue(pool: &Pool) -> String {
    if pool.queue.size == Some(0) || pool.limit == Limit::None {
        return "none".to_owned();
    }
    let automatic = || "automatic".to_owned();
    let size = pool
        .queue
        .size
        .map_or_else(automatic, |size| size.to_string());
    format!(
        "size {size}, timeout {}",
        pool.queue.timeout.map_or_else(automatic, span)
    )
}

pub fn brownout(pool: &Pool, policy: &Policy) -> String {
    match pool.brownout.as_ref().map(|brownout| &brownout.when) {
        None => "off".to_owned(),
        Some(None) => "when the pool is overloaded".to_owned(),
        Some(Some(when)) => trigger(when, policy),
    }
}

pub fn feature(feature: &Feature, kill: Kill, policy: &Policy) -> String {
    let kill = match kill {
        Kill::Hard => "hard kill",
        Kill::Soft => "soft kill",
    };
    match &feature.when {
        _ if feature.disabled => format!("{kill}, now, since it is disabled"),
        Some(when) => format!("{kill} {}", trigger(when, policy)),
        None => format!("{kill} by an operator"),
    }
}

pub fn trigger(trigger: &Trigger, policy: &Policy) -> String {
    let level = |value: f64| {
        if trigger.signal.is_time() {
            span(value as Micros)
        } else {
            value.to_string()
        }
    };
    let (reaches, leaves) = if trigger.enter > trigger.exit {
        (">=", "<=")
    } else {
        ("<=", ">=")
    };
    format!(
        "when {}{} {reaches} {}, until {leaves} {} for {}",
        trigger.signal.name(&policy.signals),
        trigger
            .pool
            .as_ref()
            .map(|pool| format!(" of {pool}"))
            .unwrap_or_default(),
        level(trigger.enter),
        level(trigger.exit),
        span(trigger.hold),
    )
}
