//! Signals from outside the proxy: what the service reports in its responses, and Prometheus.
//!
//! A value is good for the signal's `max_age`. After that it counts as no pressure, so a source
//! that fails can never hold a switch on.

mod orca;
mod prometheus;
#[cfg(test)]
mod tests;
mod values;

pub use values::{Reading, Values};

use log::Level;

use crate::policy::{OutsideSignal, Policy, SignalSource};
use crate::store::Namespace;
use crate::time::Micros;
use crate::{CallId, CallReply, Context, Effect};

/// Finds a response's header or trailer by its name in lower case.
pub type Lookup<'a> = &'a dyn Fn(&str) -> Option<Vec<u8>>;

/// One worker's part in gathering the signals.
pub struct Signals {
    values: Values,
    feeds: Vec<Feed>,
}

#[derive(Clone, Default)]
struct Feed {
    /// The latest value in a response, and its time, until the tick shares it.
    heard: Option<(f64, Micros)>,
    next_poll: Micros,
    polling: bool,
    reported_down: bool,
}

impl Signals {
    pub fn new(namespace: &Namespace, policy: &Policy) -> Self {
        Self {
            values: Values::new(namespace, policy),
            feeds: vec![Feed::default(); policy.signals.len()],
        }
    }

    pub fn values(&self) -> &Values {
        &self.values
    }

    /// Takes the service's response headers, and again its trailers.
    pub fn hear(&mut self, policy: &Policy, now: Micros, lookup: Lookup) {
        let mut report = None;
        for (signal, feed) in policy.signals.iter().zip(&mut self.feeds) {
            let value = match &signal.source {
                SignalSource::ResponseHeader(name) => lookup(name).and_then(|it| parse_number(&it)),
                SignalSource::Orca(field) => {
                    let report = report.get_or_insert_with(|| orca::Report::find(lookup));
                    report.as_ref().and_then(|report| report.value(field))
                }
                SignalSource::Prometheus { .. } => None,
            };
            if let Some(value) = value {
                feed.heard = Some((value, now));
            }
        }
    }

    /// Every worker's work on its tick.
    pub fn share(&mut self, cx: &Context) {
        for (index, feed) in self.feeds.iter_mut().enumerate() {
            if let Some((value, at)) = feed.heard.take() {
                self.values.set(cx.store, index, at, &Ok(value));
            }
        }
    }

    /// The leader's work on its tick: polls, gauges and the log.
    pub fn lead(&mut self, cx: &mut Context, policy: &Policy) {
        for (index, (signal, feed)) in policy.signals.iter().zip(&mut self.feeds).enumerate() {
            if !feed.polling
                && cx.now >= feed.next_poll
                && let Some((call, every)) = prometheus::poll(&signal.source)
            {
                (feed.polling, feed.next_poll) = (true, cx.now.saturating_add(every));
                cx.effects.push(Effect::Call(CallId::Signal(index), call));
            }
            feed.report(cx, signal, &self.values.get(cx.store, index));
        }
    }

    pub fn on_call_reply(&mut self, cx: &Context, index: usize, reply: &CallReply) {
        if let Some(feed) = self.feeds.get_mut(index) {
            feed.polling = false;
            let outcome = prometheus::value_of(reply);
            self.values.set(cx.store, index, cx.now, &outcome);
        }
    }
}

impl Feed {
    fn report(&mut self, cx: &mut Context, signal: &OutsideSignal, reading: &Reading) {
        let value = reading.fresh(signal, cx.now);
        let labels = [("signal", signal.name.as_str())];
        let thousandths = (value.unwrap_or_default() * 1000.0).round() as u64;
        cx.stats
            .gauge("spillway_signal_up", &labels, value.is_some().into());
        cx.stats
            .gauge("spillway_signal_thousandths", &labels, thousandths);

        let down = value.is_none() && *reading != Reading::default();
        if std::mem::replace(&mut self.reported_down, down) == down {
            return;
        }
        let news = match value {
            Some(value) => format!("is back, at {value}"),
            None => {
                let why = reading.problem.as_deref().unwrap_or("no recent value");
                format!("counts as no pressure: {why}")
            }
        };
        cx.log(Level::Warn, format!("signal {} {news}", signal.name));
    }
}

/// A finite number. `85%` is 0.85, as it is in a policy.
fn parse_number(text: &[u8]) -> Option<f64> {
    let text = str::from_utf8(text).ok()?.trim();
    let (digits, whole) = text.strip_suffix('%').map_or((text, 1.0), |it| (it, 100.0));
    let number: f64 = digits.parse().ok()?;
    number.is_finite().then_some(number / whole)
}
