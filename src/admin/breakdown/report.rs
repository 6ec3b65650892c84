//! A pool's table as `/status` shows it.

use super::suspects;
use super::table::{self, GroupKind, GroupRow, Totals, ratio};
use crate::Context;
use crate::admin::api::{Group, PoolBreakdown};
use crate::degrade::PoolView;
use crate::store::Namespace;

const ROWS_SHOWN: usize = 5;
/// A group that has faded below both of these is no longer shown.
const LEAST_REQUESTS: f32 = 0.2;
const LEAST_SLOTS: f32 = 0.05;

pub fn report(cx: &Context, namespace: &Namespace, pool: &PoolView) -> PoolBreakdown {
    let table = table::read(cx, namespace, pool);
    let totals = &table.head;
    let of_kind = |kind| {
        let is_active = |row: &&GroupRow| {
            row.sums.arrived >= LEAST_REQUESTS || row.sums.slot_time / totals.span() >= LEAST_SLOTS
        };
        Vec::from_iter(
            table
                .rows
                .iter()
                .filter(|row| row.id.is(kind))
                .filter(is_active),
        )
    };
    let [endpoints, callers, hosts] =
        [GroupKind::Endpoint, GroupKind::Caller, GroupKind::Host].map(of_kind);
    let suspects = suspects::find(&totals.sums, [&endpoints, &callers, &hosts], pool.is_calm());
    // A host is charged only at a request's end, so its share is of what all hosts were charged.
    let of_hosts = hosts.iter().map(|row| row.sums.slot_time).sum();
    let shown = |rows: Vec<&GroupRow>, slot_time: f32| {
        let is_suspect = |row: &GroupRow| suspects.iter().any(|(id, _)| *id == row.id);
        let rows = rows.into_iter().enumerate();
        let rows = rows.filter(|(place, row)| *place < ROWS_SHOWN || is_suspect(row));
        let mut groups = Vec::from_iter(rows.map(|(_, row)| group(row, totals, slot_time)));
        groups.sort_by(|one, other| other.slots.total_cmp(&one.slots));
        groups
    };
    PoolBreakdown {
        endpoints: shown(endpoints, totals.sums.slot_time),
        callers: shown(callers, totals.sums.slot_time),
        hosts: shown(hosts, of_hosts),
        suspects: suspects.into_iter().map(|(_, suspect)| suspect).collect(),
    }
}

fn group(row: &GroupRow, totals: &Totals, slot_time: f32) -> Group {
    let sums = &row.sums;
    let millis = |seconds: f32| rounded(seconds * 1000.0);
    Group {
        name: row.id.name(),
        slots: rounded(sums.slot_time / totals.span()),
        share: rounded(ratio(sums.slot_time, slot_time)),
        rate: rounded(sums.arrived / totals.span()),
        latency_ms: sums.latency().map(millis),
        calm_latency_ms: row.calm_latency().map(millis),
        shed_ratio: rounded(ratio(sums.shed, sums.arrived)),
        error_ratio: rounded(ratio(sums.failed, sums.ended)),
    }
}

fn rounded(value: f32) -> f64 {
    (f64::from(value) * 1000.0).round() / 1000.0
}
