//! One worker's part of a pool's queue. A paused request can only be resumed by its own worker, so
//! waiters stay here and the shared record holds a summary of them.

use std::collections::BTreeSet;

use bytemuck::Zeroable;

use super::Waiter;
use super::lane::Lane;
use super::per_class::PerClass;
use super::record::{Common, Summary};
use crate::policy::Class;
use crate::time::Micros;

/// Where a waiter is in its worker's queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    class: Class,
    number: u64,
}

#[derive(Default)]
pub struct LocalQueue {
    last_number: u64,
    deadlines: BTreeSet<(Micros, Place)>,
    lanes: PerClass<Lane>,
}

impl LocalQueue {
    pub fn is_empty(&self) -> bool {
        self.lanes.0.iter().all(|lane| lane.waiting() == 0)
    }

    pub fn push(&mut self, waiter: Waiter) -> Place {
        self.last_number += 1;
        let (class, number) = (waiter.class, self.last_number);
        let place = Place { class, number };
        self.deadlines
            .extend(waiter.deadline.map(|deadline| (deadline, place)));
        self.lanes[class].push(number, waiter);
        place
    }

    pub fn remove(&mut self, place: Place) -> Option<Waiter> {
        let waiter = self.lanes[place.class].remove(place.number)?;
        if let Some(deadline) = waiter.deadline {
            self.deadlines.remove(&(deadline, place));
        }
        Some(waiter)
    }

    /// Oldest first.
    pub fn of(&self, class: Class) -> impl Iterator<Item = (Place, &Waiter)> {
        let waiters = self.lanes[class].iter();
        waiters.map(move |(number, waiter)| (Place { class, number }, waiter))
    }

    /// The oldest waiter, if it came before `instant`.
    pub fn older_than(&self, class: Class, instant: Micros) -> Option<Place> {
        let (place, waiter) = self.of(class).next()?;
        (waiter.since < instant).then_some(place)
    }

    pub fn past_deadline(&self, now: Micros) -> Option<Place> {
        let (deadline, place) = self.deadlines.first()?;
        (*deadline <= now).then_some(*place)
    }

    pub fn first(&self, class: Class) -> Option<Place> {
        let (number, _) = self.lanes[class].first()?;
        Some(Place { class, number })
    }

    pub fn last(&self, class: Class) -> Option<Place> {
        let (number, _) = self.lanes[class].last()?;
        Some(Place { class, number })
    }

    /// With its bytes.
    pub fn largest(&self, class: Class) -> Option<(Place, u32)> {
        let (number, bytes) = self.lanes[class].largest()?;
        Some((Place { class, number }, bytes))
    }

    /// Describes the queue to the other workers. It changes no waiter, so a lost race may repeat it.
    pub fn summarise(&mut self, common: &Common, now: Micros) -> Summary {
        let mut summary = Summary::zeroed();
        let oldest = Class::ALL.into_iter().filter_map(|it| self.of(it).next());
        let Some(oldest) = oldest.map(|(_, waiter)| waiter.since).min() else {
            return summary;
        };
        summary.oldest = oldest;
        for class in Class::ALL {
            let (lane, discipline) = (&mut self.lanes[class], common.discipline(class, now));
            lane.follow(&common.usage, discipline, common.limits.limit, now);
            (summary.waiting[class], summary.bytes[class]) = (lane.waiting(), lane.bytes);
        }
        let lanes = || self.lanes.0.iter();
        let ends = lanes().find_map(Lane::first);
        if let Some(((_, first), (_, last))) = ends.zip(lanes().rev().find_map(Lane::last)) {
            (summary.first, summary.last) = (first, last);
        }
        summary
    }
}
