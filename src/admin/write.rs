//! The fields of a `PUT`: its JSON body or, if it has none, its query.

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};

use super::reply::Problem;
use crate::degrade::{Position, Target, Write};
use crate::policy::parse_duration;
use crate::time::{MILLISECOND, Micros};

pub const MAX_BODY_BYTES: usize = 4096;
const MAX_REASON_CHARS: usize = 500;

/// A write that an operator may make, whose body has yet to be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PendingWrite {
    pub(super) target: Target,
    /// Only an override is left of the target, and that can only be cleared.
    pub(super) is_unused: bool,
    pub(super) who: String,
    pub(super) query: Vec<u8>,
}

impl PendingWrite {
    pub fn complete(&self, body: &[u8]) -> Result<Write, Problem> {
        check_size(body.len() as u64)?;
        self.parse(body).map_err(|detail| Problem::new(400, detail))
    }

    fn parse(&self, body: &[u8]) -> Result<Write, String> {
        let field = self.target.field();
        let fields = match body {
            [] => query_fields(&String::from_utf8_lossy(&self.query)),
            _ => body_fields(body)?,
        };
        let known: &[&str] = match self.target {
            Target::Pool(_) => &[field, "limit", "reason"],
            _ => &[field, "reason"],
        };
        if let Some(unknown) = fields
            .keys()
            .find(|key| *key != "ttl" && !known.contains(&key.as_str()))
        {
            return Err(format!(
                "unknown field {unknown:?}: the fields are {} and ttl",
                known.join(", ")
            ));
        }
        let position = with_limit(self.position(field, text(&fields, field)?)?, &fields)?;
        if self.is_unused && !position.clears() {
            let path = self.target.path();
            return Err(format!(
                "only an order is left of {path} here, so state must be auto"
            ));
        }
        Ok(Write {
            position,
            reason: reason(text(&fields, "reason")?)?,
            ttl: text(&fields, "ttl")?.map(ttl).transpose()?,
            target: self.target.clone(),
            who: self.who.clone(),
        })
    }

    fn position(&self, field: &str, word: Option<&str>) -> Result<Position, String> {
        let (allowed, word) = (self.target.positions(), word.unwrap_or_default());
        let is_it = |position: &Position| position.name().eq_ignore_ascii_case(word);
        allowed.into_iter().find(is_it).ok_or_else(|| {
            let [one, two, three] = allowed.map(Position::name);
            format!("{field} must be {one}, {two} or {three}")
        })
    }
}

fn with_limit(position: Position, fields: &Map<String, Value>) -> Result<Position, String> {
    // A query has only text. What is no whole number reads as 0, which is out of range.
    let number = |value: &Value| match value {
        Value::String(text) => text.trim().parse().unwrap_or(0),
        other => other.as_u64().unwrap_or(0),
    };
    let limit = fields.get("limit").filter(|it| !it.is_null());
    position
        .with_limit(limit.map(number))
        .ok_or_else(|| match position {
            Position::Pinned(_) => format!(
                "pinned needs a limit, a whole number from 1 to {}",
                Position::MAX_LIMIT
            ),
            _ => "limit goes only with the state pinned".to_owned(),
        })
}

pub(super) fn check_size(bytes: u64) -> Result<(), Problem> {
    if bytes > MAX_BODY_BYTES as u64 {
        let detail = format!("the body is over {MAX_BODY_BYTES} bytes");
        return Err(Problem::new(413, detail));
    }
    Ok(())
}

fn body_fields(body: &[u8]) -> Result<Map<String, Value>, String> {
    // Files that were saved on Windows begin with a byte order mark.
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    match serde_json::from_slice(body) {
        Ok(Value::Object(fields)) => Ok(fields),
        Ok(_) => Err("the body must be a JSON object".to_owned()),
        Err(error) => Err(format!("the body is not JSON: {error}")),
    }
}

fn query_fields(query: &str) -> Map<String, Value> {
    let decode = |text: &str| {
        let spaced = text.replace('+', " ");
        percent_decode_str(&spaced).decode_utf8_lossy().into_owned()
    };
    let mut fields = Map::new();
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        fields.insert(decode(name), decode(value).into());
    }
    fields
}

fn text<'a>(fields: &'a Map<String, Value>, field: &str) -> Result<Option<&'a str>, String> {
    match fields.get(field) {
        None | Some(Value::Null) => Ok(None),
        Some(Value::String(text)) => Ok(Some(text.trim())),
        Some(other) => Err(format!("{field} must be a string, not {other}")),
    }
}

fn reason(text: Option<&str>) -> Result<String, String> {
    match text.unwrap_or_default() {
        "" => Err("reason is required: it goes into the audit trail".to_owned()),
        long if long.chars().count() > MAX_REASON_CHARS => {
            Err(format!("reason is over {MAX_REASON_CHARS} characters"))
        }
        reason => Ok(reason.to_owned()),
    }
}

fn ttl(text: &str) -> Result<Micros, String> {
    let span = parse_duration(text).filter(|span| *span >= MILLISECOND);
    span.ok_or_else(|| {
        format!("ttl must be a duration such as 90s, 30m or 2h, up to 366d, not {text:?}")
    })
}
