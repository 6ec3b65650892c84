//! Who is alive. Envoy gives a VM no identity and reports no death, so workers sign in here.

#[cfg(test)]
mod tests;

use bytemuck::{Pod, Zeroable};

use crate::store::{Contended, Namespace, Secret, Table};
use crate::time::{MILLISECOND, MINUTE, Micros, SECOND};
use crate::{Context, Effect, Topic};

/// A worker that has been silent for this long is dead, and what it held goes to the others.
pub const SILENCE_LIMIT: Micros = 5 * SECOND;
pub const BEAT_INTERVAL: Micros = 500 * MILLISECOND;
/// A policy is in use if its last request was within this span of the proxy's last request.
const IN_USE_SPAN: Micros = 2 * SECOND;

/// Whether a worker last heard at `beat` still counts. To one that stalled after reading its
/// clock, the living seem to be in the future. Only a damaged record is further ahead than that.
pub fn is_alive(beat: Micros, now: Micros) -> bool {
    now.saturating_sub(beat) < SILENCE_LIMIT && beat.saturating_sub(now) < MINUTE
}

/// A worker, as the others address it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Member {
    /// Never reused.
    pub id: u32,
    /// Names its wake queue. Mailboxes are reused, because queues cannot be deleted.
    pub mailbox: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Head {
    secret: [u64; 2],
    last_id: u64,
    /// The policy in charge as of the last beat, and how often that has changed.
    in_charge: u64,
    handovers: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Row {
    member: Member,
    policy: u64,
    configured_at: Micros,
    beat: Micros,
    last_request: Micros,
}

type Record = Table<Head, Row>;

/// One worker's entry, and its last snapshot of the others.
pub struct Membership {
    key: String,
    me: Row,
    seen: Record,
    leader: Row,
}

impl Membership {
    pub fn join(
        cx: &mut Context,
        namespace: &Namespace,
        policy: u64,
        configured_at: Micros,
    ) -> Result<Self, Contended> {
        let me = Row {
            policy,
            configured_at,
            last_request: configured_at,
            ..Row::zeroed()
        };
        let mut membership = Self {
            key: namespace.key("roster.1", ""),
            me,
            seen: Table {
                head: Head::zeroed(),
                rows: Vec::new(),
            },
            leader: me,
        };
        membership.beat(cx).map(|()| membership)
    }

    pub fn me(&self) -> Member {
        self.me.member
    }

    pub fn secret(&self) -> Secret {
        Secret(self.seen.head.secret)
    }

    /// Whether this worker runs the newest policy in use. After a reload the old one lives on
    /// until its listener has drained, and must not undo the new one's decisions.
    pub fn is_in_charge(&self) -> bool {
        self.leader.policy == self.me.policy
    }

    /// 0 if not in charge. Otherwise it is higher than that of any policy that was in charge
    /// before, whose workers may not have heard yet.
    pub fn epoch(&self) -> u64 {
        if self.is_in_charge() {
            self.seen.head.handovers
        } else {
            0
        }
    }

    /// Whether this is the one worker that does what a proxy does once, such as polling.
    pub fn is_leader(&self) -> bool {
        self.leader.member == self.me.member
    }

    /// False for a worker that joined after the last beat.
    pub fn knows_dead(&self, id: u32) -> bool {
        u64::from(id) <= self.seen.head.last_id
            && self.seen.rows.iter().all(|row| row.member.id != id)
    }

    /// Call at each request: the first one after a quiet spell may put this policy in charge.
    pub fn note_request(&mut self, cx: &mut Context) {
        let was_quiet = self.quiet_for(cx.now) > BEAT_INTERVAL;
        self.me.last_request = cx.now;
        if was_quiet && !self.is_in_charge() {
            self.refresh(cx);
        }
    }

    pub fn quiet_for(&self, now: Micros) -> Micros {
        now.saturating_sub(self.me.last_request)
    }

    pub fn is_beat_due(&self, now: Micros) -> bool {
        // A timer that fires a little early must not skip a beat.
        now.saturating_sub(self.me.beat) >= BEAT_INTERVAL * 9 / 10
    }

    pub fn refresh(&mut self, cx: &mut Context) {
        // A lost beat stays due, so the next tick makes up for it.
        let _ = self.beat(cx);
    }

    pub fn wake_others(&self, cx: &mut Context) {
        // Read afresh, for those that have joined since the last beat.
        let record = Record::read(cx.store, &self.key);
        let others = record
            .rows
            .iter()
            .filter(|row| row.member.id != self.me.member.id);
        let wakes = others.map(|row| Effect::Wake {
            mailbox: row.member.mailbox,
            topic: Topic::Switches,
        });
        cx.effects.extend(wakes);
    }

    pub fn wake_self(&self, cx: &mut Context) {
        let (mailbox, topic) = (self.me.member.mailbox, Topic::Switches);
        cx.effects.push(Effect::Wake { mailbox, topic });
    }

    pub fn leave(&mut self, cx: &mut Context) {
        let id = self.me.member.id;
        let left = Record::update(cx.store, &self.key, |record| {
            record.rows.retain(|row| row.member.id != id);
        });
        if let Ok((record, ())) = left {
            self.seen = record;
            self.wake_others(cx);
        }
    }

    fn beat(&mut self, cx: &mut Context) -> Result<(), Contended> {
        let (now, secret) = (cx.now, [cx.rng.u64(1..), cx.rng.u64(..)]);
        let (record, (me, changed_hands)) = Record::update(cx.store, &self.key, |record| {
            if record.head.secret == [0, 0] {
                record.head.secret = secret;
            }
            record.rows.retain(|row| is_alive(row.beat, now));
            let me = sign(
                record,
                Row {
                    beat: now,
                    ..self.me
                },
            );
            (me, hand_over(record))
        })?;
        // At every beat, since a queue lost during a stall would leave its waiters paused for ever.
        cx.effects.push(Effect::Listen {
            mailbox: me.member.mailbox,
        });
        self.leader = leader(&record).unwrap_or(me);
        (self.me, self.seen) = (me, record);
        if changed_hands {
            self.wake_others(cx);
        }
        Ok(())
    }
}

/// Writes the worker's row, giving it an id and a mailbox if it lacks them.
fn sign(record: &mut Record, mut me: Row) -> Row {
    if me.member.id == 0 {
        record.head.last_id = record.head.last_id.wrapping_add(1);
        me.member.id = record.head.last_id as u32;
    }
    if let Some(row) = record.rows.iter_mut().find(|row| row.member == me.member) {
        *row = me;
    } else {
        let is_free = |mailbox: &u32| record.rows.iter().all(|row| row.member.mailbox != *mailbox);
        me.member.mailbox = (0..u32::MAX).find(is_free).unwrap_or_default();
        record.rows.push(me);
    }
    me
}

/// Notes which policy is in charge, and says whether that has changed.
fn hand_over(record: &mut Record) -> bool {
    let policy = leader(record).map_or(0, |row| row.policy);
    let has_changed = std::mem::replace(&mut record.head.in_charge, policy) != policy;
    record.head.handovers = record.head.handovers.saturating_add(has_changed.into());
    has_changed
}

/// The longest-serving worker of the newest policy in use. Being newest is not enough: a rollback
/// revives the older policy's workers without configuring them again.
fn leader(record: &Record) -> Option<Row> {
    let rows = record.rows.iter();
    let latest = rows.clone().map(|row| row.last_request).max()?;
    let in_use = rows
        .clone()
        .filter(|row| latest - row.last_request <= IN_USE_SPAN);
    let policy = in_use.max_by_key(|row| row.configured_at)?.policy;
    rows.filter(|row| row.policy == policy)
        .min_by_key(|row| row.member.id)
        .copied()
}
