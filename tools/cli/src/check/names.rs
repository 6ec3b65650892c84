//! Filters share state if they have one name and one `vm_id`. That should be neither by accident
//! nor in vain.

use super::findings::Findings;
use super::subject::{Subject, name_of};
use crate::file::Node;

const ISTIO_KINDS: [&str; 2] = ["WasmPlugin", "TrafficExtension"];

pub fn check(subject: &Subject, earlier: &[Subject], findings: &mut Findings) {
    let Some(name) = state_name(subject) else {
        return;
    };
    let namesakes = earlier
        .iter()
        .filter(|it| state_name(it).as_ref() == Some(&name));
    let namesakes = Vec::from_iter(namesakes.filter(|it| is_in_one_proxy(subject, it)));
    let (sharing, apart): (Vec<_>, Vec<_>) = namesakes
        .into_iter()
        .partition(|it| vm_id(it) == vm_id(subject));
    let place = subject.place_of(&[]);
    let both = |other: &Subject| {
        format!(
            "this filter and the one at line {} are both called {name:?}",
            other.found.line
        )
    };
    if let Some(other) = sharing.iter().find(|it| is_in_one_chain(subject, it)) {
        let problem = "so a request takes two of the slots and tokens that they share; \
                       give each policy its own `name`, or merge the two";
        findings.error(place, format!("{}, {problem}", both(other)));
    } else if let Some(other) = sharing
        .iter()
        .find(|it| it.policy.fingerprint != subject.policy.fingerprint)
    {
        let problem = "so they share pools, buckets and switches, but their policies differ; \
                       make those equal, or add to this policy:";
        findings.warn(
            place,
            format!("{}, {problem}", both(other)),
            "name: NAME_OF_ITS_OWN",
        );
    } else if let Some(other) = apart.first() {
        let problem = "but their `vm_id`s differ, so they share nothing and their metrics add up; \
                       rename one, or to share limits set in `vm_config`:";
        findings.warn(
            place,
            format!("{}, {problem}", both(other)),
            &format!("vm_id: {:?}", vm_id(other)),
        );
    }
}

/// `None` where the control plane gives the filter a name of its own.
fn state_name(subject: &Subject) -> Option<String> {
    let of_plugin = || subject.plugin().map(|it| name_of(it).unwrap_or_default());
    subject.policy.name.clone().or_else(of_plugin)
}

fn vm_id(subject: &Subject) -> String {
    let written = subject.plugin().and_then(|it| it.at("vm_config.vm_id"));
    written.and_then(Node::spelling).unwrap_or_default()
}

fn is_in_one_proxy(one: &Subject, other: &Subject) -> bool {
    // The patches of one `EnvoyFilter`, or the items of one `List`, can be for different proxies.
    let are_listeners = one.chain().is_some() && other.chain().is_some();
    are_listeners && one.found.within[0].is(&other.found.within[0]) || have_one_target(one, other)
}

fn is_in_one_chain(one: &Subject, other: &Subject) -> bool {
    match (one.chain(), other.chain()) {
        // Routes choose among filters that are disabled by default, and a composite filter among its own.
        (Some(one), Some(other)) => {
            one.manager.is(other.manager)
                && !one.entry.is(other.entry)
                && ![one.entry, other.entry]
                    .iter()
                    .any(|it| it.says("disabled", "true"))
        }
        _ => is_alike(one, other, "spec.match"),
    }
}

/// Whether two resources of Istio's select the same workloads.
fn have_one_target(one: &Subject, other: &Subject) -> bool {
    let target = [
        "metadata.namespace",
        "spec.selector",
        "spec.targetRef",
        "spec.targetRefs",
    ];
    // Two with one name are versions of one resource.
    one.found.name != other.found.name && target.iter().all(|path| is_alike(one, other, path))
}

fn is_alike(one: &Subject, other: &Subject, path: &str) -> bool {
    let value = |it: &Subject| Some(it.resource(&ISTIO_KINDS)?.at(path).map(Node::to_json));
    value(one).is_some_and(|own| Some(own) == value(other))
}
