//! The CPU time of a process and the cores that it runs on, on Linux.

use std::fs;
use std::process::Command;
use std::sync::LazyLock;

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

/// The first and the last of the cores that this program was given.
static CORES: LazyLock<(String, String)> = LazyLock::new(|| {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let list = status
        .lines()
        .find_map(|it| it.strip_prefix("Cpus_allowed_list:"));
    let list = list.unwrap_or("0").trim();
    let ends = [
        list.split([',', '-']).next(),
        list.rsplit([',', '-']).next(),
    ];
    ends.map(|core| core.unwrap_or(list).to_owned()).into()
});

/// Which of two cores a process may run on.
#[derive(Clone, Copy)]
pub enum Cores {
    Client,
    Proxy,
    Both,
}

/// Applies to all of the process's threads, and to the programs that it starts.
pub fn pin(pid: u32, cores: Cores) -> anyhow::Result<()> {
    let (first, last) = &*CORES;
    let list = match cores {
        Cores::Client => first,
        Cores::Proxy => last,
        Cores::Both => &format!("{first},{last}"),
    };
    let mut taskset = Command::new("taskset");
    taskset.args(["--all-tasks", "--cpu-list", "--pid", list, &pid.to_string()]);
    spillway_rig::run(&mut taskset).map(drop)
}
