//! Finds the client's address without believing the client.

use std::net::{IpAddr, SocketAddr};

use super::TrustedHops;
use super::headers::parse;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Peer {
    At(IpAddr),
    /// The only address on offer is one that the client could have written.
    Unverified,
    /// The peer is a Unix socket or an internal listener.
    NoAddress,
}

impl Peer {
    /// `reported` is Envoy's `source.address`, and `forwarded` the `X-Forwarded-For` values.
    pub(super) fn find<'a>(
        reported: &[u8],
        forwarded: impl DoubleEndedIterator<Item = &'a [u8]>,
        hops: TrustedHops,
    ) -> Self {
        let reported = Reported::parse(reported);
        match (hops, reported) {
            (TrustedHops::Envoy, Reported::Forwarded(address)) => Self::At(address),
            (TrustedHops::Envoy | TrustedHops::Count(0), _) => reported.peer(),
            (TrustedHops::Count(hops), _) => {
                let from_right = forwarded
                    .rev()
                    .flat_map(|value| value.rsplit(|&byte| byte == b','))
                    .map(<[u8]>::trim_ascii)
                    .filter(|entry| !entry.is_empty());
                Self::behind(hops, reported, from_right)
            }
        }
    }

    fn behind<'a>(
        hops: u8,
        reported: Reported,
        from_right: impl Iterator<Item = &'a [u8]>,
    ) -> Self {
        let mut entries = from_right.peekable();
        let skipped = entries.next_if(|last| reported.shows_envoy_appended(last));
        if entries.peek().is_none() {
            return reported.peer();
        }
        // If Envoy counts hops too, what we skipped may not have been its own. Going no further
        // left than its choice keeps that doubt from reaching an entry that the client wrote.
        let is_envoys_choice = |address: Option<IpAddr>| {
            skipped.is_some() && address.map(Reported::Forwarded) == Some(reported)
        };
        (1..=hops)
            .zip(entries.map(parse_entry))
            .find(|&(hop, address)| hop == hops || is_envoys_choice(address))
            .and_then(|(_, address)| address)
            .map_or(Self::Unverified, Self::At)
    }
}

/// What Envoy gives as the source.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reported {
    Peer(IpAddr),
    /// Taken from `X-Forwarded-For`. Only the port gives that away: a real peer's is never 0.
    Forwarded(IpAddr),
    NotIp,
}

impl Reported {
    fn parse(source: &[u8]) -> Self {
        match parse::<SocketAddr>(source) {
            Some(socket) if socket.port() == 0 => Self::Forwarded(socket.ip().to_canonical()),
            Some(socket) => Self::Peer(socket.ip().to_canonical()),
            None => Self::NotIp,
        }
    }

    fn peer(self) -> Peer {
        match self {
            Self::Peer(address) => Peer::At(address),
            Self::Forwarded(_) => Peer::Unverified,
            Self::NotIp => Peer::NoAddress,
        }
    }

    /// No attribute says whether the listener has `use_remote_address`, which makes Envoy append.
    fn shows_envoy_appended(self, last_entry: &[u8]) -> bool {
        let Some(last) = parse::<IpAddr>(last_entry).map(|last| last.to_canonical()) else {
            return false;
        };
        match self {
            // For a peer on loopback, Envoy appends its own address instead.
            Self::Peer(peer) => last == peer || peer.is_loopback(),
            // A listener that neither appends nor counts hops reports the last entry.
            Self::Forwarded(chosen) => last != chosen,
            Self::NotIp => false,
        }
    }
}

/// Proxies write `1.2.3.4`, `1.2.3.4:80`, `::1`, `[::1]`, `[::1]:80`, `fe80::1%eth0` and
/// `::ffff:1.2.3.4`, and some add quotes.
fn parse_entry(entry: &[u8]) -> Option<IpAddr> {
    let entry = str::from_utf8(entry).ok()?.trim_matches('"');
    let host = match entry.strip_prefix('[') {
        Some(bracketed) => bracketed.split_once(']')?.0,
        None => match entry.split_once(':') {
            Some((host, port)) if !port.contains(':') => host,
            _ => entry,
        },
    };
    let address: IpAddr = host.split('%').next()?.parse().ok()?;
    Some(address.to_canonical())
}
