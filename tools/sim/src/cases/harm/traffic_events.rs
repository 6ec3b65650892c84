//! Events that clients bring about.

use super::{Draft, Kind};
use crate::scenario::{Cost, Load, Rate, Seconds, SelfCalls, Work};

pub const ALL: &[Kind] = &[
    ("cold start", cold_start),
    ("jump", jump),
    ("gusts", gusts),
    ("creep", creep),
    ("tasks", tasks),
    ("self-calls", self_calls),
    ("long polls", long_polls),
    ("batch", batch),
    ("quitters", quitters),
    ("closed loop", closed_loop),
    ("uploads", uploads),
    ("streams", streams),
    ("bypass", bypass),
];

fn cold_start(draft: &mut Draft) -> String {
    draft.scenario.judged_from = 0.0;
    "cold start".into()
}

/// Gives one steady flow, or all, these shares of its peak rate from these instants on.
fn reshape(draft: &mut Draft, shares: &[(Seconds, f64)], ramp: bool) -> &'static str {
    let reshape = |load: &mut Load| {
        let peak = load
            .rates
            .iter()
            .map(|rate| rate.per_second)
            .fold(0.0, f64::max);
        let rate = |&(at, share): &(Seconds, f64)| Rate {
            ramp,
            ..Rate::from(at, share * peak)
        };
        load.rates = shares.iter().map(rate).collect();
    };
    if draft.rng.u8(..3) == 0 {
        reshape(draft.any_steady_flow());
        "one flow"
    } else {
        draft.steady_flows().iter_mut().for_each(reshape);
        "all flows"
    }
}

fn jump(draft: &mut Draft) -> String {
    let (factor, at) = (draft.between(2.0, 10.0), draft.start());
    let which = reshape(draft, &[(0.0, 1.0 / factor), (at, 1.0)], false);
    format!("{factor:.1}x jump in {which} at {at:.0} s")
}

fn gusts(draft: &mut Draft) -> String {
    let (factor, count) = (draft.between(2.0, 10.0), draft.rng.u32(6..30));
    let length = draft.scenario.seconds / f64::from(count);
    let gust = |index| {
        (
            f64::from(index) * length,
            [1.0 / factor, 1.0][index as usize % 2],
        )
    };
    let which = reshape(draft, &Vec::from_iter((0..count).map(gust)), false);
    format!("{factor:.1}x gusts of {length:.1} s in {which}")
}

fn creep(draft: &mut Draft) -> String {
    let (factor, at) = (draft.between(2.0, 10.0), draft.start());
    let until = at + draft.span() * draft.between(0.3, 0.7);
    let which = reshape(
        draft,
        &[(0.0, 1.0 / factor), (at, 1.0 / factor), (until, 1.0)],
        true,
    );
    format!("{factor:.1}x creep in {which} from {at:.0} s to {until:.0} s")
}

fn tasks(draft: &mut Draft) -> String {
    let calls = draft.rng.u32(2..=6);
    let load = draft.any_steady_flow();
    load.calls = calls;
    load.rates
        .iter_mut()
        .for_each(|rate| rate.per_second /= f64::from(calls));
    format!("{} in tasks of {calls} calls", load.name)
}

fn self_calls(draft: &mut Draft) -> String {
    let (depth, traced) = (draft.rng.u32(1..=3), draft.rng.bool());
    let path = draft.rng.bool().then(|| "/inner/{id}".into());
    let load = draft.any_steady_flow();
    load.traced = traced;
    load.self_calls = SelfCalls {
        depth,
        traced,
        path,
    };
    load.rates
        .iter_mut()
        .for_each(|rate| rate.per_second /= f64::from(depth));
    format!("{} calls itself {depth} deep, traced: {traced}", load.name)
}

/// Adds an endpoint whose rate is between these shares of the steady flows' rate.
pub fn join<'a>(draft: &'a mut Draft, name: &str, low: f64, high: f64) -> &'a mut Load {
    let rate = Rate::from(0.0, draft.rate * draft.between(low, high));
    add(draft, name, rate)
}

fn add<'a>(draft: &'a mut Draft, name: &str, rate: Rate) -> &'a mut Load {
    let load = Load {
        rates: draft.for_a_while(rate),
        ..draft.load(name)
    };
    draft.scenario.loads.push_mut(load)
}

/// How many requests a load brings, and from when.
pub fn size(load: &Load) -> String {
    match load.rates[0] {
        Rate {
            at,
            per_second,
            clients: 0,
            ..
        } => format!("{per_second:.0}/s from {at:.0} s"),
        Rate { at, clients, .. } => format!("{clients} clients from {at:.0} s"),
    }
}

/// Far longer than a steady request, but well within the run.
fn long_time(draft: &mut Draft) -> Seconds {
    let wanted = (draft.mean() * draft.between(10.0, 300.0)).max(draft.between(0.5, 5.0));
    wanted.min(draft.span() / 2.0)
}

fn long_polls(draft: &mut Draft) -> String {
    let poll = long_time(draft);
    let deadline = 2.0 * poll + draft.span();
    let load = join(draft, "poll", 0.02, 0.3);
    (load.poll, load.deadline) = (Some(poll), deadline);
    format!("polls of {poll:.1} s, {}", size(load))
}

fn batch(draft: &mut Draft) -> String {
    let (burst, dearer) = if draft.is_finite {
        (
            draft.in_flight() * draft.between(2.0, 20.0),
            draft.between(0.5, 3.0),
        )
    } else {
        (draft.between(50.0, 1_500.0), draft.between(0.5, 20.0))
    };
    let work = draft.service.work.times(dearer);
    if draft.is_finite {
        draft.extra_wait += burst * dearer / draft.rate;
    }
    let every = draft
        .rng
        .bool()
        .then(|| draft.span() * draft.between(0.15, 0.5));
    let burst = burst.ceil() as u32;
    let load = add(
        draft,
        "batch",
        Rate {
            burst,
            every,
            ..Rate::default()
        },
    );
    load.costs = vec![Cost::work(0.0, work)];
    format!(
        "batch of {burst}, {dearer:.1}x the work, at {:.0} s, every {every:.0?}",
        load.rates[0].at
    )
}

/// Clients that leave before their answer: open-loop, or a few that keep asking.
fn quitters(draft: &mut Draft) -> String {
    let wait = long_time(draft);
    let deadline = wait * draft.between(0.1, 1.0);
    let load = impatient(draft, "export", deadline);
    load.costs = vec![Cost {
        delay: Some(Work::of(wait * 1e3)),
        ..Cost::default()
    }];
    format!(
        "quitters after {deadline:.1} s of {wait:.1} s, {}",
        size(load)
    )
}

fn impatient<'a>(draft: &'a mut Draft, name: &str, deadline: Seconds) -> &'a mut Load {
    let per_second = draft.rate * draft.between(0.05, 1.0);
    let clients = (per_second * deadline).ceil() as u32;
    let rates = [Rate::from(0.0, per_second), Rate::closed_loop(0.0, clients)];
    let rate = rates[draft.rng.usize(..2)];
    let load = add(draft, name, rate);
    (load.deadline, load.cause) = (deadline, true);
    load
}

/// A finite service is not sized for them. They may fill it, but its queue does not grow.
fn closed_loop(draft: &mut Draft) -> String {
    let think = if draft.rng.bool() {
        0.0
    } else {
        draft.mean() * draft.between(0.5, 20.0)
    };
    let times = draft.between(0.2, if draft.is_finite { 5.0 } else { 1.5 });
    let clients = (times * draft.rate * (draft.mean() + think)).ceil() as u32;
    let load = add(draft, "sync", Rate::closed_loop(0.0, clients));
    load.think = think;
    format!("closed loop, thinking {think:.2} s, {}", size(load))
}

fn uploads(draft: &mut Draft) -> String {
    let upload = long_time(draft);
    let (load, ending) = if draft.rng.bool() {
        let deadline = upload * draft.between(0.1, 0.9);
        (impatient(draft, "upload", deadline), "given up")
    } else {
        (join(draft, "upload", 0.02, 0.5), "finished")
    };
    (load.method, load.upload) = ("POST".into(), upload);
    format!("uploads of {upload:.1} s, {ending}, {}", size(load))
}

fn streams(draft: &mut Draft) -> String {
    let (seconds, is_idle) = (long_time(draft), draft.rng.bool());
    let load = join(draft, "stream", 0.02, 0.5);
    if is_idle {
        load.stream = seconds;
    } else {
        load.headers_first = true;
        load.costs = vec![Cost {
            delay: Some(Work::of(seconds * 1e3)),
            ..Cost::default()
        }];
    }
    format!("streams of {seconds:.1} s, idle: {is_idle}, {}", size(load))
}

fn bypass(draft: &mut Draft) -> String {
    let load = join(draft, "direct", 0.2, 1.5);
    (load.bypass, load.cause) = (true, true);
    format!("past the proxy, {}", size(load))
}
