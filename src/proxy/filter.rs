//! What a root shares with its streams.

use std::cell::RefCell;
use std::rc::Rc;

use proxy_wasm::types::MapType;

use super::abi;
use super::host::{self, Envoy};
use super::upload::Uploads;
use crate::RequestId;
use crate::admin::Problem;
use crate::admission::{Action, Decision};
use crate::driver::Driver;
use crate::policy::Policy;
use crate::store::Namespace;

pub struct Filter {
    pub driver: Driver,
    pub envoy: Envoy,
    pub uploads: Uploads,
}

impl Filter {
    /// Answers the current stream if it is an admin write that awaits its body, and says so.
    pub fn finish_upload(
        &mut self,
        id: RequestId,
        body: impl FnOnce() -> Result<Vec<u8>, Problem>,
    ) -> bool {
        let Some(pending) = self.uploads.end(id) else {
            return false;
        };
        let decision = (self.driver).on_admin_body(&mut self.envoy, id, &pending, body());
        decision.as_ref().map(apply);
        true
    }
}

/// Empty until a policy has been accepted.
#[derive(Clone, Default)]
pub struct SharedFilter(Option<Rc<RefCell<Filter>>>);

impl SharedFilter {
    pub fn new(policy: Policy) -> Self {
        let name = policy.name.clone().unwrap_or_else(host::plugin_name);
        let namespace = Namespace::new(&name);
        let envoy = Envoy::new(name, namespace.clone(), policy.telemetry.labels);
        let filter = Filter {
            driver: Driver::new(&envoy, Rc::new(policy), namespace, host::random_seed()),
            envoy,
            uploads: Uploads::default(),
        };
        Self(Some(Rc::new(RefCell::new(filter))))
    }

    pub fn with<T>(&self, act: impl FnOnce(&mut Filter) -> T) -> Option<T> {
        Some(act(&mut *self.0.as_ref()?.try_borrow_mut().ok()?))
    }
}

/// Applies a decision to the current stream, and says whether its request may go on.
pub fn apply(decision: &Decision) -> bool {
    for (name, value) in &decision.log_fields {
        abi::set_property(name, value);
    }
    match &decision.action {
        Action::Pass(marks) => host::edit_headers(MapType::HttpRequestHeaders, marks),
        Action::Pause | Action::ReadBody(_) => {}
        Action::Reply(reply) => abi::send_reply(reply),
    }
    matches!(decision.action, Action::Pass(_))
}
