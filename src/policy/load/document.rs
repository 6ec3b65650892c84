//! Turns the plugin configuration, in any form that Envoy hands over, into one tree of values.

use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::error::{PolicyError, Result, quote};
use super::limits::{MAX_DEPTH, MAX_POLICY_BYTES};
use crate::protobuf::{self, Message};

pub(super) fn parse(bytes: &[u8]) -> Result<Value> {
    if bytes.len() > MAX_POLICY_BYTES {
        let found = format_args!("a policy of {} bytes", bytes.len());
        return Err(PolicyError::found(
            found,
            format_args!("at most {MAX_POLICY_BYTES}"),
        ));
    }
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    if text.trim_ascii().is_empty() {
        return Ok(Value::Null);
    }
    // A Struct begins with a newline byte, and its second can be `{`, so no glance tells them apart.
    from_json(text).or_else(|not_json| match struct_in(bytes) {
        Some(fields) => from_struct(fields, MAX_DEPTH),
        None if text.trim_ascii().starts_with(b"{") => {
            Err(PolicyError::new(format_args!("bad JSON: {not_json}")))
        }
        None => Err(PolicyError::new(
            "expected JSON text or a google.protobuf.Struct; YAML goes in a Struct, not in a string",
        )),
    })
}

/// Whole numbers get one form, so that `5.0` and `5` are the same policy.
fn number(value: f64) -> Value {
    let whole = value as i64;
    if whole as f64 == value {
        whole.into()
    } else {
        value.into()
    }
}

fn one_level_down(depth_left: usize) -> Result<usize> {
    let too_deep = || PolicyError::new(format_args!("nested more than {MAX_DEPTH} levels deep"));
    depth_left.checked_sub(1).ok_or_else(too_deep)
}

/// A bare Struct, or the one in a TypedStruct, which has a type URL in field 1 and it in field 2.
fn struct_in(bytes: &[u8]) -> Option<Message<'_>> {
    let message = Message(bytes);
    if !matches!(bytes, [0x0a | 0x12, ..]) || !message.is_well_formed() {
        return None;
    }
    let is_type_url = |field: &[u8]| {
        field
            .iter()
            .all(|byte| byte.is_ascii_alphanumeric() || b"/.:_-".contains(byte))
    };
    if message.field(1).all(is_type_url) {
        Some(Message(message.field(2).next().unwrap_or_default()))
    } else {
        let begins_with_key = |entry: &[u8]| entry.starts_with(&[0x0a]);
        message.field(1).all(begins_with_key).then_some(message)
    }
}

fn malformed() -> PolicyError {
    PolicyError::new("a malformed google.protobuf.Struct")
}

fn text(bytes: &[u8]) -> Result<String> {
    String::from_utf8(bytes.to_vec()).map_err(|_| malformed())
}

fn from_struct(fields: Message, depth_left: usize) -> Result<Value> {
    let depth_left = one_level_down(depth_left)?;
    if !fields.is_well_formed() {
        return Err(malformed());
    }
    let mut map = Map::new();
    for (key, value) in fields.entries() {
        map.insert(text(key)?, from_struct_value(value, depth_left)?);
    }
    Ok(Value::Object(map))
}

fn from_struct_value(value: Message, depth_left: usize) -> Result<Value> {
    match value.value().ok_or_else(malformed)? {
        protobuf::Value::Null => Ok(Value::Null),
        protobuf::Value::Bool(flag) => Ok(flag.into()),
        protobuf::Value::Number(value) if value.is_finite() => Ok(number(value)),
        protobuf::Value::Number(value) => Ok(value.to_string().into()),
        protobuf::Value::Text(bytes) => text(bytes).map(Value::String),
        protobuf::Value::Struct(fields) => from_struct(fields, depth_left),
        protobuf::Value::List(list) if list.is_well_formed() => {
            let depth_left = one_level_down(depth_left)?;
            list.items()
                .map(|item| from_struct_value(item, depth_left))
                .collect()
        }
        protobuf::Value::List(_) => Err(malformed()),
    }
}

fn from_json(text: &[u8]) -> serde_json::Result<Value> {
    let mut json = serde_json::Deserializer::from_slice(text);
    let value = Json {
        depth_left: MAX_DEPTH,
    }
    .deserialize(&mut json)?;
    json.end().map(|()| value)
}

/// Unlike `Value`'s own reader, it refuses a repeated key rather than drop the first one's rules.
#[derive(Clone, Copy)]
struct Json {
    depth_left: usize,
}

impl Json {
    fn inner<E: de::Error>(self) -> std::result::Result<Self, E> {
        Ok(Self {
            depth_left: one_level_down(self.depth_left).map_err(E::custom)?,
        })
    }
}

impl<'de> DeserializeSeed<'de> for Json {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(
        self,
        json: D,
    ) -> std::result::Result<Value, D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Json {
    type Value = Value;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a value")
    }

    fn visit_unit<E>(self) -> std::result::Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> std::result::Result<Value, E> {
        Ok(flag.into())
    }

    fn visit_i64<E>(self, value: i64) -> std::result::Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> std::result::Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> std::result::Result<Value, E> {
        Ok(number(value))
    }

    fn visit_str<E>(self, text: &str) -> std::result::Result<Value, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> std::result::Result<Value, A::Error> {
        let inner = self.inner()?;
        std::iter::from_fn(|| list.next_element_seed(inner).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> std::result::Result<Value, A::Error> {
        let inner = self.inner()?;
        let mut map = Map::new();
        while let Some(key) = fields.next_key::<String>()? {
            if map.contains_key(&key) {
                return Err(de::Error::custom(format_args!(
                    "{} is given twice",
                    quote(&key)
                )));
            }
            map.insert(key, fields.next_value_seed(inner)?);
        }
        Ok(Value::Object(map))
    }
}
