//! A pool's slots and queue, shared by all of a proxy's workers.
//!
//! Each worker has a [`Gate`] with its own waiters. The write that frees a slot also grants it to
//! the worker with the most deserving waiter and wakes that worker, so no slot stands empty until
//! a tick.

mod callers;
mod lane;
mod line;
mod per_class;
mod places;
mod record;
mod round;
#[cfg(test)]
mod tests;
mod visit;

pub use callers::CallerCounts;
pub use per_class::PerClass;
pub use places::Place;
pub use record::{Sight, Terms};

use std::collections::VecDeque;
use std::ops::ControlFlow;

use line::Line;
use record::Record;
use visit::{Duty, Visit};

use crate::policy::Class;
use crate::reply::ShedReason;
use crate::store::{Contended, Member};
use crate::time::{Micros, SECOND};
use crate::{Effect, RequestId, Topic, Turn};

/// Spare slots lapse long before their row does, so a worker that stalled cannot use slots that
/// the others have taken back.
const SPARE_LIFE: Micros = SECOND;

#[derive(Clone, Copy, Debug)]
pub struct Waiter {
    pub request: RequestId,
    pub class: Class,
    pub caller: u64,
    pub endpoint: u32,
    pub is_retry: bool,
    pub since: Micros,
    /// When its client stops waiting, if the client said.
    pub deadline: Option<Micros>,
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
    /// The part of them that does not count in the limit, from the next visit on.
    pub uncounted: u32,
    /// While its row has spare slots: how many requests it may have in flight, and until when.
    allowance: Option<(u32, Micros)>,
    wants_spare: bool,
    others_in_flight: u32,
    line: Line,
    sight: Sight,
    offer: Option<Terms>,
    verdicts: VecDeque<(RequestId, Verdict)>,
}

impl Gate {
    /// It admits nothing until it has been given terms with [`Self::renew`].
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
            line: Line::default(),
            sight: Sight::default(),
            offer: None,
            verdicts: VecDeque::new(),
        }
    }

    /// Brings [`Self::sight`] up to date without writing.
    pub fn look(&mut self, turn: &Turn) {
        let mut record = Record::read(turn.store, &self.key);
        record.drop_dead_rows(turn.now);
        self.remember(&record, turn.now);
    }

    /// The pool as last seen, with this worker's count up to date.
    pub fn sight(&self) -> Sight {
        Sight {
            in_flight: self.others_in_flight.saturating_add(self.in_flight),
            ..self.sight
        }
    }

    /// Whether the pool is so far from its limit that an arrival need not ask.
    pub fn has_spare(&self, now: Micros) -> bool {
        self.allowance
            .is_some_and(|(slots, until)| self.in_flight < slots && now < until)
    }

    pub fn has_waiters(&self) -> bool {
        !self.line.is_empty()
    }

    /// Whether this worker has a row, which must be renewed to stay alive.
    pub fn is_in_use(&self) -> bool {
        self.in_flight > 0 || self.has_waiters() || self.allowance.is_some()
    }

    /// Takes a slot if one is free. Otherwise the request must [`Self::wait`].
    pub fn try_enter(&mut self, turn: &mut Turn, class: Class) -> bool {
        // With a queue, joining it gives the same answer in one visit rather than two.
        let is_queueing = self.has_waiters() || self.sight.queue_depth > 0;
        !is_queueing && self.enter_if(turn, true, |visit| visit.has_room(class))
    }

    /// Takes a slot past the limit, unless that would pass the maximum.
    pub fn try_pass(&mut self, turn: &mut Turn, is_counted: bool) -> bool {
        let has_entered = self.enter_if(turn, is_counted, |visit| visit.is_under_max());
        // The visit may have granted slots to this worker's own waiters.
        if self.has_waiters() {
            self.settle(turn);
        }
        has_entered
    }

    /// Lets the waiters that are due go past the limit, for as long as the maximum allows.
    pub fn let_through(&mut self, turn: &mut Turn, is_due: impl Fn(&Waiter) -> bool) {
        let due = self.line.all().filter(|(_, waiter)| is_due(waiter));
        let due: Vec<Place> = due.map(|(place, _)| place).collect();
        if !due.is_empty() {
            due.into_iter().all(|place| self.pass(turn, place));
            self.settle(turn);
        }
    }

    /// Takes a slot whatever the terms say.
    pub fn barge_in(&mut self, turn: &mut Turn) {
        if !self.enter_if(turn, true, |_| true) {
            self.in_flight += 1;
        }
    }

    /// Joins the queue, unless the verdict comes at once. A later one comes from
    /// [`Self::next_verdict`].
    pub fn wait(&mut self, turn: &mut Turn, waiter: Waiter) -> ControlFlow<Verdict, Place> {
        let place = self.line.push(waiter);
        self.settle(turn);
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

    pub fn stop_waiting(&mut self, turn: &mut Turn, place: Place) {
        self.line.remove(place);
        self.settle(turn);
    }

    pub fn release(&mut self, turn: &mut Turn) {
        self.in_flight = self.in_flight.saturating_sub(1);
        if self.allowance.is_none() {
            self.settle(turn);
        }
    }

    /// Keeps the row alive, times waiters out, and applies `offer` if it may be applied.
    pub fn renew(&mut self, turn: &mut Turn, me: Member, offer: Option<Terms>) {
        self.me = me;
        self.offer = offer.or(self.offer);
        self.settle(turn);
    }

    /// Gives spare slots back at the next visit, and takes none until a request arrives.
    pub fn rest(&mut self) {
        self.wants_spare = false;
    }

    pub fn next_verdict(&mut self) -> Option<(RequestId, Verdict)> {
        self.verdicts.pop_front()
    }

    /// Serves and drops waiters until the line and the record agree.
    pub fn settle(&mut self, turn: &mut Turn) {
        loop {
            self.expire(turn.now);
            match self.visit(turn, |visit, line| visit.duty(line)) {
                Ok(Some(duty)) => self.carry_out(turn, duty),
                Ok(None) => return,
                // Losing admits nobody: waiters stay until the wake brings another try.
                Err(Contended) => return self.wake(turn, self.me.seat),
            }
        }
    }

    fn enter_if(
        &mut self,
        turn: &mut Turn,
        is_counted: bool,
        may_enter: impl Fn(&Visit) -> bool,
    ) -> bool {
        self.wants_spare = true;
        if self.has_spare(turn.now) {
            self.in_flight += 1;
            return true;
        }
        let entered = self.visit(turn, |visit, _| {
            may_enter(visit).then(|| visit.take_slot(is_counted))
        });
        matches!(entered, Ok(Some(())))
    }

    fn visit<T>(
        &mut self,
        turn: &mut Turn,
        act: impl Fn(&mut Visit, &Line) -> T,
    ) -> Result<T, Contended> {
        let now = turn.now;
        let (record, (result, (mine, wakes))) = Record::update(turn.store, &self.key, |record| {
            let terms = &mut record.head.terms;
            let may_apply = |offer: &Terms| terms.are_open_to(offer.policy, offer.mandate, now);
            *terms = self.offer.filter(may_apply).unwrap_or(*terms);
            let mut visit = Visit::begin(
                record,
                self.me,
                (self.in_flight, self.uncounted),
                &mut self.line,
                now,
            );
            let result = act(&mut visit, &self.line);
            visit.recall_spare();
            if self.wants_spare {
                visit.take_spare();
            }
            (result, visit.end())
        })?;
        self.offer = None;
        self.in_flight = mine.in_flight;
        self.allowance =
            (mine.spare > 0).then_some((mine.in_flight + mine.spare, now + SPARE_LIFE));
        self.remember(&record, now);
        for seat in wakes {
            self.wake(turn, seat);
        }
        Ok(result)
    }

    fn remember(&mut self, record: &Record, now: Micros) {
        self.sight = record.sight(now);
        let mine = record.rows.iter().find(|row| row.member.id == self.me.id);
        self.others_in_flight = self
            .sight
            .in_flight
            .saturating_sub(mine.map_or(0, |row| row.in_flight));
    }

    fn carry_out(&mut self, turn: &mut Turn, duty: Duty) {
        match duty {
            Duty::Admit(place) => self.conclude(place, Ok(())),
            Duty::DropBody(place) => self.drop_waiter(turn, place, ShedReason::QueueBytes),
            Duty::DropLast { class, count } => {
                let reason = match self.sight.terms.queue_size {
                    0 => ShedReason::Limit,
                    _ => ShedReason::Evicted,
                };
                for _ in 0..count {
                    if let Some(place) = self.line.last(class) {
                        self.drop_waiter(turn, place, reason);
                    }
                }
            }
        }
    }

    /// Makes room in the queue: without proof that the service is full, by letting the waiter go on.
    fn drop_waiter(&mut self, turn: &mut Turn, place: Place, reason: ShedReason) {
        if self.sight.terms.may_refuse != 0 || !self.pass(turn, place) {
            self.conclude(place, Err(reason));
        }
    }

    fn pass(&mut self, turn: &mut Turn, place: Place) -> bool {
        let has_entered = self.enter_if(turn, true, |visit| visit.is_under_max());
        if has_entered {
            self.conclude(place, Ok(()));
        }
        has_entered
    }

    fn expire(&mut self, now: Micros) {
        while let Some(place) = self.line.past_deadline(now) {
            self.conclude(place, Err(ShedReason::Deadline));
        }
        let terms = self.offer.unwrap_or(self.sight.terms);
        // With no queue a wait is only for spare slots to come back, which ends by itself.
        for class in Class::ALL {
            while let Some((place, waiter)) = self.line.oldest(class)
                && terms.queue_size > 0
                && now.saturating_sub(waiter.since) > terms.timeout_for(class)
            {
                self.conclude(place, Err(ShedReason::QueueTimeout));
            }
        }
    }

    fn conclude(&mut self, place: Place, verdict: Verdict) {
        let waiter = self.line.remove(place);
        self.verdicts
            .extend(waiter.map(|waiter| (waiter.request, verdict)));
    }

    fn wake(&self, turn: &mut Turn, seat: u32) {
        turn.effects.push(Effect::Wake {
            seat,
            topic: self.topic,
        });
    }
}
