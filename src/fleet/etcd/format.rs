//! What is stored in etcd, as `docs/fleet-switches.md` describes it.
//!
//! Every later release must read what this one writes, so fields are spelled out here and not
//! derived from types that may change. Whatever is not understood is written back as it was.

use std::fmt;
use std::time::UNIX_EPOCH;

use serde_json::{Map, Value};

use super::gateway::one_line;
use crate::degrade::{Entry, Order, Target, timestamp};
use crate::json::object;
use crate::time::Micros;

const FORMAT: u64 = 1;

/// Orders changes. It is the wall clock in microseconds, but always above the stamp before it, so
/// a slow clock loses no write. Unlike etcd's revision, it does not go back with a restore.
pub type Stamp = u64;

/// The largest whole number that every JSON reader holds exactly.
const MAX_STAMP: Stamp = (1 << 53) - 1;
const MAX_NAME_CHARS: usize = 256;

pub struct Keys {
    pub switches: String,
    pub audit: String,
    pub proxies: String,
}

impl Keys {
    pub fn under(prefix: &str) -> Self {
        Self {
            switches: format!("{prefix}/switches"),
            audit: format!("{prefix}/audit"),
            proxies: format!("{prefix}/proxies"),
        }
    }

    /// The keys count down, since only the first keys of a range are cheap to read.
    pub fn audit_entry(&self, stamp: Stamp) -> String {
        let countdown = 9_999_999_999_999_999_u64.saturating_sub(stamp);
        format!("{}/{countdown:016}", self.audit)
    }
}

/// Why a value cannot be used.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    Damaged,
    Newer(u64),
}

impl fmt::Display for Flaw {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Damaged => out.write_str(
                "is damaged: delete the key, and the proxies will put back what they know",
            ),
            Self::Newer(format) => write!(
                out,
                "has format {format}, and this release reads format {FORMAT}: upgrade the filter"
            ),
        }
    }
}

fn open(bytes: &[u8]) -> Result<Map<String, Value>, Flaw> {
    let Ok(Value::Object(fields)) = serde_json::from_slice(bytes) else {
        return Err(Flaw::Damaged);
    };
    match fields.get("format").and_then(Value::as_u64) {
        Some(FORMAT) => Ok(fields),
        None | Some(0) => Err(Flaw::Damaged),
        Some(newer) => Err(Flaw::Newer(newer)),
    }
}

/// The last word on each switch. One that went back to `auto` stays in it, or else a restored etcd
/// could not be told from a newer order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Document {
    switches: Map<String, Value>,
    /// Of the latest audit entry.
    stamp: Stamp,
    unknown_fields: Map<String, Value>,
}

impl Document {
    pub fn decode(bytes: &[u8]) -> Result<Self, Flaw> {
        let mut fields = open(bytes)?;
        let Some(Value::Object(switches)) = fields.remove("switches") else {
            return Err(Flaw::Damaged);
        };
        Ok(Self {
            switches,
            stamp: stamp(fields.remove("stamp").as_ref()).unwrap_or_default(),
            unknown_fields: fields,
        })
    }

    pub fn encode(&self) -> Value {
        let mut fields = self.unknown_fields.clone();
        fields.insert("format".to_owned(), FORMAT.into());
        fields.insert("stamp".to_owned(), self.stamp.into());
        fields.insert("switches".to_owned(), self.switches.clone().into());
        fields.into()
    }

    /// `None` if the switch has no order, or an unreadable one.
    pub fn order(&self, switch: &str) -> Option<Order> {
        read_order(switch, self.switches.get(switch)?).map(|(_, order)| order)
    }

    /// The readable orders, whether in force or not.
    pub fn orders(&self) -> impl Iterator<Item = Order> {
        self.switches.keys().filter_map(|it| self.order(it))
    }

    pub fn is_unreadable(&self, switch: &str) -> bool {
        self.switches.contains_key(switch) && self.order(switch).is_none()
    }

    pub fn first_unreadable(&self) -> Option<String> {
        let switch = self.switches.keys().find(|it| self.is_unreadable(it))?;
        Some(one_line(switch, MAX_NAME_CHARS))
    }

    /// Takes the orders of `known` that this lacks or has an older form of, and names their
    /// switches. An unreadable order may be a later release's, and is left alone.
    pub fn restore_from(&mut self, known: &Self) -> Vec<String> {
        let mut restored = Vec::new();
        for (switch, theirs) in &known.switches {
            let stamp_of = |order| read_order(switch, order).map(|(stamp, _)| stamp);
            let is_lost = self.switches.get(switch).is_none_or(|mine| {
                stamp_of(mine).is_some_and(|mine| Some(mine) < stamp_of(theirs))
            });
            if is_lost {
                self.switches.insert(switch.clone(), theirs.clone());
                restored.push(switch.clone());
            }
        }
        self.stamp = self.stamp.max(known.stamp);
        restored
    }

    /// Takes every readable order of `latest`.
    pub fn learn(&mut self, latest: &Self) {
        for (switch, order) in &latest.switches {
            if read_order(switch, order).is_some() {
                self.switches.insert(switch.clone(), order.clone());
            }
        }
        self.stamp = self.stamp.max(latest.stamp);
    }

    pub fn next_stamp(&mut self, wall: Micros) -> Result<Stamp, Flaw> {
        let stamps = self
            .switches
            .values()
            .filter_map(|it| stamp(it.get("stamp")));
        let next = wall.max(stamps.fold(self.stamp, Stamp::max) + 1);
        if next > MAX_STAMP {
            return Err(Flaw::Damaged);
        }
        self.stamp = next;
        Ok(next)
    }

    pub fn set(&mut self, order: &Order, stamp: Stamp) {
        let stored = object!({
            "state": order.state.name(),
            "who": order.who,
            "reason": order.reason,
            "time": timestamp(order.at),
            "expires": order.expires_at().map(timestamp),
            "stamp": stamp,
        });
        self.switches.insert(order.switch.clone(), stored);
    }
}

fn read_order(switch: &str, stored: &Value) -> Option<(Stamp, Order)> {
    let target = match switch {
        Target::BROWNOUT => Target::Brownout,
        Target::SHED => Target::Shed,
        feature => Target::Feature(feature.strip_prefix("features/")?.to_owned()),
    };
    let text = |field| stored.get(field).and_then(Value::as_str);
    let state = text("state")?;
    let at = instant(text("time")?)?;
    let ttl = match stored.get("expires") {
        None | Some(Value::Null) => None,
        Some(expires) => Some(instant(expires.as_str()?)?.saturating_sub(at)),
    };
    let order = Order {
        switch: one_line(switch, switch.len()),
        state: target
            .positions()
            .into_iter()
            .find(|it| it.name() == state)?,
        who: one_line(text("who")?, MAX_NAME_CHARS),
        reason: text("reason")?.to_owned(),
        at,
        ttl,
        deadline: None,
    };
    Some((stamp(stored.get("stamp"))?, order))
}

fn stamp(stored: Option<&Value>) -> Option<Stamp> {
    stored?.as_u64().filter(|stamp| *stamp <= MAX_STAMP)
}

fn instant(text: &str) -> Option<Micros> {
    let time = humantime::parse_rfc3339(text).ok()?;
    let since_epoch = time.duration_since(UNIX_EPOCH).ok()?;
    since_epoch.as_micros().try_into().ok()
}

pub fn encode_entry(entry: &Entry, proxy: &str) -> Value {
    object!({
        "format": FORMAT,
        "time": entry.time,
        "who": entry.who,
        "automatic": entry.automatic,
        "switch": entry.switch,
        "before": entry.before,
        "after": entry.after,
        "reason": entry.reason,
        "expires": entry.expires,
        "proxy": proxy,
    })
}

pub fn decode_entry(bytes: &[u8]) -> Option<Entry> {
    let fields = open(bytes).ok()?;
    let text = |field| fields.get(field)?.as_str().map(str::to_owned);
    Some(Entry {
        time: text("time")?,
        who: text("who")?,
        automatic: fields.get("automatic")?.as_bool()?,
        switch: text("switch")?,
        pool: None,
        before: text("before")?,
        after: text("after")?,
        reason: text("reason")?,
        expires: text("expires"),
    })
}

pub fn encode_proxy(name: &str, id: &str, revision: u64) -> Value {
    object!({"format": FORMAT, "name": name, "id": id, "revision": revision})
}

/// A proxy's name, its id and the revision that it has applied.
pub fn decode_proxy(bytes: &[u8]) -> Option<(String, String, u64)> {
    let fields = open(bytes).ok()?;
    let text = |field| fields.get(field)?.as_str().map(str::to_owned);
    Some((
        text("name")?,
        text("id")?,
        fields.get("revision")?.as_u64()?,
    ))
}
