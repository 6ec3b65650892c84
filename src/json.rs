//! Builds JSON objects in little code.
//!
//! `serde_json::json!` spells out each field's conversion and insertion where it is used, which
//! costs the module hundreds of bytes a field.

use serde::Serialize;
use serde_json::{Map, Value};

/// As `json!({..})`, but a nested object needs an `object!` of its own.
macro_rules! object {
    ({$($name:tt: $value:expr),* $(,)?}) => {
        $crate::json::from_fields(&[$(($name, &$value)),*])
    };
}
pub(crate) use object;

pub trait ToJson {
    fn to_json(&self) -> Value;
}

impl<T: Serialize> ToJson for T {
    fn to_json(&self) -> Value {
        serde_json::to_value(self).unwrap_or_default()
    }
}

#[inline(never)]
pub fn from_fields(fields: &[(&str, &dyn ToJson)]) -> Value {
    let mut object = Map::new();
    for (name, value) in fields {
        object.insert((*name).to_owned(), value.to_json());
    }
    object.into()
}

/// The fields of both objects. Those of `more` win.
pub fn joined(mut object: Value, mut more: Value) -> Value {
    if let (Value::Object(fields), Value::Object(more)) = (&mut object, &mut more) {
        for (name, value) in more {
            fields.insert(name.clone(), value.take());
        }
    }
    object
}
