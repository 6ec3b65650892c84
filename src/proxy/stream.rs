//! The callbacks of one request.

use proxy_wasm::traits::{Context, HttpContext};
use proxy_wasm::types::{Action, MapType};

use super::abi::HeaderBlock;
use super::filter::{self, Filter, SharedFilter};
use super::host::{self, Properties};
use super::upload;
use crate::RequestId;
use crate::admin::{self, Problem};
use crate::admission::{self, Decision, Event};

pub struct Stream {
    id: RequestId,
    filter: SharedFilter,
}

impl Stream {
    pub fn new(id: RequestId, filter: SharedFilter) -> Self {
        Self { id, filter }
    }

    fn decide(&self, filter: &mut Filter, has_body: bool) -> Option<Decision> {
        let block = HeaderBlock::read(MapType::HttpRequestHeaders);
        let headers = block.headers()?;
        #[cfg(feature = "trap")]
        if headers.iter().any(|(name, _)| name == b"x-spillway-trap") {
            core::arch::wasm32::unreachable();
        }
        (filter.driver).on_request(&mut filter.envoy, self.id, &headers, &Properties, has_body)
    }

    fn finish_upload(&self, body: impl FnOnce() -> Result<Vec<u8>, Problem>) -> bool {
        self.filter.with(|it| it.finish_upload(self.id, body)) == Some(true)
    }

    fn report(&self, event: Event) -> Option<Decision> {
        self.filter
            .with(|it| it.driver.on_event(&mut it.envoy, self.id, event))?
    }
}

impl Context for Stream {}

impl HttpContext for Stream {
    fn on_http_request_headers(&mut self, _count: usize, end_of_stream: bool) -> Action {
        let decision = self.filter.with(|it| self.decide(it, !end_of_stream));
        let decision = decision.flatten();
        if let Some(Decision {
            action: admission::Action::ReadBody(pending),
            ..
        }) = decision
        {
            self.filter.with(|it| it.uploads.begin(self.id, *pending));
            if end_of_stream {
                self.finish_upload(|| Ok(Vec::new()));
            }
            return Action::Pause;
        }
        if decision.as_ref().is_none_or(filter::apply) {
            Action::Continue
        } else {
            Action::Pause
        }
    }

    fn on_http_request_body(&mut self, size: usize, end_of_stream: bool) -> Action {
        if self.filter.with(|it| it.uploads.contains(self.id)) != Some(true) {
            if end_of_stream {
                self.report(Event::BodyEnded);
            }
            return Action::Continue;
        }
        if end_of_stream || size > admin::MAX_BODY_BYTES {
            self.finish_upload(|| Ok(upload::read_body()));
        }
        Action::Pause
    }

    fn on_http_request_trailers(&mut self, _count: usize) -> Action {
        self.report(Event::BodyEnded);
        Action::Continue
    }

    fn on_http_response_headers(&mut self, _count: usize, _end_of_stream: bool) -> Action {
        if self.finish_upload(|| Err(upload::lost_body())) {
            return Action::Pause;
        }
        // The headers of a write with a body have gone on, and the service may beat etcd to a reply.
        if self.filter.with(|it| it.driver.owes_reply(self.id)) == Some(true) {
            return Action::Pause;
        }
        let map = MapType::HttpResponseHeaders;
        let decision = self.report(Event::ResponseHeaders(&map, &Properties));
        if let Some(admission::Action::Pass(edits)) = decision.map(|it| it.action) {
            host::edit_headers(map, &edits);
        }
        Action::Continue
    }

    fn on_http_response_trailers(&mut self, _count: usize) -> Action {
        self.report(Event::ResponseTrailers(
            &MapType::HttpResponseTrailers,
            &Properties,
        ));
        Action::Continue
    }
}

/// Envoy deletes a stream's context however the stream ends, whereas `on_log` never runs for a
/// completed HTTP/3 request.
impl Drop for Stream {
    fn drop(&mut self) {
        self.filter.with(|it| it.uploads.end(self.id));
        self.report(Event::Done(&Properties));
    }
}
