//! One worker's part of a pool's queue. A paused request can only be resumed by its own worker, so
//! waiters stay here and the shared record holds a summary of them.

use std::collections::BTreeSet;

use bytemuck::Zeroable;
use hashbrown::HashMap;

use super::Waiter;
use super::lane::Lane;
use super::per_class::PerClass;
use super::places::Place;
use super::record::{End, Head, Summary};
use crate::policy::Class;
use crate::time::Micros;

#[derive(Default)]
pub struct Line {
    last_place: Place,
    waiters: HashMap<Place, Waiter>,
    deadlines: BTreeSet<(Micros, Place)>,
    lanes: PerClass<Lane>,
}

impl Line {
    pub fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    pub fn push(&mut self, waiter: Waiter) -> Place {
        self.last_place += 1;
        let place = self.last_place;
        self.deadlines
            .extend(waiter.deadline.map(|deadline| (deadline, place)));
        self.lanes[waiter.class].push(place, &waiter);
        self.waiters.insert(place, waiter);
        place
    }

    pub fn remove(&mut self, place: Place) -> Option<Waiter> {
        let waiter = self.waiters.remove(&place)?;
        if let Some(deadline) = waiter.deadline {
            self.deadlines.remove(&(deadline, place));
        }
        self.lanes[waiter.class].remove(place, &waiter);
        Some(waiter)
    }

    pub fn oldest(&self, class: Class) -> Option<(Place, &Waiter)> {
        self.with_waiter(self.lanes[class].arrivals.oldest()?)
    }

    /// By class, and oldest first within each.
    pub fn all(&self) -> impl Iterator<Item = (Place, &Waiter)> {
        let places = self.lanes.0.iter().flat_map(|lane| lane.arrivals.iter());
        places.filter_map(|place| self.with_waiter(place))
    }

    pub fn past_deadline(&self, now: Micros) -> Option<Place> {
        let (deadline, place) = self.deadlines.first()?;
        (*deadline <= now).then_some(*place)
    }

    pub fn first(&self, class: Class) -> Option<Place> {
        self.lanes[class].first()
    }

    pub fn last(&self, class: Class) -> Option<Place> {
        self.lanes[class].last().map(|(place, _)| place)
    }

    pub fn newest_with_body(&self, class: Class) -> Option<(Place, &Waiter)> {
        self.with_waiter(self.lanes[class].newest_with_body()?)
    }

    /// Describes the line to the other workers. It changes no waiter, so a lost race may repeat it.
    pub fn summarise(&mut self, head: &Head, now: Micros) -> Summary {
        let mut summary = Summary::zeroed();
        let oldest = Class::ALL
            .into_iter()
            .filter_map(|class| self.oldest(class));
        let Some(oldest) = oldest.map(|(_, waiter)| waiter.since).min() else {
            return summary;
        };
        summary.oldest = oldest;
        for class in Class::ALL {
            let lane = &mut self.lanes[class];
            lane.follow(&head.rounds[class], head.direction(class, now));
            summary.waiting[class] = lane.waiting;
            summary.bytes[class] = lane.bytes;
        }
        let mut occupied = Class::ALL
            .into_iter()
            .filter(|&class| summary.waiting[class] > 0);
        if let Some((place, weight)) = occupied
            .clone()
            .next_back()
            .and_then(|class| self.lanes[class].last())
        {
            summary.last = self.end(place, weight);
        }
        if let Some(class) = occupied.next() {
            let lane = &self.lanes[class];
            summary.first = self.end(lane.first().unwrap_or_default(), lane.callers());
            summary.callers_due = lane.callers_due();
            summary.round = head.rounds[class].number;
        }
        summary
    }

    fn end(&self, place: Place, count: u32) -> End {
        self.waiters
            .get(&place)
            .map_or(End::zeroed(), |waiter| End {
                caller: waiter.caller,
                since: waiter.since,
                is_retry: waiter.is_retry.into(),
                count,
            })
    }

    fn with_waiter(&self, place: Place) -> Option<(Place, &Waiter)> {
        Some((place, self.waiters.get(&place)?))
    }
}
