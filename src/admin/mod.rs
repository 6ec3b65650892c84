//! The admin API and the dashboard, which the filter serves itself under `admin.path`.
//!
//! [`call_of`] says which call a request is, and that becomes an [`Operation`]. A proxy on its own
//! answers it at once. With etcd, [`Fleet`] answers it later.

pub mod api;
mod breakdown;
mod counters;
mod fleet;
mod operation;
mod page;
mod reply;
mod route;
mod status;
#[cfg(test)]
mod tests;
mod token;
mod write;

pub use breakdown::Breakdown;
pub use counters::Counters;
pub use fleet::Fleet;
pub use operation::Operation;
pub use reply::Problem;
pub use route::{AdminCall, Known, Route, call_of};
pub use status::StatusSources;
pub use token::credential_headers;
pub use write::{MAX_BODY_BYTES, PendingWrite};
