//! The core under load and faults, with several workers in virtual time.

mod quota;
