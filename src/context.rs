//! What the core is given for one callback, and what it asks the host to do afterwards.

use std::fmt;

use crate::store::Store;
use crate::telemetry::Stats;
use crate::text::printable;
use crate::time::Micros;

/// Names a request within its worker.
pub type RequestId = u32;

/// The world during one callback.
///
/// Workers read the clock at different moments, so an instant in a shared record may be later
/// than `now`: subtract with saturation.
pub struct Context<'a> {
    pub now: Micros,
    /// Since the Unix epoch. It can step either way, so it never measures a span.
    pub wall: Micros,
    pub store: &'a dyn Store,
    pub rng: &'a mut fastrand::Rng,
    pub stats: &'a mut Stats,
    pub effects: &'a mut Vec<Effect>,
}

impl Context<'_> {
    /// The line may hold any text: it stays one line, and cannot steer a terminal.
    pub fn log(&mut self, level: log::Level, line: String) {
        self.effects.push(Effect::Log(level, printable(&line)));
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// Receive the wakes for this mailbox from now on.
    Listen {
        mailbox: u32,
    },
    /// Wake the worker in this mailbox, which may be the caller.
    Wake {
        mailbox: u32,
        topic: Topic,
    },
    /// Tick this long from now, in place of the tick that was due.
    TickIn(Micros),
    Call(CallId, Call),
    Log(log::Level, String),
}

/// Why a worker is woken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Topic {
    /// It has paused requests to resume or answer.
    Outbox,
    /// The pool at this index has a slot for it, or wants a waiter or spare slots from it.
    Pool(u32),
    /// The switches or the set of workers changed.
    Switches,
}

/// Says whose call a reply belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallId {
    /// A poll of the policy's signal at this index.
    Signal(usize),
    Quota(u64),
    Etcd(u64),
}

impl CallId {
    /// A VM's memory never shrinks, and parsed JSON takes some 30 times its size.
    pub fn reply_limit(self) -> ReplyLimit {
        ReplyLimit(match self {
            // A query that answers with more was meant to be aggregated.
            Self::Signal(_) => 1 << 20,
            Self::Quota(_) => 64 << 10,
            // etcd stores a value of up to 1.5 MiB, and sends it in base64.
            Self::Etcd(_) => 4 << 20,
        })
    }
}

/// The most bytes of a reply's body that the host copies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReplyLimit(pub usize);

impl fmt::Display for ReplyLimit {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.0 >> 20 {
            0 => write!(out, "{} KiB", self.0 >> 10),
            mebibytes => write!(out, "{mebibytes} MiB"),
        }
    }
}

/// A call to another service. Each gets exactly one [`CallReply`], even if it cannot be sent.
#[derive(Clone, Debug, PartialEq)]
pub enum Call {
    Http {
        cluster: String,
        /// With `:method`, `:path` and `:authority`.
        headers: Vec<(&'static str, String)>,
        body: Vec<u8>,
        timeout: Micros,
    },
    Grpc {
        /// A serialized `envoy.config.core.v3.GrpcService`. A bare cluster name can abort Envoy.
        target: Vec<u8>,
        service: &'static str,
        method: &'static str,
        message: Vec<u8>,
        timeout: Micros,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum CallReply {
    /// `status` is the HTTP status, or the gRPC status of a gRPC call.
    Answered { status: u32, body: Vec<u8> },
    /// Its body is over the limit, and was not read.
    TooLarge(ReplyLimit),
    /// Not sent, reset or timed out.
    Failed,
}
