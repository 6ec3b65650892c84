//! The kinds of single value that a policy holds, each checked as it is read.

use std::ops::RangeInclusive;

use serde::Deserialize;
use serde_json::Value;

use super::error::{PolicyError, Result, describe, quote};
use super::limits::{MAX_NAME_BYTES, MAX_TEXT_BYTES};
use crate::time::{MILLISECOND, MINUTE, Micros};

const LONGEST_SPAN: Micros = 366 * 24 * 60 * MINUTE;

/// A finite number, or text that spells one.
pub(super) fn as_number(value: &Value) -> Option<f64> {
    let spelled = || value.as_str()?.trim().parse().ok();
    value
        .as_f64()
        .or_else(spelled)
        .filter(|number: &f64| number.is_finite())
}

/// `"20%"` is 0.2.
pub(super) fn as_share(value: &Value) -> Option<f64> {
    let percent: f64 = value
        .as_str()?
        .trim()
        .strip_suffix('%')?
        .trim()
        .parse()
        .ok()?;
    percent.is_finite().then_some(percent / 100.0)
}

pub(super) fn whole_number(value: &Value, range: RangeInclusive<u64>) -> Result<u64> {
    let is_whole = |number: &f64| *number as u64 as f64 == *number;
    let number = as_number(value)
        .filter(is_whole)
        .map(|number| number as u64);
    number
        .filter(|number| range.contains(number))
        .ok_or_else(|| {
            let expected = format_args!("a whole number from {} to {}", range.start(), range.end());
            PolicyError::found(describe(value), expected)
        })
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Count<const MIN: u32, const MAX: u32 = { u32::MAX }>(pub u32);

impl<const MIN: u32, const MAX: u32> TryFrom<Value> for Count<MIN, MAX> {
    type Error = PolicyError;

    fn try_from(value: Value) -> Result<Self> {
        whole_number(&value, MIN.into()..=MAX.into()).map(|count| Self(count as u32))
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Bytes(pub u64);

impl TryFrom<Value> for Bytes {
    type Error = PolicyError;

    fn try_from(value: Value) -> Result<Self> {
        whole_number(&value, 0..=1 << 40).map(Self)
    }
}

/// Reads `250ms`, `0.25s` or `1m30s`, up to a year.
pub fn parse_duration(text: &str) -> Option<Micros> {
    // To humantime `1M` is a month, and to most people a minute.
    let is_ambiguous = text.contains('M');
    // It also panics if the parts add up to 2^64 seconds, which a few short numbers cannot reach.
    let mut numbers =
        text.split(|letter: char| !letter.is_ascii_digit() && !letter.is_whitespace());
    let is_huge = text.len() > 40 || numbers.any(|digits| digits.trim().len() > 10);
    if is_ambiguous || is_huge {
        return None;
    }
    let micros = humantime::parse_duration(text.trim()).ok()?.as_micros();
    Micros::try_from(micros)
        .ok()
        .filter(|&span| span <= LONGEST_SPAN)
}

/// A duration, which may be zero.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Span(pub Micros);

impl TryFrom<Value> for Span {
    type Error = PolicyError;

    fn try_from(value: Value) -> Result<Self> {
        // Zero alone needs no unit.
        let zero = as_number(&value).filter(|&number| number == 0.0).map(|_| 0);
        zero.or_else(|| parse_duration(value.as_str()?))
            .map(Self)
            .ok_or_else(|| {
                let expected =
                    "a duration with its unit, such as 250ms, 1.5s, 2m or 1h, of at most 366d";
                PolicyError::found(describe(&value), expected)
            })
    }
}

/// A duration of at least a millisecond.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Interval(pub Micros);

impl TryFrom<Value> for Interval {
    type Error = PolicyError;

    fn try_from(value: Value) -> Result<Self> {
        let found = describe(&value);
        match Span::try_from(value)? {
            Span(span) if span < MILLISECOND => Err(PolicyError::found(found, "at least 1ms")),
            Span(span) => Ok(Self(span)),
        }
    }
}

fn at_most(longest: usize, text: String) -> Result<String> {
    if text.len() > longest {
        let found = format_args!("{} bytes", text.len());
        return Err(PolicyError::found(found, format_args!("at most {longest}")));
    }
    Ok(text)
}

/// Safe as it is in a header, a stat's name, a URL and a log line.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Name(pub String);

impl TryFrom<String> for Name {
    type Error = PolicyError;

    fn try_from(name: String) -> Result<Self> {
        let is_safe = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
        if name.starts_with(|first: char| first.is_ascii_alphanumeric())
            && name.bytes().all(is_safe)
        {
            return at_most(MAX_NAME_BYTES, name).map(Self);
        }
        let expected =
            "a name of ASCII letters, digits, `-`, `_` and `.` that begins with a letter or digit";
        Err(PolicyError::found(quote(&name), expected))
    }
}

/// In lower case.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct HeaderName(pub String);

impl TryFrom<String> for HeaderName {
    type Error = PolicyError;

    fn try_from(name: String) -> Result<Self> {
        let lower = name.trim().to_ascii_lowercase();
        match lower.as_str() {
            // Envoy renames it before filters run.
            "host" => Ok(Self(":authority".to_owned())),
            ":authority" | ":method" | ":path" | ":scheme" => Ok(Self(lower)),
            other if is_token(other) => at_most(MAX_NAME_BYTES, lower).map(Self),
            _ => Err(PolicyError::found(
                quote(&name),
                "a header's name, such as x-api-key",
            )),
        }
    }
}

/// Of a query parameter, decoded.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct ParameterName(pub String);

impl TryFrom<String> for ParameterName {
    type Error = PolicyError;

    fn try_from(name: String) -> Result<Self> {
        let OneLine(name) = name.try_into()?;
        if name.starts_with('?') || name.contains(['=', '&']) {
            let expected = "a parameter's name alone, without `?`, `=` or `&`";
            return Err(PolicyError::found(quote(&name), expected));
        }
        at_most(MAX_NAME_BYTES, name).map(Self)
    }
}

/// Whether HTTP allows it as a header's name or a method.
pub(super) fn is_token(text: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'+-.^_`|~".contains(&byte);
    !text.is_empty() && text.bytes().all(allowed)
}

/// A short line that is not blank: a cluster, a claim, a content type.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct OneLine(pub String);

impl TryFrom<String> for OneLine {
    type Error = PolicyError;

    fn try_from(line: String) -> Result<Self> {
        let trimmed = line.trim();
        if trimmed.is_empty() || trimmed.contains(char::is_control) {
            return Err(PolicyError::found(quote(&line), "one line of text"));
        }
        at_most(4 * MAX_NAME_BYTES, trimmed.to_owned()).map(Self)
    }
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Text(pub String);

impl TryFrom<String> for Text {
    type Error = PolicyError;

    fn try_from(text: String) -> Result<Self> {
        at_most(MAX_TEXT_BYTES, text).map(Self)
    }
}
