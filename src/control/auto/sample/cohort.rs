//! The requests that started under one limit.
//!
//! Whatever happens to end in a window would be the slow requests of the limit before, and the quick
//! ones of this. So requests are grouped by their start, and one that has not been answered counts
//! as slower than its age.

use bytemuck::{Pod, Zeroable};

use super::{Distribution, EndpointSet, Endpoints};
use crate::control::{Ending, Sample, Start, Tick};
use crate::time::{MILLISECOND, Micros, as_seconds};

/// Past this many requests, a cohort keeps an even sample of them.
const CAPACITY: usize = 256;
/// Demand is met while requests wait for less than this share of the time.
const RARELY_BINDING: f64 = 0.25;
/// Other workers report up to a tick late, so nothing more recent is known.
const REPORT_DELAY: Micros = 25 * MILLISECOND;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Cohort {
    /// When it began to take in requests.
    since: Micros,
    /// When the service last responded, to a request of any cohort. Clients leave during a pause too.
    ended_at: Micros,
    pub traffic: Traffic,
    /// The number in flight that its requests found, summed over `starts` of them.
    in_flight_sum: f64,
    starts: f64,
    starts_this_step: f64,
    in_flight_last_step: f64,
    /// It keeps the requests whose ticket has none of these bits.
    mask: u32,
    count: u32,
    /// Last, so that the unused ones can be left out of the shared record.
    entries: [Entry; CAPACITY],
}

/// All that happened while a cohort was open, whenever the requests started.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Traffic {
    pub seconds: f64,
    /// The time for which requests waited, and the integrals of two of a tick's figures.
    pub binding_seconds: f64,
    pub slot_seconds: f64,
    pub proxy_delay_seconds: f64,
    pub arrived: f64,
    /// The most seconds for which no request ended.
    pub longest_silence: f64,
    /// Steps in which a request was refused or left the queue.
    pub lossy_steps: f64,
    pub ended: f64,
    pub answered: f64,
    /// Of its own requests: those that timed out or were abandoned in the service.
    pub lost: f64,
}

impl Traffic {
    /// Whether the limit rarely kept a request waiting.
    pub fn met_demand(&self) -> bool {
        self.binding_seconds < RARELY_BINDING * self.seconds
    }

    /// By how many Poisson deviations more have arrived than ended.
    pub fn growth(&self) -> f64 {
        (self.arrived - self.ended) / self.ended.max(1.0).sqrt()
    }

    pub fn per_second(&self, count: f64) -> f64 {
        count / self.seconds.max(f64::MIN_POSITIVE)
    }
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct Entry {
    ticket: u32,
    /// Seconds after `since`.
    start: f32,
    /// Seconds in the service; infinite while it is there.
    duration: f32,
    caller: u16,
    endpoint: u8,
    is_answered: u8,
}

/// A latency, or for a request with no answer, a time that its latency exceeds.
#[derive(Clone, Copy, Debug)]
pub struct Observation {
    /// In seconds after its cohort began.
    pub start: f64,
    pub seconds: f64,
    pub is_answer: bool,
    pub endpoint: usize,
    pub caller: u16,
}

impl Cohort {
    /// Forgets its requests, and takes in those that start after `lead`.
    pub fn restart(&mut self, tick: &Tick, lead: Micros) {
        self.since = tick.now.saturating_add(lead);
        self.traffic = Traffic::zeroed();
        (self.in_flight_sum, self.starts, self.starts_this_step) = (0.0, 0.0, 0.0);
        self.in_flight_last_step = tick.in_flight.into();
        (self.mask, self.count) = (0, 0);
    }

    pub fn start(&mut self, start: &Start, endpoint: usize) {
        let Some(offset) = start.at.checked_sub(self.since) else {
            return;
        };
        self.starts_this_step += f64::from(!start.is_uncounted);
        if self.count as usize >= CAPACITY {
            let mask = self.mask << 1 | 1;
            self.mask = mask;
            self.retain(|entry| entry.ticket & mask == 0);
        }
        let free = self.entries.get_mut(self.count as usize);
        if let Some(entry) = free.filter(|_| start.ticket & self.mask == 0) {
            *entry = Entry {
                ticket: start.ticket,
                start: as_seconds(offset) as f32,
                duration: f32::INFINITY,
                caller: start.label.caller,
                endpoint: endpoint as u8,
                is_answered: 0,
            };
            self.count += 1;
        }
    }

    pub fn end(&mut self, sample: &Sample) {
        let (ticket, is_answered) = (sample.start.ticket, sample.ending == Ending::Served);
        if !sample.ending.is_lost() {
            let ended_at = sample.start.at.saturating_add(sample.held);
            self.ended_at = self.ended_at.max(ended_at);
        }
        let is_counted = !sample.start.is_uncounted;
        self.traffic.ended += f64::from(is_counted);
        self.traffic.answered += f64::from(is_counted && is_answered);
        if sample.start.at < self.since {
            return;
        }
        self.traffic.lost += f64::from(is_counted && sample.is_lost_in_service());
        if ticket & self.mask != 0 {
            return;
        }
        if !is_answered && !sample.ending.is_lost() {
            // Errors and refusals are often quick, and would pass for room.
            return self.retain(|entry| entry.ticket != ticket);
        }
        let mut newest_first = self.entries.iter_mut().take(self.count as usize).rev();
        if let Some(entry) = newest_first.find(|entry| entry.ticket == ticket) {
            entry.duration = as_seconds(sample.held) as f32;
            entry.is_answered = is_answered.into();
        }
    }

    pub fn step(&mut self, tick: &Tick) {
        let (seconds, in_flight) = (as_seconds(tick.elapsed), f64::from(tick.in_flight));
        let silence = self.silence(tick.now);
        let traffic = &mut self.traffic;
        traffic.longest_silence = traffic.longest_silence.max(silence);
        traffic.seconds += seconds;
        traffic.binding_seconds += seconds * f64::from(tick.is_binding);
        traffic.slot_seconds += seconds * in_flight;
        traffic.proxy_delay_seconds += seconds * as_seconds(tick.proxy_delay);
        traffic.lossy_steps += f64::from(tick.has_lost);
        traffic.arrived += f64::from(tick.arrived);

        // Those who rush in when the limit rises find, on average, half of the rush before them.
        let starts = std::mem::take(&mut self.starts_this_step);
        self.in_flight_sum += starts * in_flight.midpoint(self.in_flight_last_step.min(in_flight));
        self.starts += starts;
        self.in_flight_last_step = in_flight;
    }

    /// The mean number in flight when its requests started, and at least 1.
    pub fn in_flight(&self) -> f64 {
        let mean = if self.starts > 0.0 {
            self.in_flight_sum / self.starts
        } else {
            self.in_flight_last_step
        };
        mean.max(1.0)
    }

    /// Its requests a second, those outside its sample included.
    pub fn start_rate(&self) -> f64 {
        self.traffic
            .per_second(f64::from(self.count) * (f64::from(self.mask) + 1.0))
    }

    /// Seconds since a request last ended.
    pub fn silence(&self, now: Micros) -> f64 {
        as_seconds(
            now.saturating_sub(self.ended_at)
                .saturating_sub(REPORT_DELAY),
        )
    }

    /// Seconds since its first request started.
    pub fn age(&self, now: Micros) -> f64 {
        let first = self.entries().first();
        first.map_or(0.0, |first| self.horizon(now) - f64::from(first.start))
    }

    /// What is known of each request at `now`.
    pub fn observations(&self, now: Micros) -> impl Iterator<Item = Observation> + Clone {
        let horizon = self.horizon(now);
        self.entries().iter().filter_map(move |entry| {
            let (age, duration) = (horizon - f64::from(entry.start), entry.duration.into());
            (age > 0.0).then_some(Observation {
                start: entry.start.into(),
                seconds: age.min(duration),
                is_answer: entry.is_answered != 0 && duration <= age,
                endpoint: entry.endpoint.into(),
                caller: entry.caller,
            })
        })
    }

    /// How many of an endpoint's requests were answered within so many seconds, and how many took
    /// longer. Younger ones are left out, since only their quick ones are known yet.
    pub fn split(&self, endpoint: usize, seconds: f64, now: Micros) -> (f64, f64) {
        let started_by = self.horizon(now) - seconds;
        let is_due =
            |it: &&Entry| usize::from(it.endpoint) == endpoint && f64::from(it.start) < started_by;
        self.entries()
            .iter()
            .filter(is_due)
            .fold((0.0, 0.0), |(quick, slow), it| {
                match f64::from(it.duration) > seconds {
                    true => (quick, slow + 1.0),
                    false => (quick + f64::from(it.is_answered), slow),
                }
            })
    }

    pub fn latencies(&self, endpoints: EndpointSet, now: Micros) -> Distribution {
        let observations = self.observations(now);
        Distribution::of(observations.filter(|it| endpoints.contains(it.endpoint)))
    }

    /// The same, with each in units of its endpoint's calm median, so that the mix does not matter.
    pub fn slowdowns(
        &self,
        table: &Endpoints,
        endpoints: EndpointSet,
        now: Micros,
    ) -> Distribution {
        table.pooled_slowdowns(endpoints, self.observations(now))
    }

    pub fn unused_bytes(&self) -> usize {
        (CAPACITY - self.entries().len()) * size_of::<Entry>()
    }

    fn horizon(&self, now: Micros) -> f64 {
        as_seconds(now.saturating_sub(self.since).saturating_sub(REPORT_DELAY))
    }

    fn entries(&self) -> &[Entry] {
        let used = self.entries.get(..self.count as usize);
        used.unwrap_or(&self.entries)
    }

    fn retain(&mut self, keeps: impl Fn(&Entry) -> bool) {
        let kept: Vec<Entry> = self.entries().iter().copied().filter(keeps).collect();
        self.count = kept.len() as u32;
        for (place, entry) in self.entries.iter_mut().zip(kept) {
            *place = entry;
        }
    }
}
