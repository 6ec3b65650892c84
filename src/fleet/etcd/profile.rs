//! What a proxy knows of itself that the policy does not say.

pub(super) const USER_VARIABLE: &str = "SPILLWAY_ETCD_USER";
pub(super) const PASSWORD_VARIABLE: &str = "SPILLWAY_ETCD_PASSWORD";

/// It has no `Debug`, so that the password cannot end up in a log.
#[derive(Clone, Default)]
pub struct Profile {
    /// Empty if Envoy has no node id.
    pub(super) name: String,
    pub(super) user: String,
    pub(super) password: String,
}

impl Profile {
    /// `variable` reads the VM's environment.
    pub fn new(node_id: &str, variable: impl Fn(&str) -> Option<String>) -> Self {
        // A secret that was made from a file often ends in a line break.
        let read = |name| {
            let value = variable(name).unwrap_or_default();
            value.trim_end_matches(['\r', '\n']).to_owned()
        };
        // Istio's ids are `sidecar~IP~POD.NAMESPACE~DOMAIN`.
        let pod = node_id.split('~').nth(2);
        Self {
            name: pod.unwrap_or(node_id).to_owned(),
            user: read(USER_VARIABLE),
            password: read(PASSWORD_VARIABLE),
        }
    }
}
