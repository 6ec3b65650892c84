//! What lies between the proxies and etcd.

use crate::{Client, Connection, Protocol};
use spillway::time::Micros;
use spillway::{Call, CallReply};

/// What a call asks of etcd.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Read,
    Write,
    Renewal,
    Login,
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Read, Self::Write, Self::Renewal, Self::Login];

    fn of(path: &str, body: &[u8]) -> Self {
        match path {
            "/v3/auth/authenticate" => Self::Login,
            "/v3/lease/keepalive" => Self::Renewal,
            "/v3/lease/grant" => Self::Write,
            _ if String::from_utf8_lossy(body).contains("request_put") => Self::Write,
            _ => Self::Read,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Answered,
    /// etcd never gets it.
    Lost,
    /// etcd runs it, and the reply is lost.
    Unanswered,
}

/// A call that was made.
#[derive(Clone, Copy, Debug)]
pub struct Exchange {
    pub at: Micros,
    pub proxy: usize,
    pub kind: Kind,
    /// Of both bodies.
    pub bytes: usize,
}

pub(crate) struct Outgoing {
    pub kind: Kind,
    pub timeout: Micros,
    pub body: Vec<u8>,
    path: String,
    token: Option<String>,
}

impl From<Call> for Outgoing {
    fn from(call: Call) -> Self {
        let Call::Http {
            headers,
            body,
            timeout,
            ..
        } = call
        else {
            panic!("etcd is called over HTTP");
        };
        let header = |wanted| headers.iter().find(|(name, _)| *name == wanted);
        let path = header(":path").expect("a path").1.clone();
        Self {
            kind: Kind::of(&path, &body),
            token: header("authorization").map(|(_, token)| token.clone()),
            timeout,
            body,
            path,
        }
    }
}

pub(crate) struct Wire {
    client: Client,
    connection: Option<Connection>,
}

impl Wire {
    pub fn to(port: u16) -> Self {
        Self {
            client: Client::new(port),
            connection: None,
        }
    }

    pub async fn carry(&mut self, call: &Outgoing) -> CallReply {
        // The second try is for a connection that a restart of etcd has closed.
        for _ in 0..2 {
            let connection = match self.connection.take() {
                Some(connection) => connection,
                None => self.client.connect(Protocol::Http1).await,
            };
            let mut request = self.client.post(&call.path, call.body.clone());
            if let Some(token) = &call.token {
                request = request.header("authorization", token);
            }
            if let Ok(reply) = request.on(&connection).try_send().await {
                self.connection = Some(connection);
                return CallReply::Answered {
                    status: reply.status.into(),
                    body: reply.body.into(),
                };
            }
        }
        panic!("etcd does not answer {}", call.path);
    }
}
