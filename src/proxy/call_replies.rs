//! The callbacks by which Envoy delivers the reply to a call.
//!
//! The SDK delivers only replies to calls that it made itself, and it takes a gRPC call's target
//! as text, which a serialized `GrpcService` is not. So packaging exports each function here in
//! place of the SDK's callback of the same name, without `own_`.

use super::calls::{self, Token};
use super::contexts;
use crate::{CallId, CallReply};

/// Envoy gives every call to a root.
fn deliver(root: u32, token: Token, read: impl FnOnce(CallId) -> CallReply) {
    contexts::of_root(root).with(|it| {
        if let Some(id) = it.envoy.calls.claim(token) {
            it.driver.on_call_reply(&mut it.envoy, id, read(id));
        }
    });
}

#[unsafe(no_mangle)]
extern "C" fn own_proxy_on_http_call_response(
    root: u32,
    token: u32,
    _headers: usize,
    body_size: usize,
    _trailers: usize,
) {
    deliver(root, Token::Http(token), |id| {
        calls::http_reply(id, body_size)
    });
}

#[unsafe(no_mangle)]
extern "C" fn own_proxy_on_grpc_receive(root: u32, token: u32, body_size: usize) {
    deliver(root, Token::Grpc(token), |id| {
        calls::grpc_reply(id, 0, body_size)
    });
}

/// A unary call that succeeds gets only the callback above.
#[unsafe(no_mangle)]
extern "C" fn own_proxy_on_grpc_close(root: u32, token: u32, status: u32) {
    deliver(root, Token::Grpc(token), |id| {
        calls::grpc_reply(id, status, 0)
    });
}
