//! Figures over any set of requests, and the same figures over time.

use crate::drill::Drill;
use crate::load::Record;
use crate::run::Run;
use crate::service::Marks;
use crate::statistics::quantile;
use crate::time::Seconds;

pub type Series = Vec<(Seconds, f64)>;

pub fn served_percent<'a>(records: impl IntoIterator<Item = &'a Record>) -> f64 {
    percent(records.into_iter().map(|it| it.served().is_some()))
}

pub fn marked_percent<'a>(
    records: impl IntoIterator<Item = &'a Record>,
    has_mark: fn(Marks) -> bool,
) -> f64 {
    percent(records.into_iter().filter_map(Record::served).map(has_mark))
}

pub fn p99_ms<'a>(records: impl IntoIterator<Item = &'a Record>) -> f64 {
    1000.0 * quantile(records.into_iter().filter_map(Record::latency), 0.99)
}

pub fn retry_times(run: &Run) -> impl Iterator<Item = Seconds> {
    let retries = run.records.iter().flat_map(|it| &it.attempts[1..]);
    retries.map(|attempt| attempt.sent)
}

fn percent(cases: impl Iterator<Item = bool>) -> f64 {
    let count = |(hits, all), hit| (hits + u32::from(hit), all + 1);
    let (hits, all) = cases.fold((0, 0), count);
    100.0 * f64::from(hits) / f64::from(all)
}

/// A drill's time, cut into pieces as long as its clients' deadline.
#[derive(Clone, Copy)]
pub struct Bins {
    width: Seconds,
    count: usize,
}

impl Bins {
    pub fn of(drill: &Drill) -> Self {
        let width = drill.load.deadline;
        let count = (drill.load.duration / width).round() as usize;
        Self { width, count }
    }

    /// Events per second.
    pub fn rate(self, times: impl Iterator<Item = Seconds>) -> Series {
        let events = times.map(|time| (time, ()));
        self.summarise(events, |bin| bin.len() as f64 / self.width)
    }

    pub fn mean(self, points: Series) -> Series {
        let mean = |bin: Vec<f64>| bin.iter().sum::<f64>() / bin.len() as f64;
        self.summarise(points.into_iter(), mean)
    }

    /// A figure over the requests that were due in each bin.
    pub fn by_due<'a>(
        self,
        records: impl Iterator<Item = &'a Record>,
        figure: impl Fn(Vec<&'a Record>) -> f64,
    ) -> Series {
        self.summarise(records.map(|record| (record.due, record)), figure)
    }

    pub fn marked_percent(self, run: &Run, has_mark: fn(Marks) -> bool) -> Series {
        self.by_due(run.records.iter(), |bin| marked_percent(bin, has_mark))
    }

    fn summarise<T: Clone>(
        self,
        events: impl Iterator<Item = (Seconds, T)>,
        figure: impl Fn(Vec<T>) -> f64,
    ) -> Series {
        let mut bins = vec![Vec::new(); self.count];
        for (time, event) in events {
            if let Some(bin) = bins.get_mut((time / self.width) as usize) {
                bin.push(event);
            }
        }
        let middles = (0..).map(|index| (f64::from(index) + 0.5) * self.width);
        middles.zip(bins.into_iter().map(figure)).collect()
    }
}
