//! Header changes for a request that passes, and for its response.

use super::retry::Wait;
use super::{BROWNOUT, CACHE_CONTROL, FEATURE_DISABLED, NO_STORE, RETRY_AFTER, quota_headers};
use crate::degrade::Marks;
use crate::policy::Policy;
use crate::rate::Receipt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edit {
    /// Beside any value that is there.
    Add,
    Set,
    SetIfAbsent,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HeaderEdit {
    pub edit: Edit,
    pub name: &'static str,
    pub value: String,
}

impl HeaderEdit {
    pub fn new(edit: Edit, name: &'static str, value: impl Into<String>) -> Self {
        let value = value.into();
        Self { edit, name, value }
    }
}

/// The marks that ask the service to do less.
pub fn request_edits(policy: &Policy, marks: &Marks) -> Vec<HeaderEdit> {
    let mut edits = Vec::new();
    if marks.brownout.is_some() {
        edits.push(HeaderEdit::new(Edit::Set, BROWNOUT, "1"));
    }
    if !marks.disabled.is_empty() {
        let features = marks.disabled.iter();
        let features = features.filter_map(|&index| policy.features.get(index));
        let names: Vec<_> = features.map(|feature| feature.name.as_str()).collect();
        // Another proxy on the way may have disabled features of its own.
        edits.push(HeaderEdit::new(
            Edit::Add,
            FEATURE_DISABLED,
            names.join(", "),
        ));
    }
    edits
}

pub fn response_edits(
    policy: &Policy,
    receipt: &Receipt,
    marks: &Marks,
    rng: &mut fastrand::Rng,
) -> Vec<HeaderEdit> {
    let mut edits = request_edits(policy, marks);
    if !edits.is_empty() && policy.responses.no_store {
        edits.push(HeaderEdit::new(Edit::Set, CACHE_CONTROL, NO_STORE));
    }
    if let Some(retry_after) = marks.brownout {
        let seconds = Wait::for_overload(&policy.responses, retry_after).seconds(rng);
        edits.push(HeaderEdit::new(Edit::SetIfAbsent, RETRY_AFTER, seconds));
    }
    quota_headers::describe(policy, receipt.standings(), |edit| edits.push(edit));
    edits
}
