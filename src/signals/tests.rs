use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use serde_json::{Value, json};

use super::*;
use crate::Call;
use crate::policy::testing::policy;
use crate::testing::World;
use crate::time::SECOND;

/// One worker, with one signal.
struct Watcher {
    world: World,
    policy: Policy,
    signals: Signals,
}

impl Watcher {
    fn new(mut signal: Value) -> Self {
        signal["name"] = "load".into();
        let (world, policy) = (
            World::default(),
            policy(&json!({"signals": [signal]}).to_string()),
        );
        let signals = Signals::new(&World::namespace(), &policy);
        Self {
            world,
            policy,
            signals,
        }
    }

    fn of_prometheus() -> Self {
        let query = r#"sum(lag{topic="a&b"})"#;
        Self::new(json!({"prometheus": {"cluster": "prom", "query": query, "every": "5s"}}))
    }

    fn read_response(&mut self, name: &str, value: &[u8]) -> Option<f64> {
        let lookup = |wanted: &str| (wanted == name).then(|| value.to_vec());
        self.signals
            .read_response(&self.policy, self.world.now, &lookup);
        self.tick(0)
    }

    fn answer(&mut self, status: u32, body: &[u8]) -> Option<f64> {
        let reply = CallReply::Answered {
            status,
            body: body.to_vec(),
        };
        self.signals.on_call_reply(&self.world.context(), 0, &reply);
        self.tick(0)
    }

    /// Returns the signal's value afterwards.
    fn tick(&mut self, after: Micros) -> Option<f64> {
        self.world.now += after;
        self.signals.share(&self.world.context());
        self.signals.lead(&mut self.world.context(), &self.policy);
        self.signals
            .values
            .current(&self.world.store, &self.policy, self.world.now)[0]
    }

    fn polled_paths(&self) -> Vec<&str> {
        let paths = self.world.effects.iter().filter_map(|effect| match effect {
            Effect::Call(_, Call::Http { headers, .. }) => Some(headers[1].1.as_str()),
            _ => None,
        });
        paths.collect()
    }
}

fn vector(values: &[&str]) -> Vec<u8> {
    let series: Vec<_> = values
        .iter()
        .map(|it| json!({"metric": {}, "value": [1, it]}))
        .collect();
    let result = json!({"status": "success", "data": {"resultType": "vector", "result": series}});
    result.to_string().into_bytes()
}

/// `cpu_utilization` is 0.5, and `named_metrics` has `queue` at 12.
fn binary_report() -> Vec<u8> {
    let entry = [&b"\x0a\x05queue\x11"[..], &12_f64.to_le_bytes()].concat();
    [
        &b"\x09"[..],
        &0.5_f64.to_le_bytes(),
        &[0x42, entry.len() as u8],
        &entry,
        b"\x18\x01",
    ]
    .concat()
}

#[test]
fn a_header_gives_its_number_and_anything_else_is_ignored() {
    for (text, value) in [
        ("42", Some(42.0)),
        (" 0.5 ", Some(0.5)),
        ("85%", Some(0.85)),
        ("1e3", Some(1000.0)),
        ("", None),
        ("NaN", None),
        ("inf", None),
        ("8/10", None),
    ] {
        let mut watcher = Watcher::new(json!({"response_header": "X-Load"}));
        assert_eq!(
            watcher.read_response("x-load", text.as_bytes()),
            value,
            "{text:?}"
        );
    }
}

#[test]
fn every_form_of_an_orca_report_gives_the_same_values() {
    let (plain, binary) = ("endpoint-load-metrics", "endpoint-load-metrics-bin");
    let forms = [
        (
            plain,
            "TEXT named_metrics.queue_max=99, cpu_utilization=0.5,named_metrics.queue=12"
                .to_owned(),
        ),
        (
            plain,
            r#"JSON {"cpu_utilization": 0.5, "named_metrics": {"queue": 12}}"#.to_owned(),
        ),
        (
            plain,
            r#"JSON {"cpuUtilization": "0.5", "namedMetrics": {"queue": 12}}"#.to_owned(),
        ),
        (plain, format!("BIN {}", STANDARD.encode(binary_report()))),
        (binary, STANDARD.encode(binary_report())),
        (binary, STANDARD_NO_PAD.encode(binary_report())),
    ];
    for (header, report) in forms {
        for (field, value) in [
            ("cpu_utilization", Some(0.5)),
            ("named_metrics.queue", Some(12.0)),
            ("named_metrics.other", None),
            ("utilization.queue", None),
        ] {
            let mut watcher = Watcher::new(json!({"orca": field}));
            assert_eq!(
                watcher.read_response(header, report.as_bytes()),
                value,
                "{field} in {report}"
            );
        }
    }
}

#[test]
fn a_field_that_protobuf_leaves_out_is_zero() {
    let mut watcher = Watcher::new(json!({"orca": "mem_utilization"}));
    let report = STANDARD.encode(binary_report());
    assert_eq!(
        watcher.read_response("endpoint-load-metrics-bin", report.as_bytes()),
        Some(0.0)
    );
}

#[test]
fn polls_keep_their_interval_and_never_overlap() {
    let mut watcher = Watcher::of_prometheus();
    watcher.tick(0);
    watcher.answer(200, &vector(&["1"]));
    watcher.tick(4 * SECOND);
    let path = "/api/v1/query?query=sum%28lag%7Btopic%3D%22a%26b%22%7D%29";
    assert_eq!(watcher.polled_paths(), [path]);
    watcher.tick(SECOND);
    watcher.tick(6 * SECOND);
    assert_eq!(watcher.polled_paths().len(), 2);
}

#[test]
fn a_query_gives_its_highest_value_or_says_what_is_wrong() {
    let scalar = br#"{"data": {"resultType": "scalar", "result": [1, "7"]}}"#;
    assert_eq!(Watcher::of_prometheus().answer(200, scalar), Some(7.0));
    assert_eq!(
        Watcher::of_prometheus().answer(200, &vector(&["3", "NaN", "9"])),
        Some(9.0)
    );
    for (status, body, problem) in [
        (200, vector(&[]), "no data"),
        (
            200,
            br#"{"data": {"resultType": "matrix", "result": []}}"#.to_vec(),
            "instant vector",
        ),
        (
            400,
            br#"{"status": "error", "error": "parse error"}"#.to_vec(),
            "parse error",
        ),
        (503, b"no healthy upstream".to_vec(), "status 503"),
        (401, b"Unauthorized\n".to_vec(), "\"Unauthorized\""),
    ] {
        let mut watcher = Watcher::of_prometheus();
        assert_eq!(watcher.answer(status, &body), None);
        assert!(
            watcher.world.log()[0].contains(problem),
            "{:?}",
            watcher.world.log()
        );
    }
}

#[test]
fn a_value_outlives_a_failed_poll_but_not_its_max_age() {
    let mut watcher = Watcher::of_prometheus();
    watcher.answer(200, &vector(&["5"]));
    watcher.tick(5 * SECOND);
    assert_eq!(watcher.answer(503, b""), Some(5.0));
    assert_eq!(watcher.tick(11 * SECOND), None);
    assert_eq!(watcher.tick(SECOND), None);
    assert_eq!(watcher.world.gauge("spillway_signal_up", "load"), Some(0));
    assert_eq!(watcher.answer(200, &vector(&["6"])), Some(6.0));
    assert_eq!(watcher.world.log().len(), 2);
    assert_eq!(watcher.world.log()[1], "signal load is back, at 6");
}

#[test]
fn damaged_reports_and_answers_give_a_finite_value_or_none() {
    let mut rng = fastrand::Rng::with_seed(11);
    let mut damage = |mut bytes: Vec<u8>| {
        for _ in 0..rng.u8(1..4) {
            let at = rng.usize(..bytes.len());
            bytes[at] = rng.u8(..);
        }
        bytes.truncate(rng.usize(1..2 * bytes.len()));
        bytes
    };
    let mut orca = Watcher::new(json!({"orca": "named_metrics.queue"}));
    let mut prometheus = Watcher::of_prometheus();
    for _ in 0..2000 {
        let values = [
            orca.read_response(
                "endpoint-load-metrics-bin",
                STANDARD.encode(damage(binary_report())).as_bytes(),
            ),
            orca.read_response(
                "endpoint-load-metrics",
                &damage(b"TEXT named_metrics.queue=1e308".to_vec()),
            ),
            orca.read_response(
                "endpoint-load-metrics",
                &damage(br#"JSON {"namedMetrics":{"queue":1}}"#.to_vec()),
            ),
            prometheus.answer(200, &damage(vector(&["1e308"]))),
        ];
        assert!(values.into_iter().flatten().all(f64::is_finite));
    }
}

#[test]
fn a_flapping_source_logs_a_few_lines_and_then_how_it_ended() {
    let source = json!({"cluster": "prom", "query": "up", "every": "100ms"});
    let mut watcher = Watcher::new(json!({"prometheus": source, "max_age": "200ms"}));
    for _ in 0..50 {
        watcher.answer(200, &vector(&["5"]));
        watcher.tick(SECOND / 4);
        watcher.answer(503, b"");
    }
    assert!(watcher.world.log().len() <= 5, "{:?}", watcher.world.log());
    for _ in 0..600 {
        watcher.world.now += SECOND / 10;
        watcher.answer(200, &vector(&["6"]));
    }
    let log = watcher.world.log();
    assert!(log.last().unwrap().contains("is back"), "{log:?}");
}
