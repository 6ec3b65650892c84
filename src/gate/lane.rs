//! One worker's waiters of one class: who goes next, and who is dropped first.

use std::collections::BTreeSet;

use hashbrown::HashMap;

use super::Waiter;
use super::places::{Place, Places};
use super::round::Round;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Direction {
    #[default]
    OldestFirst,
    NewestFirst,
}

impl Direction {
    /// Maps places or instants to keys of which the lowest is served first, and back again.
    pub fn key(self, arrival: u64) -> u64 {
        match self {
            Self::OldestFirst => arrival,
            Self::NewestFirst => !arrival,
        }
    }
}

/// A waiter's position in the order of service. The derived order is that order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_retry: bool,
    arrival_key: u64,
    caller: u64,
}

/// One caller's waiters.
#[derive(Default)]
struct Flow {
    first_attempts: Places,
    retries: Places,
}

impl Flow {
    fn places(&mut self, waiter: &Waiter) -> &mut Places {
        if waiter.is_retry {
            &mut self.retries
        } else {
            &mut self.first_attempts
        }
    }

    /// The ranks of its first and last waiters, the last with the number of waiters.
    fn ends(&self, caller: u64, direction: Direction) -> Option<(Rank, (u32, Rank))> {
        let ranks = [(false, &self.first_attempts), (true, &self.retries)]
            .into_iter()
            .flat_map(|(is_retry, places)| {
                let ends = places.oldest().into_iter().chain(places.newest());
                ends.map(move |place| Rank {
                    is_retry,
                    arrival_key: direction.key(place),
                    caller,
                })
            });
        let weight = self.first_attempts.count() + self.retries.count();
        Some((ranks.clone().min()?, (weight, ranks.max()?)))
    }
}

#[derive(Default)]
pub struct Lane {
    direction: Direction,
    round: u32,
    flows: HashMap<u64, Flow>,
    /// The first waiter of each flow that is not known to have been served in this round.
    due: BTreeSet<Rank>,
    /// The first waiter of each other flow.
    resting: BTreeSet<Rank>,
    /// The last waiter of each flow, by the flow's length.
    by_weight: BTreeSet<(u32, Rank)>,
    pub arrivals: Places,
    with_body: Places,
    pub waiting: u32,
    pub bytes: u64,
}

impl Lane {
    pub fn push(&mut self, place: Place, waiter: &Waiter) {
        self.edit_flow(waiter.caller, |flow| flow.places(waiter).push(place));
        self.arrivals.push(place);
        self.waiting += 1;
        self.bytes += u64::from(waiter.bytes);
        if waiter.bytes > 0 {
            self.with_body.push(place);
        }
    }

    pub fn remove(&mut self, place: Place, waiter: &Waiter) {
        self.edit_flow(waiter.caller, |flow| flow.places(waiter).remove(place));
        self.arrivals.remove(place);
        self.waiting -= 1;
        self.bytes -= u64::from(waiter.bytes);
        self.with_body.remove(place);
    }

    /// Catches up with the shared state, after which [`Self::first`] is right.
    pub fn follow(&mut self, round: &Round, direction: Direction) {
        if direction != self.direction {
            self.reverse(direction);
        }
        if round.number != self.round {
            self.round = round.number;
            while let Some(rank) = self.resting.pop_first() {
                self.due.insert(rank);
            }
        }
        while let Some(&rank) = self
            .due
            .first()
            .filter(|rank| round.has_served(rank.caller))
        {
            self.due.remove(&rank);
            self.resting.insert(rank);
        }
    }

    pub fn first(&self) -> Option<Place> {
        let rank = self.due.first().or(self.resting.first())?;
        Some(self.direction.key(rank.arrival_key))
    }

    /// The last waiter of the caller with the most waiters, and how many that caller has.
    pub fn last(&self) -> Option<(Place, u32)> {
        let (weight, rank) = self.by_weight.last()?;
        Some((self.direction.key(rank.arrival_key), *weight))
    }

    pub fn newest_with_body(&self) -> Option<Place> {
        self.with_body.newest()
    }

    pub fn callers(&self) -> u32 {
        self.flows.len() as u32
    }

    pub fn callers_due(&self) -> u32 {
        self.due.len() as u32
    }

    fn edit_flow(&mut self, caller: u64, edit: impl FnOnce(&mut Flow)) {
        let flow = self.flows.entry(caller).or_default();
        let mut turns = &mut self.due;
        if let Some((first, last)) = flow.ends(caller, self.direction) {
            self.by_weight.remove(&last);
            if !turns.remove(&first) {
                turns = &mut self.resting;
                turns.remove(&first);
            }
        }
        edit(flow);
        if let Some((first, last)) = flow.ends(caller, self.direction) {
            turns.insert(first);
            self.by_weight.insert(last);
        } else {
            self.flows.remove(&caller);
        }
    }

    fn reverse(&mut self, direction: Direction) {
        self.direction = direction;
        self.due.clear();
        self.resting.clear();
        self.by_weight.clear();
        for (first, last) in self
            .flows
            .iter()
            .filter_map(|(&caller, flow)| flow.ends(caller, direction))
        {
            self.due.insert(first);
            self.by_weight.insert(last);
        }
    }
}
