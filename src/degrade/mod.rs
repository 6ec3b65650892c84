//! Brownout, kill switches and `shed` rules: what turns them on, and the order in which they end.
//! Operators' overrides of them and of pools, and the audit trail, are here too.
//!
//! Any worker turns a switch on, at the arrival that reaches its threshold. Only the leader turns
//! one off, so that recovery has one order and goes on while no requests arrive.

mod audit;
mod decision;
mod gauges;
mod index;
mod latch;
mod overrides;
mod pool_log;
mod pool_state;
mod pressure;
mod record;
mod recovery;
mod stagger;
mod switch;
mod table;
#[cfg(test)]
mod tests;

pub use audit::{AuditEntry, AuditTrail, timestamp};
pub use decision::{Block, Candidates, Marks, SwitchDecision};
pub use index::{Cause, Condition, SwitchIndex};
pub use overrides::{Applied, Override, Overrides, Position, Target, Write};
pub use pressure::{PoolView, Readings};
pub use stagger::Stagger;
pub use switch::{describe_trigger, lowest_in_flight_trigger};
pub use table::SwitchTable;
