use super::*;
use crate::service::Port;

fn load(rate: Rate, duration: Seconds) -> Load {
    Load {
        traffic: vec![Traffic {
            path: "/".into(),
            class: "normal",
            callers: 0..1,
            rate,
            protected: true,
        }],
        duration,
        deadline: 60.0,
        retries: Retries::Never,
    }
}

#[test]
fn arrivals_follow_the_rate() {
    let load = load(Rate::steady(100.0).then(50.0, 600.0), 100.0);
    let arrivals = load.arrivals(&mut Rng::with_seed(1));
    let early = arrivals.iter().filter(|arrival| arrival.due < 50.0).count();
    assert!((4_800..5_200).contains(&early), "{early}");
    assert!((29_500..30_500).contains(&(arrivals.len() - early)));
}

#[tokio::test]
async fn requests_do_not_wait_for_replies() {
    let load = load(Rate::steady(1000.0), 0.02);
    let planned = load.arrivals(&mut Rng::with_seed(1)).len();
    assert!(planned > 10);
    let all_arrived = std::sync::Arc::new(tokio::sync::Barrier::new(planned));
    let port = Port::bind().unwrap();
    let address = port.address;
    let _server = port.serve(move |_| {
        let all_arrived = all_arrived.clone();
        async move {
            all_arrived.wait().await;
        }
    });

    let records = load.send(&[address], Clock::start(), 1, |_| ()).await;

    assert_eq!(records.iter().filter_map(Record::latency).count(), planned);
}

#[tokio::test]
async fn a_client_gives_up_at_each_deadline_and_retries() {
    let mut load = load(Rate::steady(1000.0), 0.01);
    (load.deadline, load.retries) = (0.01, Retries::AtOnce(2));
    let port = Port::bind().unwrap();
    let address = port.address;
    let _server = port.serve(|_| std::future::pending());

    let records = load.send(&[address], Clock::start(), 1, |_| ()).await;

    let answers: Vec<_> = records[0].attempts.iter().map(|it| it.answer).collect();
    assert_eq!(answers, [Answer::TimedOut; 3]);
}
