//! The cohort of a request's task, by which all of its calls win or lose together.

use std::hash::Hasher;

use super::Request;
use crate::store::Secret;
use crate::time::{MINUTE, Micros};

/// Each cohort moves steadily from the back to the front in this time, and then starts again. So
/// every user is let in at least this often, and a task that is in seldom falls out.
const ROTATION: Micros = 2 * MINUTE;

impl Request<'_> {
    /// Lower goes first. The task is the trace, or else the caller. No secret goes into it, so every
    /// proxy gives the same answer.
    pub fn cohort(&self, wall: Micros) -> u32 {
        let of_trace = |id: &[u8]| {
            let mut hasher = Secret::default().hasher();
            // B3's short ids are padded on the way to W3C's form.
            hasher.write(id.last_chunk::<16>().map_or(id, |low| low));
            hasher.finish()
        };
        let task = self.trace_id().map(of_trace);
        let task = task.unwrap_or_else(|| self.caller().stable_id());
        let phase = ((wall % ROTATION) << u32::BITS) / ROTATION;
        (task as u32).wrapping_sub(phase as u32)
    }
}
