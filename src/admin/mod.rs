//! The admin API and the dashboard, which the filter serves itself under `admin.path`.

mod answer;
mod page;
mod route;
mod status;
mod tally;
#[cfg(test)]
mod tests;
mod token;
mod write;

pub use answer::{Problem, json_reply};
pub use route::{Ask, route};
pub use status::{Status, audit_document, joined, receipt};
pub use tally::Tally;
pub use token::credential_headers;
pub use write::{Intent, MAX_BODY_BYTES};
