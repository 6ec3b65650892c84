//! Child processes that never outlive their test.

use std::process::{Child, Command, Stdio};

use anyhow::{Context, ensure};
use tempfile::NamedTempFile;

const LINES_SHOWN_ON_FAILURE: usize = 60;

/// Runs a command to its end and returns what it printed. The error holds its complaints.
pub fn run(command: &mut Command) -> anyhow::Result<String> {
    let output = command
        .output()
        .with_context(|| format!("cannot run {:?}: is it installed?", command.get_program()))?;
    let printed = String::from_utf8_lossy(&output.stdout);
    ensure!(
        output.status.success(),
        "{command:?} failed:\n{printed}{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(printed.into_owned())
}

/// A server that is killed when dropped. A failing test shows the end of its output.
pub struct Process {
    name: String,
    child: Child,
    output: NamedTempFile,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let name = command.get_program().to_string_lossy().into_owned();
        let output = NamedTempFile::new().expect("a temporary file");
        let writer = || output.as_file().try_clone().expect("a file handle");
        let child = command
            .stdin(Stdio::null())
            .stdout(writer())
            .stderr(writer())
            .spawn()
            .unwrap_or_else(|error| panic!("cannot run {name}: {error}. Is it installed?"));
        Self {
            name,
            child,
            output,
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Its standard output and error so far.
    pub fn log(&self) -> String {
        let output = std::fs::read(self.output.path()).unwrap_or_default();
        String::from_utf8_lossy(&output).into_owned()
    }

    pub fn has_exited(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }

    /// Freezes the process. Its connections stay open and get no answer.
    pub fn pause(&self) {
        self.signal("-STOP");
    }

    pub fn resume(&self) {
        self.signal("-CONT");
    }

    fn signal(&self, signal: &str) {
        let kill = format!("kill {signal} {}", self.pid());
        run(Command::new("sh").args(["-c", &kill])).expect("the process is running");
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only if the process has gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let tail = &lines[lines.len().saturating_sub(LINES_SHOWN_ON_FAILURE)..];
            eprintln!("---- output of {} ----\n{}", self.name, tail.join("\n"));
        }
    }
}
