//! Calls to other services, and their replies.

use std::time::Duration;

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
        } => {
            let headers = headers
                .iter()
                .map(|(name, value)| (*name, value.as_str()))
                .collect();
            let timeout = Duration::from_micros(*timeout);
            hostcalls::dispatch_http_call(cluster, headers, Some(body), Vec::new(), timeout)
                .ok()
                .map(Token::Http)
        }
        Call::Grpc {
            target,
            service,
            method,
            message,
            timeout,
        } => {
            // SAFETY: the SDK wants text, but only passes its bytes on to Envoy, which wants protobuf.
            let target = unsafe { str::from_utf8_unchecked(target) };
            let timeout = Duration::from_micros(*timeout);
            hostcalls::dispatch_grpc_call(
                target,
                service,
                method,
                Vec::new(),
                Some(message),
                timeout,
            )
            .ok()
            .map(Token::Grpc)
        }
    }
}
