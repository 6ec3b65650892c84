//! Asks of Envoy what a rate limit by caller and a pool by cluster must, and decides nothing.

use proxy_wasm::traits::{Context, HttpContext};
use proxy_wasm::types::Action;

use crate::Filter;

const BUCKET: &str = "spillway/8:spillway/rate.1/c1234";

impl HttpContext for Filter {
    fn on_http_request_headers(&mut self, _count: usize, _end_of_stream: bool) -> Action {
        self.get_current_time();
        self.get_http_request_header_bytes("x-caller");
        self.get_http_request_header_bytes("x-request-class");
        self.get_property(vec!["xds", "cluster_name"]);
        let (_, version) = self.get_shared_data(BUCKET);
        let _ = self.set_shared_data(BUCKET, Some(&[1; 32]), version);
        Action::Continue
    }

    fn on_http_response_headers(&mut self, _count: usize, _end_of_stream: bool) -> Action {
        self.get_current_time();
        self.add_http_response_header("ratelimit-policy", r#""api";q=1000000;w=1"#);
        self.add_http_response_header("ratelimit", r#""api";r=999999;t=1"#);
        Action::Continue
    }
}
