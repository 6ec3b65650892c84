//! Envoy's stats as Prometheus sees them.

/// One scrape. The filter publishes on its tick, so wait for a value with `eventually_eq`.
#[derive(Debug)]
pub struct Stats(pub String);

impl Stats {
    /// The value of each series with this name that has all these labels.
    pub fn values(&self, name: &str, labels: &[(&str, &str)]) -> Vec<f64> {
        let has_labels = |found: &str| {
            labels.iter().all(|(label, value)| {
                let wanted = format!("{label}=\"{value}\"");
                found.split(',').any(|pair| pair == wanted)
            })
        };
        let value_if_wanted = |line: &str| {
            let series = line.strip_prefix(name)?.strip_prefix('{')?;
            let (found, value) = series.rsplit_once("} ")?;
            has_labels(found).then(|| value.parse().ok())?
        };
        self.0.lines().filter_map(value_if_wanted).collect()
    }

    /// Their sum, which is 0 if there are none.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> u64 {
        self.values(name, labels).iter().sum::<f64>() as u64
    }
}
