//! ORCA load reports (`xds.data.orca.v3.OrcaLoadReport`), in their three forms.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use serde_json::Value;

use super::number::parse_number;
use crate::protobuf::Message;

/// Finds a response's header or trailer by its name in lower case.
pub type Lookup<'a> = &'a dyn Fn(&str) -> Option<Vec<u8>>;

/// The name of each field, its name in canonical JSON, and its number.
const FIELDS: [(&str, &str, u64); 8] = [
    ("cpu_utilization", "cpuUtilization", 1),
    ("mem_utilization", "memUtilization", 2),
    ("request_cost", "requestCost", 4),
    ("utilization", "utilization", 5),
    ("rps_fractional", "rpsFractional", 6),
    ("eps", "eps", 7),
    ("named_metrics", "namedMetrics", 8),
    ("application_utilization", "applicationUtilization", 9),
];

pub(super) enum Report {
    Text(Vec<u8>),
    Json(Value),
    Binary(Vec<u8>),
}

impl Report {
    pub fn find(lookup: Lookup) -> Option<Self> {
        let Some(header) = lookup("endpoint-load-metrics") else {
            return Self::binary(&lookup("endpoint-load-metrics-bin")?);
        };
        if let Some(json) = header.strip_prefix(b"JSON ") {
            serde_json::from_slice(json).ok().map(Self::Json)
        } else if let Some(text) = header.strip_prefix(b"TEXT ") {
            Some(Self::Text(text.to_vec()))
        } else {
            Self::binary(header.strip_prefix(b"BIN ")?)
        }
    }

    /// gRPC sends base64 with or without padding.
    fn binary(encoded: &[u8]) -> Option<Self> {
        let unpadded = encoded.trim_ascii().split(|byte| *byte == b'=').next()?;
        STANDARD_NO_PAD.decode(unpadded).ok().map(Self::Binary)
    }

    /// `path` is a field, or a map and its key, as in `named_metrics.queue`.
    pub fn value(&self, path: &str) -> Option<f64> {
        let (field, key) = match path.split_once('.') {
            Some((map, key)) => (map, Some(key)),
            None => (path, None),
        };
        let &(_, json_name, number) = FIELDS.iter().find(|(name, ..)| *name == field)?;
        // Protobuf leaves a field out when it is zero, in JSON too.
        let value = match (self, key) {
            (Self::Text(text), _) => text_value(text, path)?,
            (Self::Json(json), _) => match (json.get(field).or(json.get(json_name)), key) {
                (None, None) => 0.0,
                (found, None) => json_number(found?)?,
                (map, Some(key)) => json_number(map?.get(key)?)?,
            },
            (Self::Binary(bytes), None) => Message(bytes).double(number).unwrap_or_default(),
            (Self::Binary(bytes), Some(key)) => {
                let mut entries = Message(bytes).field(number).map(Message);
                let entry = entries.find(|it| it.field(1).next() == Some(key.as_bytes()))?;
                entry.double(2).unwrap_or_default()
            }
        };
        value.is_finite().then_some(value)
    }
}

fn text_value(text: &[u8], path: &str) -> Option<f64> {
    text.split(|byte| *byte == b',').find_map(|pair| {
        let rest = pair.trim_ascii().strip_prefix(path.as_bytes())?;
        match rest.trim_ascii() {
            [b'=' | b':', number @ ..] => parse_number(number),
            _ => None,
        }
    })
}

fn json_number(value: &Value) -> Option<f64> {
    value
        .as_f64()
        .or_else(|| parse_number(value.as_str()?.as_bytes()))
}
