//! Calls to other services, and their replies.

use hashbrown::HashMap;
use proxy_wasm::hostcalls;
use proxy_wasm::types::{BufferType, MapType};

use super::abi;
use crate::{Call, CallId, CallReply};

/// Envoy numbers HTTP and gRPC calls apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Token {
    Http(u32),
    Grpc(u32),
}

#[derive(Default)]
pub struct Calls {
    sent: HashMap<Token, CallId>,
}

impl Calls {
    /// False if the call failed at once, in which case Envoy never calls back.
    pub fn send(&mut self, id: CallId, call: &Call) -> bool {
        let sent = dispatch(call).map(|token| self.sent.insert(token, id));
        sent.is_some()
    }

    pub fn claim(&mut self, token: Token) -> Option<CallId> {
        self.sent.remove(&token)
    }
}

pub fn http_reply(id: CallId, body_size: usize) -> CallReply {
    let status = abi::header(MapType::HttpCallResponseHeaders, ":status");
    match status.and_then(|status| String::from_utf8(status).ok()?.parse().ok()) {
        Some(status) => reply(id, status, BufferType::HttpCallResponseBody, body_size),
        None => CallReply::Failed,
    }
}

pub fn grpc_reply(id: CallId, status: u32, body_size: usize) -> CallReply {
    reply(id, status, BufferType::GrpcReceiveBuffer, body_size)
}

fn reply(id: CallId, status: u32, buffer: BufferType, size: usize) -> CallReply {
    if size > id.reply_limit().0 {
        return CallReply::TooLarge(id.reply_limit());
    }
    let body = (size > 0).then(|| hostcalls::get_buffer(buffer, 0, size).ok()?);
    let body = body.flatten().unwrap_or_default();
    CallReply::Answered { status, body }
}

fn dispatch(call: &Call) -> Option<Token> {
    match call {
        Call::Http {
            cluster,
            headers,
            body,
            timeout,
        } => abi::http_call(cluster, headers, body, *timeout).map(Token::Http),
        Call::Grpc {
            target,
            service,
            method,
            message,
            timeout,
        } => abi::grpc_call(target, (service, method), message, *timeout).map(Token::Grpc),
    }
}
