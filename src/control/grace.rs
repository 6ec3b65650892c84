use crate::time::{MILLISECOND, Micros, SECOND};

const SHORTEST: Micros = 150 * MILLISECOND;
const LONGEST: Micros = SECOND;
/// In mean durations of the requests that ended by themselves.
const DURATIONS: u64 = 5;
/// That mean is over about this many requests.
const MEMORY: u64 = 16;

/// How long a response may go on before it counts as a stream, and gives its slot back.
///
/// It follows the pool's ordinary requests. Beside requests of 10 ms, a few streams that each held
/// a slot for a whole second would hold nearly all of them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Grace {
    mean_duration: Option<Micros>,
}

impl Grace {
    /// Takes the duration of a request that was served whole while it held its slot.
    pub fn learn(&mut self, duration: Micros) {
        let duration = duration.min(LONGEST);
        let mean = self.mean_duration.unwrap_or(duration);
        self.mean_duration = Some((mean * (MEMORY - 1) + duration) / MEMORY);
    }

    pub fn span(self) -> Micros {
        self.mean_duration
            .map_or(LONGEST, |mean| (DURATIONS * mean).clamp(SHORTEST, LONGEST))
    }
}
