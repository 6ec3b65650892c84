//! The callbacks of one request.

use std::rc::Rc;

use proxy_wasm::hostcalls;
use proxy_wasm::traits::{self, HttpContext};
use proxy_wasm::types::{Action, MapType};

use super::abi::HeaderBlock;
use super::driver::{self, Driver};
use super::host::{self, Host};
use super::root::SharedDriver;
use super::upload;
use crate::admin::{self, Problem};
use crate::admission::{self, Decision, Worker};
use crate::request::Request;
use crate::{Context, RequestId};

pub struct Stream {
    id: RequestId,
    driver: SharedDriver,
}

impl Stream {
    pub fn new(id: RequestId, driver: SharedDriver) -> Self {
        Self { id, driver }
    }

    fn decide(&self, driver: &mut Driver, has_body: bool) -> Option<Decision> {
        let block = HeaderBlock::read(MapType::HttpRequestHeaders);
        let headers = block.headers()?;
        #[cfg(feature = "trap")]
        if headers.iter().any(|(name, _)| name == b"x-spillway-trap") {
            core::arch::wasm32::unreachable();
        }
        let policy = Rc::clone(&driver.policy);
        let request = Request::new(&headers, &Host, &policy.identity).with_body(has_body);
        if let Some(admin) = &policy.admin {
            for name in admin::credential_headers(admin, &request) {
                let _ = hostcalls::remove_map_value(MapType::HttpRequestHeaders, name);
            }
        }
        driver.run(|worker, cx| {
            // Only those present, since even removing an absent header clears Envoy's route cache.
            let marks = worker.untrusted_marks(&request);
            if marks.is_empty() {
                return worker.on_request(cx, self.id, &request);
            }
            let mut kept = headers.clone();
            for mark in marks {
                let _ = hostcalls::remove_map_value(MapType::HttpRequestHeaders, mark);
                kept.retain(|(name, _)| *name != mark.as_bytes());
            }
            // A new one, since what was read of the route may have changed with the headers.
            let request = Request::new(&kept, &Host, &policy.identity).with_body(has_body);
            worker.on_request(cx, self.id, &request)
        })
    }

    fn finish_upload(&self, body: impl FnOnce() -> Result<Vec<u8>, Problem>) -> bool {
        self.driver
            .with(|driver| driver.finish_upload(self.id, body))
            == Some(true)
    }

    /// Runs a turn if the worker still has anything to do with this request.
    fn follow_up<T>(&self, act: impl FnOnce(&mut Worker, &mut Context) -> T) -> Option<T> {
        self.driver
            .with(|driver| driver.follows(self.id).then(|| driver.run(act))?)?
    }
}

impl traits::Context for Stream {}

impl HttpContext for Stream {
    fn on_http_request_headers(&mut self, _count: usize, end_of_stream: bool) -> Action {
        let decision = self
            .driver
            .with(|driver| self.decide(driver, !end_of_stream))
            .flatten();
        if let Some(Decision {
            action: admission::Action::ReadBody(intent),
            ..
        }) = decision
        {
            self.driver
                .with(|driver| driver.uploads.begin(self.id, *intent));
            if end_of_stream {
                self.finish_upload(|| Ok(Vec::new()));
            }
            return Action::Pause;
        }
        if decision.as_ref().is_none_or(driver::apply) {
            Action::Continue
        } else {
            Action::Pause
        }
    }

    fn on_http_request_body(&mut self, size: usize, end_of_stream: bool) -> Action {
        if self.driver.with(|driver| driver.uploads.contains(self.id)) != Some(true) {
            if end_of_stream {
                self.follow_up(|worker, cx| worker.on_request_end(cx, self.id));
            }
            return Action::Continue;
        }
        if end_of_stream || size > admin::MAX_BODY_BYTES {
            self.finish_upload(|| Ok(upload::read_body()));
        }
        Action::Pause
    }

    fn on_http_request_trailers(&mut self, _count: usize) -> Action {
        self.follow_up(|worker, cx| worker.on_request_end(cx, self.id));
        Action::Continue
    }

    fn on_http_response_headers(&mut self, _count: usize, _end_of_stream: bool) -> Action {
        if self.finish_upload(|| Err(upload::lost_body())) {
            return Action::Pause;
        }
        // The headers of a write with a body have gone on, and the service may beat etcd to a reply.
        if self.driver.with(|driver| driver.owes_reply(self.id)) == Some(true) {
            return Action::Pause;
        }
        let map = MapType::HttpResponseHeaders;
        let edits = self.follow_up(|worker, cx| worker.on_response(cx, self.id, &map));
        host::edit_headers(map, &edits.unwrap_or_default());
        Action::Continue
    }

    fn on_http_response_trailers(&mut self, _count: usize) -> Action {
        self.follow_up(|worker, cx| {
            worker.on_trailers(cx, self.id, &MapType::HttpResponseTrailers)
        });
        Action::Continue
    }
}

/// Envoy deletes a stream's context however the stream ends, whereas `on_log` never runs for a
/// completed HTTP/3 request.
impl Drop for Stream {
    fn drop(&mut self) {
        self.driver.with(|driver| driver.uploads.end(self.id));
        self.follow_up(|worker, cx| worker.on_done(cx, self.id));
    }
}
