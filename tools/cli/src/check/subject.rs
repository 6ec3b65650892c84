//! A policy that loads, and the parts of the file around it.

use spillway::policy::{Policy, Step};

use crate::file::{Found, Node, PolicyFile};

pub struct Subject<'f> {
    file: &'f PolicyFile,
    pub found: &'f Found,
    pub policy: Policy,
    written: Option<Node>,
}

/// Spillway's place among a connection manager's HTTP filters.
pub struct Chain<'f> {
    pub manager: &'f Node,
    pub before: &'f [Node],
    pub entry: &'f Node,
    pub after: &'f [Node],
}

impl<'f> Subject<'f> {
    pub fn new(file: &'f PolicyFile, found: &'f Found) -> anyhow::Result<Self> {
        let (policy, written) = (file.compile(found)?, file.written(found));
        Ok(Self {
            file,
            found,
            policy,
            written,
        })
    }

    pub fn place(&self, node: &Node) -> String {
        self.file.place(node.line)
    }

    /// Of a part of the policy.
    pub fn place_of(&self, path: &[Step]) -> String {
        let line = self.written.as_ref().map(|policy| policy.line_of(path));
        self.file.place(line.unwrap_or(self.found.line))
    }

    /// The nearest enclosing map that passes the test.
    pub fn nearest(&self, test: impl Fn(&Node) -> bool) -> Option<&'f Node> {
        self.found.within.iter().rev().find(|node| test(node))
    }

    /// Envoy's own form of a plugin, as opposed to a Kubernetes resource.
    pub fn plugin(&self) -> Option<&'f Node> {
        self.found
            .within
            .last()
            .filter(|it| it.get("vm_config").is_some())
    }

    pub fn resource(&self, kinds: &[&str]) -> Option<&'f Node> {
        self.nearest(|it| it.text_at("kind").is_some_and(|kind| kinds.contains(&kind)))
    }

    pub fn bootstrap(&self) -> Option<&'f Node> {
        self.nearest(|it| it.at("static_resources").is_some())
    }

    pub fn chain(&self) -> Option<Chain<'f>> {
        // A cluster can have `http_filters` too.
        let has_routes = |node: &Node| {
            ["route_config", "rds", "scoped_routes"]
                .iter()
                .any(|it| node.at(it).is_some())
        };
        let manager = self.nearest(has_routes)?;
        let filters = manager.list_at("http_filters");
        let is_ours = |entry: &Node| self.found.within.iter().any(|it| it.is(entry));
        let (before, rest) = filters.split_at(filters.iter().position(is_ours)?);
        let (entry, after) = rest.split_first()?;
        Some(Chain {
            manager,
            before,
            entry,
            after,
        })
    }
}

/// The configuration of an HTTP filter, if it is Envoy's filter of this name, such as `router`.
pub fn filter_config<'n>(entry: &'n Node, name: &str) -> Option<&'n Node> {
    let (kind, config) = match entry.at("typed_config").and_then(Node::message) {
        Some(message) => message,
        None => (entry.text_at("name")?, entry),
    };
    kind.contains(&format!("filters.http.{name}"))
        .then_some(config)
}

/// The routes that are written out in a connection manager.
pub fn routes(manager: &Node) -> impl Iterator<Item = &Node> {
    let hosts = manager.list_at("route_config.virtual_hosts").iter();
    // Routes can also be the leaves of a `matcher`.
    hosts
        .flat_map(Node::all)
        .filter(|it| it.at("match").is_some())
}

pub fn cluster<'n>(bootstrap: &'n Node, name: &str) -> Option<&'n Node> {
    let mut clusters = bootstrap.list_at("static_resources.clusters").iter();
    clusters.find(|it| name_of(it).is_some_and(|own| own == name))
}

/// Envoy takes a name that YAML reads as a number.
pub fn name_of(node: &Node) -> Option<String> {
    node.at("name")?.spelling()
}
