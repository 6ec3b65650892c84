//! The ways in which a service slows down as it is given more at once.
//!
//! `level` is the log of the number in flight, and `knee` that of the number at which throughput
//! peaks or levels off. Results are logs of factors on the idle latency.

#[derive(Clone, Copy, Debug)]
pub enum Shape {
    /// Requests past the knee wait for a worker, and throughput stays. A wait shows the more in the
    /// typical request, the smaller a share of the mean its own work is.
    Queueing { typical_share: f32 },
    /// Past the knee they get in each other's way, and throughput falls.
    Thrashing { exponent: f32 },
    /// Each request slows all the others from the start, as in the universal scalability law.
    Contended,
    /// The knee is blurred, as with several hosts that fill up one by one.
    Rounded,
}

pub const SHAPE_COUNT: usize = 5;
/// The chances of the shapes before anything has been seen.
const CHANCES: [f32; SHAPE_COUNT] = [0.43, 0.17, 0.15, 0.18, 0.05];
const THRASHING_EXPONENTS: (f32, f32) = (1.14, 1.38);
/// The drag at a contended service's knee that comes from work which only one can do at a time.
const SERIAL_DRAG: f32 = 0.43;
/// A request does not slow itself, which matters in a small service. It is under 1, since the
/// knee may be a share of a larger one.
const OWN_PART: f32 = 0.46;
const ROUNDED_SHARPNESS: f32 = 4.0;
/// What more latency costs, as throughput. A contended service's peak needs no such price.
const LATENCY_PRICE: f32 = 0.08;
/// What a proxy among others loses for being over, and under, its share. Their errors average
/// out, so it needs less of a margin than it would alone.
const SHARING_PRICES: (f32, f32) = (0.55, 1.22);
/// Where it is best off past the knee: a sharp one, a contended one, and a rounded one.
const SHARING_IDEALS: (f32, f32, f32) = (0.11, -0.21, 0.4);
/// The price of a miss at a contended service's peak, and the variance within which that is flat.
const FLAT_PEAK: (f32, f32) = (0.59, 0.1);
/// The rise of the mean latency that proxies which sway together aim at: in a thrashing service, a
/// contended one, and the others, which lose no throughput by it.
const SWAYING_RISES: (f32, f32, f32) = (0.13, 0.7, 0.28);
/// Latency does not show how much room there is, so this share of it is counted, up to so much.
const UNSEEN_ROOM: (f32, f32) = (0.2, 0.7);
/// A higher rise makes no larger step.
const HIGHEST_RISE: f32 = 1.6;

impl Shape {
    /// Each with its chance before anything has been seen.
    pub fn all(typical_share: f32) -> impl Iterator<Item = (Self, f32)> {
        let thrashing = |exponent| Self::Thrashing { exponent };
        let shapes = [
            Self::Queueing { typical_share },
            thrashing(THRASHING_EXPONENTS.0),
            thrashing(THRASHING_EXPONENTS.1),
            Self::Contended,
            Self::Rounded,
        ];
        shapes.into_iter().zip(CHANCES)
    }

    pub fn queues(self) -> bool {
        matches!(self, Self::Queueing { .. })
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

    /// The log of throughput over that at the knee, by Little's law.
    pub fn utilisation(self, level: f32, knee: f32) -> f32 {
        level - knee - self.mean_rise(level, knee) + self.mean_rise(knee, knee)
    }

    /// The log of throughput, less the price of latency.
    pub fn worth_alone(self, level: f32, knee: f32) -> f32 {
        let price = f32::from(!matches!(self, Self::Contended)) * LATENCY_PRICE;
        level - (1.0 + price) * self.mean_rise(level, knee)
    }

    pub fn worth_sharing(self, level: f32, knee: f32) -> f32 {
        let (sharp, contended, rounded) = SHARING_IDEALS;
        let over = match self {
            Self::Contended => {
                let (price, flat) = FLAT_PEAK;
                return -price * ((level - knee - contended).powi(2) + flat).sqrt();
            }
            Self::Rounded => level - knee - rounded,
            _ => level - knee - sharp,
        };
        (-SHARING_PRICES.0 * over).min(SHARING_PRICES.1 * over)
    }

    pub fn overshoot(self, level: f32, knee: f32) -> f32 {
        let (thrashing, contended, others) = SWAYING_RISES;
        let room = UNSEEN_ROOM.0 * (knee - level).clamp(0.0, UNSEEN_ROOM.1);
        let aim = match self {
            Self::Thrashing { .. } => thrashing + room,
            Self::Contended => contended,
            _ => others + room,
        };
        self.mean_rise(level, knee).min(HIGHEST_RISE) - aim
    }

    fn mean_rise(self, level: f32, knee: f32) -> f32 {
        let past = level - knee;
        match self {
            Self::Queueing { .. } => past.max(0.0),
            Self::Thrashing { exponent } => exponent * past.max(0.0),
            Self::Contended => {
                let load = past.exp();
                let others = (load - OWN_PART * (-knee).exp()).max(0.0);
                (others * (SERIAL_DRAG + load)).ln_1p()
            }
            Self::Rounded => (ROUNDED_SHARPNESS * past).exp().ln_1p() / ROUNDED_SHARPNESS,
        }
    }
}
