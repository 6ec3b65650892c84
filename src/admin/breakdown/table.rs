//! A pool's shared table of its heaviest endpoints, callers and hosts.

use bytemuck::{Pod, Zeroable};
use hashbrown::HashMap;

use crate::Context;
use crate::degrade::PoolView;
use crate::store::{self, Namespace, Table};
use crate::time::{Micros, SECOND, as_seconds};

/// What happened this many seconds ago counts 1/e as much as what happens now.
const MEMORY: f32 = 5.0;
const ROWS_OF_A_KIND: usize = 32;
const NAME_BYTES: usize = 119;

/// Seconds in which a calm latency follows a small change, and in which it may double after a
/// large one. A pool stays open while one endpoint or host is in trouble, which must not soon
/// pass for its calm.
const CALM_FOLLOWS_IN: f32 = 30.0;
const CALM_DOUBLES_IN: f32 = 600.0;
/// A calm latency is known once it rests on this many requests.
const CALM_REQUESTS: f32 = 5.0;
/// With a higher share of failures, a latency is no calm one.
const CALM_FAILURES: f32 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupKind {
    Endpoint = 1,
    Caller,
    Host,
}

/// A kind, and a name that is cut short or padded with zeroes.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct GroupId {
    kind: u8,
    name: [u8; NAME_BYTES],
}

impl GroupId {
    pub fn new(kind: GroupKind, text: &[u8]) -> Self {
        let mut name = [0; NAME_BYTES];
        name.iter_mut().zip(text).for_each(|(to, from)| *to = *from);
        Self {
            kind: kind as u8,
            name,
        }
    }

    pub fn is(&self, kind: GroupKind) -> bool {
        self.kind == kind as u8
    }

    pub fn name(&self) -> String {
        String::from_utf8_lossy(&self.name)
            .trim_end_matches('\0')
            .to_owned()
    }
}

/// Counts of requests, and times in seconds.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Sums {
    /// Those that took a slot or were shed.
    pub arrived: f32,
    pub shed: f32,
    pub ended: f32,
    pub failed: f32,
    pub slot_time: f32,
    /// The longest that one request has held its slot.
    pub longest: f32,
}

impl Sums {
    fn add(&mut self, other: Self) {
        self.arrived += other.arrived;
        self.shed += other.shed;
        self.ended += other.ended;
        self.failed += other.failed;
        self.slot_time += other.slot_time;
        self.longest = self.longest.max(other.longest);
    }

    fn fade(&mut self, factor: f32) {
        for sum in [
            &mut self.arrived,
            &mut self.shed,
            &mut self.ended,
            &mut self.failed,
            &mut self.slot_time,
        ] {
            *sum *= factor;
        }
    }

    /// The mean time in a slot, by Little's law, so that it rises while requests are still stuck.
    pub fn latency(&self) -> Option<f32> {
        (self.slot_time > 0.0).then(|| (self.slot_time / self.ended).min(self.longest))
    }

    /// Its share of the pool's slot time, and half of its share of the requests that were lost.
    pub fn weight_in(&self, total: &Self) -> f32 {
        let lost = ratio(
            self.shed + self.failed,
            (total.shed + total.failed).max(1.0),
        );
        ratio(self.slot_time, total.slot_time) + lost / 2.0
    }
}

/// From 0 to 1, whatever a damaged record holds.
pub fn ratio(part: f32, whole: f32) -> f32 {
    if part > 0.0 {
        (part / whole).min(1.0)
    } else {
        0.0
    }
}

/// What one worker has yet to add to one pool's table.
#[derive(Default)]
pub struct Additions(HashMap<GroupId, Sums>);

impl Additions {
    pub fn add(&mut self, group: &GroupId, sums: Sums) {
        self.0.entry(*group).or_default().add(sums);
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Totals {
    started_at: Micros,
    updated_at: Micros,
    /// Of all requests, also those whose groups have no row.
    pub sums: Sums,
}

impl Totals {
    /// The seconds that the faded sums stand for.
    pub fn span(&self) -> f32 {
        let age = as_seconds(self.updated_at.saturating_sub(self.started_at)) as f32;
        MEMORY * (1.0 - (-(age + 0.5) / MEMORY).exp())
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct GroupRow {
    pub id: GroupId,
    pub sums: Sums,
    /// When `sums.longest` was set, and when the calm latency was.
    longest_at: Micros,
    calm_at: Micros,
    calm: f32,
    calm_requests: f32,
}

impl GroupRow {
    pub fn calm_latency(&self) -> Option<f32> {
        (self.calm_requests >= CALM_REQUESTS).then_some(self.calm)
    }

    fn add(&mut self, sums: Sums, is_calm: bool, now: Micros) {
        let is_old = now.saturating_sub(self.longest_at) > 2 * MEMORY as u64 * SECOND;
        if sums.longest >= self.sums.longest || (is_old && sums.longest > 0.0) {
            (self.sums.longest, self.longest_at) = (sums.longest, now);
        }
        self.sums.add(sums);
        if is_calm
            && sums.ended > 0.0
            && ratio(self.sums.failed, self.sums.ended) < CALM_FAILURES
            && let Some(latency) = self.sums.latency()
        {
            self.learn_calm(latency, now);
            self.calm_requests += sums.ended;
        }
    }

    fn learn_calm(&mut self, latency: f32, now: Micros) {
        let elapsed = now.saturating_sub(std::mem::replace(&mut self.calm_at, now));
        let elapsed = (as_seconds(elapsed) as f32).min(MEMORY);
        self.calm = match self.calm_latency() {
            None => latency,
            Some(calm) if latency > 2.0 * calm => calm * (elapsed / CALM_DOUBLES_IN).exp2(),
            Some(calm) => calm + (latency - calm) * elapsed / CALM_FOLLOWS_IN,
        };
    }
}

pub type BreakdownTable = Table<Totals, GroupRow>;

pub fn read(cx: &Context, namespace: &Namespace, pool: &PoolView) -> BreakdownTable {
    let mut table = BreakdownTable::read(cx.store, &key(namespace, pool));
    fade(&mut table, cx.now);
    table
}

pub fn update(cx: &Context, namespace: &Namespace, pool: &PoolView, additions: &Additions) {
    let is_calm = pool.is_calm();
    // Losing every race costs half a second of one worker's sample.
    let _ = BreakdownTable::update(cx.store, &key(namespace, pool), |table| {
        fade(table, cx.now);
        let known = table.rows.len();
        for (id, sums) in &additions.0 {
            if id.is(GroupKind::Endpoint) {
                table.head.sums.add(*sums);
            }
            let place = table.rows.iter().take(known).position(|row| row.id == *id);
            if place.is_none() {
                table.rows.push(GroupRow {
                    id: *id,
                    ..GroupRow::zeroed()
                });
            }
            let place = place.unwrap_or(table.rows.len() - 1);
            if let Some(row) = table.rows.get_mut(place) {
                row.add(*sums, is_calm, cx.now);
            }
        }
        keep_heaviest(table);
    });
}

/// Envoy cannot delete the key.
pub fn clear(cx: &Context, namespace: &Namespace, pool: &PoolView) {
    let _ = store::update(cx.store, &key(namespace, pool), |_| (Some(Vec::new()), ()));
}

fn key(namespace: &Namespace, pool: &PoolView) -> String {
    namespace.key("breakdown.1", pool.name)
}

fn fade(table: &mut BreakdownTable, now: Micros) {
    let head = &mut table.head;
    if head.started_at == 0 {
        (head.started_at, head.updated_at) = (now, now);
    }
    let factor = (-as_seconds(now.saturating_sub(head.updated_at)) as f32 / MEMORY).exp();
    head.updated_at = head.updated_at.max(now);
    head.sums.fade(factor);
    table.rows.iter_mut().for_each(|row| row.sums.fade(factor));
}

/// Leaves the rows in that order. An idle one stays, with its calm latency, while there is room.
fn keep_heaviest(table: &mut BreakdownTable) {
    let total = table.head.sums;
    // The bits of a positive float sort as it does.
    table
        .rows
        .sort_by_cached_key(|row| !row.sums.weight_in(&total).to_bits());
    let mut kept = [0; 4];
    table.rows.retain(|row| {
        kept.get_mut(usize::from(row.id.kind)).is_some_and(|kept| {
            *kept += 1;
            *kept <= ROWS_OF_A_KIND
        })
    });
}
