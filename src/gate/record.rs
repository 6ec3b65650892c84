//! A pool's shared record: its limits, and a row for each worker that uses it.
//!
//! A worker writes its own row as absolute counts, so a lost write heals with the next one. Other
//! workers only grant it slots and wake it.

use bytemuck::{Pod, Zeroable};

use super::per_class::PerClass;
use super::rank::{Candidate, Discipline};
use super::usage::Usage;
use crate::membership::{Member, is_alive};
use crate::policy::Class;
use crate::store::Table;
use crate::time::{MILLISECOND, Micros, SECOND};

/// What the policy in charge and its controller ask of the gate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Limits {
    /// The fingerprint of the policy that set them.
    pub policy: u64,
    /// Its [`Membership::epoch`](crate::membership::Membership::epoch) at the time.
    pub epoch: u64,
    pub set_at: Micros,
    pub limit: u32,
    /// The limit less the critical reserve.
    pub ordinary_limit: u32,
    /// No request passes this, whether it counts in the limit or not.
    pub max: u32,
    /// A trigger needs the count in flight to be exact by the time that it gets here.
    pub watched_from: u32,
    /// 0 while nothing proves the service full. A waiter that would be refused then goes on.
    pub may_refuse: u32,
    pub queue_size: u32,
    pub queue_bytes: u64,
    pub timeouts: PerClass<Micros>,
    /// The unit of [`Usage`].
    pub service_time: Micros,
    /// A class that has had waiters for this long is a standing queue.
    pub standing_after: Micros,
    /// 1 if the limit is the service's capacity, rather than a step on the way to it.
    pub is_overloaded: u64,
}

impl Limits {
    /// The policy in charge renews its limits more often than this while it uses the pool.
    const ABANDONED_AFTER: Micros = 2 * SECOND;

    pub fn limit_for(&self, class: Class) -> u32 {
        match class {
            Class::Critical => self.limit,
            _ => self.ordinary_limit,
        }
    }

    /// Whether `policy` may replace these limits.
    pub fn are_open_to(&self, policy: u64, epoch: u64, now: Micros) -> bool {
        epoch > self.epoch
            || self.policy == policy
            || self.set_at == 0
            || self.set_at.abs_diff(now) > Self::ABANDONED_AFTER
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Common {
    pub limits: Limits,
    /// Since when each class has had waiters without a break; 0 if it has none.
    queued_since: PerClass<Micros>,
    pub usage: Usage,
}

impl Common {
    pub fn discipline(&self, class: Class, now: Micros) -> Discipline {
        let since = self.queued_since[class];
        if since != 0 && now.saturating_sub(since) > self.limits.standing_after {
            Discipline::Standing
        } else {
            Discipline::Burst
        }
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Summary {
    pub waiting: PerClass<u32>,
    pub bytes: PerClass<u64>,
    pub oldest: Micros,
    /// The next to be served, in the highest class.
    pub first: Candidate,
    /// The next to be dropped, in the lowest class.
    pub last: Candidate,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct WorkerRow {
    pub member: Member,
    pub beat: Micros,
    /// When it was woken, if it has not written since; otherwise 0.
    pub woken_at: Micros,
    pub in_flight: u32,
    /// Slots that it may fill without asking. While it has any, `in_flight` may be out of date.
    pub spare: u32,
    /// Slots set aside for its waiters, which it has yet to pick up.
    pub granted: u32,
    /// The part of `in_flight` that does not count in the limit.
    pub uncounted: u32,
    pub queue: Summary,
}

impl WorkerRow {
    /// How long a woken worker is waited for before the others act without it.
    const PATIENCE: Micros = 250 * MILLISECOND;

    pub fn has_stalled(&self, now: Micros) -> bool {
        self.woken_at != 0 && now.saturating_sub(self.woken_at) > Self::PATIENCE
    }

    pub fn taken(&self) -> u64 {
        u64::from(self.in_flight) + u64::from(self.spare) + u64::from(self.granted)
    }

    pub fn waiting(&self) -> u64 {
        self.queue.waiting.0.into_iter().map(u64::from).sum()
    }

    /// Waiters for which no slot is set aside.
    pub fn queued(&self) -> u64 {
        self.waiting().saturating_sub(self.granted.into())
    }

    /// The class of the waiter that has `ahead` others of this row before it.
    pub fn class_after(&self, ahead: u32) -> Option<Class> {
        let mut through = 0;
        Class::ALL.into_iter().find(|&class| {
            through += u64::from(self.queue.waiting[class]);
            through > ahead.into()
        })
    }

    pub fn lowest_class(&self) -> Option<Class> {
        Class::ALL
            .into_iter()
            .rfind(|&class| self.queue.waiting[class] > 0)
    }
}

/// A pool as a whole, at one moment.
#[derive(Clone, Copy, Debug, Default)]
pub struct Snapshot {
    pub limits: Limits,
    pub in_flight: u32,
    pub queue_depth: u32,
    /// How long the oldest waiter has waited.
    pub queue_delay: Micros,
    /// The most important class that waits.
    pub first_class: Option<Class>,
    /// The part of `in_flight` that does not count in the limit, which `limits` is raised by.
    pub uncounted: u32,
}

impl Snapshot {
    pub fn is_occupied(&self) -> bool {
        self.in_flight > 0 || self.queue_depth > 0
    }

    /// Whether a request more important than `class` waits.
    pub fn is_behind(&self, class: Class) -> bool {
        self.first_class.is_some_and(|first| first < class)
    }
}

pub type Record = Table<Common, WorkerRow>;

impl Record {
    pub fn drop_dead_rows(&mut self, now: Micros) {
        self.rows.retain(|row| is_alive(row.beat, now));
    }

    pub fn sum(&self, count: impl Fn(&WorkerRow) -> u64) -> u64 {
        self.rows.iter().map(count).fold(0, u64::saturating_add)
    }

    /// Its limits, with a slot more for each request that does not count in the limit.
    pub fn limits(&self) -> Limits {
        let (limits, uncounted) = (self.head.limits, self.uncounted());
        let raised = |limit: u32| limit.saturating_add(uncounted).min(limits.max);
        Limits {
            limit: raised(limits.limit),
            ordinary_limit: raised(limits.ordinary_limit),
            ..limits
        }
    }

    fn uncounted(&self) -> u32 {
        self.rows
            .iter()
            .map(|row| row.uncounted)
            .fold(0, u32::saturating_add)
    }

    /// Starts the clock of a class that has begun to wait, and forgets one that has stopped.
    pub fn track_classes(&mut self, now: Micros) {
        for class in Class::ALL {
            if self.rows.iter().all(|row| row.queue.waiting[class] == 0) {
                self.head.queued_since[class] = 0;
            } else if self.head.queued_since[class] == 0 {
                self.head.queued_since[class] = now;
            }
        }
    }

    pub fn snapshot(&self, now: Micros) -> Snapshot {
        let limits = self.limits();
        let in_flight = self.sum(|row| u64::from(row.in_flight) + u64::from(row.granted));
        // Those past the queue's size are about to be served or refused.
        let queue_depth = self.sum(WorkerRow::queued).min(limits.queue_size.into()) as u32;
        let waiting_rows = self
            .rows
            .iter()
            .filter(|row| queue_depth > 0 && row.queued() > 0);
        let first_class = waiting_rows
            .clone()
            .filter_map(|row| row.class_after(row.granted))
            .min();
        let oldest = waiting_rows.map(|row| row.queue.oldest).min();
        Snapshot {
            limits,
            in_flight: in_flight.try_into().unwrap_or(u32::MAX),
            queue_depth,
            first_class,
            uncounted: self.uncounted(),
            queue_delay: now.saturating_sub(oldest.unwrap_or(now)),
        }
    }
}
