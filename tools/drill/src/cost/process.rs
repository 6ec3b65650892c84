//! What Linux knows about a process.

use std::fs;

use anyhow::Context;

use crate::time::Seconds;

/// User and system time of all threads, which `schedstat` has in nanoseconds and `stat` in ticks.
pub fn cpu_time(pid: u32) -> anyhow::Result<Seconds> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).context("this needs Linux's /proc")?;
    let mut nanos = 0.0;
    for thread in threads {
        nanos += first_number(&fs::read_to_string(thread?.path().join("schedstat"))?)?;
    }
    Ok(nanos / 1e9)
}

/// Resident memory in MiB, without the pages of Envoy's own binary.
pub fn memory(pid: u32) -> anyhow::Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let (_, kib) = status.split_once("RssAnon:").context("no RssAnon")?;
    Ok(first_number(kib)? / 1024.0)
}

fn first_number(text: &str) -> anyhow::Result<f64> {
    Ok(text.split_whitespace().next().unwrap_or(text).parse()?)
}
