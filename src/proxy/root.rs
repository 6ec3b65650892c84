//! The callbacks of one policy on one thread.

use proxy_wasm::hostcalls;
use proxy_wasm::traits::{Context, RootContext};

use super::contexts;
use super::filter::{self, SharedFilter};
use super::host;
use super::safety_net::{PolicyState, SafetyNet};
use super::wakes::Wakes;
use crate::admission::IDLE_TICK;
use crate::policy::Policy;

pub struct Root {
    id: u32,
    filter: SharedFilter,
    safety_net: Option<SafetyNet>,
}

impl Root {
    pub fn new(id: u32) -> Self {
        Self {
            id,
            filter: SharedFilter::default(),
            safety_net: None,
        }
    }
}

impl RootContext for Root {
    fn on_configure(&mut self, _size: usize) -> bool {
        self.safety_net = SafetyNet::under_istio();
        match Policy::from_plugin_config(&self.get_plugin_configuration().unwrap_or_default()) {
            Ok(policy) => self.filter = SharedFilter::new(policy),
            Err(error) if self.safety_net.as_ref().is_some_and(SafetyNet::is_needed) => {
                log::error!("policy rejected, so all traffic passes unprotected: {error}");
            }
            Err(error) => {
                log::error!("policy rejected: {error}");
                return false;
            }
        }
        contexts::assign(self.id, self.filter.clone());
        host::set_tick(IDLE_TICK);
        true
    }

    fn on_tick(&mut self) {
        let ticked = self.filter.with(|it| {
            it.driver.on_tick(&mut it.envoy);
            it.uploads.resume_arrived();
        });
        if let Some(safety_net) = &mut self.safety_net {
            safety_net.tick(ticked.map_or(PolicyState::Bad, |()| PolicyState::Good));
        }
    }

    fn on_queue_ready(&mut self, queue: u32) {
        let topic = Wakes::receive(queue);
        let decided = self
            .filter
            .with(|it| it.driver.on_wake(&mut it.envoy, topic));
        for (id, decision) in decided.unwrap_or_default() {
            if hostcalls::set_effective_context(id).is_ok() && filter::apply(&decision) {
                let _ = hostcalls::resume_http_request();
            }
        }
    }
}

impl Context for Root {}

impl Drop for Root {
    fn drop(&mut self) {
        self.filter.with(|it| it.driver.leave(&mut it.envoy));
    }
}
