//! An etcd that has lost data, holds what this release cannot read, or answers nonsense.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use fastrand::Rng;
use serde_json::{Value, json};
use spillway::CallReply;
use spillway::admin::Operation;
use spillway::degrade::Position::{Auto, Killed, Live};
use spillway::time::SECOND;
use spillway_rig::etcd_sim::{Fate, Setup, order};

use crate::{AUDIT, SWITCHES, audit, flip, lines_with, start, status};

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_wiped_etcd_gets_its_switches_back_beside_a_write_that_came_first() {
    let (mut etcd, mut fleet) = start(10).await;
    flip(&mut fleet, 0, Killed).await;
    flip(&mut fleet, 1, Killed).await;
    etcd.wipe().await;
    let newcomer = fleet.add(&Setup::default());
    fleet.fate = Box::new(move |proxy, _| {
        if proxy == newcomer {
            Fate::Answered
        } else {
            Fate::Lost
        }
    });
    assert_eq!(fleet.write(newcomer, order(1, Live)).await.0, 200);
    fleet.set_fate(Fate::Answered);
    fleet.run(30 * SECOND).await;

    assert_eq!((fleet.count(0, Killed), fleet.count(1, Live)), (11, 11));
    assert_eq!(lines_with(&fleet, 3, "-> auto"), 0);
    let reasons: Vec<_> = etcd
        .values(AUDIT)
        .iter()
        .map(|it| it["reason"].clone())
        .collect();
    assert_eq!(
        reasons,
        ["etcd had lost the latest order for features/f0", "a drill"]
    );
    let seen = status(&mut fleet, 0).await;
    let proxies = seen["proxies"].as_array().unwrap();
    assert_eq!(
        proxies
            .iter()
            .filter(|it| it["revision"] == seen["revision"])
            .count(),
        11
    );
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn an_old_backup_neither_revives_nor_kills_a_feature() {
    let (mut etcd, mut fleet) = start(3).await;
    flip(&mut fleet, 0, Killed).await;
    etcd.back_up();
    flip(&mut fleet, 0, Auto).await;
    flip(&mut fleet, 1, Killed).await;
    etcd.restore().await;
    assert_eq!(
        etcd.values(SWITCHES)[0]["switches"]["features/f0"]["state"],
        "killed"
    );
    fleet.run(3 * SECOND).await;
    fleet.add(&Setup::default());
    fleet.run(SECOND).await;
    assert_eq!((fleet.count(0, Auto), fleet.count(1, Killed)), (4, 4));
    assert_eq!(lines_with(&fleet, 1, "features/"), 3);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_value_that_cannot_be_read_is_left_alone_and_changes_no_switch() {
    let (etcd, mut fleet) = start(2).await;
    flip(&mut fleet, 0, Killed).await;
    let cases = [
        (r#"{"format":2,"switches":{}}"#, "has format 2"),
        (r#"{"format":1,"swi"#, "is damaged"),
        (r#"{"format":1,"switches":[]}"#, "is damaged"),
        ("", "is damaged"),
    ];
    for (value, problem) in cases {
        etcd.put(SWITCHES, value);
        fleet.run(2 * SECOND).await;
        let seen = status(&mut fleet, 1).await;
        assert!(
            seen["etcd"]["problem"].as_str().unwrap().contains(problem),
            "{seen}"
        );
        let (status, reply) = fleet.write(0, order(0, Auto)).await;
        assert_eq!((status, &reply["changed"]), (503, &json!(false)));
        assert!(reply["detail"].as_str().unwrap().contains(problem));
        assert_eq!(fleet.count(0, Killed), 2);
        assert_eq!(
            etcd.ctl(&["get", SWITCHES, "--print-value-only"]).trim(),
            value
        );
    }
    etcd.ctl(&["del", SWITCHES]);
    fleet.add(&Setup::default());
    fleet.spread(0, Killed).await;
    fleet.run(2 * SECOND).await;
    assert_eq!(status(&mut fleet, 1).await["etcd"]["up"], true);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn what_a_later_release_added_survives_a_write() {
    let (etcd, mut fleet) = start(2).await;
    flip(&mut fleet, 0, Killed).await;
    flip(&mut fleet, 1, Killed).await;
    let mut stored = etcd.values(SWITCHES).remove(0);
    stored["region"] = json!("north");
    stored["switches"]["features/f0"]["ticket"] = json!(17);
    stored["switches"]["features/f1"]["state"] = json!("halved");
    stored["switches"]["pools/writes"] = json!({"limit": 4});
    etcd.put(SWITCHES, &stored.to_string());
    etcd.put(&format!("{AUDIT}0"), r#"{"format":2}"#);
    flip(&mut fleet, 2, Killed).await;

    let mut rewritten = etcd.values(SWITCHES).remove(0);
    rewritten["stamp"] = stored["stamp"].clone();
    rewritten["switches"]
        .as_object_mut()
        .unwrap()
        .remove("features/f2")
        .unwrap();
    assert_eq!(rewritten, stored);
    assert_eq!((fleet.count(0, Killed), fleet.count(1, Killed)), (2, 2));
    assert_eq!(
        lines_with(&fleet, 1, "features/f1 that this release cannot read"),
        1
    );
    assert_eq!(audit(&mut fleet).await["unreadable"], 1);

    // Even a proxy that never knew the order can replace it.
    let newcomer = fleet.add(&Setup::default());
    assert_eq!(
        fleet.write(newcomer, order(1, Auto)).await.1["changed"],
        true
    );
    fleet.spread(1, Auto).await;
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn mangled_replies_panic_nothing_and_the_fleet_agrees_again_afterwards() {
    let (mut etcd, mut fleet) = start(0).await;
    let login = ("spillway", "secret");
    etcd.require_login(login, "readwrite", "/spillway/");
    let setup = Setup {
        login: Some(login),
        ..Setup::default()
    };
    for _ in 0..4 {
        fleet.add(&setup);
    }
    let mut rng = Rng::with_seed(7);
    let mut noise = rng.fork();
    fleet.noise = Box::new(move |reply| mangle(&mut noise, reply));
    let mut answered = 0;
    for _ in 0..300 {
        let operation = match rng.u8(..4) {
            0 => Operation::Status(Box::default()),
            1 => Operation::Audit(Vec::new()),
            _ => Operation::Write(order(rng.usize(..3), [Killed, Live, Auto][rng.usize(..3)])),
        };
        let (status, reply) = fleet.ask(rng.usize(..4), operation).await;
        assert!(matches!(status, 200 | 503), "{reply}");
        answered += usize::from(status == 200);
        fleet.run(rng.u64(..SECOND / 2)).await;
    }
    assert!((100..290).contains(&answered), "{answered}");
    let lines = fleet.proxies.iter().flat_map(|it| &it.log);
    assert!(!lines.flat_map(|line| line.chars()).any(char::is_control));

    fleet.noise = Box::new(|_| {});
    fleet.run(40 * SECOND).await;
    fleet.write(0, order(0, Killed)).await;
    flip(&mut fleet, 0, Live).await;
}

fn mangle(rng: &mut Rng, reply: &mut CallReply) {
    let CallReply::Answered { status, body } = reply else {
        return;
    };
    match rng.u8(..16) {
        0 => *status = [0, 200, 401, 404, 500, 503][rng.usize(..6)],
        1 => body.truncate(rng.usize(..body.len())),
        2 => {
            let place = rng.usize(..body.len());
            body[place] = rng.u8(..);
        }
        3..=6 => *body = mangle_json(rng, body).unwrap_or_default(),
        _ => {}
    }
}

fn mangle_json(rng: &mut Rng, text: &[u8]) -> Option<Vec<u8>> {
    let mut whole: Value = serde_json::from_slice(text).ok()?;
    replace_a_part(rng, &mut whole);
    serde_json::to_vec(&whole).ok()
}

/// Goes into stored values too, and prefers them to the header.
fn replace_a_part(rng: &mut Rng, part: &mut Value) {
    let inner: Vec<_> = match &mut *part {
        _ if rng.u8(..12) == 0 => Vec::new(),
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(fields) => {
            let skip_header = rng.u8(..8) > 0;
            let fields = fields
                .iter_mut()
                .filter(|(name, _)| !skip_header || *name != "header");
            fields.map(|(_, value)| value).collect()
        }
        Value::String(text) => {
            let stored = STANDARD.decode(&text).ok();
            if let Some(mangled) = stored.and_then(|it| mangle_json(rng, &it)) {
                *text = STANDARD.encode(mangled);
                return;
            }
            Vec::new()
        }
        _ => Vec::new(),
    };
    if let Some(inner) = rng.choice(inner) {
        return replace_a_part(rng, inner);
    }
    let oddities = json!([
        null,
        true,
        -1,
        0,
        1.5,
        u64::MAX,
        "",
        "-1",
        u64::MAX.to_string(),
        "a\nb",
        [],
        {},
        [{}],
        "9999-12-31T23:59:59Z",
        "1970-01-01T00:00:00Z",
    ]);
    *part = rng.choice(oddities.as_array().unwrap()).unwrap().clone();
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_flapping_etcd_logs_a_few_lines_and_then_how_it_ended() {
    let (_etcd, mut fleet) = start(1).await;
    // Two polls fail at once, and the next is answered.
    let mut polls = 0;
    fleet.noise = Box::new(move |reply| {
        polls += 1;
        if polls % 3 > 0 {
            *reply = CallReply::Failed;
        }
    });
    fleet.run(60 * SECOND).await;
    let log = &fleet.proxies[0].log;
    assert!((2..=7).contains(&log.len()), "{log:#?}");
    fleet.noise = Box::new(|_| {});
    fleet.run(70 * SECOND).await;
    let log = &fleet.proxies[0].log;
    assert!(log.last().unwrap().contains("switches follow"), "{log:#?}");
}
