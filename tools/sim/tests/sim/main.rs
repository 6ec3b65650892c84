//! The core under load and faults, with several workers in virtual time.

mod aimd;
mod auto;
mod drills;
mod fairness;
mod faults;
mod gate;
mod operator;
mod queue;
mod quota;
mod support;
mod world;
