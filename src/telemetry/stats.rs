//! Stats gather in the worker and go to the host on its tick, off the path of requests.

use std::hash::{BuildHasher, Hash, Hasher};

use hashbrown::{DefaultHashBuilder, HashTable};

/// Envoy never forgets a stat, so values come from the policy or a bounded table, never a caller.
pub type Labels<'a> = &'a [(&'static str, &'a str)];

/// What the host has not been told yet.
#[derive(Clone, Debug, PartialEq)]
pub enum Pending {
    Counter(u64),
    Gauge(Option<u64>),
    Histogram(Vec<u64>),
}

#[derive(Debug)]
pub struct Series {
    pub name: &'static str,
    pub labels: Vec<(&'static str, String)>,
    pub pending: Pending,
    /// The host's handle, once it has defined the stat.
    pub handle: Option<u32>,
    changed: bool,
}

impl Series {
    fn mark_changed(&mut self, index: usize, changed: &mut Vec<usize>) {
        if !std::mem::replace(&mut self.changed, true) {
            changed.push(index);
        }
    }
}

/// Names a series without hashing its name and labels, for what every request reports.
#[derive(Clone, Copy, Debug)]
pub struct SeriesId(usize);

#[derive(Default)]
pub struct Stats {
    series: Vec<Series>,
    /// The hash of each series' name and label values, with its index.
    index: HashTable<(u64, usize)>,
    hasher: DefaultHashBuilder,
    changed: Vec<usize>,
}

impl Stats {
    pub fn count(&mut self, name: &'static str, labels: Labels) {
        self.add(name, labels, 1);
    }

    /// Adding 0 makes the counter exist, so that its first rise shows in a rate.
    pub fn add(&mut self, name: &'static str, labels: Labels, amount: u64) {
        let id = self.counter(name, labels);
        self.record(id, amount);
    }

    /// All workers set the same gauge, so `value` is the whole proxy's.
    pub fn gauge(&mut self, name: &'static str, labels: Labels, value: u64) {
        let id = self.gauge_id(name, labels);
        self.record(id, value);
    }

    pub fn sample(&mut self, name: &'static str, labels: Labels, value: u64) {
        let id = self.histogram(name, labels);
        self.record(id, value);
    }

    pub fn counter(&mut self, name: &'static str, labels: Labels) -> SeriesId {
        self.find(name, labels, Pending::Counter(0))
    }

    pub fn gauge_id(&mut self, name: &'static str, labels: Labels) -> SeriesId {
        self.find(name, labels, Pending::Gauge(None))
    }

    pub fn histogram(&mut self, name: &'static str, labels: Labels) -> SeriesId {
        self.find(name, labels, Pending::Histogram(Vec::new()))
    }

    /// Adds to a counter, sets a gauge or samples a histogram.
    pub fn record(&mut self, SeriesId(index): SeriesId, value: u64) {
        let Some(series) = self.series.get_mut(index) else {
            return;
        };
        series.mark_changed(index, &mut self.changed);
        match &mut series.pending {
            Pending::Counter(sum) => *sum += value,
            Pending::Gauge(latest) => *latest = Some(value),
            Pending::Histogram(values) => values.push(value),
        }
    }

    /// Call when the policy goes. A gauge outlives it, so an `_up` gauge left at 0 would raise an
    /// alert for ever. A policy that still has the signal or service sets it again.
    pub fn clear_alarms(&mut self) {
        for (index, series) in self.series.iter_mut().enumerate() {
            if series.name.ends_with("_up") {
                series.pending = Pending::Gauge(Some(1));
                series.mark_changed(index, &mut self.changed);
            }
        }
    }

    /// Hands over each series that changed, then clears what was pending in it.
    pub fn flush(&mut self, mut publish: impl FnMut(&mut Series)) {
        for index in self.changed.drain(..) {
            let Some(series) = self.series.get_mut(index) else {
                continue;
            };
            publish(series);
            series.changed = false;
            match &mut series.pending {
                Pending::Counter(sum) => *sum = 0,
                Pending::Gauge(latest) => *latest = None,
                Pending::Histogram(values) => values.clear(),
            }
        }
    }

    fn find(&mut self, name: &'static str, labels: Labels, empty: Pending) -> SeriesId {
        let mut hasher = self.hasher.build_hasher();
        name.hash(&mut hasher);
        for (_, value) in labels {
            value.hash(&mut hasher);
        }
        let hash = hasher.finish();
        let known = self.index.find(hash, |(other, _)| *other == hash);
        let index = known.map(|(_, index)| *index).unwrap_or_else(|| {
            let index = self.series.len();
            self.index
                .insert_unique(hash, (hash, index), |(hash, _)| *hash);
            self.series.push(Series {
                name,
                labels: labels
                    .iter()
                    .map(|&(label, value)| (label, value.into()))
                    .collect(),
                pending: empty,
                handle: None,
                changed: false,
            });
            index
        });
        SeriesId(index)
    }
}
