//! Servers that share the same requests: the replicas of a service, or one backend.

use super::server::Server;
use crate::scenario::{Load, Scenario, Seconds, Service};

pub struct Cluster {
    pub servers: Vec<Server>,
    /// The work that capacity is counted in.
    usual_work: Seconds,
    /// The work of the requests that it has taken while judged, and their number.
    taken: (Seconds, f64),
}

impl Cluster {
    /// One for each service, in order, and then one for each backend.
    pub fn all(scenario: &Scenario) -> Vec<Self> {
        let services = scenario.services.iter();
        let backends = services.clone().flat_map(|service| {
            service.backends.iter().map(|backend| Service {
                workers: backend.workers,
                work: service.work,
                ..Service::default()
            })
        });
        let cluster = |service: Service| Self {
            servers: (0..service.replicas)
                .map(|_| Server::new(service.clone()))
                .collect(),
            usual_work: service.work.mean(),
            taken: (0.0, 0.0),
        };
        services.cloned().chain(backends).map(cluster).collect()
    }

    /// The place in [`Self::all`] of the one that does a load's work.
    pub fn index(scenario: &Scenario, load: &Load) -> usize {
        load.backend.map_or(load.service, |backend| {
            let earlier = scenario.services[..load.service].iter();
            let earlier: usize = earlier.map(|service| service.backends.len()).sum();
            scenario.services.len() + earlier + backend
        })
    }

    pub fn in_flight(&self) -> usize {
        self.servers.iter().map(Server::in_flight).sum()
    }

    pub fn queued(&self) -> usize {
        self.servers.iter().map(Server::queued).sum()
    }

    /// Requests of the usual work a second.
    pub fn capacity(&self) -> f64 {
        self.servers.iter().map(Server::capacity).sum()
    }

    pub fn count_work(&mut self, work: Seconds) {
        self.taken = (self.taken.0 + work, self.taken.1 + 1.0);
    }

    /// The mean work of the requests counted, over the usual work.
    pub fn heaviness(&self) -> f64 {
        let (work, count) = self.taken;
        if work > 0.0 {
            work / count / self.usual_work
        } else {
            1.0
        }
    }
}
