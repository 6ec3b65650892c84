//! Is the service full? Only this part licenses a refusal.
//!
//! | Module | Job |
//! |---|---|
//! | `test` | Cuts and raises the limit until like requests are seen to follow it, or not to |
//! | `deadlock` | Notices a test that holds the inner calls of a service that calls itself |
//! | `findings` | What the cohorts of a test show |
//! | `rank` | Weighs two cohorts against each other, whatever the shape of their latencies |
//! | `scope` | Which endpoints the trouble is in, and so how each is treated |
//! | `drain` | Notices a collapse, and waits for the service to catch up |
//! | `expiry` | Ends a proof that is no longer needed, or was wrong |
//! | `rebound` | Ends one whose refusals only bring closed-loop clients back sooner |

mod deadlock;
mod drain;
mod expiry;
mod findings;
mod rank;
mod rebound;
mod scope;
mod test;

pub use drain::Drain;
pub use expiry::Expiry;
pub use rebound::Rebound;
pub use scope::Scope;
pub use test::{Outcome, Test};
