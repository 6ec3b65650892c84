//! Limitador's counters in Redis.
//!
//! The crate's own Redis storage builds only together with RocksDB. This keeps its behaviour: a
//! window opens with its first hit, a refused call counts for nothing, and reading is one round
//! trip and adding another, so simultaneous calls can pass the limit.

use std::time::Duration;

use limitador::CheckResult;
use limitador::counter::Counter;
use redis::RedisResult;
use redis::aio::{ConnectionManager, ConnectionManagerConfig};

#[derive(Clone)]
pub struct Counters(ConnectionManager);

impl Counters {
    pub async fn connect(url: &str) -> RedisResult<Self> {
        // By default the pauses between attempts to reconnect grow to a minute.
        let config = ConnectionManagerConfig::new().set_max_delay(200);
        let manager = ConnectionManager::new_with_config(redis::Client::open(url)?, config);
        manager.await.map(Self)
    }

    pub async fn check_and_update(
        mut self,
        mut counters: Vec<Counter>,
        hits: u64,
    ) -> RedisResult<CheckResult> {
        let mut limited = false;
        for counter in &mut counters {
            limited |= self.load(counter).await? < hits;
        }
        if !limited {
            for counter in &mut counters {
                self.add(counter, hits).await?;
            }
        }
        Ok(CheckResult {
            limited,
            counters,
            limit_name: None,
        })
    }

    /// Returns what remains.
    async fn load(&mut self, counter: &mut Counter) -> RedisResult<u64> {
        let key = key(counter);
        let mut read = redis::pipe();
        read.get(&key).pttl(&key);
        let (used, life_ms): (Option<u64>, i64) = read.query_async(&mut self.0).await?;
        let remaining = counter.max_value().saturating_sub(used.unwrap_or(0));
        counter.set_remaining(remaining);
        counter.set_expires_in(
            life_ms
                .try_into()
                .map_or(counter.window(), Duration::from_millis),
        );
        Ok(remaining)
    }

    async fn add(&mut self, counter: &mut Counter, hits: u64) -> RedisResult<()> {
        let key = key(counter);
        counter.set_remaining(counter.remaining().unwrap_or(hits) - hits);
        let mut write = redis::pipe();
        write.atomic().incr(&key, hits);
        write
            .cmd("EXPIRE")
            .arg(&key)
            .arg(counter.window().as_secs())
            .arg("NX");
        write.query_async(&mut self.0).await
    }
}

fn key(counter: &Counter) -> String {
    let identity = (counter.limit(), counter.set_variables());
    serde_json::to_string(&identity).expect("a limit and strings are JSON")
}
