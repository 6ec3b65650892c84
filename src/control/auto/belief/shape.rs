//! The ways in which a service slows down as it is given more at once.
//!
//! `past` is the log of the number in flight over the knee, which is where throughput peaks or
//! levels off. Results are logs of factors on the idle latency.

#[derive(Clone, Copy, Debug)]
pub enum Shape {
    /// Requests past the knee wait for a worker, and throughput stays.
    Queueing,
    /// The same with uneven work, where a wait shows more in the typical, short request.
    QueueingUnevenly,
    /// Past the knee they get in each other's way, and throughput falls.
    Thrashing,
    /// Each request slows all the others from the start, as in the universal scalability law.
    Contended,
    /// The knee is blurred, as with several hosts that fill up one by one.
    Rounded,
}

/// Each with its chance before anything has been seen.
pub const SHAPES: [(Shape, f32); 5] = [
    (Shape::Queueing, 0.3),
    (Shape::QueueingUnevenly, 0.15),
    (Shape::Thrashing, 0.2),
    (Shape::Contended, 0.25),
    (Shape::Rounded, 0.1),
];

/// The typical latency of uneven work, over its mean.
const TYPICAL_SHARE: f32 = 0.35;
const THRASHING_EXPONENT: f32 = 1.3;
const ROUNDED_SHARPNESS: f32 = 4.0;
/// 10% more latency is worth 1% more throughput.
const LATENCY_PRICE: f32 = 0.1;
/// What a proxy among others loses for being over, and under, its share. The others fill what it
/// leaves, but nobody makes up for what it adds.
const SHARING_PRICES: (f32, f32) = (1.4, 0.65);

impl Shape {
    /// The rise of the typical latency, which is what a round measures.
    pub fn rise(self, past: f32) -> f32 {
        match self {
            Self::QueueingUnevenly if past > 0.0 => (past.exp_m1() / TYPICAL_SHARE).ln_1p(),
            _ => self.mean_rise(past),
        }
    }

    /// The log of throughput, by Little's law, less the price of latency.
    pub fn worth_alone(self, past: f32) -> f32 {
        past - (1.0 + LATENCY_PRICE) * self.mean_rise(past)
    }

    pub fn worth_sharing(self, past: f32) -> f32 {
        let ideal = match self {
            Self::Contended => -0.15,
            Self::Rounded => 0.4,
            _ => 0.08,
        };
        let (over, under) = SHARING_PRICES;
        (over * (ideal - past)).min(under * (past - ideal))
    }

    fn mean_rise(self, past: f32) -> f32 {
        match self {
            Self::Queueing | Self::QueueingUnevenly => past.max(0.0),
            Self::Thrashing => THRASHING_EXPONENT * past.max(0.0),
            Self::Contended => {
                let load = past.exp();
                (load * (0.5 + load)).ln_1p()
            }
            Self::Rounded => (ROUNDED_SHARPNESS * past).exp().ln_1p() / ROUNDED_SHARPNESS,
        }
    }
}
