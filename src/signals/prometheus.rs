//! An instant query over Prometheus's HTTP API.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::number::parse_number;
use crate::policy::SignalSource;
use crate::text::excerpt;
use crate::time::{Micros, SECOND};
use crate::{Call, CallReply};

/// The call for a source that is polled, and how often to make it.
pub(super) fn poll(source: &SignalSource) -> Option<(Call, Micros)> {
    let SignalSource::Prometheus {
        cluster,
        authority,
        path,
        query,
        every,
    } = source
    else {
        return None;
    };
    let query = utf8_percent_encode(query, NON_ALPHANUMERIC);
    let call = Call::Http {
        cluster: cluster.clone(),
        headers: vec![
            (":method", "GET".to_owned()),
            (":path", format!("{path}?query={query}")),
            (":authority", authority.clone()),
        ],
        body: Vec::new(),
        timeout: (*every).clamp(2 * SECOND, 10 * SECOND),
    };
    Some((call, *every))
}

/// The query's value, which is the highest of them if it gives several series.
pub(super) fn value_of(reply: &CallReply) -> Result<f64, String> {
    let (status, body) = match reply {
        CallReply::Answered { status, body } => (status, body),
        CallReply::TooLarge(limit) => {
            return Err(format!(
                "the answer is over {limit}; aggregate the query with sum or max"
            ));
        }
        CallReply::Failed => {
            return Err("Prometheus did not answer; check the name of its cluster".to_owned());
        }
    };
    let json: Value = serde_json::from_slice(body).unwrap_or_default();
    if let Some(error) = json.get("error").and_then(Value::as_str) {
        return Err(format!("Prometheus says {:?}", excerpt(error.as_bytes())));
    }
    let result = json.pointer("/data/result").and_then(Value::as_array);
    let Some(result) = result.filter(|_| *status == 200) else {
        return Err(format!(
            "the answer, with status {status}, is not a query's result: {:?}",
            excerpt(body)
        ));
    };
    let number = |value: Option<&Value>| parse_number(value?.as_str()?.as_bytes());
    let value = match json.pointer("/data/resultType").and_then(Value::as_str) {
        Some("scalar") => number(result.get(1)),
        Some("vector") => {
            let values = result
                .iter()
                .filter_map(|it| number(it.pointer("/value/1")));
            values.reduce(f64::max)
        }
        _ => return Err("the query must give a number or an instant vector".to_owned()),
    };
    value.ok_or_else(|| "the query returns no data".to_owned())
}
