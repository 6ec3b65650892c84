//! Why a request is shed.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ShedReason {
    /// Every slot is taken and there is no queue.
    Limit,
    QueueFull,
    QueueTimeout,
    /// A more deserving arrival took its place in the queue.
    Evicted,
    /// Its client no longer waits for it.
    Deadline,
    QueueBytes,
    CallerLimit,
    Rule,
    Operator,
}

impl ShedReason {
    /// The value of `X-Shed`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Limit => "limit",
            Self::QueueFull => "queue_full",
            Self::QueueTimeout => "queue_timeout",
            Self::Evicted => "evicted",
            Self::Deadline => "deadline",
            Self::QueueBytes => "queue_bytes",
            Self::CallerLimit => "caller_limit",
            Self::Rule => "rule",
            Self::Operator => "operator",
        }
    }
}
