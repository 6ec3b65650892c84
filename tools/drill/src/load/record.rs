//! What became of one request.

use crate::service::Marks;
use crate::time::Seconds;

#[derive(Clone, Debug)]
pub struct Record {
    /// An index into the load's traffic.
    pub traffic: usize,
    pub due: Seconds,
    /// In order, and never empty.
    pub attempts: Vec<Attempt>,
}

#[derive(Clone, Copy, Debug)]
pub struct Attempt {
    pub sent: Seconds,
    pub ended: Seconds,
    pub answer: Answer,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    /// 200 within the deadline.
    Served(Marks),
    Refused {
        retry_after: Option<Seconds>,
    },
    TimedOut,
    /// The connection failed.
    Broken,
}

impl Record {
    pub fn last(&self) -> &Attempt {
        self.attempts.last().expect("a request has an attempt")
    }

    /// The marks on the response, if the request was served.
    pub fn served(&self) -> Option<Marks> {
        match self.last().answer {
            Answer::Served(marks) => Some(marks),
            _ => None,
        }
    }

    /// From when it was due, over all its attempts, if the request was served.
    pub fn latency(&self) -> Option<Seconds> {
        self.served().map(|_| self.last().ended - self.due)
    }

    /// How far the generator was behind its schedule.
    pub fn lateness(&self) -> Seconds {
        self.attempts[0].sent - self.due
    }
}
