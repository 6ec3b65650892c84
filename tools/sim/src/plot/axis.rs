//! An axis from zero, with ticks at round numbers.

pub struct Axis {
    pub end: f64,
    step: f64,
}

impl Axis {
    /// Ends at `max`, in at most `steps` steps.
    pub fn up_to(max: f64, steps: f64) -> Self {
        let end = if max > 0.0 { max } else { 1.0 };
        let least = end / steps;
        let magnitude = 10f64.powf(least.log10().floor());
        let step = [1.0, 2.0, 5.0]
            .into_iter()
            .map(|digit| digit * magnitude)
            .find(|&step| step >= least)
            .unwrap_or(10.0 * magnitude);
        Self { end, step }
    }

    /// Lengthens the axis to end on a tick.
    pub fn rounded(self) -> Self {
        let end = (self.end / self.step).ceil() * self.step;
        Self { end, ..self }
    }

    /// Each tick's value and label.
    pub fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let decimals = (-self.step.log10().floor()).max(0.0) as usize;
        let last = (self.end / self.step + 1e-9) as u32;
        (0..=last).map(move |index| {
            let value = f64::from(index) * self.step;
            let label = match self.step {
                _ if index == 0 => "0".into(),
                1e6.. => format!("{}M", value / 1e6),
                1e3.. => format!("{}k", value / 1e3),
                _ => format!("{value:.decimals$}"),
            };
            (value, label)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_and_cover_the_data() {
        let labels = |max| -> Vec<_> {
            let axis = Axis::up_to(max, 5.0).rounded();
            axis.ticks().map(|(_, label)| label).collect()
        };
        assert_eq!(labels(1234.0), ["0", "500", "1000", "1500"]);
        assert_eq!(labels(0.3), ["0", "0.1", "0.2", "0.3"]);
        assert_eq!(labels(52_000.0), ["0", "20k", "40k", "60k"]);
    }
}
