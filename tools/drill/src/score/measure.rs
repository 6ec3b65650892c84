//! The figures by which runs are compared.

use super::series::{self, Bins};
use crate::drill::{Drill, path_to};
use crate::load::Record;
use crate::run::Run;
use crate::service::Marks;
use crate::statistics::quantile;

/// A rise in the marked share by this many points is a real one, not the noise of a ramp.
const CLEAR_RISE: f64 = 30.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Measure {
    /// Requests served in time, over the most that could have been at the full work of each.
    Goodput,
    Protected,
    /// Over the protected requests that were served.
    ProtectedP99,
    LowestLimit,
    /// The most retries that clients sent within one second.
    RetryPeak,
    /// Requests that reached the proxies, for each that a client sent.
    Amplification,
    /// How often brownout or a soft kill came back after it had begun to end.
    Relapses,
    /// Requests that were not served, from two deadlines after the judged phase.
    LostInRecovery,
    /// The share of responses with a mark, in the last two deadlines of the run.
    DegradedAtEnd,
}

impl Measure {
    pub const USUAL: [Self; 3] = [Self::Goodput, Self::Protected, Self::ProtectedP99];

    pub fn label(self) -> &'static str {
        match self {
            Self::Goodput => "Goodput",
            Self::Protected => "Protected served",
            Self::ProtectedP99 => "Protected p99",
            Self::LowestLimit => "Lowest limit",
            Self::RetryPeak => "Peak of retries",
            Self::Amplification => "Attempts per request",
            Self::Relapses => "Relapses",
            Self::LostInRecovery => "Lost in recovery",
            Self::DegradedAtEnd => "Degraded at the end",
        }
    }

    pub fn unit(self) -> &'static str {
        match self {
            Self::Goodput | Self::Protected | Self::DegradedAtEnd => "%",
            Self::ProtectedP99 => " ms",
            Self::RetryPeak => "/s",
            _ => "",
        }
    }

    pub fn show(self, value: f64) -> String {
        let unit = self.unit();
        match self {
            _ if value.is_nan() => "–".into(),
            Self::Amplification => format!("{value:.2}"),
            // Rounded down, so that 100% means all of them.
            _ if unit == "%" => format!("{:.1}%", (value * 10.0).floor() / 10.0),
            _ => format!("{value:.0}{unit}"),
        }
    }

    /// NaN when the run has nothing to measure.
    pub fn of(self, drill: &Drill, run: &Run) -> f64 {
        let all = run.records.iter();
        let judged = all.clone().filter(|it| drill.judged.contains(&it.due));
        let protected = judged.clone().filter(|it| drill.protects(it));
        let due_after = |time| all.clone().filter(move |it| it.due >= time);
        let settling = 2.0 * drill.load.deadline;
        match self {
            Self::Goodput => goodput(drill, &judged.collect::<Vec<_>>()),
            Self::Protected => series::served_percent(protected),
            Self::ProtectedP99 => series::p99_ms(protected),
            Self::LowestLimit => quantile(run.samples.iter().filter_map(|it| it.limit), 0.0),
            Self::RetryPeak => retry_peak(run),
            Self::Amplification => {
                run.proxied as f64 / all.map(|it| it.attempts.len()).sum::<usize>() as f64
            }
            Self::Relapses => relapses(drill, run),
            Self::LostInRecovery => due_after(drill.judged.end + settling)
                .filter(|it| it.served().is_none())
                .count() as f64,
            Self::DegradedAtEnd => {
                let last = due_after(drill.load.duration - settling);
                series::marked_percent(last, |marks| marks != Marks::default())
            }
        }
    }
}

fn goodput(drill: &Drill, judged: &[&Record]) -> f64 {
    let possible = drill.services.iter().enumerate().map(|(index, service)| {
        let path = path_to(index);
        let offered = (judged.iter()).filter(|it| drill.load.traffic[it.traffic].path == path);
        let capacity = service.capacity() * service.speed.total(&drill.judged);
        capacity.min(offered.count() as f64)
    });
    let served = judged.iter().filter_map(|it| it.served()).count();
    100.0 * served as f64 / possible.sum::<f64>()
}

fn retry_peak(run: &Run) -> f64 {
    let mut sent: Vec<_> = series::retry_times(run).collect();
    sent.sort_by(f64::total_cmp);
    let second_from =
        |(index, from): (usize, &f64)| sent.partition_point(|&time| time < from + 1.0) - index;
    sent.iter().enumerate().map(second_from).max().unwrap_or(0) as f64
}

fn relapses(drill: &Drill, run: &Run) -> f64 {
    let of_mark = |has_mark: fn(Marks) -> bool| {
        let shares = Bins::of(drill).marked_percent(run, has_mark);
        rises(shares.into_iter().map(|(_, share)| share)).saturating_sub(1)
    };
    f64::from(of_mark(|marks| marks.brownout) + of_mark(|marks| marks.soft_kill))
}

/// How often a percentage that starts at 0 turns clearly upward.
fn rises(percentages: impl Iterator<Item = f64>) -> u32 {
    let (mut rises, mut rising, mut extreme) = (0, false, 0.0);
    for value in percentages {
        let retreat = if rising {
            extreme - value
        } else {
            value - extreme
        };
        if retreat > CLEAR_RISE {
            rising = !rising;
            rises += u32::from(rising);
            extreme = value;
        } else if retreat < 0.0 {
            extreme = value;
        }
    }
    rises
}
