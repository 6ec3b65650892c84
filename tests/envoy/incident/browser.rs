//! A real Chromium, driven through chromedriver.

use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use spillway_rig::{Client, Process, eventually, free_port, wait_for_port};
use tempfile::TempDir;

pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";

pub struct Browser {
    client: Client,
    session: String,
    _driver: Process,
    _profile: TempDir,
}

impl Browser {
    pub async fn start() -> Self {
        let (port, profile) = (
            free_port(),
            TempDir::with_prefix("spillway-chromium-").unwrap(),
        );
        let mut command = Command::new("chromedriver");
        let driver = Process::spawn(
            command
                .arg(format!("--port={port}"))
                .env("TMPDIR", profile.path()),
        );
        wait_for_port(port).await;
        let arguments = [
            "--headless",
            // The sandbox does not start as root, which CI is. It loads only the dashboard.
            "--no-sandbox",
            "--disable-dev-shm-usage",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            // Chromium quits when the pipe closes, so it cannot outlive the driver.
            "--remote-debugging-pipe",
        ];
        let wanted = json!({"capabilities": {"alwaysMatch": {
            "goog:chromeOptions": {"args": arguments},
            "goog:loggingPrefs": {"browser": "ALL"},
        }}});
        let client = Client::new(port);
        let reply = client.post("/session", wanted.to_string()).await;
        assert_eq!(reply.status, 200, "{}", reply.text());
        Self {
            session: reply.json()["value"]["sessionId"]
                .as_str()
                .unwrap()
                .to_owned(),
            client,
            _driver: driver,
            _profile: profile,
        }
    }

    async fn command(&self, name: &str, arguments: Value) -> Value {
        let path = format!("/session/{}/{name}", self.session);
        let reply = self.client.post(&path, arguments.to_string()).await;
        assert_eq!(reply.status, 200, "{name}: {}", reply.text());
        reply.json()["value"].take()
    }

    pub async fn open(&self, url: &str) {
        self.command("url", json!({"url": url})).await;
    }

    pub async fn set_screen(&self, width: u32, height: u32) {
        let params = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 600});
        let command = json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": params});
        self.command("goog/cdp/execute", command).await;
    }

    /// Presses each key in turn, wherever the focus is.
    pub async fn press(&self, keys: &str) {
        let strokes = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        let keyboard =
            json!({"type": "key", "id": "keyboard", "actions": Value::from_iter(strokes)});
        self.command("actions", json!({"actions": [keyboard]}))
            .await;
    }

    pub async fn evaluate(&self, expression: &str) -> Value {
        let script = json!({"script": format!("return {expression}"), "args": []});
        self.command("execute/sync", script).await
    }

    /// What a reader sees in the element.
    pub async fn text(&self, selector: &str) -> String {
        let text = format!("document.querySelector({selector:?}).innerText");
        self.evaluate(&text).await.as_str().unwrap().to_owned()
    }

    pub async fn wait_for_text(&self, selector: &str, wanted: &str) {
        let what = format!("{wanted:?} in {selector}");
        eventually(&what, async || self.text(selector).await.contains(wanted)).await;
    }

    /// What a reader sees in the element, if all of it is on the first screen.
    pub async fn text_on_first_screen(&self, selector: &str) -> Option<String> {
        let script = format!(
            "[...document.querySelectorAll({selector:?})].slice(0, 1).map(it => \
             it.getBoundingClientRect().bottom <= innerHeight ? it.innerText : null)[0]"
        );
        self.evaluate(&script).await.as_str().map(str::to_owned)
    }

    /// Saves the screen as `NAME.png` in Cargo's `target/tmp`, for people to look at.
    pub async fn save_screen(&self, name: &str) {
        let path = format!("/session/{}/screenshot", self.session);
        let image = self.client.get(&path).await.json()["value"].take();
        let file = format!("{}/{name}.png", env!("CARGO_TARGET_TMPDIR"));
        std::fs::write(file, STANDARD.decode(image.as_str().unwrap()).unwrap()).unwrap();
    }

    /// Script errors and breaches of the content security policy.
    pub async fn complaints(&self) -> Vec<Value> {
        let mut log = self.command("se/log", json!({"type": "browser"})).await;
        let entries = log.as_array_mut().unwrap().drain(..);
        entries
            .filter(|it| it["level"] == "SEVERE" && it["source"] != "network")
            .collect()
    }
}
