//! A request's class, caller and deadline in W3C baggage, which services pass on to their own calls.

use super::headers::parse;
use super::{Class, Request, sole};
use crate::time::{MILLISECOND, Micros};

pub const HEADER: &str = "baggage";
/// W3C's limits. Some libraries drop all of a baggage that is past them.
const MOST_BYTES: usize = 8_192;
const MOST_MEMBERS: usize = 180;
const PREFIX: &str = "spillway.";

/// What an earlier proxy decided.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Baggage {
    pub class: Option<Class>,
    /// Its [`Caller::stable_id`](super::Caller::stable_id).
    pub caller: Option<u64>,
    /// On the wall clock, since no service on the way would count a span down.
    pub deadline: Option<Micros>,
}

impl Baggage {
    pub(super) const NONE: Self = Self {
        class: None,
        caller: None,
        deadline: None,
    };

    /// What is bad, too large or contradicts itself is left out.
    pub(super) fn read(request: &Request) -> Self {
        let bytes: usize = request.header_values(HEADER).map(<[u8]>::len).sum();
        if bytes > MOST_BYTES {
            return Self::default();
        }
        let value = |name: &str| {
            sole(members(request).filter_map(|member| {
                let (key, value) = split(member);
                (key.strip_prefix(PREFIX.as_bytes())? == name.as_bytes()).then_some(value)
            }))
        };
        let from_hex = |it| u64::from_str_radix(str::from_utf8(it).ok()?, 16).ok();
        let milliseconds = value("deadline").and_then(parse::<u64>);
        Self {
            class: value("class").and_then(Class::named),
            caller: value("caller").and_then(from_hex),
            deadline: milliseconds.and_then(|it| it.checked_mul(MILLISECOND)),
        }
    }

    /// The request's baggage, with these members in place of any of ours that it came with. If they
    /// would take it past a limit they are left out. `None` if it needs no change.
    pub fn write(self, request: &Request) -> Option<String> {
        let ours = [
            self.class.map(|it| format!("{PREFIX}class={}", it.name())),
            self.caller.map(|it| format!("{PREFIX}caller={it:016x}")),
            (self.deadline).map(|it| format!("{PREFIX}deadline={}", it / MILLISECOND)),
        ];
        let others = members(request).filter(|member| !may_pass_for_ours(member));
        let others = Vec::from_iter(others.filter_map(|member| str::from_utf8(member).ok()));
        // Ours come first, so that a library which cuts the list short keeps them.
        let ours = ours.iter().flatten().map(String::as_str);
        let all = Vec::from_iter(ours.chain(others.iter().copied()));
        let whole = all.join(",");
        if whole.len() <= MOST_BYTES && all.len() <= MOST_MEMBERS {
            return Some(whole);
        }
        members(request)
            .any(may_pass_for_ours)
            .then(|| others.join(","))
    }
}

fn members<'a>(request: &Request<'a>) -> impl Iterator<Item = &'a [u8]> {
    let lists = request.header_values(HEADER);
    let members = lists.flat_map(|list| list.split(|&byte| byte == b','));
    members.map(<[u8]>::trim_ascii).filter(|it| !it.is_empty())
}

/// The key and the value, without the properties.
fn split(member: &[u8]) -> (&[u8], &[u8]) {
    let mut parts = member
        .split(|byte| b"=;".contains(byte))
        .map(<[u8]>::trim_ascii);
    let key = parts.next().unwrap_or_default();
    (key, parts.next().unwrap_or_default())
}

/// Libraries decode keys, trim them and change their case before they pass them on, once on each hop.
fn may_pass_for_ours(member: &[u8]) -> bool {
    let key = member
        .split(|&byte| byte == b'=')
        .next()
        .unwrap_or_default();
    let key = Vec::from_iter(percent_encoding::percent_decode(key));
    let mut parts = key.windows(PREFIX.len());
    key.contains(&b'%') || parts.any(|part| part.eq_ignore_ascii_case(PREFIX.as_bytes()))
}
