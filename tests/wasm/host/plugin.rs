//! One filter's configuration, as a root context sees it.

use std::time::Duration;

use super::stream::Properties;

#[derive(Clone)]
pub struct Plugin {
    pub(super) configuration: Vec<u8>,
    pub(super) properties: Properties,
    tick_period: Duration,
    pub(super) next_tick: Option<Duration>,
}

impl Plugin {
    pub fn new(configuration: impl Into<Vec<u8>>) -> Self {
        let unnamed = Self {
            configuration: configuration.into(),
            properties: Properties::new(),
            tick_period: Duration::ZERO,
            next_tick: None,
        };
        unnamed.property("plugin_name", "shop")
    }

    pub fn json(policy: &serde_json::Value) -> Self {
        Self::new(policy.to_string())
    }

    pub fn property(mut self, path: &str, value: impl AsRef<[u8]>) -> Self {
        self.properties.insert(path.into(), value.as_ref().to_vec());
        self
    }

    /// Setting a period restarts the timer, and a period of zero stops it.
    pub(super) fn set_tick_period(&mut self, now: Duration, period: Duration) {
        self.tick_period = period;
        self.restart_timer(now);
    }

    pub(super) fn restart_timer(&mut self, now: Duration) {
        self.next_tick = (!self.tick_period.is_zero()).then(|| now + self.tick_period);
    }
}
