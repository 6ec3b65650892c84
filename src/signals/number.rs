//! Numbers as services and Prometheus write them.

/// A finite number. `85%` is 0.85, as it is in a policy.
pub(super) fn parse_number(text: &[u8]) -> Option<f64> {
    let text = str::from_utf8(text).ok()?.trim();
    let (digits, whole) = text.strip_suffix('%').map_or((text, 1.0), |it| (it, 100.0));
    let number: f64 = digits.parse().ok()?;
    number.is_finite().then_some(number / whole)
}
