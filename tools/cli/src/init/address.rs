//! Addresses as users type them.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    /// An IP address without brackets, or a DNS name.
    pub host: String,
    pub port: u16,
}

impl Address {
    pub fn upstream(text: &str) -> Result<Self, String> {
        const FORM: &str = "expected HOST:PORT, such as 127.0.0.1:8080, orders:80 or [::1]:8080";
        let text = text.trim().to_ascii_lowercase();
        if text.starts_with("https://") {
            return Err("`init` sets up no TLS; give HOST:PORT, and add a `transport_socket` to the cluster".into());
        }
        let bare = text
            .strip_prefix("http://")
            .unwrap_or(&text)
            .trim_end_matches('/');
        let (host, port) = bare.rsplit_once(':').ok_or(FORM)?;
        let in_brackets = host.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
        let is_label = |label: &str| {
            (1..=63).contains(&label.len())
                && label
                    .bytes()
                    .all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it))
        };
        let is_valid = match in_brackets {
            Some(address) => address.parse::<Ipv6Addr>().is_ok(),
            None if host.bytes().all(|it| it.is_ascii_digit() || it == b'.') => {
                host.parse::<Ipv4Addr>().is_ok()
            }
            None => {
                host.len() <= 254
                    && host
                        .strip_suffix('.')
                        .unwrap_or(host)
                        .split('.')
                        .all(is_label)
            }
        };
        match port.parse() {
            Ok(port @ 1..) if is_valid => Ok(Self {
                host: in_brackets.unwrap_or(host).into(),
                port,
            }),
            _ => Err(FORM.into()),
        }
    }

    /// A port alone listens on `default_host`.
    pub fn listener(text: &str, default_host: Ipv4Addr) -> Result<Self, String> {
        let text = text.trim().replace("localhost:", "127.0.0.1:");
        let alone = text
            .trim_start_matches(':')
            .parse()
            .map(|port| SocketAddr::new(default_host.into(), port));
        match alone.or_else(|_| text.parse::<SocketAddr>()) {
            Ok(socket) if socket.port() > 0 => Ok(Self {
                host: socket.ip().to_string(),
                port: socket.port(),
            }),
            _ => Err("expected PORT or IP:PORT, such as 10000 or 127.0.0.1:10000".into()),
        }
    }

    /// Whether both are certain to be one socket of this machine.
    pub fn collides_with(&self, other: &Self) -> bool {
        let ip = |it: &Self| {
            it.host
                .replace("localhost", "127.0.0.1")
                .parse::<IpAddr>()
                .ok()
        };
        let reaches = |one: IpAddr, other: IpAddr| {
            one == other || one.is_unspecified() && other.is_loopback()
        };
        let ips = ip(self).zip(ip(other));
        self.port == other.port
            && ips.is_some_and(|(one, other)| reaches(one, other) || reaches(other, one))
    }

    /// The fields of Envoy's `socket_address`.
    pub fn to_yaml(&self) -> String {
        format!("{{address: \"{}\", port_value: {}}}", self.host, self.port)
    }

    /// Where a client on this machine finds the listener.
    pub fn url(&self) -> String {
        let own = self.to_string().replace("[::]:", "[::1]:");
        match own.strip_prefix("0.0.0.0:") {
            Some(port) => format!("http://127.0.0.1:{port}"),
            None => format!("http://{own}"),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(out, "[{}]:{}", self.host, self.port),
            false => write!(out, "{}:{}", self.host, self.port),
        }
    }
}
