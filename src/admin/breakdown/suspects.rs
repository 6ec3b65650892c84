//! Names the host, endpoint or caller that stands out from the others of its kind.
//!
//! What slows all of them alike, as an overload does, names none.

use super::table::{GroupId, GroupRow, Sums, ratio};
use crate::admin::api::Suspect;

/// How many times slower counts as far slower, if it is also this many seconds more.
const FAR: f32 = 3.0;
const LEAST_EXCESS: f32 = 0.02;
/// A host is judged on at least this many requests.
const LEAST_ENDED: f32 = 3.0;
/// A group with less of the slot time is not what is wrong with the pool.
const LEAST_SHARE: f32 = 0.25;
/// Seconds after which an endpoint that answers nothing is stuck.
const STUCK_AFTER: f32 = 2.0;
/// Requests are dear if their share of the slot time is this many times their share of the requests.
const DEAR: f32 = 2.0;
/// A dear caller is blamed in an endpoint's place if it holds this much more of the slot time.
const EXPLAINS_MORE: f32 = 0.1;
const MOST_OF_A_KIND: usize = 3;

type Rows<'a> = &'a [&'a GroupRow];

/// The likeliest cause comes first. Some caller and endpoint is always the heaviest, so that is
/// pointed out only while the pool is not calm.
pub fn find(
    total: &Sums,
    [endpoints, callers, hosts]: [Rows; 3],
    is_calm: bool,
) -> Vec<(GroupId, Suspect)> {
    let share = |row: &GroupRow| ratio(row.sums.slot_time, total.slot_time);
    let mut slowed = judge(endpoints, |row, others| slowed_endpoint(row, others, total));
    // A caller whose requests are dear makes each endpoint that it calls look slow.
    let dear = judge(callers, |row, _| heavy(row, total, DEAR));
    let is_callers_doing = |row: &GroupRow| {
        dear.iter()
            .any(|(caller, _)| share(caller) > share(row) + EXPLAINS_MORE)
    };
    let blames_caller = slowed.iter().any(|(row, _)| is_callers_doing(row));
    slowed.retain(|(row, _)| !is_callers_doing(row));

    let mut lists = vec![("host", judge(hosts, sick_host)), ("endpoint", slowed)];
    if blames_caller || !is_calm {
        lists.push(("caller", judge(callers, |row, _| heavy(row, total, 0.0))));
    }
    if !is_calm {
        lists.push((
            "endpoint",
            judge(endpoints, |row, _| heavy(row, total, DEAR)),
        ));
    }
    let mut found: Vec<(GroupId, Suspect)> = Vec::new();
    for (kind, list) in lists {
        for (row, detail) in list {
            if found.iter().all(|(known, _)| *known != row.id) {
                let (kind, name) = (kind.to_owned(), row.id.name());
                found.push((row.id, Suspect { kind, name, detail }));
            }
        }
    }
    found
}

/// The first rows of which `verdict`, given the other rows, has something to say.
fn judge<'a>(
    rows: Rows<'a>,
    verdict: impl Fn(&GroupRow, Rows) -> Option<String>,
) -> Vec<(&'a GroupRow, String)> {
    let judged = rows.iter().filter_map(|&row| {
        let others = Vec::from_iter(rows.iter().copied().filter(|it| it.id != row.id));
        Some((row, verdict(row, &others)?))
    });
    judged.take(MOST_OF_A_KIND).collect()
}

fn sick_host(row: &GroupRow, others: Rows) -> Option<String> {
    if row.sums.ended < LEAST_ENDED {
        return None;
    }
    let failures = |row: &GroupRow| ratio(row.sums.failed, row.sums.ended);
    // A host that fails at once must not make the healthy ones look slow.
    let working = others.iter().filter(|it| failures(it) < 0.5);
    let usual = median(working.filter_map(|it| it.sums.latency()))?;
    let latency = row.sums.latency().unwrap_or_default();
    if is_far_over(latency, usual) {
        return Some(format!(
            "takes {}, and the other hosts take {}",
            span(latency),
            span(usual)
        ));
    }
    let usual = median(others.iter().map(|it| failures(it)))?;
    (failures(row) >= 0.5 && failures(row) >= FAR * usual).then(|| {
        format!(
            "fails {} of its requests, and the other hosts {}",
            percent(failures(row)),
            percent(usual)
        )
    })
}

fn slowed_endpoint(row: &GroupRow, others: Rows, total: &Sums) -> Option<String> {
    let share = ratio(row.sums.slot_time, total.slot_time);
    let latency = row.sums.latency().filter(|_| share >= LEAST_SHARE)?;
    let holds = format!("holds {} of the slot time", percent(share));
    let Some(calm) = row.calm_latency() else {
        let usual = median(others.iter().filter_map(|it| it.sums.latency()))?;
        let answered = row.sums.ended - row.sums.failed;
        let is_stuck = answered < 0.1 * row.sums.arrived && latency >= STUCK_AFTER;
        return (is_stuck && is_far_over(latency, usual)).then(|| {
            format!(
                "{holds}, and has left requests unanswered for {}",
                span(latency)
            )
        });
    };
    let slowdowns = others
        .iter()
        .filter_map(|it| Some(it.sums.latency()? / it.calm_latency()?));
    is_far_over(latency, calm * median(slowdowns)?.max(1.0)).then(|| {
        format!(
            "{holds}: it takes {}, and took {} in the calm",
            span(latency),
            span(calm)
        )
    })
}

/// Most of the slot time that is asked for, and at least `dearness` times its share of the requests that got a slot.
fn heavy(row: &GroupRow, total: &Sums, dearness: f32) -> Option<String> {
    let share = ratio(row.sums.slot_time, total.slot_time);
    let requests = ratio(row.sums.arrived, total.arrived);
    let admitted = ratio(row.sums.arrived - row.sums.shed, total.arrived - total.shed);
    let is_alone = requests > 0.99;
    // A fair queue sheds the heaviest first, which hides how much it asks for.
    let asked = |slot_time: f32, arrived: f32, shed: f32| {
        slot_time / (1.0 - ratio(shed, arrived)).max(0.01)
    };
    let own = &row.sums;
    let rest = asked(
        total.slot_time - own.slot_time,
        total.arrived - own.arrived,
        total.shed - own.shed,
    );
    let asks_most = asked(own.slot_time, own.arrived, own.shed) >= 2.0 * rest;
    let is_heavy = asks_most && share >= LEAST_SHARE && share >= dearness * admitted;
    (is_heavy && !is_alone).then(|| {
        format!(
            "holds {} of the slot time, with {} of the requests",
            percent(share),
            percent(requests)
        )
    })
}

fn is_far_over(latency: f32, usual: f32) -> bool {
    latency >= FAR * usual && latency - usual >= LEAST_EXCESS
}

/// Of an even number, the lower of the middle two.
fn median(values: impl Iterator<Item = f32>) -> Option<f32> {
    let mut values = Vec::from_iter(values);
    values.sort_unstable_by(f32::total_cmp);
    values.get(values.len().checked_sub(1)? / 2).copied()
}

fn percent(share: f32) -> String {
    format!("{:.0}%", share * 100.0)
}

fn span(seconds: f32) -> String {
    match seconds {
        1.0.. => format!("{seconds:.1} s"),
        0.01.. => format!("{:.0} ms", seconds * 1000.0),
        _ => format!("{:.1} ms", seconds * 1000.0),
    }
}
