//! The CPU time of a process, on Linux.

use std::fs;

use anyhow::Context;

use crate::Seconds;

/// User and system time of all threads, which `schedstat` has in nanoseconds and `stat` in ticks.
pub fn cpu_time(pid: u32) -> anyhow::Result<Seconds> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).context("this needs Linux's /proc")?;
    let mut nanos = 0.0;
    for thread in threads {
        let times = fs::read_to_string(thread?.path().join("schedstat"))?;
        let (running, _) = times.split_once(' ').context("an odd schedstat")?;
        nanos += running.parse::<f64>()?;
    }
    Ok(nanos / 1e9)
}
