//! A pool's slots and queue, shared by all of a proxy's workers.
//!
//! Each worker has a [`Gate`] with its own waiters. The write that frees a slot also grants it to
//! the worker with the most deserving waiter and wakes that worker, so no slot stands empty until
//! a tick.

mod lane;
mod per_class;
mod queue;
mod rank;
mod reason;
mod record;
#[cfg(test)]
mod tests;
mod transaction;
mod usage;

pub use per_class::PerClass;
pub use queue::Place;
pub use reason::ShedReason;
pub use record::{Limits, Snapshot};
pub use usage::Flow;

use std::collections::VecDeque;
use std::ops::ControlFlow;

use hashbrown::HashMap;

use queue::LocalQueue;
use record::Record;
use transaction::{Duty, Transaction};

use crate::membership::Member;
use crate::policy::Class;
use crate::store::Contended;
use crate::time::{Micros, SECOND};
use crate::{Context, Effect, RequestId, Topic};

/// Spare slots lapse long before their row does, so a worker that stalled cannot use slots that
/// the others have taken back.
const SPARE_LIFE: Micros = SECOND;
/// A pool in use is renewed more often than this, so any more of a span was idle.
const LONGEST_CHARGE: Micros = SECOND / 2;

#[derive(Clone, Copy, Debug)]
pub struct Waiter {
    pub request: RequestId,
    pub class: Class,
    pub flow: Flow,
    /// Of its task. In a standing queue, lower goes first.
    pub cohort: u32,
    pub is_retry: bool,
    pub since: Micros,
    /// When its client stops waiting, if the client said.
    pub deadline: Option<Micros>,
    /// Of its headers and its declared body.
    pub bytes: u32,
}

/// How a wait ended. With `Ok` the request holds a slot.
pub type Verdict = Result<(), ShedReason>;

pub struct Gate {
    key: String,
    topic: Topic,
    me: Member,
    /// This worker's requests that hold a slot.
    in_flight: u32,
    /// The part of them that does not count in the limit, from the next transaction on.
    pub uncounted: u32,
    /// While its row has spare slots: how many requests it may have in flight, and until when.
    allowance: Option<(u32, Micros)>,
    wants_spare: bool,
    others_in_flight: u32,
    /// The slots that each flow holds here, if it took them near the limit, and when they were last charged.
    held: HashMap<Flow, u32>,
    charged_at: Micros,
    queue: LocalQueue,
    snapshot: Snapshot,
    offer: Option<Limits>,
    verdicts: VecDeque<(RequestId, Verdict)>,
}

impl Gate {
    /// It admits nothing until it has been given limits with [`Self::renew`].
    pub fn new(key: String, topic: Topic, me: Member) -> Self {
        Self {
            key,
            topic,
            me,
            in_flight: 0,
            uncounted: 0,
            allowance: None,
            wants_spare: false,
            others_in_flight: 0,
            held: HashMap::new(),
            charged_at: 0,
            queue: LocalQueue::default(),
            snapshot: Snapshot::default(),
            offer: None,
            verdicts: VecDeque::new(),
        }
    }

    /// Brings [`Self::snapshot`] up to date without writing.
    pub fn look(&mut self, cx: &Context) {
        let mut record = Record::read(cx.store, &self.key);
        record.drop_dead_rows(cx.now);
        self.remember(&record, cx.now);
    }

    /// The pool as last seen, with this worker's count up to date.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot {
            in_flight: self.others_in_flight.saturating_add(self.in_flight),
            ..self.snapshot
        }
    }

    /// Whether the pool is so far from its limit that an arrival need not ask.
    pub fn has_spare(&self, now: Micros) -> bool {
        self.allowance
            .is_some_and(|(slots, until)| self.in_flight < slots && now < until)
    }

    pub fn has_waiters(&self) -> bool {
        !self.queue.is_empty()
    }

    /// Whether this worker has a row, which must be renewed to stay alive.
    pub fn is_in_use(&self) -> bool {
        self.in_flight > 0 || self.has_waiters() || self.allowance.is_some()
    }

    /// Takes a slot if one is free. Otherwise the request must [`Self::wait`].
    pub fn try_enter(&mut self, cx: &mut Context, class: Class) -> bool {
        // With a queue, joining it gives the same answer in one transaction rather than two.
        let is_queueing = self.has_waiters() || self.snapshot.queue_depth > 0;
        !is_queueing && self.enter_if(cx, true, |transaction| transaction.has_room(class))
    }

    /// Takes a slot past the limit, unless that would pass the maximum.
    pub fn try_pass(&mut self, cx: &mut Context, is_counted: bool) -> bool {
        let has_entered = self.enter_if(cx, is_counted, |transaction| transaction.is_under_max());
        self.uncounted += u32::from(has_entered && !is_counted);
        // The transaction may have granted slots to this worker's own waiters.
        if self.has_waiters() {
            self.settle(cx);
        }
        has_entered
    }

    /// Lets the waiters that are due go past the limit, for as long as the maximum allows.
    pub fn let_through(&mut self, cx: &mut Context, is_due: impl Fn(&Waiter) -> bool) {
        let due = Class::ALL
            .into_iter()
            .flat_map(|class| self.queue.of(class));
        let due = due.filter(|(_, waiter)| is_due(waiter));
        let due: Vec<Place> = due.map(|(place, _)| place).collect();
        if !due.is_empty() {
            due.into_iter().all(|place| self.pass(cx, place));
            self.settle(cx);
        }
    }

    /// Takes a slot whatever the limits say.
    pub fn force_acquire(&mut self, cx: &mut Context) {
        if !self.enter_if(cx, true, |_| true) {
            self.in_flight += 1;
        }
    }

    /// Joins the queue, unless the verdict comes at once. A later one comes from
    /// [`Self::next_verdict`].
    pub fn wait(&mut self, cx: &mut Context, waiter: Waiter) -> ControlFlow<Verdict, Place> {
        let place = self.queue.push(waiter);
        self.settle(cx);
        let own = self
            .verdicts
            .iter()
            .rposition(|(request, _)| *request == waiter.request);
        match own.and_then(|index| self.verdicts.remove(index)) {
            Some((_, Err(ShedReason::Evicted))) => ControlFlow::Break(Err(ShedReason::QueueFull)),
            Some((_, verdict)) => ControlFlow::Break(verdict),
            None => ControlFlow::Continue(place),
        }
    }

    pub fn stop_waiting(&mut self, cx: &mut Context, place: Place) {
        self.queue.remove(place);
        self.settle(cx);
    }

    /// One of this worker's slots is charged to `flow`, until [`Self::stop_charging`].
    pub fn start_charging(&mut self, flow: Flow) {
        *self.held.entry(flow).or_default() += 1;
    }

    pub fn stop_charging(&mut self, flow: Flow) {
        if let Some(slots @ 2..) = self.held.remove(&flow) {
            self.held.insert(flow, slots - 1);
        }
    }

    pub fn release(&mut self, cx: &mut Context) {
        self.in_flight = self.in_flight.saturating_sub(1);
        if self.allowance.is_none() {
            self.settle(cx);
        }
    }

    /// Keeps the row alive, charges slot time, times waiters out, and applies `offer` if it may be applied.
    pub fn renew(&mut self, cx: &mut Context, me: Member, offer: Option<Limits>) {
        self.me = me;
        self.offer = offer.or(self.offer);
        let span = cx
            .now
            .saturating_sub(std::mem::replace(&mut self.charged_at, cx.now));
        if self.snapshot.queue_depth > 0 && !self.held.is_empty() {
            // Heaviest first, since they have the best claim to a place.
            let mut held = Vec::from_iter(self.held.iter().map(|(&flow, &slots)| (flow, slots)));
            held.sort_unstable_by_key(|&(flow, slots)| (!slots, flow.caller, flow.endpoint));
            // A charge that loses every race is one sample less.
            let _ = self.transaction(cx, |it, _| {
                it.charge(held.iter().copied(), span.min(LONGEST_CHARGE))
            });
        }
        self.settle(cx);
    }

    /// Gives spare slots back at the next transaction, and takes none until a request arrives.
    pub fn rest(&mut self) {
        self.wants_spare = false;
    }

    pub fn has_verdicts(&self) -> bool {
        !self.verdicts.is_empty()
    }

    pub fn next_verdict(&mut self) -> Option<(RequestId, Verdict)> {
        self.verdicts.pop_front()
    }

    /// Serves and drops waiters until the queue and the record agree.
    pub fn settle(&mut self, cx: &mut Context) {
        loop {
            self.expire(cx.now);
            match self.transaction(cx, |transaction, queue| transaction.duty(queue)) {
                Ok(Some(duty)) => self.carry_out(cx, duty),
                Ok(None) => return,
                // Losing admits nobody: waiters stay until the wake brings another try.
                Err(Contended) => return self.wake(cx, self.me.mailbox),
            }
        }
    }

    fn enter_if(
        &mut self,
        cx: &mut Context,
        is_counted: bool,
        may_enter: impl Fn(&Transaction) -> bool,
    ) -> bool {
        self.wants_spare = true;
        if self.has_spare(cx.now) {
            self.in_flight += 1;
            return true;
        }
        let entered = self.transaction(cx, |transaction, _| {
            may_enter(transaction).then(|| transaction.take_slot(is_counted))
        });
        matches!(entered, Ok(Some(())))
    }

    fn transaction<T>(
        &mut self,
        cx: &mut Context,
        act: impl Fn(&mut Transaction, &LocalQueue) -> T,
    ) -> Result<T, Contended> {
        let now = cx.now;
        let (record, (result, (mine, wakes))) = Record::update(cx.store, &self.key, |record| {
            let limits = &mut record.head.limits;
            let may_apply = |offer: &Limits| limits.are_open_to(offer.policy, offer.epoch, now);
            *limits = self.offer.filter(may_apply).unwrap_or(*limits);
            let mut transaction = Transaction::begin(
                record,
                self.me,
                (self.in_flight, self.uncounted),
                &mut self.queue,
                now,
            );
            let result = act(&mut transaction, &self.queue);
            transaction.recall_spare();
            if self.wants_spare {
                transaction.take_spare();
            }
            (result, transaction.end())
        })?;
        self.offer = None;
        self.in_flight = mine.in_flight;
        self.allowance =
            (mine.spare > 0).then_some((mine.in_flight + mine.spare, now + SPARE_LIFE));
        self.remember(&record, now);
        for mailbox in wakes {
            self.wake(cx, mailbox);
        }
        Ok(result)
    }

    fn remember(&mut self, record: &Record, now: Micros) {
        self.snapshot = record.snapshot(now);
        let mine = record.rows.iter().find(|row| row.member.id == self.me.id);
        self.others_in_flight = self
            .snapshot
            .in_flight
            .saturating_sub(mine.map_or(0, |row| row.in_flight));
    }

    fn carry_out(&mut self, cx: &mut Context, duty: Duty) {
        match duty {
            Duty::Admit(place) => self.conclude(place, Ok(())),
            Duty::DropLargest(place) => self.drop_waiter(cx, place, ShedReason::QueueBytes),
            Duty::DropLast { class, count } => {
                let reason = match self.snapshot.limits.queue_size {
                    0 => ShedReason::Limit,
                    _ => ShedReason::Evicted,
                };
                for _ in 0..count {
                    if let Some(place) = self.queue.last(class) {
                        self.drop_waiter(cx, place, reason);
                    }
                }
            }
        }
    }

    /// Makes room in the queue: without proof that the service is full, by letting the waiter go on.
    fn drop_waiter(&mut self, cx: &mut Context, place: Place, reason: ShedReason) {
        if self.snapshot.limits.may_refuse != 0 || !self.pass(cx, place) {
            self.conclude(place, Err(reason));
        }
    }

    fn pass(&mut self, cx: &mut Context, place: Place) -> bool {
        let has_entered = self.enter_if(cx, true, |transaction| transaction.is_under_max());
        if has_entered {
            self.conclude(place, Ok(()));
        }
        has_entered
    }

    fn expire(&mut self, now: Micros) {
        while let Some(place) = self.queue.past_deadline(now) {
            self.conclude(place, Err(ShedReason::Deadline));
        }
        let limits = self.offer.unwrap_or(self.snapshot.limits);
        // With no queue a wait is only for spare slots to come back, which ends by itself.
        for class in Class::ALL {
            while let Some(place) = self
                .queue
                .older_than(class, now.saturating_sub(limits.timeouts[class]))
                && limits.queue_size > 0
            {
                self.conclude(place, Err(ShedReason::QueueTimeout));
            }
        }
    }

    fn conclude(&mut self, place: Place, verdict: Verdict) {
        let waiter = self.queue.remove(place);
        self.verdicts
            .extend(waiter.map(|waiter| (waiter.request, verdict)));
    }

    fn wake(&self, cx: &mut Context, mailbox: u32) {
        cx.effects.push(Effect::Wake {
            mailbox,
            topic: self.topic,
        });
    }
}
