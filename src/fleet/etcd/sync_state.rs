//! Whether a proxy is in step with etcd.

use super::config::Config;
use super::stats::SERVICE;
use crate::Context;
use crate::store::{self, Store};
use crate::telemetry::Damper;

#[derive(Clone, Debug, PartialEq)]
pub enum SyncState {
    /// The first poll has not ended.
    Starting,
    Good,
    /// etcd answers, but something in it cannot be read or written.
    Impaired(String),
    Down(String),
}

impl SyncState {
    pub fn read(store: &dyn Store, config: &Config) -> Self {
        let (record, _) = store.read(&config.sync_key).unwrap_or_default();
        Self::decode(&record)
    }

    pub fn problem(&self) -> Option<&str> {
        match self {
            Self::Starting => Some("etcd has not been read yet"),
            Self::Good => None,
            Self::Impaired(problem) | Self::Down(problem) => Some(problem),
        }
    }

    fn decode(record: &[u8]) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        match record {
            [b'+'] => Self::Good,
            [b'~', problem @ ..] => Self::Impaired(text(problem)),
            [b'-', problem @ ..] => Self::Down(text(problem)),
            _ => Self::Starting,
        }
    }

    fn encode(&self) -> Vec<u8> {
        match self {
            Self::Starting => Vec::new(),
            Self::Good => b"+".into(),
            Self::Impaired(problem) => format!("~{problem}").into(),
            Self::Down(problem) => format!("-{problem}").into(),
        }
    }
}

/// The leader's means to publish the state.
#[derive(Default)]
pub struct Publisher {
    /// The level of a change that has yet to be logged.
    unlogged: Option<log::Level>,
    damper: Damper,
}

impl Publisher {
    /// Sets the gauge, and logs a change once for the whole proxy.
    pub fn publish(&mut self, cx: &mut Context, config: &Config, state: &SyncState) {
        let is_good = *state == SyncState::Good;
        cx.stats
            .gauge("spillway_fleet_up", &[SERVICE], is_good.into());
        let before = store::update(cx.store, &config.sync_key, |old| {
            let before = SyncState::decode(old);
            ((before != *state).then(|| state.encode()), before)
        });
        // Istio logs nothing below warnings, and the end of an outage matters as much as its start.
        match before {
            Ok(SyncState::Starting) if is_good => self.unlogged = Some(log::Level::Info),
            Ok(before) if before != *state => self.unlogged = Some(log::Level::Warn),
            _ => {}
        }
        if let Some(level) = self.unlogged
            && let Some(note) = self.damper.admit(cx.now)
        {
            self.unlogged = None;
            let line = match state {
                SyncState::Down(problem) => format!("stay as they are: {problem}"),
                SyncState::Impaired(problem) => format!("are impaired: {problem}"),
                _ => format!("follow {} in etcd", config.etcd.prefix),
            };
            cx.log(level, format!("fleet switches {line}{note}"));
        }
    }
}
