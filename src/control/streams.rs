//! Which responses are streams, and which streams are work.
//!
//! A response that goes on for long gives its slot back, since most such streams are idle. But
//! where the service itself ends most of an endpoint's streams, as a language model does, they are
//! work. They then keep their slots to the end, as an endpoint of their own.

use crate::time::{MILLISECOND, Micros, SECOND};

/// The bounds of how long a response may go on before it is a stream.
const GRACE: (Micros, Micros) = (150 * MILLISECOND, SECOND);
/// Between them it is so many mean durations of the other responses. Beside requests of 10 ms, a few
/// streams that each held a slot for a whole second would hold nearly all of them.
const DURATIONS: u64 = 5;
/// That mean is over about this many requests.
const MEMORY: u64 = 16;
const ENDPOINTS: usize = 16;
/// The service must have ended so many streams, and half of all. The first to end are the short
/// ones, whose durations would make the rest look slow.
const LEAST_ENDED: u32 = 4;
/// Streams must be so much of a pool's responses. A few long ones among many short ones would upset
/// the measure of those, and hardly load the service.
const LEAST_SHARE: f32 = 0.4;
/// That share is over about a hundred responses.
const FADE: f32 = 0.99;
/// The counts are halved here, so that they follow a change.
const MOST_BEGUN: u32 = 1 << 16;

/// The endpoint of a path's streams. Any other has an even hash.
pub fn of_streams(endpoint: u32) -> u32 {
    endpoint | 1
}

pub fn is_of_streams(endpoint: u32) -> bool {
    endpoint & 1 == 1
}

/// What one worker has seen of one pool.
#[derive(Debug, Default)]
pub struct Streams {
    mean_duration: Option<Micros>,
    /// Of late: the streams, and all responses.
    recent: (f32, f32),
    endpoints: Vec<Counts>,
}

#[derive(Debug)]
struct Counts {
    endpoint: u32,
    begun: u32,
    ended: u32,
    is_work: bool,
}

impl Streams {
    /// The endpoint that a request with this hash counts as.
    pub fn endpoint(&self, hash: u32) -> u32 {
        let mut known = self.endpoints.iter();
        let is_work = known.any(|it| it.is_work && it.endpoint == of_streams(hash));
        hash & !1 | u32::from(is_work)
    }

    /// Takes a request that was served whole within the grace: its duration, and that of its body.
    /// Says whether it was a short stream, which in an overload would outlast the grace.
    pub fn learn(&mut self, endpoint: u32, duration: Micros, body: Micros) -> bool {
        let is_stream = body > GRACE.0;
        if is_stream {
            self.begin(endpoint);
            self.end(endpoint);
        } else {
            self.count(false);
        }
        let duration = duration.min(GRACE.1);
        let mean = self.mean_duration.unwrap_or(duration);
        self.mean_duration = Some((mean * (MEMORY - 1) + duration) / MEMORY);
        is_stream
    }

    pub fn grace(&self) -> Micros {
        let grace = self.mean_duration.map(|mean| DURATIONS * mean);
        grace.unwrap_or(GRACE.1).clamp(GRACE.0, GRACE.1)
    }

    /// A response has outlasted the grace.
    pub fn begin(&mut self, endpoint: u32) {
        self.count(true);
        if let Some(counts) = self.find(endpoint) {
            let shift = u32::from(counts.begun >= MOST_BEGUN);
            (counts.begun, counts.ended) = ((counts.begun >> shift) + 1, counts.ended >> shift);
            return;
        }
        if self.endpoints.len() >= ENDPOINTS {
            self.endpoints.sort_by_key(|it| (!it.is_work, !it.begun));
            self.endpoints.pop();
        }
        self.endpoints.push(Counts {
            endpoint: of_streams(endpoint),
            begun: 1,
            ended: 0,
            is_work: false,
        });
    }

    /// The service has ended a stream.
    pub fn end(&mut self, endpoint: u32) {
        let are_usual = self.recent.0 >= LEAST_SHARE * self.recent.1;
        if let Some(counts) = self.find(endpoint) {
            counts.ended = counts.ended.saturating_add(1);
            counts.is_work |= are_usual && counts.ended >= LEAST_ENDED.max(counts.begun / 2);
        }
    }

    fn count(&mut self, is_stream: bool) {
        let (streams, all) = self.recent;
        self.recent = (FADE * streams + f32::from(is_stream), FADE * all + 1.0);
    }

    fn find(&mut self, endpoint: u32) -> Option<&mut Counts> {
        let mut known = self.endpoints.iter_mut();
        known.find(|it| it.endpoint == of_streams(endpoint))
    }
}
