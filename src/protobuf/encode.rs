//! Writes `google.protobuf.Struct` as Envoy does, for requests that are only described.

use serde_json::Value;

pub fn field(number: u8, payload: &[u8]) -> Vec<u8> {
    let mut bytes = vec![number << 3 | 2];
    prost::encoding::encode_varint(payload.len() as u64, &mut bytes);
    bytes.extend(payload);
    bytes
}

/// A message whose field 1 is a map.
pub fn map(object: &Value, encode_value: fn(&Value) -> Vec<u8>) -> Vec<u8> {
    let entry = |(key, value): (&String, _)| {
        [field(1, key.as_bytes()), field(2, &encode_value(value))].concat()
    };
    object
        .as_object()
        .into_iter()
        .flatten()
        .flat_map(|pair| field(1, &entry(pair)))
        .collect()
}

/// A `Struct`.
pub fn fields(object: &Value) -> Vec<u8> {
    map(object, value)
}

fn value(json: &Value) -> Vec<u8> {
    match json {
        Value::Null => vec![1 << 3, 0],
        Value::Number(number) => [2 << 3 | 1]
            .into_iter()
            .chain(number.as_f64().unwrap_or_default().to_le_bytes())
            .collect(),
        Value::String(text) => field(3, text.as_bytes()),
        Value::Bool(flag) => vec![4 << 3, u8::from(*flag)],
        Value::Object(_) => field(5, &fields(json)),
        Value::Array(items) => field(
            6,
            &Vec::from_iter(items.iter().flat_map(|item| field(1, &value(item)))),
        ),
    }
}
