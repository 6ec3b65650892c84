//! Signals from outside the proxy: what the service reports in its responses, and Prometheus.
//!
//! A value is good for the signal's `max_age`. After that it counts as no pressure, so a source
//! that fails can never hold a switch on.

mod number;
mod orca;
mod prometheus;
#[cfg(test)]
mod tests;
mod values;

pub use orca::Lookup;
pub use values::{LastValue, Values};

use log::Level;

use number::parse_number;

use crate::policy::{OutsideSignal, Policy, SignalSource};
use crate::store::Namespace;
use crate::telemetry::Damper;
use crate::time::Micros;
use crate::{CallId, CallReply, Context, Effect};

/// One worker's part in gathering the signals.
pub struct Signals {
    values: Values,
    states: Vec<SignalState>,
}

#[derive(Clone, Default)]
struct SignalState {
    /// The latest value in a response, and its time, until the tick shares it.
    unshared: Option<(f64, Micros)>,
    next_poll: Micros,
    is_polling: bool,
    is_logged_down: bool,
    damper: Damper,
}

impl Signals {
    pub fn new(namespace: &Namespace, policy: &Policy) -> Self {
        Self {
            values: Values::new(namespace, policy),
            states: vec![SignalState::default(); policy.signals.len()],
        }
    }

    pub fn values(&self) -> &Values {
        &self.values
    }

    /// Takes the service's response headers, and again its trailers.
    pub fn read_response(&mut self, policy: &Policy, now: Micros, lookup: Lookup) {
        let mut report = None;
        for (signal, state) in policy.signals.iter().zip(&mut self.states) {
            let value = match &signal.source {
                SignalSource::ResponseHeader(name) => lookup(name).and_then(|it| parse_number(&it)),
                SignalSource::Orca(field) => {
                    let report = report.get_or_insert_with(|| orca::Report::find(lookup));
                    report.as_ref().and_then(|report| report.value(field))
                }
                SignalSource::Prometheus { .. } => None,
            };
            if let Some(value) = value {
                state.unshared = Some((value, now));
            }
        }
    }

    /// Every worker's work on its tick.
    pub fn share(&mut self, cx: &Context) {
        for (index, state) in self.states.iter_mut().enumerate() {
            if let Some((value, at)) = state.unshared.take() {
                self.values.set(cx.store, index, at, &Ok(value));
            }
        }
    }

    /// The leader's work on its tick: polls, gauges and the log.
    pub fn lead(&mut self, cx: &mut Context, policy: &Policy) {
        for (index, (signal, state)) in policy.signals.iter().zip(&mut self.states).enumerate() {
            if !state.is_polling
                && cx.now >= state.next_poll
                && let Some((call, every)) = prometheus::poll(&signal.source)
            {
                (state.is_polling, state.next_poll) = (true, cx.now.saturating_add(every));
                cx.effects.push(Effect::Call(CallId::Signal(index), call));
            }
            state.report(cx, signal, &self.values.get(cx.store, index));
        }
    }

    pub fn on_call_reply(&mut self, cx: &Context, index: usize, reply: &CallReply) {
        if let Some(state) = self.states.get_mut(index) {
            state.is_polling = false;
            let outcome = prometheus::value_of(reply);
            self.values.set(cx.store, index, cx.now, &outcome);
        }
    }
}

impl SignalState {
    fn report(&mut self, cx: &mut Context, signal: &OutsideSignal, last: &LastValue) {
        let value = last.fresh(signal, cx.now);
        let labels = [("signal", signal.name.as_str())];
        let thousandths = (value.unwrap_or_default() * 1000.0).round() as u64;
        cx.stats
            .gauge("spillway_signal_up", &labels, value.is_some().into());
        cx.stats
            .gauge("spillway_signal_thousandths", &labels, thousandths);

        let down = value.is_none() && *last != LastValue::default();
        if self.is_logged_down == down {
            return;
        }
        let Some(note) = self.damper.admit(cx.now) else {
            return;
        };
        self.is_logged_down = down;
        let news = match value {
            Some(value) => format!("is back, at {value}"),
            None => {
                let why = last.problem.as_deref().unwrap_or("no recent value");
                format!("counts as no pressure: {why}")
            }
        };
        cx.log(Level::Warn, format!("signal {} {news}{note}", signal.name));
    }
}
