use super::{Sample, call, get};
use crate::policy::testing::policy;
use crate::request::Request;

fn ask<T>(sample: Sample, question: impl FnOnce(&Request) -> T) -> T {
    sample.under(&policy("{}"), question)
}

#[test]
fn grpc_is_known_by_its_content_type() {
    let types = [
        "application/grpc",
        "application/grpc+proto",
        "application/grpc-web",
        "text/plain",
    ];
    let answers = types.map(|value| {
        ask(get("/").header("content-type", value), |request| {
            request.is_grpc()
        })
    });
    assert_eq!(answers, [true, true, false, false]);
}

#[test]
fn a_grpc_timeout_is_read_in_every_unit() {
    let timeout = |value| {
        ask(get("/").header("grpc-timeout", value), |request| {
            crate::request::Timeouts::of(request).shortest()
        })
    };
    let read = ["1H", "2M", "3S", "4m", "5u", "6n", "18446744073709551615H"]
        .map(|value| timeout(value).unwrap());
    assert_eq!(
        read,
        [3_600_000_000, 120_000_000, 3_000_000, 4_000, 5, 1, u64::MAX]
    );
    assert_eq!(["", "S", "5", "-1S", "1.5S"].map(timeout), [None; 5]);
}

#[test]
fn a_plain_options_is_no_preflight() {
    let options = call("OPTIONS", "/").header("origin", "https://a.com");
    assert!(!ask(options.clone(), |request| request.is_preflight()));
    assert!(ask(
        options.header("access-control-request-method", "PUT"),
        |request| request.is_preflight()
    ));
}

#[test]
fn only_later_attempts_are_retries() {
    let is_retry = |name, value| ask(get("/").header(name, value), |request| request.is_retry());
    assert!(is_retry("x-envoy-attempt-count", "2") && !is_retry("x-envoy-attempt-count", "1"));
    assert!(
        is_retry("grpc-previous-rpc-attempts", "1") && !is_retry("grpc-previous-rpc-attempts", "0")
    );
}

#[test]
fn an_upgrade_header_alone_is_no_upgrade() {
    let asking = get("/").header("upgrade", "websocket");
    assert!(!ask(asking.clone(), |request| request.is_upgrade()));
    assert!(ask(
        asking.header("connection", "keep-alive, Upgrade"),
        |request| request.is_upgrade()
    ));
}
