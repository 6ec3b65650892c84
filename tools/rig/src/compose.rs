//! A Compose file that is brought up for one test.

use std::process::Command;

use crate::{Install, Way, checkout, free_port, module, run};

pub struct Compose {
    program: &'static [&'static str],
    /// As options.
    files: Vec<String>,
    project: String,
    variables: Vec<(String, String)>,
}

impl Compose {
    /// Starts a file of the checkout with these variables, and with `ENVOY_IMAGE`.
    pub fn up(file: &str, variables: &[(&str, String)]) -> Self {
        Self::up_merged(&[file], variables)
    }

    /// The same for several files, of which the later override the earlier.
    pub fn up_merged(files: &[&str], variables: &[(&str, String)]) -> Self {
        module::shipped();
        let way = Way::from_env().expect("a way to run Envoy");
        let install = Install::get(way.in_docker()).expect("an Envoy image");
        let image = ("ENVOY_IMAGE", install.to_string());
        let variables = variables.iter().cloned().chain([image]);
        let has_plugin = run(Command::new("docker").args(["compose", "version"])).is_ok();
        let compose = Self {
            program: if has_plugin {
                &["docker", "compose"]
            } else {
                &["docker-compose"]
            },
            files: files.iter().map(|file| format!("--file={file}")).collect(),
            project: format!("spillway-rig-{}-{}", std::process::id(), free_port()),
            variables: variables
                .map(|(name, value)| (name.into(), value))
                .collect(),
        };
        compose.run(&["up", "--detach"]).expect("Compose starts");
        compose
    }

    /// Runs a Compose subcommand, such as `["pause", "etcd"]`, and returns what it printed.
    pub fn run(&self, arguments: &[&str]) -> anyhow::Result<String> {
        run(Command::new(self.program[0])
            .args(&self.program[1..])
            .args(&self.files)
            .args(["--project-name", &self.project])
            .args(arguments)
            .envs(self.variables.iter().cloned())
            .current_dir(checkout("")))
    }
}

impl Drop for Compose {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.run(&["logs", "--tail=40"]).unwrap_or_default());
        }
        if let Err(error) = self.run(&["down", "--volumes", "--timeout=0"]) {
            eprintln!("{error:#}");
        }
    }
}
