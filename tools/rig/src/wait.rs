//! Waiting for a condition in place of sleeping.

use std::fmt::Debug;
use std::time::{Duration, Instant};

/// How long anything may take before the test fails. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// Waits until `holds` returns true.
pub async fn eventually(what: &str, holds: impl AsyncFnMut() -> bool) {
    eventually_eq(what, true, holds).await;
}

/// Waits until `read` returns `expected`, and shows the last value if it never does.
pub async fn eventually_eq<T: Debug + PartialEq>(
    what: &str,
    expected: T,
    mut read: impl AsyncFnMut() -> T,
) {
    let deadline = Instant::now() + PATIENCE;
    let mut pause = FIRST_PAUSE;
    loop {
        let found = read().await;
        if found == expected {
            return;
        }
        assert!(
            Instant::now() < deadline,
            "gave up waiting for {what}: expected {expected:?}, last saw {found:?}"
        );
        tokio::time::sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}
