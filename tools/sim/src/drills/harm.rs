//! Ordinary events on a service that has room, in which the filter should change nothing.

use super::{Drill, Group, Measure, Variation, in_class, load};
use crate::scenario::{Change, Cost, Load, Pause, Rate, Seconds, Service, Work};

pub const ALL: &[fn(&Variation) -> Drill] = &[
    nested,
    hung,
    hung_one_path,
    quitter,
    uploads,
    cache,
    batch,
    pauses,
    replica,
    slow_endpoint,
    busy_proxy,
];

/// When the trouble starts, and for how long it is judged.
const ONSET: Seconds = 8.0;
const JUDGED: Seconds = 24.0;

fn drill(name: &'static str, story: &'static str, service: Service, loads: Vec<Load>) -> Drill {
    Drill {
        group: Group::Harm,
        story,
        targets: vec![Measure::Unharmed.at_least(99.5)],
        ..Drill::new(name, service, loads, ONSET..ONSET + JUDGED)
    }
}

/// It has a worker for every request.
fn roomy(mean_ms: f64) -> Service {
    Service::new(100_000, mean_ms)
}

fn steady(per_second: f64) -> Load {
    Load {
        path: "/items/{id}".into(),
        rates: vec![Rate::from(0.0, per_second)],
        deadline: 5.0,
        ..load("steady")
    }
}

/// One client that keeps 30 requests open, and gives each up after 2 s.
fn impatient(name: &str) -> Load {
    Load {
        path: format!("/{name}"),
        rates: vec![Rate::closed_loop(ONSET, 30)],
        callers: 1,
        deadline: 2.0,
        cause: true,
        ..load(name)
    }
}

fn nested(variation: &Variation) -> Drill {
    let mut service = variation.apply(roomy(30.0));
    service.pauses = vec![Pause {
        at: ONSET,
        seconds: 0.5,
        every: None,
    }];
    let mut calling = steady(50.0);
    calling.self_calls.depth = 1;
    calling.self_calls.path = Some("/inner".into());
    let story = "50/s, each calling the service once more through the same proxy, with no trace \
                 header. One pause of 0.5 s.";
    drill("nested", story, service, vec![calling])
}

fn hung(variation: &Variation) -> Drill {
    let hanging = Load {
        name: "hung".into(),
        path: "/reports".into(),
        rates: vec![Rate::from(ONSET, 45.0)],
        costs: vec![Cost {
            hung: 1.0,
            ..Cost::default()
        }],
        cause: true,
        ..steady(45.0)
    };
    let story = "A steady 45/s. Another 45/s join, and hang until a route timeout of 3 s.";
    drill(
        "hung",
        story,
        variation.apply(roomy(30.0)),
        vec![steady(45.0), hanging],
    )
    .each_load(|load| {
        load.route_timeout = Some(3.0);
        load.caller_group = Some("caller".into());
    })
}

fn hung_one_path(variation: &Variation) -> Drill {
    Drill {
        name: "hung-one-path",
        story: "The same, with both kinds on one path.",
        ..hung(variation).each_load(|load| load.path = "/items/{id}".into())
    }
}

fn quitter(variation: &Variation) -> Drill {
    let exports = Load {
        costs: vec![Cost::work(0.0, Work::of(20_000.0))],
        ..impatient("export")
    };
    let loads = vec![
        in_class("critical", steady(20.0)),
        in_class("background", exports),
    ];
    let story = "A steady, critical 20/s. One background client keeps 30 requests of 20 s open, \
                 and gives each up after 2 s.";
    drill("quitter", story, variation.apply(roomy(30.0)), loads)
}

fn uploads(variation: &Variation) -> Drill {
    let slow = Load {
        method: "POST".into(),
        upload: 20.0,
        ..impatient("upload")
    };
    let story =
        "A steady 20/s. One client keeps 30 slow uploads open, and gives each up after 2 s.";
    drill(
        "uploads",
        story,
        variation.apply(roomy(30.0)),
        vec![steady(20.0), slow],
    )
}

fn cache(variation: &Variation) -> Drill {
    let hitting = |at, hit_rate| Cost::work(at, Work::cached(hit_rate, 2.0, 300.0));
    let cached = Load {
        costs: vec![hitting(0.0, 0.98), hitting(ONSET, 0.3)],
        ..steady(100.0)
    };
    let story = "100/s on one path, with hits of 2 ms and misses of 300 ms. The hit rate falls \
                 from 98% to 30%.";
    drill("cache", story, variation.apply(roomy(30.0)), vec![cached])
}

fn batch(variation: &Variation) -> Drill {
    let batches = Load {
        path: "/batch".into(),
        rates: vec![Rate {
            at: ONSET,
            burst: 500,
            every: Some(12.0),
            ..Rate::default()
        }],
        costs: vec![Cost::work(0.0, Work::of(500.0))],
        callers: 1,
        deadline: 5.0,
        ..load("batch")
    };
    let story =
        "A steady 5/s. Every 12 s, 500 requests of 500 ms arrive at once, and are judged too.";
    drill(
        "batch",
        story,
        variation.apply(roomy(30.0)),
        vec![steady(5.0), batches],
    )
}

fn pauses(variation: &Variation) -> Drill {
    let mut service = variation.apply(roomy(30.0));
    service.pauses = vec![Pause {
        at: ONSET,
        seconds: 3.5,
        every: Some(10.0),
    }];
    let story = "A steady 60/s. The service stops for 3.5 s in every 10.";
    drill("pauses", story, service, vec![steady(60.0)])
}

fn replica(variation: &Variation) -> Drill {
    let service = Service {
        replicas: 3,
        changes: vec![Change {
            at: ONSET,
            replica: Some(0),
            hung: true,
            ..Change::default()
        }],
        ..variation.apply(roomy(60.0))
    };
    let story =
        "90/s of 60 ms, round robin over three hosts, with a deadline of 2 s. One host hangs.";
    drill(
        "replica",
        story,
        service,
        vec![Load {
            deadline: 2.0,
            ..steady(90.0)
        }],
    )
}

fn slow_endpoint(variation: &Variation) -> Drill {
    let waiting = Load {
        name: "slow".into(),
        path: "/search".into(),
        costs: vec![Cost {
            at: ONSET,
            delay: Some(Work::of(2_000.0)),
            ..Cost::default()
        }],
        cause: true,
        ..steady(60.0)
    };
    let story = "16 workers at half load. An endpoint with 60 of 210/s starts to wait 2 s on a \
                 dependency, holding no worker.";
    let service = variation.apply(Service::new(16, 38.0));
    drill(
        "slow-endpoint",
        story,
        service,
        vec![steady(150.0), waiting],
    )
    .each_load(|load| load.caller_group = Some("caller".into()))
}

fn busy_proxy(_: &Variation) -> Drill {
    let phases = [(0.0, 4), (5.0, 64), (10.0, 512), (15.0, 2_000)];
    let connections = Load {
        rates: phases
            .map(|(at, clients)| Rate::closed_loop(at, clients))
            .into(),
        callers: 1,
        deadline: 5.0,
        ..load("connections")
    };
    let story = "4, 64, 512 and then 2,000 connections, each with one request after another, to a \
                 service that answers at once. Envoy's own CPU is the bottleneck.";
    let mut drill = drill("busy-proxy", story, roomy(0.001), vec![connections]);
    let scenario = &mut drill.scenario;
    (
        scenario.judged_from,
        scenario.judged_until,
        scenario.seconds,
    ) = (0.0, None, 20.0);
    scenario.interval = 5.0;
    scenario.proxy_cpu = 0.000_2;
    drill.targets = vec![Measure::Refused.at_most(0.0)];
    drill
}
