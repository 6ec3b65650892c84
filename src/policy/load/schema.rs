//! The JSON Schema for editors. It describes each value's usual spelling.

use std::borrow::Cow;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use super::WrittenPolicy;
use super::concurrency::Weight;
use super::cost::{NumberOrCost, WrittenCost};
use super::identity::MAX_HOPS;
use super::limits::MAX_NAME_BYTES;
use super::matching::ValuesByName;
use super::pool::{BrownoutOrFlag, WrittenBrownout};
use super::queue::{TimeoutByClass, Timeouts};
use super::scalars::{
    Bytes, Count, HeaderName, Interval, Name, OneLine, ParameterName, Span, Text,
};
use super::trigger::Level;
use crate::policy::{Policy, Reserve, TrustedHops};

const DURATION: &str = r"^(\d+(\.\d+)? *[a-zµ]+ *)+$";

impl Policy {
    pub fn json_schema() -> Value {
        // Draft 7 is the newest that YAML editors all read.
        let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(one_or_list));
        settings
            .into_generator()
            .into_root_schema_for::<WrittenPolicy>()
            .to_value()
    }
}

/// Wherever a list goes, its only item can stand alone.
fn one_or_list(schema: &mut Schema) {
    if let Some(item) = schema.get("items").cloned()
        && schema.remove("type").is_some()
    {
        schema.remove("items");
        // The list has no `type`, which keeps the transform from visiting it again.
        let list = json!({"allOf": [{"type": ["array", "null"]}, {"items": item}]});
        schema.insert("anyOf".to_owned(), json!([list, item]));
    }
}

macro_rules! inline_schema {
    ($([$($generics:tt)*])? for $type:ty, |$generator:pat_param| $schema:tt) => {
        impl$(<$($generics)*>)? JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema($generator: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

inline_schema!([const MIN: u32, const MAX: u32] for Count<MIN, MAX>, |_| {
    "type": "integer", "minimum": MIN, "maximum": MAX
});
inline_schema!(for Bytes, |_| {"type": "integer", "minimum": 0});
inline_schema!(for Span, |_| {"anyOf": [{"type": "string", "pattern": DURATION}, {"const": 0}]});
inline_schema!(for Interval, |_| {"type": "string", "pattern": DURATION});
inline_schema!(for Name, |_| {
    "type": "string", "pattern": "^[A-Za-z0-9][A-Za-z0-9_.-]*$", "maxLength": MAX_NAME_BYTES
});
inline_schema!(for HeaderName, |_| {"type": "string", "minLength": 1});
inline_schema!(for ParameterName, |_| {"type": "string", "pattern": "^[^?=&][^=&]*$"});
inline_schema!(for OneLine, |_| {"type": "string", "minLength": 1});
inline_schema!(for Text, |_| {"type": "string"});
inline_schema!(for Level, |_| {"type": ["number", "string"]});
inline_schema!(for ValuesByName, |_| {"type": "object", "minProperties": 1});
inline_schema!(for TrustedHops, |_| {
    "anyOf": [{"type": "integer", "minimum": 0, "maximum": MAX_HOPS}, {"const": "envoy"}]
});
inline_schema!(for Reserve, |_| {
    "anyOf": [
        {"type": "integer", "minimum": 0},
        {"type": "number", "minimum": 0, "exclusiveMaximum": 1},
        {"type": "string", "pattern": r"^\d+(\.\d+)? *%$"},
    ]
});
inline_schema!(for NumberOrCost, |generator| {
    "anyOf": [generator.subschema_for::<Count<1>>(), generator.subschema_for::<WrittenCost>()]
});
inline_schema!(for BrownoutOrFlag, |generator| {
    "anyOf": [generator.subschema_for::<WrittenBrownout>(), {"type": "boolean"}]
});
inline_schema!(for Weight, |_| {"type": "number", "minimum": 0.01, "maximum": 100});
inline_schema!(for Timeouts, |generator| {
    "anyOf": [generator.subschema_for::<Interval>(), generator.subschema_for::<TimeoutByClass>()]
});
