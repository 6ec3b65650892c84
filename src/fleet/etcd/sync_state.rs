//! Whether a proxy is in step with etcd.

use super::config::Config;
use super::stats::SERVICE;
use crate::Context;
use crate::store::{self, Store};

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

    /// Sets the gauge, and logs once for the whole proxy if this is a change.
    pub fn publish(&self, cx: &mut Context, config: &Config) {
        let is_good = *self == Self::Good;
        cx.stats
            .gauge("spillway_fleet_up", &[SERVICE], is_good.into());
        let before = store::update(cx.store, &config.sync_key, |old| {
            let before = Self::decode(old);
            ((before != *self).then(|| self.encode()), before)
        });
        // Istio logs nothing below warnings, and the end of an outage matters as much as its start.
        let level = match before {
            Ok(Self::Starting) if is_good => log::Level::Info,
            Ok(before) if before != *self => log::Level::Warn,
            _ => return,
        };
        let line = match self {
            Self::Down(problem) => format!("fleet switches stay as they are: {problem}"),
            Self::Impaired(problem) => format!("fleet switches are impaired: {problem}"),
            _ => format!("fleet switches follow {} in etcd", config.etcd.prefix),
        };
        cx.log(level, line);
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
