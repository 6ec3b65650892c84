//! Asks of Envoy what a pool by cluster must, and decides nothing. With `bucket` in its configuration
//! it also asks what a rate limit by caller must.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use proxy_wasm::hostcalls::{define_metric, record_metric};
use proxy_wasm::traits::{Context, HttpContext, RootContext};
use proxy_wasm::types::{Action, MapType, MetricType};

use crate::Filter;

const BUCKET: &str = "spillway/8:spillway/rate.1/c1234";

static HAS_BUCKET: AtomicBool = AtomicBool::new(false);
static LATENCY: LazyLock<u32> =
    LazyLock::new(|| define_metric(MetricType::Histogram, "latency_ms").unwrap_or_default());

impl RootContext for Filter {
    fn on_configure(&mut self, _size: usize) -> bool {
        let configuration = self.get_plugin_configuration().unwrap_or_default();
        let has_bucket = String::from_utf8_lossy(&configuration).contains("bucket");
        HAS_BUCKET.store(has_bucket, Relaxed);
        true
    }
}

impl HttpContext for Filter {
    fn on_http_request_headers(&mut self, _count: usize, _end_of_stream: bool) -> Action {
        self.get_current_time();
        read_headers();
        self.get_property(vec!["xds", "cluster_name"]);
        if HAS_BUCKET.load(Relaxed) {
            let (_, version) = self.get_shared_data(BUCKET);
            let _ = self.set_shared_data(BUCKET, Some(&[1; 32]), version);
        }
        Action::Continue
    }

    fn on_http_response_headers(&mut self, _count: usize, _end_of_stream: bool) -> Action {
        self.get_current_time();
        // At the end of the request, Spillway reads the clock once more and records the latency.
        self.get_current_time();
        let _ = record_metric(*LATENCY, 1);
        if HAS_BUCKET.load(Relaxed) {
            self.add_http_response_header("ratelimit-policy", r#""api";q=1000000;w=1"#);
            self.add_http_response_header("ratelimit", r#""api";r=999999;t=1"#);
        }
        Action::Continue
    }
}

/// The SDK's call would also copy each name and value.
fn read_headers() {
    #[link(wasm_import_module = "env")]
    unsafe extern "C" {
        fn proxy_get_header_map_pairs(map: MapType, data: *mut *mut u8, size: *mut usize) -> u32;
    }
    let (mut data, mut size) = (std::ptr::null_mut(), 0);
    // SAFETY: the host gets exactly `size` bytes from this module's allocator, and fills them.
    unsafe {
        proxy_get_header_map_pairs(MapType::HttpRequestHeaders, &raw mut data, &raw mut size);
        if !data.is_null() {
            drop(Vec::from_raw_parts(data, size, size));
        }
    }
}
