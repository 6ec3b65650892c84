//! One measurement of the service, at one limit.
//!
//! A round judges only the requests that started in it, and waits until most of those have ended.
//! Whatever happens to end in a window would be the slow requests of the limit before, and the
//! quick ones of this.

use bytemuck::{Pod, Zeroable};

use super::latencies::Latencies;
use super::reading::Reading;
use crate::control::{Ending, Sample, Tick};
use crate::time::{MILLISECOND, Micros, as_seconds};

/// A round's latency is the mean log between these shares of its requests. The quickest may do no
/// real work, and the tail is noise that is not worth waiting for.
const QUICKEST: f64 = 0.25;
const AWAITED: f64 = 0.8;
/// It is known well enough when those in flight are this near to the slowest that count.
const SETTLED_WITHIN: f64 = 0.31;
/// With a smaller share of its requests ended, a round lags.
const LAGGING: f64 = 0.66;
/// Leaving out the tail shrinks a normal distribution's deviation by this factor.
const TAIL_CORRECTION: f64 = 1.35;
/// The log of a measured deviation falls short by this much, over the number of samples.
const LOG_BIAS: f64 = 0.7;
const NARROWEST: f64 = 0.05;
/// What is still in flight at 12 times the latency of the rest, and two deviations more, is slow by nature.
const BY_NATURE: f64 = 2.5;
/// A request that was given up would have taken longer. It counts as this many times its age.
const LOST_AGE_FACTOR: f64 = 2.0;
/// Losses hide in the tail, and leave work behind in the service. Each 1% of them adds this many
/// percent to the latency, up to a factor of e.
const LOSS_PENALTY: f64 = 2.5;
/// The fewest requests that say anything.
const FEWEST_SAMPLES: f64 = 3.0;
const TELLING_LOSSES: f64 = 5.0;
const FUTILE_LOSSES: f64 = 12.0;
/// A service is failing when it gives this many errors for each answer.
const FAILING_RATIO: f64 = 32.0;
/// Other workers report up to a tick late.
const REPORT_DELAY: Micros = 20 * MILLISECOND;
/// A pool in use is stepped more often, so a longer gap was idle time.
const LONGEST_STEP: Micros = 400 * MILLISECOND;

/// A round takes in requests until it has `enough`, or `least` and has been open for `seconds`.
#[derive(Clone, Copy, Debug)]
pub struct Size {
    pub least: f64,
    pub enough: f64,
    pub seconds: f64,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Round {
    since: Micros,
    first_start: Micros,
    /// When it stopped taking in requests; 0 while it is open.
    until: Micros,
    /// Its own requests. Errors are taken out: they are often quick, and would pass for room.
    started: f64,
    ended: f64,
    lost: f64,
    failed: f64,
    /// Upgrades, which are taken out too.
    pub upgrades: f64,
    /// The share that the pool loses in the calm.
    pub usual_loss: f64,
    latencies: Latencies,
    crowd: Crowd,
    traffic: Traffic,
}

/// How many were in flight when the round's requests started.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct Crowd {
    sum: f64,
    starts: f64,
    starts_this_step: f64,
    in_flight_last_step: f64,
}

/// All that happened during the round, whenever the requests started.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct Traffic {
    seconds: f64,
    binding_seconds: f64,
    slot_seconds: f64,
    arrived: f64,
    ended: f64,
    lost: f64,
}

impl Round {
    pub fn new(tick: &Tick) -> Self {
        let mut round = Self::zeroed();
        round.since = tick.now;
        round.crowd.in_flight_last_step = tick.in_flight.into();
        round
    }

    /// Leaves out the requests that start so soon after it began.
    pub fn skip(&mut self, span: Micros) {
        self.since = self.since.saturating_add(span);
    }

    pub fn start(&mut self, at: Micros) {
        if self.includes(at) {
            if self.started == 0.0 {
                self.first_start = at;
            }
            self.started += 1.0;
            self.crowd.starts_this_step += 1.0;
        }
    }

    pub fn end(&mut self, sample: &Sample) {
        let is_lost = sample.ending.is_lost();
        self.traffic.ended += 1.0;
        // What is lost before the round's first start is the last limit's doing.
        self.traffic.lost += f64::from(is_lost && self.started > 0.0);
        if !self.includes(sample.started_at) {
            return;
        }
        let has_failed = matches!(sample.ending, Ending::Failed | Ending::Overloaded);
        if has_failed || sample.ending == Ending::Ignored {
            self.started -= 1.0;
            self.failed += f64::from(has_failed);
        } else {
            self.ended += 1.0;
            self.lost += f64::from(is_lost);
            let factor = if is_lost { LOST_AGE_FACTOR } else { 1.0 };
            self.latencies.record(factor * as_seconds(sample.held));
        }
    }

    pub fn pass(&mut self, tick: &Tick) {
        let seconds = f64::from(tick.elapsed <= LONGEST_STEP) * as_seconds(tick.elapsed);
        let in_flight = f64::from(tick.in_flight);
        let traffic = &mut self.traffic;
        traffic.seconds += seconds;
        traffic.binding_seconds += seconds * f64::from(tick.is_binding);
        traffic.slot_seconds += seconds * in_flight;
        traffic.arrived += f64::from(tick.arrived);

        // Those who rush in when the limit rises find, on average, half of the rush before them.
        let crowd = &mut self.crowd;
        let starts = std::mem::take(&mut crowd.starts_this_step);
        crowd.sum += starts * in_flight.midpoint(crowd.in_flight_last_step.min(in_flight));
        crowd.starts += starts;
        crowd.in_flight_last_step = in_flight;
    }

    pub fn close_at(&mut self, size: Size, now: Micros) {
        let has_lasted = as_seconds(now.saturating_sub(self.first_start)) >= size.seconds;
        let is_full = self.started >= size.least && (self.started >= size.enough || has_lasted);
        if is_full || self.unusual(self.lost, self.started) >= FEWEST_SAMPLES {
            self.close(now);
        }
    }

    pub fn close(&mut self, now: Micros) {
        if self.until == 0 {
            self.until = now;
        }
    }

    pub fn seconds(&self) -> f64 {
        self.traffic.seconds
    }

    /// The mean number in flight when its requests started, if any have.
    pub fn crowd(&self) -> Option<f64> {
        (self.crowd.starts > 0.0).then(|| self.crowd.sum / self.crowd.starts)
    }

    pub fn has_answers(&self) -> bool {
        self.ended > 0.0
    }

    /// A round that gives its reading without this has many requests that are slow by nature.
    pub fn has_most(&self) -> bool {
        self.ended >= AWAITED * self.started
    }

    fn is_lagging(&self) -> bool {
        self.ended < LAGGING * self.started
    }

    /// Whether it lags because of requests that have taken longer than this log of seconds.
    pub fn is_slower_than(&self, latency: f64, now: Micros) -> bool {
        self.until != 0 && self.is_lagging() && self.youngest(now) > latency
    }

    pub fn started(&self) -> f64 {
        self.started
    }

    /// How many of its requests are in flight.
    pub fn awaited(&self) -> f64 {
        self.started - self.ended
    }

    /// Whether the service fails all that it is sent, while more wait.
    pub fn is_failing(&self) -> bool {
        let traffic = &self.traffic;
        self.failed >= FAILING_RATIO * (self.ended + 1.0)
            && traffic.binding_seconds > (traffic.seconds / 2.0).max(0.25)
    }

    /// Whether it has lost this share of its own requests that would usually be answered.
    pub fn has_lost(&self, share: f64) -> bool {
        let usually_kept = (1.0 - self.usual_loss) * self.started;
        self.unusual(self.lost, self.started) >= FEWEST_SAMPLES.max(share * usually_kept)
    }

    /// Whether this share of all that ended in it, whenever they started, were unusual losses.
    pub fn is_losing(&self, share: f64) -> bool {
        let Traffic { lost, ended, .. } = self.traffic;
        self.unusual(lost, ended) >= TELLING_LOSSES.max(share * ended)
    }

    /// Whether next to none were answered. No habit of clients explains that.
    pub fn is_futile(&self) -> bool {
        self.traffic.lost >= FUTILE_LOSSES.max(0.95 * self.traffic.ended)
    }

    /// Whether it can never give a reading, since too few of its requests told anything: they
    /// failed, were given up on a whim, or died with their VM. `pace` is the mean latency.
    pub fn is_void(&self, now: Micros, pace: f64) -> bool {
        let others_end = self.traffic.ended > self.started + 10.0;
        let is_overdue = others_end && self.youngest(now) > pace.ln() + BY_NATURE;
        self.until != 0 && self.ended < FEWEST_SAMPLES && (self.awaited() <= 0.0 || is_overdue)
    }

    /// Once it is known how slow most of its requests are. `reach` is from the pooled spread.
    pub fn reading(&self, now: Micros, reach: f64) -> Option<Reading> {
        let is_closed = self.until != 0 && now >= self.until.saturating_add(REPORT_DELAY);
        if !is_closed || !self.has_samples() {
            return None;
        }
        let has_most = self.has_most();
        let count = self.ended.max(f64::from(has_most) * self.started);
        let awaited = self.latencies.fastest(AWAITED * count);
        // None that is still in flight can turn out to be among the quick ones.
        let is_settled = has_most && self.youngest(now) >= awaited.highest - SETTLED_WITHIN;
        let slow = awaited.mean + 2.0 * awaited.deviation + BY_NATURE;
        (self.awaited() <= 0.0 || is_settled || self.youngest(now) > slow)
            .then(|| self.summarise(count, reach))
    }

    /// For a round that cannot wait. What is still in flight counts as slower than the rest.
    pub fn reading_so_far(&self, reach: f64) -> Option<Reading> {
        (self.has_samples() && !self.is_lagging())
            .then(|| self.summarise(self.started.max(self.ended), reach))
    }

    fn has_samples(&self) -> bool {
        self.ended >= FEWEST_SAMPLES && self.traffic.seconds > 0.0
    }

    /// The typical log latency of `count` requests, and their spread.
    fn latency(&self, count: f64, reach: f64) -> (f64, f64) {
        let known = (AWAITED * count).min(self.ended);
        let all = self.latencies.fastest(known);
        // By chance a small round has too many of the rare, slow kind to leave out with the tail.
        let cap = self.latencies.fastest(0.6 * known).highest + reach;
        let sum_to = |share: f64| {
            let ended = (share * count).min(known);
            let unended = share * count - ended;
            ended * self.latencies.fastest_capped(ended, cap).mean + unended * all.highest.min(cap)
        };
        let latency = (sum_to(AWAITED) - sum_to(QUICKEST)) / ((AWAITED - QUICKEST) * count);
        (latency, TAIL_CORRECTION * all.deviation)
    }

    fn summarise(&self, count: f64, reach: f64) -> Reading {
        let (latency, spread) = self.latency(count, reach);
        let traffic = &self.traffic;
        let extra_loss = self.unusual(traffic.lost, traffic.ended) / traffic.ended;
        Reading {
            level: self.crowd().unwrap_or(1.0).max(1.0).ln(),
            latency: latency + (LOSS_PENALTY * extra_loss).min(1.0),
            spread,
            log_own_spread: spread.max(NARROWEST).ln() + LOG_BIAS / self.ended,
            samples: self.ended,
            in_flight: traffic.slot_seconds / traffic.seconds,
            throughput: traffic.ended / traffic.seconds,
            demand: traffic.arrived / traffic.seconds,
            binding: traffic.binding_seconds / traffic.seconds,
            lost: traffic.lost / traffic.ended,
            extra_loss,
            seconds: traffic.seconds,
        }
    }

    /// How many of `lost` losses among so many requests are more than is usual, or than chance.
    fn unusual(&self, lost: f64, among: f64) -> f64 {
        let usual = self.usual_loss * among.max(0.0);
        (lost - usual - 2.5 * (usual * (1.0 - self.usual_loss)).sqrt()).max(0.0)
    }

    fn includes(&self, started_at: Micros) -> bool {
        started_at >= self.since && (self.until == 0 || started_at < self.until)
    }

    /// The log of the least age that any of a closed round's requests has reached.
    fn youngest(&self, now: Micros) -> f64 {
        as_seconds(now.saturating_sub(self.until)).ln()
    }
}
