//! After each fault no slot is lost, no request hangs and no limit was passed.

mod endings;
mod headers;
mod http3;
mod reloads;
mod traps;
