//! The callbacks of one request. Packaging exports each in place of the SDK's, without `own_`.

use proxy_wasm::types::{Action, MapType};

use super::abi::HeaderBlock;
use super::filter::{self, Filter};
use super::host::{self, Properties};
use super::{contexts, upload};
use crate::RequestId;
use crate::admin;
use crate::admission::{self, Decision, Event};

/// `act` says whether the stream is to pause. One without a filter goes on.
fn pause_if(id: RequestId, act: impl FnOnce(&mut Filter) -> bool) -> Action {
    match contexts::of_stream(id).with(act) {
        Some(true) => Action::Pause,
        _ => Action::Continue,
    }
}

fn decide(filter: &mut Filter, id: RequestId, has_body: bool) -> Option<Decision> {
    let block = HeaderBlock::read(MapType::HttpRequestHeaders);
    let headers = block.headers()?;
    (filter.driver).on_request(&mut filter.envoy, id, &headers, &Properties, has_body)
}

fn report(filter: &mut Filter, id: RequestId, event: Event) -> Option<Decision> {
    filter.driver.on_event(&mut filter.envoy, id, event)
}

#[unsafe(no_mangle)]
extern "C" fn own_proxy_on_request_headers(id: RequestId, _count: usize, is_end: bool) -> Action {
    pause_if(id, |filter| match decide(filter, id, !is_end) {
        Some(Decision {
            action: admission::Action::ReadBody(pending),
            ..
        }) => {
            filter.uploads.begin(id, *pending);
            if is_end {
                filter.finish_upload(id, || Ok(Vec::new()));
            }
            true
        }
        decision => decision.is_some_and(|it| !filter::apply(&it)),
    })
}

#[unsafe(no_mangle)]
extern "C" fn own_proxy_on_request_body(id: RequestId, size: usize, is_end: bool) -> Action {
    pause_if(id, |filter| {
        let is_upload = filter.uploads.contains(id);
        if is_upload && (is_end || size > admin::MAX_BODY_BYTES) {
            filter.finish_upload(id, || Ok(upload::read_body()));
        } else if is_end {
            report(filter, id, Event::BodyEnded);
        }
        is_upload
    })
}

#[unsafe(no_mangle)]
extern "C" fn own_proxy_on_request_trailers(id: RequestId, _count: usize) -> Action {
    contexts::of_stream(id).with(|filter| report(filter, id, Event::BodyEnded));
    Action::Continue
}

#[unsafe(no_mangle)]
extern "C" fn own_proxy_on_response_headers(id: RequestId, _count: usize, _is_end: bool) -> Action {
    pause_if(id, |filter| {
        // The headers of a write with a body have gone on, and the service may beat etcd to a reply.
        if filter.finish_upload(id, || Err(upload::lost_body())) || filter.driver.owes_reply(id) {
            return true;
        }
        let map = MapType::HttpResponseHeaders;
        let decision = report(filter, id, Event::ResponseHeaders(&map, &Properties));
        if let Some(admission::Action::Pass(edits)) = decision.as_ref().map(|it| &it.action) {
            host::edit_headers(map, edits);
        }
        false
    })
}

#[unsafe(no_mangle)]
extern "C" fn own_proxy_on_response_trailers(id: RequestId, _count: usize) -> Action {
    let event = Event::ResponseTrailers(&MapType::HttpResponseTrailers, &Properties);
    contexts::of_stream(id).with(|filter| report(filter, id, event));
    Action::Continue
}

pub fn end(filter: &mut Filter, id: RequestId) {
    filter.uploads.end(id);
    report(filter, id, Event::Done(&Properties));
}
