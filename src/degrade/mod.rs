//! Brownout, kill switches and `shed` rules: what turns them on, and the order in which they end.
//!
//! Any worker turns a switch on, at the arrival that reaches its threshold. Only the leader turns
//! one off, so that recovery has one order and goes on while no requests arrive.

mod audit;
mod board;
mod gauges;
mod latch;
mod orders;
mod pressure;
mod recovery;
mod ruling;
mod snapshot;
mod stagger;
mod state;
mod switch;
#[cfg(test)]
mod tests;
mod verdict;

pub use audit::{Entry, Trail, timestamp};
pub use board::Board;
pub use orders::{Order, Orders, Position, Target, Write};
pub use pressure::{PoolView, Readings};
pub use snapshot::{Cause, Condition};
pub use stagger::Stagger;
pub use switch::{describe_trigger, lowest_in_flight_trigger};
pub use verdict::{Block, Marks, Ruling};
