//! What one worker does to the record in one compare-and-swap: grant, take, drop and recall.

use bytemuck::Zeroable;

use super::lane::Direction;
use super::line::Line;
use super::places::Place;
use super::record::{Record, Row};
use crate::policy::Class;
use crate::store::Member;
use crate::time::{MILLISECOND, Micros};

/// Renewing the beat less often lets a transaction that changes nothing else skip its write.
const BEAT_STEP: Micros = 100 * MILLISECOND;
/// Bounds a transaction's time. The transactions of those who pick the grants up hand out the rest.
const MOST_GRANTS: usize = 64;

/// What the worker must now do to its line, so that it agrees with its row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duty {
    Admit(Place),
    DropLast { class: Class, count: u32 },
    DropBody(Place),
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
        line: &mut Line,
        now: Micros,
    ) -> Self {
        record.drop_dead_rows(now);
        let known = record.rows.iter().position(|row| row.member.id == me.id);
        let mine = known.unwrap_or(record.rows.len());
        if known.is_none() {
            record.rows.push(Row::zeroed());
        }
        let summary = line.summarise(&record.head, now);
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
            (row.member, row.woken_at, row.line) = (me, 0, summary);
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

    pub fn duty(&mut self, line: &Line) -> Option<Duty> {
        self.pick_up(line)
            .or_else(|| self.trim_count())
            .or_else(|| self.trim_bytes(line))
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
    pub fn end(self) -> (Row, Vec<u32>) {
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
                let first = row.line.first;
                let arrival = self.record.head.direction(class, self.now).key(first.since);
                // Only a row's first waiter is described, so further slots go round the rows.
                let rank = (
                    !self.has_caller_due(row, class),
                    row.granted,
                    first.is_retry,
                    arrival,
                );
                Some((class, rank, index))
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

    /// Whether the row has a caller in `class` that is still owed its turn in this round.
    fn has_caller_due(&self, row: &Row, class: Class) -> bool {
        let round = &self.record.head.rounds[class];
        let line = &row.line;
        let due = if line.round == round.number {
            line.callers_due
        } else {
            line.first.count
        };
        let settled = row.granted.max(round.has_served(line.first.caller).into());
        row.class_after(0) == Some(class) && due > settled
    }

    fn pick_up(&mut self, line: &Line) -> Option<Duty> {
        let mine = self.my_row();
        let class = mine.class_after(0).filter(|_| mine.granted > 0)?;
        let place = line.first(class)?;
        let caller = mine.line.first.caller;
        let round_is_over = self.record.head.rounds[class].has_served(caller)
            && !self
                .responsive_rows()
                .any(|(_, row)| self.has_caller_due(row, class));
        let round = &mut self.record.head.rounds[class];
        if round_is_over {
            round.restart();
        }
        round.serve(caller);
        self.edit_mine(|row| {
            row.granted -= 1;
            row.in_flight += 1;
            row.line.waiting[class] -= 1;
        });
        Some(Duty::Admit(place))
    }

    /// A queue past its size loses the last waiter of the heaviest caller in the lowest class.
    fn trim_count(&mut self) -> Option<Duty> {
        let excess = self
            .record
            .sum(Row::queued)
            .checked_sub(self.record.head.limits.queue_size.into())?;
        if excess == 0 || self.expects_spare_back() {
            return None;
        }
        let class = self.choose_loser(|transaction, row| {
            let class = row.lowest_class().filter(|_| row.queued() > 0)?;
            Some((class, transaction.burden(row, class)))
        })?;
        // After the size has shrunk, each row drops its share at once.
        let mine = u64::from(self.my_row().line.waiting[class]);
        let all = self.record.sum(|row| row.line.waiting[class].into());
        let count = (excess.saturating_mul(mine) / all.max(1)).max(1).min(mine) as u32;
        self.edit_mine(|row| row.line.waiting[class] -= count);
        Some(Duty::DropLast { class, count })
    }

    /// Of the rows with waiters in `class`, the one with the highest burden loses one.
    fn burden(&self, row: &Row, class: Class) -> (u64, u32, u64) {
        let last = row.line.last;
        let callers_waiters = self.record.sum(|other| {
            let same = other.line.last.caller == last.caller && other.lowest_class() == Some(class);
            if same {
                other.line.last.count.into()
            } else {
                0
            }
        });
        // Oldest first, ties go against the arrival. Newest first, against the stalest waiter.
        let staleness = match self.record.head.direction(class, self.now) {
            Direction::OldestFirst => 0,
            Direction::NewestFirst => self.now.saturating_sub(last.since),
        };
        (callers_waiters, last.is_retry, staleness)
    }

    /// A queue past its bytes loses the newest body in the lowest class that has one.
    fn trim_bytes(&mut self, line: &Line) -> Option<Duty> {
        let bytes = self
            .record
            .sum(|row| row.line.bytes.0.into_iter().fold(0, u64::saturating_add));
        if bytes <= self.record.head.limits.queue_bytes || self.expects_spare_back() {
            return None;
        }
        let class = self.choose_loser(|_, row| {
            let class = Class::ALL
                .into_iter()
                .rfind(|&class| row.line.bytes[class] > 0);
            class.filter(|_| row.queued() > 0).map(|class| (class, ()))
        })?;
        let (place, waiter) = line.newest_with_body(class)?;
        self.edit_mine(|row| {
            row.line.waiting[class] -= 1;
            row.line.bytes[class] -= u64::from(waiter.bytes);
        });
        Some(Duty::DropBody(place))
    }

    /// The class to drop from, if the worker's row scores highest. If another's does, it is woken.
    fn choose_loser<Score: Ord>(
        &mut self,
        score: impl Fn(&Self, &Row) -> Option<(Class, Score)>,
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
        self.taken() >= self.exact_by() * 7 / 8 || self.record.sum(Row::waiting) > 0
    }

    fn exact_by(&self) -> u64 {
        let limits = self.record.limits();
        limits.ordinary_limit.min(limits.watched_from).into()
    }

    /// Spare slots are on their way back, so the pool may be less full than it looks.
    fn expects_spare_back(&self) -> bool {
        self.responsive_rows().any(|(_, row)| row.spare > 0)
    }

    fn responsive_rows(&self) -> impl Iterator<Item = (usize, &Row)> {
        self.record
            .rows
            .iter()
            .enumerate()
            .filter(|(_, row)| !row.has_stalled(self.now))
    }

    fn wake_where(&mut self, is_wanted: impl Fn(usize, &Row) -> bool) {
        for (index, row) in self.record.rows.iter_mut().enumerate() {
            if index != self.mine && row.woken_at == 0 && is_wanted(index, row) {
                row.woken_at = self.now;
                self.wakes.push(row.member.mailbox);
            }
        }
    }

    fn taken(&self) -> u64 {
        self.record.sum(Row::taken)
    }

    fn limit_for(&self, class: Class) -> u64 {
        self.record.limits().limit_for(class).into()
    }

    fn my_row(&self) -> Row {
        self.record
            .rows
            .get(self.mine)
            .copied()
            .unwrap_or(Row::zeroed())
    }

    fn edit_mine(&mut self, edit: impl FnOnce(&mut Row)) {
        if let Some(row) = self.record.rows.get_mut(self.mine) {
            edit(row);
        }
    }
}
