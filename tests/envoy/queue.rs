//! Who waits, who goes next and who is dropped, across workers.

use std::time::Duration;

use serde_json::{Value, json};
use spillway_rig::{Batch, Call, Envoy, Pending, Protocol, Reply, Service};

use crate::support::{expect_free_slots, queueing, start};

/// A pool whose only slot is taken, and the requests that have joined its queue.
struct Line {
    envoy: Envoy,
    service: Service,
    running: Pending,
    waiting: Batch,
}

impl Line {
    async fn new(queue: Value) -> Self {
        let mut policy = queueing(1);
        for (field, value) in queue.as_object().unwrap() {
            policy["queue"][field] = value.clone();
        }
        let (envoy, service) = start(policy).await;
        // How soon a queue counts as standing depends on the service's pace.
        for _ in 0..20 {
            envoy.get("/quick").await;
        }
        let running = envoy.get("/running").hold().spawn();
        service.wait_for_held(1).await;
        service.take_seen();
        Self {
            envoy,
            service,
            running,
            waiting: Batch::default(),
        }
    }

    /// Each request gets a new connection, so neighbours in the line are on different workers.
    async fn join(&mut self, path: &str, headers: &[(&str, &str)]) {
        self.join_with(self.call(path, headers)).await;
    }

    async fn join_with(&mut self, call: Call) {
        self.waiting.0.push(call.spawn());
        let depth = self.waiting.0.len() - self.waiting.answered();
        self.envoy.wait_for_queued(depth).await;
    }

    fn call(&self, path: &str, headers: &[(&str, &str)]) -> Call {
        let with = |call: Call, (name, value): &(&str, &str)| call.header(name, value);
        headers.iter().fold(self.envoy.get(path), with)
    }

    /// Frees the slot, and returns the paths in the order that the service got them.
    async fn drain(self) -> Vec<String> {
        self.service.stop_holding();
        assert_eq!(self.running.await.status, 200);
        self.waiting.replies().await;
        self.envoy.wait_until_idle().await;
        assert_eq!(self.service.peak(), 1);
        self.service.paths()
    }
}

fn refusal(reply: &Reply) -> (u16, Option<&str>) {
    (reply.status, reply.header("x-shed"))
}

#[tokio::test]
async fn the_highest_class_goes_first_and_the_oldest_within_it() {
    let mut line = Line::new(json!({})).await;
    for turn in 1..=2 {
        for class in ["background", "normal", "degraded", "critical", "normal"] {
            let place = line.waiting.0.len();
            line.join(&format!("/{class}/{turn}/{place}"), &[("x-class", class)])
                .await;
        }
    }
    let expected = "/critical/1/3 /critical/2/8 /normal/1/1 /normal/1/4 /normal/2/6 /normal/2/9 \
                    /degraded/1/2 /degraded/2/7 /background/1/0 /background/2/5";
    assert_eq!(line.drain().await.join(" "), expected);
}

#[tokio::test]
async fn a_slot_freed_on_one_worker_wakes_a_waiter_on_another() {
    let (envoy, service) = start(queueing(1)).await;
    let here = envoy.connect(Protocol::Http2).await;
    let there = envoy.connect(Protocol::Http2).await;
    let mut running = envoy.post("/", "body").on(&here).hold().spawn();
    service.wait_for_held(1).await;

    for worker in [&there, &here, &there, &here] {
        let waiter = envoy.post("/", "body").on(worker).hold().spawn();
        envoy.wait_for_queued(1).await;
        service.release(1);
        assert_eq!(running.await.text(), "body");
        service.wait_for_held(1).await;
        envoy.wait_for_queued(0).await;
        running = waiter;
    }
    assert_eq!(service.peak(), 1);
}

#[tokio::test]
async fn a_light_caller_does_not_wait_behind_a_heavy_one() {
    let mut line = Line::new(json!({})).await;
    // Slot time is charged on the tick, which would see quicker requests only by chance.
    let work = Duration::from_millis(30);
    let hog = line.call("/hog", &[("x-caller", "hog")]);
    line.waiting = hog.work(work).times(40);
    line.envoy.wait_for_queued(40).await;
    for caller in ["ann", "bob", "cy"] {
        let light = line.call("/light", &[("x-caller", caller)]);
        line.join_with(light.work(work)).await;
    }
    let order = line.drain().await;
    let last_light = order.iter().rposition(|path| path == "/light").unwrap();
    assert!(last_light < 16, "{order:?}");
    assert_eq!(order.len(), 43);
}

#[tokio::test]
async fn retries_go_after_first_attempts() {
    let mut line = Line::new(json!({})).await;
    line.join("/retry", &[("x-envoy-attempt-count", "2")]).await;
    line.join("/retry", &[("grpc-previous-rpc-attempts", "1")])
        .await;
    line.join("/first", &[("x-envoy-attempt-count", "1")]).await;
    line.join("/first", &[]).await;
    assert_eq!(line.drain().await, ["/first", "/first", "/retry", "/retry"]);
}

#[tokio::test]
async fn a_full_queue_drops_its_lowest_class_for_a_higher_one() {
    let mut line = Line::new(json!({"size": 2})).await;
    line.join("/normal", &[]).await;
    let background = line.call("/background", &[("x-class", "background")]);
    let victim = background.clone().spawn();
    line.envoy.wait_for_queued(2).await;
    assert_eq!(refusal(&background.await), (503, Some("queue_full")));

    line.join("/critical", &[("x-class", "critical")]).await;
    assert_eq!(refusal(&victim.await), (503, Some("evicted")));
    assert_eq!(line.drain().await, ["/critical", "/normal"]);
}

#[tokio::test]
async fn a_full_queue_drops_its_heaviest_caller_for_a_light_one() {
    let mut line = Line::new(json!({"size": 12})).await;
    line.join("/light", &[("x-caller", "ann")]).await;
    let hog = line.call("/hog", &[("x-caller", "hog")]).times(11);
    line.envoy.wait_for_queued(12).await;

    let light = line.call("/light", &[("x-caller", "bob")]).spawn();
    line.waiting.0.push(light);
    hog.wait_for_answers(1).await;
    let order = line.drain().await;
    assert_eq!(order.iter().filter(|path| *path == "/light").count(), 2);
    assert_eq!(hog.tally().await, [(200, 10), (503, 1)]);
}

#[tokio::test]
async fn a_waiter_that_left_or_passed_its_grpc_deadline_never_reaches_the_service() {
    let mut line = Line::new(json!({})).await;
    let late = line
        .envoy
        .grpc("/late")
        .header("grpc-timeout", "200m")
        .await;
    assert_eq!(late.header("x-shed"), Some("deadline"));

    let leaving = line.envoy.post("/left", "order").times(4);
    line.envoy.wait_for_queued(4).await;
    leaving.hang_up();
    line.envoy.wait_for_queued(0).await;
    line.join("/patient", &[]).await;
    assert_eq!(line.drain().await, ["/patient"]);
}

#[tokio::test]
async fn one_runs_two_wait_until_they_expire_and_one_is_refused() {
    let mut policy = queueing(1);
    policy["queue"] = json!({"size": 2, "timeout": "4s", "order": "fifo"});
    let (envoy, service) = start(policy).await;
    let post = envoy.post("/", "order").hold();
    let mut posts = post.clone().times(3);
    // Of those that arrive together on several workers, any may be last in line.
    envoy.wait_for_queued(2).await;
    posts.0.push(post.spawn());
    posts.wait_for_answers(3).await;
    service.stop_holding();

    let replies = posts.replies().await;
    let mut endings: Vec<_> = replies.iter().map(refusal).collect();
    endings.sort();
    let expired = (503, Some("queue_timeout"));
    assert_eq!(
        endings,
        [(200, None), (503, Some("queue_full")), expired, expired]
    );
    envoy.wait_until_idle().await;
    assert_eq!(service.seen().len(), 1);
}

#[tokio::test]
async fn bodies_and_headers_may_wait_only_up_to_max_bytes() {
    let mut line = Line::new(json!({"max_bytes": 25_000})).await;
    let upload = line.envoy.post("/big", vec![b'x'; 10_000]);
    line.join_with(upload.clone()).await;
    line.join_with(upload.clone()).await;
    assert_eq!(refusal(&upload.await), (503, Some("queue_bytes")));
    let bloated = line.envoy.get("/").header("cookie", "x".repeat(11_000));
    assert_eq!(refusal(&bloated.await), (503, Some("queue_bytes")));
    line.join_with(line.envoy.post("/small", vec![b'x'; 2_000]))
        .await;
    let mut served = line.drain().await;
    served.sort();
    assert_eq!(served, ["/big", "/big", "/small"]);
}

#[tokio::test]
async fn a_standing_queue_serves_the_newest_first() {
    let mut line = Line::new(json!({"order": "adaptive"})).await;
    for path in ["/1", "/2", "/3", "/4", "/5"] {
        line.join(path, &[]).await;
    }
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert_eq!(line.drain().await, ["/5", "/4", "/3", "/2", "/1"]);
}

#[tokio::test]
async fn fifteen_hundred_waiters_that_expire_together_all_get_503() {
    let line = Line::new(json!({"timeout": "3s"})).await;
    let mut crowd = Batch::default();
    // Two workers get 750 each, far more than can be answered within one callback.
    for _ in 0..2 {
        let connection = line.envoy.connect(Protocol::Http2).await;
        crowd
            .0
            .extend(line.envoy.get("/").on(&connection).times(750).0);
    }
    for reply in crowd.replies().await {
        assert_eq!(refusal(&reply), (503, Some("queue_timeout")));
    }

    line.service.release_all();
    assert_eq!(line.running.await.status, 200);
    assert_eq!(line.service.seen().len(), 0);
    expect_free_slots(&line.envoy, &line.service, 1).await;
    for _ in 0..8 {
        assert_eq!(line.envoy.get("/").await.status, 200);
    }
}
