//! Costs that the request or its response reports, in place of a figure in the policy.

use std::rc::Rc;

use crate::Context;
use crate::policy::{CostSource, Quota, RateLimit, ReportedCost, Tier};
use crate::request::{self, Attributes, Request};

const COSTS: &str = "spillway_rate_costs_total";

/// Where a response's cost can be read at one moment: at its headers, its trailers or its end.
#[derive(Clone, Copy)]
pub struct CostReport<'a> {
    pub header: &'a dyn Fn(&str) -> Option<Vec<u8>>,
    pub attributes: &'a dyn Attributes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CostReading {
    Reported(u32),
    Missing,
    /// Not a number, negative, or above the cost's `max`.
    Invalid,
}

impl CostReading {
    fn of(text: Option<&[u8]>, max: u32) -> Self {
        let Some(text) = text else {
            return Self::Missing;
        };
        let number = str::from_utf8(text).map(|text| text.trim().parse::<f64>());
        match number {
            Ok(Ok(number)) if (0.0..=f64::from(max)).contains(&number) => {
                Self::Reported(number.ceil() as u32)
            }
            _ => Self::Invalid,
        }
    }

    fn outcome(self) -> &'static str {
        match self {
            Self::Reported(_) => "reported",
            Self::Missing => "missing",
            Self::Invalid => "invalid",
        }
    }
}

/// What has been read so far of one rule's reported cost for one request.
#[derive(Debug)]
pub struct CostWatch {
    pub rule: usize,
    pub cost: Rc<ReportedCost>,
    pub reading: CostReading,
}

impl CostWatch {
    /// Returns the figure that the report holds, if it is valid. A later one replaces it.
    pub fn read(&mut self, report: CostReport) -> Option<u32> {
        let text = match &self.cost.source {
            CostSource::RequestHeader(_) => return None,
            CostSource::ResponseHeader(name) => (report.header)(name),
            CostSource::Metadata(name) => request::metadata_value(report.attributes, name),
        };
        match (
            CostReading::of(text.as_deref(), self.cost.max),
            self.reading,
        ) {
            (CostReading::Reported(figure), _) => {
                self.reading = CostReading::Reported(figure);
                return Some(figure);
            }
            (CostReading::Invalid, CostReading::Missing) => self.reading = CostReading::Invalid,
            _ => {}
        }
        None
    }

    pub fn count(&self, cx: &mut Context, rule: &RateLimit) {
        let labels = [("outcome", self.reading.outcome()), ("rule", &rule.name)];
        cx.stats.count(COSTS, &labels);
    }
}

/// Makes a rule's counters exist, so that their first rise shows in a rate.
pub fn announce(cx: &mut Context, rule: &RateLimit) {
    if rule.tiers().any(|tier| tier.reported_cost.is_some()) {
        for reading in [CostReading::Missing, CostReading::Invalid] {
            let labels = [("outcome", reading.outcome()), ("rule", &rule.name)];
            cx.stats.add(COSTS, &labels, 0);
        }
    }
}

impl Tier {
    /// The quota with the cost that this request is charged on arrival, and what the request
    /// itself reports.
    pub fn quota_for(&self, request: &Request) -> (Quota, CostReading) {
        let reading = match self.reported_cost.as_deref() {
            Some(ReportedCost {
                source: CostSource::RequestHeader(name),
                max,
            }) => CostReading::of(request.sole_header(name), *max),
            _ => CostReading::Missing,
        };
        let cost = match reading {
            // A request cannot declare itself free.
            CostReading::Reported(figure) => figure.max(1),
            CostReading::Missing | CostReading::Invalid => self.quota.cost,
        };
        (Quota { cost, ..self.quota }, reading)
    }
}
