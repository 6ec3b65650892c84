//! Many proxies' etcd clients in virtual time, against a real etcd.
//!
//! The clients are the filter's own code. Their calls go to etcd one at a time while the clock
//! stands still, so each takes two virtual milliseconds however busy the machine is.

mod fleet;
mod network;
mod proxy;

pub use fleet::Fleet;
pub use network::{Exchange, Fate, Kind};
pub use proxy::{PREFIX, Proxy, Setup, order};
