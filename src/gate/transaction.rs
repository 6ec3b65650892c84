//! What one worker does to the record in one compare-and-swap: grant, take, drop and recall.

use bytemuck::Zeroable;

use super::per_class::PerClass;
use super::queue::{LocalQueue, Place};
use super::rank::{Candidate, Rank};
use super::record::{Common, Record, WorkerRow};
use super::usage::Flow;
use crate::membership::Member;
use crate::policy::Class;
use crate::time::{MILLISECOND, Micros};

/// Renewing the beat less often lets a transaction that changes nothing else skip its write.
const BEAT_STEP: Micros = 100 * MILLISECOND;
/// Bounds a transaction's time. The transactions of those who pick the grants up hand out the rest.
const MOST_GRANTS: usize = 64;

/// What the worker must now do to its queue, so that it agrees with its row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duty {
    Admit(Place),
    DropLast { class: Class, count: u32 },
    DropLargest(Place),
}

pub struct Transaction<'a> {
    record: &'a mut Record,
    /// The worker's row is `record.rows[mine]`.
    mine: usize,
    now: Micros,
    pub wakes: Vec<u32>,
}

impl<'a> Transaction<'a> {
    /// Writes the worker's counts, and hands out the slots that are free.
    pub fn begin(
        record: &'a mut Record,
        me: Member,
        (in_flight, uncounted): (u32, u32),
        queue: &mut LocalQueue,
        now: Micros,
    ) -> Self {
        record.drop_dead_rows(now);
        let known = record.rows.iter().position(|row| row.member.id == me.id);
        let mine = known.unwrap_or(record.rows.len());
        if known.is_none() {
            record.rows.push(WorkerRow::zeroed());
        }
        let summary = queue.summarise(&record.head, now);
        let mut transaction = Self {
            record,
            mine,
            now,
            wakes: Vec::new(),
        };
        transaction.edit_mine(|row| {
            if row.beat.abs_diff(now) >= BEAT_STEP || known.is_none() {
                row.beat = now;
            }
            (row.member, row.woken_at, row.queue) = (me, 0, summary);
            (row.in_flight, row.uncounted, row.spare) = (in_flight, uncounted, 0);
            row.granted = row.waiting().min(row.granted.into()) as u32;
        });
        // The grant may have been for a critical waiter that has left, or under a higher limit.
        if transaction
            .my_row()
            .class_after(0)
            .is_some_and(|class| transaction.taken() > transaction.limit_for(class))
        {
            transaction.edit_mine(|row| row.granted = 0);
        }
        for row in transaction
            .record
            .rows
            .iter_mut()
            .filter(|row| row.has_stalled(now))
        {
            row.granted = 0;
        }
        transaction.grant();
        transaction
    }

    /// Free slots have gone to the waiters already, so an arrival that fits overtakes nobody.
    pub fn has_room(&self, class: Class) -> bool {
        self.taken() < self.limit_for(class)
    }

    /// Whether a request may go past the limit.
    pub fn is_under_max(&self) -> bool {
        self.taken() < self.record.head.limits.max.into()
    }

    pub fn take_slot(&mut self, is_counted: bool) {
        self.edit_mine(|row| {
            row.in_flight += 1;
            row.uncounted += u32::from(!is_counted);
        });
    }

    /// While anyone waits, charges each flow for having held so many slots for `span`.
    pub fn charge(&mut self, held: impl Iterator<Item = (Flow, u32)>, span: Micros) {
        if self.record.sum(WorkerRow::queued) == 0 {
            return;
        }
        let counted = self
            .record
            .sum(|row| row.in_flight.saturating_sub(row.uncounted).into());
        let Common { limits, usage, .. } = &mut self.record.head;
        let units = span as f32 / limits.service_time.max(1) as f32 / counted.max(1) as f32;
        usage.advance(self.now, limits.service_time);
        held.for_each(|(flow, slots)| usage.charge(flow, units * slots as f32));
    }

    pub fn duty(&mut self, queue: &LocalQueue) -> Option<Duty> {
        self.pick_up(queue)
            .or_else(|| self.trim_count())
            .or_else(|| self.trim_bytes(queue))
    }

    /// Far from the limit a worker takes spare slots, and then serves without touching the record.
    /// Each takes half of what is left below three quarters, which evens out over a few transactions.
    pub fn take_spare(&mut self) {
        if !self.is_tight() {
            let room = (self.exact_by() * 3 / 4).saturating_sub(self.taken());
            self.edit_mine(|row| row.spare = (room / 2) as u32);
        }
    }

    /// Near the limit spare slots are called back, so that nobody is refused for an empty slot.
    pub fn recall_spare(&mut self) {
        if self.is_tight() {
            self.wake_where(|_, row| row.spare > 0);
        }
    }

    /// Returns the worker's row as it now stands, and the mailboxes to wake.
    pub fn end(self) -> (WorkerRow, Vec<u32>) {
        let mine = self.my_row();
        if mine.taken() == 0 && mine.waiting() == 0 {
            self.record
                .rows
                .retain(|row| row.member.id != mine.member.id);
        }
        self.record.track_classes(self.now);
        (mine, self.wakes)
    }

    fn grant(&mut self) {
        for _ in 0..MOST_GRANTS {
            let ranks = self.responsive_rows().filter_map(|(index, row)| {
                let class = row.class_after(row.granted)?;
                // Only a row's first waiter is described, so further slots go round the rows.
                Some((
                    class,
                    (row.granted, self.rank(&row.queue.first, class)),
                    index,
                ))
            });
            let Some((_, _, best)) = ranks.min().filter(|&(class, ..)| self.has_room(class)) else {
                return;
            };
            if let Some(row) = self.record.rows.get_mut(best) {
                row.granted = row.granted.saturating_add(1);
            }
            self.wake_where(|index, _| index == best);
        }
    }

    fn rank(&self, candidate: &Candidate, class: Class) -> Rank {
        let common = &self.record.head;
        candidate.rank(&common.usage, common.discipline(class, self.now))
    }

    fn pick_up(&mut self, queue: &LocalQueue) -> Option<Duty> {
        let mine = self.my_row();
        let class = mine.class_after(0).filter(|_| mine.granted > 0)?;
        let place = queue.first(class)?;
        self.record.head.usage.serve(mine.queue.first.flow);
        self.edit_mine(|row| {
            row.granted -= 1;
            row.in_flight += 1;
            row.queue.waiting[class] -= 1;
        });
        Some(Duty::Admit(place))
    }

    /// A queue past its size loses the waiter of the lowest class that would be served last.
    fn trim_count(&mut self) -> Option<Duty> {
        let excess = self
            .record
            .sum(WorkerRow::queued)
            .checked_sub(self.record.head.limits.queue_size.into())?;
        if excess == 0 || self.expects_spare_back() {
            return None;
        }
        let class = self.choose_loser(|transaction, row| {
            let class = row.lowest_class().filter(|_| row.queued() > 0)?;
            Some((class, transaction.rank(&row.queue.last, class)))
        })?;
        // After the size has shrunk, each row drops its share at once.
        let mine = u64::from(self.my_row().queue.waiting[class]);
        let all = self.record.sum(|row| row.queue.waiting[class].into());
        let count = (excess.saturating_mul(mine) / all.max(1)).max(1).min(mine) as u32;
        self.edit_mine(|row| row.queue.waiting[class] -= count);
        Some(Duty::DropLast { class, count })
    }

    /// A queue past its bytes loses a large request of the lowest class that holds many of them.
    fn trim_bytes(&mut self, queue: &LocalQueue) -> Option<Duty> {
        let bytes = Class::ALL.map(|class| self.record.sum(|row| row.queue.bytes[class]));
        let total = bytes.into_iter().fold(0, u64::saturating_add);
        if total <= self.record.head.limits.queue_bytes || self.expects_spare_back() {
            return None;
        }
        let is_large = |&class: &Class| PerClass(bytes)[class] >= total / 8;
        let class = Class::ALL.into_iter().rfind(is_large)?;
        self.choose_loser(|_, row| {
            let mean = row.queue.bytes[class].checked_div(row.queue.waiting[class].into())?;
            (row.queued() > 0).then_some((class, mean))
        })?;
        let (place, bytes) = queue.largest(class)?;
        self.edit_mine(|row| {
            row.queue.waiting[class] -= 1;
            row.queue.bytes[class] -= u64::from(bytes);
        });
        Some(Duty::DropLargest(place))
    }

    /// The class to drop from, if the worker's row scores highest. If another's does, it is woken.
    fn choose_loser<Score: Ord>(
        &mut self,
        score: impl Fn(&Self, &WorkerRow) -> Option<(Class, Score)>,
    ) -> Option<Class> {
        let scores = self
            .responsive_rows()
            .filter_map(|(index, row)| Some((score(self, row)?, index == self.mine, index)));
        let ((class, _), is_mine, loser) = scores.max()?;
        self.wake_where(|index, _| index == loser);
        is_mine.then_some(class)
    }

    /// However small the count, this holds at least one slot before it must be exact.
    fn is_tight(&self) -> bool {
        self.taken() >= self.exact_by() * 7 / 8 || self.record.sum(WorkerRow::waiting) > 0
    }

    fn exact_by(&self) -> u64 {
        let limits = self.record.limits();
        limits.ordinary_limit.min(limits.watched_from).into()
    }

    /// Spare slots are on their way back, so the pool may be less full than it looks.
    fn expects_spare_back(&self) -> bool {
        self.responsive_rows().any(|(_, row)| row.spare > 0)
    }

    fn responsive_rows(&self) -> impl Iterator<Item = (usize, &WorkerRow)> {
        self.record
            .rows
            .iter()
            .enumerate()
            .filter(|(_, row)| !row.has_stalled(self.now))
    }

    fn wake_where(&mut self, is_wanted: impl Fn(usize, &WorkerRow) -> bool) {
        for (index, row) in self.record.rows.iter_mut().enumerate() {
            if index != self.mine && row.woken_at == 0 && is_wanted(index, row) {
                row.woken_at = self.now;
                self.wakes.push(row.member.mailbox);
            }
        }
    }

    fn taken(&self) -> u64 {
        self.record.sum(WorkerRow::taken)
    }

    fn limit_for(&self, class: Class) -> u64 {
        self.record.limits().limit_for(class).into()
    }

    fn my_row(&self) -> WorkerRow {
        self.record
            .rows
            .get(self.mine)
            .copied()
            .unwrap_or(WorkerRow::zeroed())
    }

    fn edit_mine(&mut self, edit: impl FnOnce(&mut WorkerRow)) {
        if let Some(row) = self.record.rows.get_mut(self.mine) {
            edit(row);
        }
    }
}
