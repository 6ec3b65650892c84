//! A drill's time: seconds since it began, and quantities that change as it goes.

use std::ops::Range;
use std::time::Duration;

use tokio::time::Instant;

pub type Seconds = f64;

#[derive(Clone, Copy, Debug)]
pub struct Clock(Instant);

impl Clock {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    pub fn now(self) -> Seconds {
        self.0.elapsed().as_secs_f64()
    }

    pub fn at(self, time: Seconds) -> Instant {
        self.0 + Duration::from_secs_f64(time)
    }

    pub async fn sleep_until(self, time: Seconds) {
        if time > self.now() {
            tokio::time::sleep_until(self.at(time)).await;
        }
    }
}

/// A rate that changes in steps: requests per second, or the speed of a service.
#[derive(Clone, Debug)]
pub struct Rate {
    /// When each value takes effect, in order. The last one stays.
    steps: Vec<(Seconds, f64)>,
}

impl Rate {
    pub fn steady(value: f64) -> Self {
        let steps = vec![(0.0, value)];
        Self { steps }
    }

    pub fn then(mut self, from: Seconds, value: f64) -> Self {
        self.steps.push((from, value));
        self
    }

    pub fn times(&self, factor: f64) -> Self {
        let scale = |&(from, value): &_| (from, value * factor);
        let steps = self.steps.iter().map(scale).collect();
        Self { steps }
    }

    /// Makes every step last `factor` times as long.
    pub fn stretch(&mut self, factor: f64) {
        for (from, _) in &mut self.steps {
            *from *= factor;
        }
    }

    /// How much accumulates during `span`.
    pub fn total(&self, span: &Range<Seconds>) -> f64 {
        self.pieces_from(span.start)
            .map(|(piece, value)| (piece.end.min(span.end) - piece.start).max(0.0) * value)
            .sum()
    }

    /// When `amount` will have accumulated, counting from `start`. Infinite if it never does.
    pub fn reaches(&self, start: Seconds, mut amount: f64) -> Seconds {
        for (piece, value) in self.pieces_from(start).filter(|(_, value)| *value > 0.0) {
            let reached = piece.start + amount / value;
            if reached <= piece.end {
                return reached;
            }
            amount -= (piece.end - piece.start) * value;
        }
        Seconds::INFINITY
    }

    fn pieces_from(&self, start: Seconds) -> impl Iterator<Item = (Range<Seconds>, f64)> {
        let ends = self.steps.iter().skip(1).map(|&(from, _)| from);
        (self.steps.iter().zip(ends.chain([Seconds::INFINITY])))
            .map(move |(&(from, value), end)| (from.max(start)..end, value))
            .filter(|(piece, _)| !piece.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_accumulates_during_a_stop() {
        let rate = Rate::steady(2.0).then(1.0, 0.0).then(5.0, 0.5);
        assert_eq!(rate.reaches(0.5, 0.5), 0.75);
        assert_eq!(rate.reaches(0.5, 2.0), 7.0);
        assert_eq!(rate.total(&(0.5..7.0)), 2.0);
        assert_eq!(rate.then(6.0, 0.0).reaches(0.5, 2.0), Seconds::INFINITY);
    }
}
