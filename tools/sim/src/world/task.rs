//! What a client wants done, and the random numbers that belong to it.

use fastrand::Rng;
use spillway::RequestId;
use spillway::time::Micros;

use crate::outcome::Marks;
use crate::scenario::Seconds;

/// Odd, with evenly spread bits: the golden ratio in 64 bits.
const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;

/// One or more calls in a row, at the attempt that it has come to.
#[derive(Clone, Copy)]
pub struct Task {
    pub load: usize,
    pub caller: u32,
    pub seed: u64,
    pub due: Micros,
    pub origin: Origin,
    /// Both count from 1.
    pub call: u32,
    pub attempt: u32,
    /// How many calls of the service to itself this one is nested in, itself included.
    pub depth: u32,
    /// Of the calls that have been served.
    pub marks: Marks,
    pub work: Seconds,
}

#[derive(Clone, Copy)]
pub enum Origin {
    /// With the number of its load's arrivals before it.
    Arrival(usize),
    /// With the number of the closed-loop client.
    Client(u32),
    /// The service's call to itself, on behalf of a request that came through this proxy.
    Service { job: RequestId, proxy: usize },
}

impl Task {
    pub fn new(load: usize, callers: u32, due: Micros, origin: Origin, rng: &mut Rng) -> Self {
        Self {
            load,
            caller: rng.u32(..callers.max(1)),
            seed: rng.u64(..),
            due,
            origin,
            call: 1,
            attempt: 1,
            depth: 0,
            marks: Marks::default(),
            work: 0.0,
        }
    }

    /// The same for this attempt in every run, whenever it is made.
    pub fn rng(&self) -> Rng {
        let stir =
            |seed: u64, part| Rng::with_seed(seed ^ SPREAD.wrapping_mul(u64::from(part))).u64(..);
        Rng::with_seed(
            [self.call, self.attempt, self.depth]
                .into_iter()
                .fold(self.seed, stir),
        )
    }

    pub fn trace(&self) -> u128 {
        Rng::with_seed(self.seed).u128(1..)
    }

    /// Arrivals take turns. Other calls come at times that depend on the proxies, so they draw.
    pub fn replica(&self, replicas: usize, rng: &mut Rng) -> usize {
        match self.origin {
            Origin::Arrival(turn) if (self.call, self.attempt) == (1, 1) => {
                (turn + self.load) % replicas
            }
            _ => rng.usize(..replicas),
        }
    }
}
