//! Events in the service and the proxies.

use super::traffic_events::{join, size};
use super::{Draft, Kind};
use crate::scenario::{Backend, Change, Cost, Load, Pause, Seconds, Work};

pub const ALL: &[Kind] = &[
    ("cache", cache),
    ("dearer endpoint", dearer_endpoint),
    ("slow dependency", slow_dependency),
    ("hung share", hung_share),
    ("full backend", full_backend),
    ("quick 4xx", quick_4xx),
    ("own 429", own_429),
    ("slowdown", slowdown),
    ("pause", pause),
    ("slow replica", slow_replica),
    ("hung replica", hung_replica),
    ("clock skew", clock_skew),
];

/// Changes what a load costs from `at` on, on top of its other changes.
fn change_cost(load: &mut Load, at: Seconds, change: impl Fn(&mut Cost)) {
    let index = load.costs.partition_point(|cost| cost.at <= at);
    load.costs.insert(
        index,
        Cost {
            at,
            ..load.cost_at(at)
        },
    );
    load.costs[index..].iter_mut().for_each(change);
}

fn cache(draft: &mut Draft) -> String {
    let (warm, cold) = (
        1.0 - draft.between(0.01, 0.1),
        1.0 - draft.between(0.3, 0.9),
    );
    let (dearer, at) = (draft.between(10.0, 150.0), draft.start());
    let load = draft.any_steady_flow();
    let mean = load.costs[0].work.unwrap_or_default().mean();
    // The flow's listed work is halfway, in ratio, between the warm and the cold cache's.
    let [before, after] = [warm, cold].map(|hit_rate| Work::cached(hit_rate, 1.0, dearer));
    let scale = mean / (before.mean() * after.mean()).sqrt();
    load.costs = vec![
        Cost::work(0.0, before.times(scale)),
        Cost::work(at, after.times(scale)),
    ];
    format!(
        "{}'s hit rate from {warm:.2} to {cold:.2} at {at:.0} s, misses {dearer:.0}x",
        load.name
    )
}

fn dearer_endpoint(draft: &mut Draft) -> String {
    let (factor, at) = (draft.between(2.0, 15.0), draft.start());
    let load = draft.any_steady_flow();
    change_cost(load, at, |cost| {
        cost.work = cost.work.map(|work| work.times(factor))
    });
    format!("{} {factor:.1}x dearer at {at:.0} s", load.name)
}

fn slow_dependency(draft: &mut Draft) -> String {
    let wait = (draft.mean() * draft.between(3.0, 100.0)).min(draft.span() / 8.0);
    let at = draft.start();
    let load = draft.any_steady_flow();
    change_cost(load, at, |cost| cost.delay = Some(Work::of(wait * 1e3)));
    format!("{} waits {wait:.2} s from {at:.0} s", load.name)
}

/// Some of one flow's requests hang, or all of those of an endpoint that is there for that.
fn hung_share(draft: &mut Draft) -> String {
    let (at, timeout) = (draft.start(), draft.between(0.6, 1.5));
    let (share, load) = if draft.rng.bool() {
        (draft.between(0.02, 0.6), draft.any_steady_flow())
    } else {
        let load = join(draft, "report", 0.05, 1.0);
        (load.rates[0].at, load.cause) = (0.0, true);
        (1.0, load)
    };
    load.route_timeout = Some(timeout);
    change_cost(load, at, |cost| cost.hung = share);
    format!("{share:.2} of {} hang from {at:.0} s", load.name)
}

/// An endpoint that has been there all along overloads a backend that no other uses.
fn full_backend(draft: &mut Draft) -> String {
    let (workers, excess) = (draft.between(1.0, 16.0).round(), draft.between(1.5, 5.0));
    let (calm, at) = (draft.between(0.3, 0.7), draft.start());
    draft.service.backends.push(Backend {
        workers: workers as u32,
    });
    let load = join(draft, "ledger", 0.05, 0.7);
    let full_ms = 1e3 * workers / load.rates[0].per_second;
    (load.rates[0].at, load.backend, load.cause) = (0.0, Some(0), true);
    load.costs = vec![
        Cost::work(0.0, Work::of(calm * full_ms)),
        Cost::work(at, Work::of(excess * full_ms)),
    ];
    format!(
        "a backend of {workers} at {excess:.1}x from {at:.0} s, {}",
        size(load)
    )
}

fn quick_4xx(draft: &mut Draft) -> String {
    rejections(draft, 404)
}

fn own_429(draft: &mut Draft) -> String {
    rejections(draft, 429)
}

/// Callers whose requests the service rejects, on an endpoint of their own or on a steady one.
fn rejections(draft: &mut Draft, rejection_status: u16) -> String {
    let rejected = draft.between(0.5, 1.5).min(1.0);
    let path = draft
        .rng
        .bool()
        .then(|| draft.any_steady_flow().path.clone());
    let load = join(draft, &format!("rejected-{rejection_status}"), 0.1, 2.0);
    load.path = path.unwrap_or(load.path.clone());
    load.costs = vec![Cost {
        rejected,
        rejection_status,
        ..Cost::default()
    }];
    load.cause = true;
    format!(
        "{rejection_status} for {rejected:.2} of {} on {}",
        size(load),
        load.path
    )
}

fn slowdown(draft: &mut Draft) -> String {
    let (factor, at) = (draft.between(2.0, 10.0), draft.start());
    draft.service.changes.push(Change::slowdown(at, factor));
    format!("{factor:.1}x slower at {at:.0} s")
}

fn pause(draft: &mut Draft) -> String {
    let (seconds, at) = (draft.between(0.1, 4.0), draft.start());
    let every = draft.rng.bool().then(|| seconds * draft.between(3.0, 20.0));
    draft.service.pauses.push(Pause { at, seconds, every });
    draft.extra_wait += seconds * draft.between(1.2, 3.0);
    format!("pause of {seconds:.1} s at {at:.0} s, every {every:.1?}")
}

fn slow_replica(draft: &mut Draft) -> String {
    format!("slow {}", sicken(draft, false))
}

fn hung_replica(draft: &mut Draft) -> String {
    format!("hung {}", sicken(draft, true))
}

fn sicken(draft: &mut Draft, hung: bool) -> String {
    let (replicas, at) = (draft.rng.usize(2..=8), draft.start());
    let change = Change {
        at,
        replica: Some(0),
        hung,
        ..Change::default()
    };
    draft.service.replicas = replicas;
    draft.sick_replica = Some((change, draft.between(1.5, 5.0)));
    format!("replica of {replicas} at {at:.0} s")
}

fn clock_skew(draft: &mut Draft) -> String {
    let skew = draft.between(0.1, 30.0);
    (draft.scenario.clock_skew, draft.scenario.proxies) = (skew, 2);
    format!("clocks up to {skew:.1} s apart")
}
