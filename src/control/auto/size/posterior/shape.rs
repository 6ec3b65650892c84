//! The ways in which a service slows down as it is given more at once.
//!
//! The knee is the level at which throughput peaks or levels off. A "rise" is the log of a factor on
//! the idle latency.

use crate::control::Parameters;

#[derive(Clone, Copy, Debug)]
pub enum Shape {
    /// Requests past the knee wait for a worker, and throughput stays. A wait shows the more in the
    /// typical request, the smaller a share of the mean its own work is.
    Queueing { typical_share: f32 },
    /// Past the knee they get in each other's way, and throughput falls.
    Thrashing { exponent: f32 },
    /// Each request slows all the others from the start, as in the universal scalability law.
    Contended { serial_drag: f32 },
}

pub const SHAPES: usize = 3;

impl Shape {
    /// Each with its prior chance.
    pub fn all(p: &Parameters, typical_share: f32) -> [(Self, f32); SHAPES] {
        let (exponent, serial_drag) = (p.thrashing_exponent as f32, p.serial_drag as f32);
        let (thrashing, contended) = (p.thrashing_chance as f32, p.contended_chance as f32);
        [
            (
                Self::Queueing { typical_share },
                1.0 - thrashing - contended,
            ),
            (Self::Thrashing { exponent }, thrashing),
            (Self::Contended { serial_drag }, contended),
        ]
    }

    /// The rise of the typical latency, which is what a round measures.
    pub fn rise(self, level: f32, knee: f32) -> f32 {
        match self {
            Self::Queueing { typical_share } if level > knee => {
                ((level - knee).exp_m1() / typical_share).ln_1p()
            }
            _ => self.mean_rise(level, knee),
        }
    }

    /// The log of throughput by Little's law, less a price for latency.
    pub fn utility(self, p: &Parameters, level: f32, knee: f32) -> f32 {
        let price = match self {
            Self::Contended { .. } => 0.0,
            _ => p.latency_price as f32,
        };
        level - (1.0 + price) * self.mean_rise(level, knee)
    }

    pub fn overshoot(self, p: &Parameters, level: f32, knee: f32) -> f32 {
        let room = p.room_share as f32 * (knee - level).clamp(0.0, 1.0);
        let aim = match self {
            Self::Queueing { .. } => p.queueing_aim as f32 + room,
            Self::Thrashing { .. } => p.thrashing_aim as f32 + room,
            Self::Contended { .. } => p.contended_aim as f32,
        };
        self.mean_rise(level, knee) - aim
    }

    fn mean_rise(self, level: f32, knee: f32) -> f32 {
        let past = level - knee;
        match self {
            Self::Queueing { .. } => past.max(0.0),
            Self::Thrashing { exponent } => exponent * past.max(0.0),
            Self::Contended { serial_drag } => {
                // A request does not slow itself. Half of that is counted, since the knee may be
                // a share of a larger one.
                let (load, own) = (past.exp(), (-knee).exp() / 2.0);
                ((load - own).max(0.0) * (serial_drag + load)).ln_1p()
            }
        }
    }
}
