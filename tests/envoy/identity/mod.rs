//! Who a request is taken for and what it matches, from what Envoy really hands over.

mod addresses;
mod certificates;
mod configuration;
mod matching;
mod tokens;

use spillway_rig::Call;

/// Sends the calls one after another.
async fn statuses<const N: usize>(calls: [Call; N]) -> Vec<u16> {
    let mut statuses = Vec::new();
    for call in calls {
        statuses.push(call.await.status);
    }
    statuses
}

/// The names of the rate limits that applied, from `RateLimit-Policy`.
async fn limits_on(call: Call) -> Vec<String> {
    let reply = call.await;
    let values = reply.headers.get_all("ratelimit-policy").iter();
    let names = values.flat_map(|value| value.to_str().unwrap().split('"').skip(1).step_by(2));
    names.map(str::to_owned).collect()
}
