//! Runs the filter's real core, with several workers and proxies, in virtual time.
//!
//! A [`Scenario`] describes services, loads and faults. A [`Simulation`] plays it under a policy
//! and gives an [`Outcome`]. The same scenario always gives the same outcome.

mod agenda;
pub mod cases;
mod clients;
mod outcome;
mod proxy;
pub mod quota;
mod random;
mod scenario;
mod service;
mod simulation;

pub use outcome::{Fate, Outcome, Point, Record, Tally};
pub use scenario::{
    Change, Contention, Fault, FaultKind, Load, Rate, Scenario, Seconds, Service, Work,
};
pub use simulation::Simulation;
