//! Header changes for a request that passes, and for responses.

use std::borrow::Cow;

use super::retry::Wait;
use super::{BROWNOUT, Client, FEATURE_DISABLED, RETRY_AFTER, caching, quota_headers};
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
    pub name: Cow<'static, str>,
    pub value: String,
}

impl HeaderEdit {
    pub fn new(edit: Edit, name: impl Into<Cow<'static, str>>, value: impl Into<String>) -> Self {
        let (name, value) = (name.into(), value.into());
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

/// `header_names` lists the response's headers, which costs a host call.
pub fn response_edits(
    policy: &Policy,
    receipt: &Receipt,
    marks: &Marks,
    header_names: impl FnOnce() -> Vec<String>,
    rng: &mut fastrand::Rng,
) -> Vec<HeaderEdit> {
    let mut edits = request_edits(policy, marks);
    if !edits.is_empty() && policy.responses.no_store {
        edits.extend(caching::forbid(header_names()));
    }
    if let Some(retry_after) = marks.brownout {
        let seconds = Wait::for_overload(&policy.responses, retry_after).seconds(rng);
        edits.push(HeaderEdit::new(Edit::SetIfAbsent, RETRY_AFTER, seconds));
    }
    quota_headers::describe(policy, receipt.statuses(), |edit, name, value| {
        edits.push(HeaderEdit::new(edit, name, value));
    });
    edits
}

/// Mends what Envoy does to one of our own replies before it sends it: it adds the route's
/// response headers, and drops the content type of a reply without a body. `header_names` is `None`
/// if the headers still forbid caching.
pub fn refusal_edits(
    policy: &Policy,
    client: Client,
    header_names: impl FnOnce() -> Option<Vec<String>>,
) -> Vec<HeaderEdit> {
    let typed = |content_type| HeaderEdit::new(Edit::Set, "content-type", content_type);
    let mut edits = Vec::from_iter(client.grpc_web_type.map(typed));
    if let Some(names) = policy.responses.no_store.then(header_names).flatten() {
        edits.extend(caching::forbid(names));
    }
    edits
}
