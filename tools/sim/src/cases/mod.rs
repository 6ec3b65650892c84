//! The scenarios that the `auto` limit is judged by: seven drills, and cases drawn at random.

mod drawn;
mod drills;

use spillway::policy::Policy;

pub use drawn::{Case, healthy, long_overload, overload};
pub use drills::{Drill, Score, drills};

use crate::scenario::{Load, Rate, Seconds};

/// The one policy for every case. It names two headers, and tunes nothing.
pub fn policy() -> Policy {
    let text = br#"{"class": {"header": "x-request-class"}, "caller": [{"header": "x-caller"}]}"#;
    Policy::from_plugin_config(text).expect("the policy is valid")
}

/// 10% critical, 60% normal and 30% background requests, in that order.
///
/// `rates` are instants with the total rate from each on.
pub fn classes(rates: &[(Seconds, f64)], deadline: Seconds) -> Vec<Load> {
    let load = |(class, share): (&str, f64)| Load {
        name: class.into(),
        rates: rates
            .iter()
            .map(|&(at, rate)| Rate::from(at, rate * share))
            .collect(),
        headers: [("x-request-class".into(), class.into())].into(),
        caller_header: Some("x-caller".into()),
        deadline,
        ..Load::default()
    };
    [("critical", 0.1), ("normal", 0.6), ("background", 0.3)]
        .map(load)
        .into()
}
