//! Model clients and services, and the filter's real core between them in virtual time.
//!
//! A [`Scenario`] describes services, loads and faults. A [`world::World`] plays its clients and
//! services without any I/O, and gives an [`Outcome`]. A [`Simulation`] connects them through
//! simulated proxies, so the same scenario always gives the same outcome. `spillway-drill`
//! connects them through real Envoys.

mod agenda;
pub mod cases;
pub mod drills;
mod outcome;
pub mod plot;
mod proxy;
pub mod quota;
mod random;
mod scenario;
mod simulation;
pub mod statistics;
pub mod table;
pub mod world;

pub use outcome::{Fate, Marks, Outcome, Point, Record, Tally};
pub use scenario::{
    Backend, Change, Contention, Cost, Fault, FaultKind, Load, Pause, Rate, Recorded, Scenario,
    Seconds, SelfCalls, Service, Work, micros,
};
pub use simulation::Simulation;
pub use spillway::RequestId;
