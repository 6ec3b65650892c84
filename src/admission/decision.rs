//! What the host is to do with a request.

use crate::admin::PendingWrite;
use crate::reply::{HeaderEdit, Reply};

#[derive(Debug)]
pub struct Decision {
    pub action: Action,
    /// Filter state for the access log. A later decision on the same request replaces it.
    pub log_fields: Vec<(&'static str, String)>,
}

#[derive(Debug)]
pub enum Action {
    /// Let the request or its response go on, with these changes to its headers.
    Pass(Vec<HeaderEdit>),
    Pause,
    Reply(Reply),
    /// An admin write: hand its body to [`Worker::on_admin_body`](super::Worker::on_admin_body).
    ReadBody(Box<PendingWrite>),
}

impl From<Action> for Decision {
    fn from(action: Action) -> Self {
        Self {
            action,
            log_fields: Vec::new(),
        }
    }
}
