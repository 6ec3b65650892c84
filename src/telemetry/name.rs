//! Proxy-wasm stats have no labels, so labels are spelled into the name, where a regex in Envoy's
//! bootstrap finds them again.

use std::fmt::Write;

use super::Series;
use crate::policy::LabelStyle;

/// Every label that a stat may have. Each needs a tag in the bootstrap.
pub const LABELS: [&str; 8] = [
    "filter", "pool", "rule", "outcome", "class", "feature", "signal", "service",
];

/// Istio's built-in tag regexes match anywhere in a name. They would cut a value apart at a dot
/// that follows one of these, as in `cache.default.svc.cluster.local`.
const TAGS_BEFORE_DOT: [&str; 6] = ["cache", "component", "tag", "wasm_filter", "rbac", ";"];
const TAGS_AFTER_DOT: [&str; 2] = ["shadow_", "istio_dry_run_"];

/// The name under which the host defines `series`. A label with no value is left out.
pub fn stat_name(series: &Series, filter: &str, style: LabelStyle) -> String {
    let own = series
        .labels
        .iter()
        .map(|(label, value)| (*label, value.as_str()));
    let labels = std::iter::once(("filter", filter))
        .chain(own)
        .filter(|(_, value)| !value.is_empty())
        .map(|(label, value)| (label, escape(value)));

    let mut name = String::from(series.name);
    if matches!(style, LabelStyle::Istio) {
        // Envoy drops this dot once the labels after it are gone.
        name.push('.');
        name.extend(labels.map(|(label, value)| format!("{label}=.={value};.;")));
    } else {
        name.extend(labels.map(|(label, value)| format!(".{label}={value}")));
    }
    name
}

/// Percent-encodes only what would be read as structure, so two values never share a spelling.
fn escape(value: &str) -> String {
    let mut escaped = String::with_capacity(value.len());
    for (at, character) in value.char_indices() {
        let before = value.get(..at).unwrap_or_default();
        let after = value.get(at + character.len_utf8()..).unwrap_or_default();
        if is_structure(before, character, after) {
            let _ = write!(escaped, "%{:02X}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

fn is_structure(before: &str, character: char, after: &str) -> bool {
    match character {
        // A colon ends the name in statsd and in Envoy's own listing.
        '%' | '=' | ':' | ' ' => true,
        // Envoy drops a name's last dots.
        '.' => {
            after.is_empty()
                || TAGS_BEFORE_DOT.iter().any(|tag| before.ends_with(tag))
                || TAGS_AFTER_DOT.iter().any(|tag| after.starts_with(tag))
        }
        // Envoy reads `_rq_503` at the end of a name as a response code.
        '_' => before.ends_with("_rq"),
        _ => character.is_ascii_control(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::telemetry::{Labels, Stats};

    fn name_of(labels: Labels, style: LabelStyle) -> String {
        let mut stats = Stats::default();
        stats.count("spillway_x", labels);
        let mut name = String::new();
        stats.flush(|series| name = stat_name(series, "shop", style));
        name
    }

    #[test]
    fn labels_follow_the_name_and_empty_ones_are_left_out() {
        let labels = [("rule", ""), ("pool", "outbound|80||a.b.svc;")];
        assert_eq!(
            name_of(&labels, LabelStyle::Envoy),
            "spillway_x.filter=shop.pool=outbound|80||a.b.svc;"
        );
        assert_eq!(
            name_of(&labels, LabelStyle::Istio),
            "spillway_x.filter=.=shop;.;pool=.=outbound|80||a.b.svc;;.;"
        );
    }

    #[test]
    fn a_value_cannot_spell_another_label() {
        for (style, forged) in [
            (LabelStyle::Envoy, "a.rule=b"),
            (LabelStyle::Istio, "a;.;rule=.=b"),
        ] {
            assert_ne!(
                name_of(&[("pool", forged)], style),
                name_of(&[("pool", "a"), ("rule", "b")], style)
            );
        }
    }

    #[test]
    fn only_structure_is_escaped() {
        for (value, escaped) in [
            ("httproute/shop/zürich", "httproute/shop/zürich"),
            ("cache.default.svc", "cache%2Edefault.svc"),
            ("a.shadow_denied", "a%2Eshadow_denied"),
            ("fqdn.", "fqdn%2E"),
            ("fqdn%2E", "fqdn%252E"),
            ("a_rq_503", "a_rq%5F503"),
            ("host:80 \n", "host%3A80%20%0A"),
        ] {
            assert_eq!(escape(value), escaped);
        }
    }
}
