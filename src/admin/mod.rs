//! The admin API and the dashboard, which the filter serves itself under `admin.path`.

mod answer;
mod documents;
mod page;
mod route;
mod tally;
#[cfg(test)]
mod tests;
mod token;
mod write;

pub use answer::{Problem, json_reply};
pub use documents::{Status, audit_document, receipt};
pub use route::{Ask, route};
pub use tally::Tally;
pub use token::credential_headers;
pub use write::{Intent, MAX_BODY_BYTES};
