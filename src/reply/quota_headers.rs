//! `RateLimit` and `RateLimit-Policy` as in IETF draft 10, or the older `X-RateLimit-*`.

use std::cmp::Reverse;

use super::{Edit, HeaderEdit};
use crate::policy::{Policy, RateLimitHeaders};
use crate::rate::Standing;
use crate::time::SECOND;

/// Enough for a usual rule, so that the text is allocated once.
const ITEM_BYTES: usize = 48;

pub fn describe<'a>(
    policy: &Policy,
    standings: impl Iterator<Item = &'a Standing>,
    mut emit: impl FnMut(HeaderEdit),
) {
    match policy.responses.rate_limit_headers {
        RateLimitHeaders::Ietf => ietf(policy, standings, &mut emit),
        RateLimitHeaders::XRatelimit => x_ratelimit(standings, &mut emit),
        RateLimitHeaders::None => {}
    }
}

/// Both headers are lists, so ours go beside the service's own.
fn ietf<'a>(
    policy: &Policy,
    standings: impl Iterator<Item = &'a Standing>,
    emit: &mut impl FnMut(HeaderEdit),
) {
    let (mut quotas, mut states) = (String::new(), String::new());
    for standing in standings {
        let Some(rule) = policy.rate_limits.get(standing.rule) else {
            continue;
        };
        let (quota, window) = in_whole_seconds(standing);
        let state = [(";r=", standing.remaining.into()), (";t=", reset(standing))];
        push_item(&mut quotas, &rule.name, [(";q=", quota), (";w=", window)]);
        push_item(&mut states, &rule.name, state);
    }
    if !quotas.is_empty() {
        emit(HeaderEdit::new(Edit::Add, "ratelimit-policy", quotas));
        emit(HeaderEdit::new(Edit::Add, "ratelimit", states));
    }
}

/// These hold one number each, so they tell of the rule that is nearest to refusing.
fn x_ratelimit<'a>(
    standings: impl Iterator<Item = &'a Standing>,
    emit: &mut impl FnMut(HeaderEdit),
) {
    let nearest = standings.min_by_key(|standing| (standing.remaining, Reverse(standing.more_in)));
    let Some(standing) = nearest else { return };
    for (name, number) in [
        ("x-ratelimit-limit", standing.limit.into()),
        ("x-ratelimit-remaining", standing.remaining.into()),
        ("x-ratelimit-reset", reset(standing)),
    ] {
        let mut digits = itoa::Buffer::new();
        emit(HeaderEdit::new(
            Edit::SetIfAbsent,
            name,
            digits.format(number),
        ));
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
fn in_whole_seconds(standing: &Standing) -> (u64, u64) {
    let (limit, period) = (u64::from(standing.limit), standing.period.max(1));
    let window = period.div_ceil(SECOND);
    let padding = (SECOND - period % SECOND) % SECOND;
    (limit + limit * padding / period, window)
}

fn reset(standing: &Standing) -> u64 {
    standing.more_in.div_ceil(SECOND)
}
