//! Parts of a policy, each as a phrase.

use std::time::Duration;

use spillway::policy::{
    Class, CostSource, Feature, Kill, Limit, Mode, Per, Policy, Pool, Quota, RateAlgorithm,
    RateLimit, Reserve, Scope, Tier, Trigger,
};
use spillway::rate::CostReading;
use spillway::request::Request;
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

pub fn rate_limit(rule: &RateLimit, tier: &Tier, request: &Request) -> String {
    let Quota {
        limit,
        period,
        burst,
        ..
    } = tier.quota;
    let cost = cost(tier, request);
    let algorithm = match rule.algorithm {
        RateAlgorithm::TokenBucket => format!("token_bucket, burst {burst}"),
        RateAlgorithm::LeakyBucket => format!("leaky_bucket, {burst} may wait"),
        RateAlgorithm::FixedWindow => "fixed_window".to_owned(),
        RateAlgorithm::SlidingWindowLog => "sliding_window_log".to_owned(),
        RateAlgorithm::SlidingWindowCounter => "sliding_window_counter".to_owned(),
    };
    let parts: Vec<_> = rule.per.iter().map(|part| per(part, request)).collect();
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

fn per(per: &Per, request: &Request) -> String {
    match per {
        Per::Caller => "caller".to_owned(),
        Per::Path => "path".to_owned(),
        Per::Address => "address".to_owned(),
        Per::Host => "host".to_owned(),
        Per::Header(name) => name.clone(),
        Per::Query(name) if request.query().sole_value(name).is_some() => format!("?{name}"),
        Per::Query(name) => format!("?{name} (absent or ambiguous, so a shared bucket)"),
    }
}

fn cost(tier: &Tier, request: &Request) -> String {
    let (Quota { cost, .. }, reading) = tier.quota_for(request);
    match (tier.reported_cost.as_ref().map(|it| &it.source), reading) {
        (None, _) => cost.to_string(),
        (Some(CostSource::RequestHeader(name)), CostReading::Reported(_)) => {
            format!("{cost} from {name}")
        }
        (Some(CostSource::RequestHeader(name)), _) => {
            format!("{cost}, the estimate, for lack of a valid {name}")
        }
        (Some(CostSource::ResponseHeader(name)), _) => {
            format!("{cost} until the response's {name} is known")
        }
        (Some(CostSource::Metadata(name)), _) => {
            format!("{cost} until the metadata's {name} is known")
        }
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

pub fn queue(pool: &Pool, class: Class) -> String {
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
        pool.queue.timeouts[class as usize].map_or_else(automatic, span)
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
