//! The `spillway` command, run as users run it.

mod chart;
mod check;
mod check_file;
mod documented;
mod explain;
mod init;
mod install;
mod remote;
mod schema;
mod simulate;
mod token;

use std::io::Write;
use std::process::{Command, Stdio};

#[derive(Debug)]
struct Run {
    code: i32,
    out: String,
    errors: String,
}

fn spillway(arguments: &[&str], input: impl AsRef<[u8]>) -> Run {
    let mut command = Command::new(env!("CARGO_BIN_EXE_spillway"));
    command
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    // A command that refuses its arguments leaves without reading.
    let _ = child.stdin.take().unwrap().write_all(input.as_ref());
    let output = child.wait_with_output().unwrap();
    Run {
        code: output.status.code().unwrap(),
        out: String::from_utf8(output.stdout).unwrap(),
        errors: String::from_utf8(output.stderr).unwrap(),
    }
}

impl Run {
    /// What a run that must succeed printed.
    #[track_caller]
    fn printed(self) -> String {
        assert_eq!((self.code, self.errors.as_str()), (0, ""), "{}", self.out);
        self.out
    }

    /// What a run that must fail complained of.
    #[track_caller]
    fn complaint(self) -> String {
        assert_eq!(self.code, 1, "{self:?}");
        self.errors
    }
}
