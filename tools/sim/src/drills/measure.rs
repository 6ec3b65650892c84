//! The figures by which runs are compared.

use super::{Drill, Group};
use crate::outcome::{Outcome, Tally};
use crate::statistics::{percent, quantile};

/// A rise in the marked share by this many points is a real one, not the noise of a ramp.
const CLEAR_RISE: f64 = 30.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Measure {
    /// Requests served in time, over the most that could have been at the full work of each.
    Goodput,
    /// The work of the tasks that were finished in time, over what the service can do.
    UsefulWork,
    Protected,
    /// Over the protected requests that were served.
    ProtectedP99,
    /// Protected requests served in time and without a mark, over those that no filter serves.
    Unharmed,
    /// The share of all requests that the proxies refused.
    Refused,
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
    pub fn usual(group: Group) -> &'static [Self] {
        match group {
            Group::Harm => &[Self::Protected, Self::Refused],
            Group::Fairness => &[Self::Protected, Self::UsefulWork],
            Group::Overload => &[Self::Goodput, Self::Protected, Self::ProtectedP99],
        }
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Goodput => "Goodput",
            Self::UsefulWork => "Useful work",
            Self::Protected => "Protected served",
            Self::ProtectedP99 => "Protected p99",
            Self::Unharmed => "Served of no filter's",
            Self::Refused => "Refused",
            Self::RetryPeak => "Peak of retries",
            Self::Amplification => "Attempts per request",
            Self::Relapses => "Relapses",
            Self::LostInRecovery => "Lost in recovery",
            Self::DegradedAtEnd => "Degraded at the end",
        }
    }

    pub fn unit(self) -> &'static str {
        match self {
            Self::ProtectedP99 => " ms",
            Self::RetryPeak => "/s",
            Self::Amplification | Self::Relapses | Self::LostInRecovery => "",
            _ => "%",
        }
    }

    fn is_more_better(self) -> bool {
        matches!(
            self,
            Self::Goodput | Self::UsefulWork | Self::Protected | Self::Unharmed
        )
    }

    /// A run with nothing to measure is the worst of all.
    pub fn worst(self, figures: impl IntoIterator<Item = f64>) -> f64 {
        let figures = Vec::from_iter(figures);
        if figures.iter().any(|figure| figure.is_nan()) {
            return f64::NAN;
        }
        quantile(figures, if self.is_more_better() { 0.0 } else { 1.0 })
    }

    /// A share is rounded to the worse side, so that 100% means all and 0% means none.
    pub fn show(self, value: f64) -> String {
        let unit = self.unit();
        let round = if self.is_more_better() {
            f64::floor
        } else {
            f64::ceil
        };
        match self {
            _ if value.is_nan() => "–".into(),
            Self::Amplification => format!("{value:.2}"),
            _ if unit == "%" => format!("{:.1}%", round(value * 10.0) / 10.0),
            _ => format!("{value:.0}{unit}"),
        }
    }

    /// NaN when there is nothing to measure. `unfiltered` is the same run with no filter.
    pub fn of(self, drill: &Drill, outcome: &Outcome, unfiltered: Option<&Outcome>) -> f64 {
        let scenario = &drill.scenario;
        let protected = drill.protected(&outcome.loads);
        let settling = 2.0 * scenario.loads[0].deadline;
        let due_from = |time| {
            let points = outcome.timeline.iter().filter(|point| point.at >= time);
            Tally::sum(points.map(|point| &point.tally))
        };
        match self {
            Self::Goodput => 100.0 * outcome.goodput,
            Self::UsefulWork => {
                let (service, judged) = (&scenario.services[0], scenario.judged());
                let possible =
                    service.capacity() * service.work.mean() * (judged.end - judged.start);
                100.0 * outcome.total.useful_work / possible
            }
            Self::Protected => percent(protected.served, protected.offered),
            Self::ProtectedP99 if protected.served == 0 => f64::NAN,
            Self::ProtectedP99 => protected.latency_ms(0.99),
            Self::Unharmed => unfiltered.map_or(f64::NAN, |unfiltered| {
                percent(
                    protected.served_in_full(),
                    drill.protected(&unfiltered.loads).served,
                )
            }),
            Self::Refused => percent(outcome.total.refused(), outcome.total.offered),
            Self::RetryPeak => outcome.peak_retries as f64,
            Self::Amplification => outcome.proxied as f64 / outcome.sent as f64,
            Self::Relapses => relapses(outcome),
            Self::LostInRecovery => {
                let recovery = due_from(scenario.judged().end + settling);
                (recovery.offered - recovery.served) as f64
            }
            Self::DegradedAtEnd => {
                let last = due_from(scenario.seconds - settling);
                percent(last.degraded, last.served)
            }
        }
    }
}

fn relapses(outcome: &Outcome) -> f64 {
    let of_mark = |marked: fn(&Tally) -> u64| {
        let tallies = outcome.timeline.iter().map(|point| &point.tally);
        rises(tallies.map(|tally| percent(marked(tally), tally.served))).saturating_sub(1)
    };
    f64::from(of_mark(|tally| tally.browned_out) + of_mark(|tally| tally.soft_killed))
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
