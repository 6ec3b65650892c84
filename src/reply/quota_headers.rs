//! `RateLimit` and `RateLimit-Policy` as in IETF draft 10, or the older `X-RateLimit-*`.

use std::cmp::Reverse;

use super::Edit;
use crate::policy::{Policy, RateLimitHeaders};
use crate::rate::QuotaStatus;
use crate::time::SECOND;

/// Enough for a usual rule, so that the text is allocated once.
const ITEM_BYTES: usize = 48;

pub fn describe<'a>(
    policy: &Policy,
    statuses: impl Iterator<Item = &'a QuotaStatus>,
    mut emit: impl FnMut(Edit, &'static str, String),
) {
    match policy.responses.rate_limit_headers {
        RateLimitHeaders::Ietf => ietf(policy, statuses, &mut emit),
        RateLimitHeaders::XRatelimit => x_ratelimit(statuses, &mut emit),
        RateLimitHeaders::None => {}
    }
}

/// Both headers are lists, so ours go beside the service's own.
fn ietf<'a>(
    policy: &Policy,
    statuses: impl Iterator<Item = &'a QuotaStatus>,
    emit: &mut impl FnMut(Edit, &'static str, String),
) {
    let (mut quotas, mut states) = (String::new(), String::new());
    for status in statuses {
        let Some(rule) = policy.rate_limits.get(status.rule) else {
            continue;
        };
        let (quota, window) = in_whole_seconds(status);
        let state = [(";r=", status.remaining.into()), (";t=", reset(status))];
        push_item(&mut quotas, &rule.name, [(";q=", quota), (";w=", window)]);
        push_item(&mut states, &rule.name, state);
    }
    if !quotas.is_empty() {
        emit(Edit::Add, "ratelimit-policy", quotas);
        emit(Edit::Add, "ratelimit", states);
    }
}

/// These hold one number each, so they tell of the rule that is nearest to refusing.
fn x_ratelimit<'a>(
    statuses: impl Iterator<Item = &'a QuotaStatus>,
    emit: &mut impl FnMut(Edit, &'static str, String),
) {
    let nearest = statuses.min_by_key(|status| (status.remaining, Reverse(status.more_in)));
    let Some(status) = nearest else { return };
    for (name, number) in [
        ("x-ratelimit-limit", status.limit.into()),
        ("x-ratelimit-remaining", status.remaining.into()),
        ("x-ratelimit-reset", reset(status)),
    ] {
        emit(
            Edit::SetIfAbsent,
            name,
            itoa::Buffer::new().format::<u64>(number).to_owned(),
        );
    }
}

/// A rule's name needs no escaping: the policy allows no quote or backslash in it.
fn push_item(list: &mut String, name: &str, parameters: [(&str, u64); 2]) {
    list.reserve(ITEM_BYTES);
    if !list.is_empty() {
        list.push_str(", ");
    }
    list.extend(["\"", name, "\""]);
    for (key, number) in parameters {
        list.extend([key, itoa::Buffer::new().format(number)]);
    }
}

/// The draft's window is whole seconds, so 5 in 250 ms is told as 20 in 1 s.
fn in_whole_seconds(status: &QuotaStatus) -> (u64, u64) {
    let (limit, period) = (u64::from(status.limit), status.period.max(1));
    let window = period.div_ceil(SECOND);
    let padding = (SECOND - period % SECOND) % SECOND;
    (limit + limit * padding / period, window)
}

fn reset(status: &QuotaStatus) -> u64 {
    status.more_in.div_ceil(SECOND)
}
