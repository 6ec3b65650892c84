//! Brownout, kill switches and `shed` rules: what turns them on, and the order in which they end.

mod verdict;

pub use verdict::{Block, Marks, Ruling};
