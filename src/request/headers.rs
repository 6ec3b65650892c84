//! What a request's headers say.

use std::borrow::Cow;
use std::str::FromStr;

use super::{Header, Request};

impl<'a> Request<'a> {
    /// The first value. `name` is in lower case.
    #[inline(always)]
    pub fn header(&self, name: &str) -> Option<&'a [u8]> {
        (self.names.may_hold(name.as_bytes())).then(|| first_value(self.headers, name))?
    }

    pub(crate) fn header_values(
        &self,
        name: &str,
    ) -> impl DoubleEndedIterator<Item = &'a [u8]> + Clone {
        let named = self
            .headers
            .iter()
            .filter(move |(found, _)| *found == name.as_bytes());
        named.map(|(_, value)| *value)
    }

    /// The value of a header that identifies. An empty one counts as absent. So do several that
    /// disagree: the service might read the real key while we count a made-up one.
    pub(crate) fn sole_header(&self, name: &str) -> Option<&'a [u8]> {
        super::sole(self.header_values(name).map(<[u8]>::trim_ascii))
    }

    /// By the test that Envoy uses when it shapes a local reply.
    pub fn is_grpc(&self) -> bool {
        let subtype = self
            .header("content-type")
            .and_then(|it| it.strip_prefix(b"application/grpc"));
        matches!(subtype, Some([] | [b'+', ..]))
    }

    pub fn is_preflight(&self) -> bool {
        self.header("access-control-request-method").is_some()
            && self.header("origin").is_some()
            && self.method() == b"OPTIONS"
    }

    pub fn is_retry(&self) -> bool {
        self.number("x-envoy-attempt-count")
            .is_some_and(|attempt| attempt > 1)
            || self
                .number("grpc-previous-rpc-attempts")
                .is_some_and(|earlier| earlier > 0)
    }

    /// Envoy shows filters an extended CONNECT of HTTP/2 or HTTP/3 as an HTTP/1 upgrade.
    pub fn is_upgrade(&self) -> bool {
        let has_upgrade_option = |options: &[u8]| {
            let mut options = options.split(|&byte| byte == b',');
            options.any(|option| option.trim_ascii().eq_ignore_ascii_case(b"upgrade"))
        };
        let asks_to_switch = self.header("upgrade").is_some()
            && self.header_values("connection").any(has_upgrade_option);
        asks_to_switch || self.method() == b"CONNECT"
    }

    /// From W3C's header, or from either form of B3's.
    pub fn trace_id(&self) -> Option<&'a [u8]> {
        let field = |name, index| self.header(name)?.split(|&byte| byte == b'-').nth(index);
        let id = field("traceparent", 1)
            .or_else(|| field("x-b3-traceid", 0))
            .or_else(|| field("b3", 0));
        // `b3: 0` only declines sampling.
        id.filter(|id| id.len() >= 16)
    }

    /// 0 if it is not declared.
    pub fn content_length(&self) -> u64 {
        self.number("content-length").unwrap_or(0)
    }

    /// Of its headers, and of its body if it declares that.
    pub fn bytes(&self) -> u64 {
        let headers = self
            .headers
            .iter()
            .map(|(name, value)| name.len() + value.len());
        self.content_length()
            .saturating_add(headers.sum::<usize>() as u64)
    }

    fn number(&self, name: &str) -> Option<u64> {
        parse(self.header(name)?)
    }
}

#[inline(never)]
pub(super) fn first_value<'a>(headers: &[Header<'a>], name: &str) -> Option<&'a [u8]> {
    let (_, value) = headers
        .iter()
        .find(|(found, _)| *found == name.as_bytes())?;
    Some(value)
}

pub(super) fn parse<T: FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(text).ok()?.parse().ok()
}

pub(super) fn host_of(authority: &[u8]) -> Cow<'_, [u8]> {
    let mut halves = authority.rsplitn(2, |&byte| byte == b':');
    let host = match (halves.next(), halves.next()) {
        (Some(port), Some(host)) if port.iter().all(u8::is_ascii_digit) => host,
        _ => authority,
    };
    let host = host.strip_suffix(b".").unwrap_or(host);
    if host.iter().any(u8::is_ascii_uppercase) {
        Cow::Owned(host.to_ascii_lowercase())
    } else {
        Cow::Borrowed(host)
    }
}
