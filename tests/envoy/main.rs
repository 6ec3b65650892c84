//! The built module in a real Envoy with four workers. Each test starts its own.

mod autoscaling;
mod chain;
mod costs;
mod credentials;
mod examples;
mod faults;
mod fleet_switches;
mod flow_control;
mod harness;
mod identity;
mod image;
mod incident;
mod istio;
mod monitoring;
mod passing;
mod pools;
mod queue;
mod rate_limits;
mod replies;
mod slots;
mod streams;
mod support;
mod telemetry;
