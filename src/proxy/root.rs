//! The callbacks of one policy on one thread.

use std::cell::RefCell;
use std::rc::Rc;

use proxy_wasm::hostcalls;
use proxy_wasm::traits::{Context, HttpContext, RootContext};
use proxy_wasm::types::ContextType;

use super::calls::{self, Token};
use super::driver::{self, Driver};
use super::safety_net::{PolicyState, SafetyNet};
use super::stream::Stream;
use super::wakes::Wakes;
use crate::CallReply;
use crate::admission::IDLE_TICK;
use crate::policy::Policy;

/// Envoy runs a callback's replies and resumes recursively once it returns, and about 270 of them
/// overflow the stack.
const DECISIONS_PER_WAKE: usize = 32;

/// Empty until a policy has been accepted.
#[derive(Clone, Default)]
pub struct SharedDriver(Option<Rc<RefCell<Driver>>>);

impl SharedDriver {
    pub fn with<T>(&self, act: impl FnOnce(&mut Driver) -> T) -> Option<T> {
        Some(act(&mut *self.0.as_ref()?.try_borrow_mut().ok()?))
    }
}

#[derive(Default)]
pub struct Root {
    driver: SharedDriver,
    safety_net: Option<SafetyNet>,
}

impl Root {
    fn on_call_reply(&self, token: Token, reply: CallReply) {
        self.driver.with(|driver| {
            let id = driver.calls.claim(token)?;
            driver.run_in_root(|worker, cx| worker.on_call_reply(cx, id, reply))
        });
    }
}

impl RootContext for Root {
    fn on_configure(&mut self, _size: usize) -> bool {
        self.safety_net = SafetyNet::under_istio();
        match Policy::from_plugin_config(&self.get_plugin_configuration().unwrap_or_default()) {
            Ok(policy) => {
                self.driver = SharedDriver(Some(Rc::new(RefCell::new(Driver::new(policy)))));
            }
            Err(error) if self.safety_net.as_ref().is_some_and(SafetyNet::is_needed) => {
                log::error!("policy rejected, so all traffic passes unprotected: {error}");
            }
            Err(error) => {
                log::error!("policy rejected: {error}");
                return false;
            }
        }
        driver::set_tick(IDLE_TICK);
        true
    }

    fn on_tick(&mut self) {
        let ticked = self.driver.with(Driver::tick);
        if let Some(safety_net) = &mut self.safety_net {
            safety_net.tick(ticked.map_or(PolicyState::Bad, |()| PolicyState::Good));
        }
    }

    fn on_queue_ready(&mut self, queue: u32) {
        let topic = Wakes::receive(queue);
        let decided = self.driver.with(|driver| {
            driver.run_in_root(|worker, cx| worker.on_wake(cx, topic, DECISIONS_PER_WAKE))
        });
        for (id, decision) in decided.into_iter().flatten().flatten() {
            if hostcalls::set_effective_context(id).is_ok() && driver::apply(&decision) {
                let _ = hostcalls::resume_http_request();
            }
        }
    }

    fn create_http_context(&self, id: u32) -> Option<Box<dyn HttpContext>> {
        Some(Box::new(Stream::new(id, self.driver.clone())))
    }

    fn get_type(&self) -> Option<ContextType> {
        Some(ContextType::HttpContext)
    }
}

impl Context for Root {
    fn on_http_call_response(
        &mut self,
        token: u32,
        _headers: usize,
        body_size: usize,
        _trailers: usize,
    ) {
        self.on_call_reply(Token::Http(token), calls::http_reply(body_size));
    }

    fn on_grpc_call_response(&mut self, token: u32, status: u32, body_size: usize) {
        self.on_call_reply(Token::Grpc(token), calls::grpc_reply(status, body_size));
    }
}

impl Drop for Root {
    fn drop(&mut self) {
        self.driver.with(Driver::leave);
    }
}
