//! Users copy what the README, the docs and the examples show, so all of it must load.

use std::fs;
use std::path::{Path, PathBuf};

use super::schema::schema;
use super::spillway;

fn checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .join(path)
}

fn files_under(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries
            .flat_map(|entry| files_under(entry.unwrap().path()))
            .collect(),
        Err(_) => vec![path],
    }
}

/// A YAML fence with a title is something other than a policy or a whole file.
fn yaml_fences(page: &str) -> Vec<String> {
    let fence = |rest: &str| rest.split("```").next().unwrap().to_owned();
    page.split("```yaml\n").skip(1).map(fence).collect()
}

fn policies_in(path: &Path) -> Vec<String> {
    let text = || fs::read_to_string(path).unwrap();
    let has_plugin = |text: &String| {
        ["vm_config", "kind: WasmPlugin", " wasm:"]
            .iter()
            .any(|mark| text.contains(mark))
    };
    match path.extension().and_then(|extension| extension.to_str()) {
        Some("md") => yaml_fences(&text()),
        Some("yaml") => Vec::from_iter(Some(text()).filter(has_plugin)),
        _ => Vec::new(),
    }
}

#[test]
fn every_policy_that_the_project_shows_passes_a_strict_check() {
    for top in ["README.md", "docs", "envoy"] {
        let mut checked = 0;
        for path in files_under(checkout(top))
            .iter()
            .filter(|path| path.exists())
        {
            for policy in policies_in(path) {
                let run = spillway(&["check", "--strict", "-"], &policy);
                assert_eq!(run.code, 0, "{}\n{}{policy}", path.display(), run.errors);
                checked += 1;
            }
        }
        assert!(checked > 0 || top == "README.md", "no policy in {top}");
    }
}

#[test]
fn the_reference_names_every_field() {
    let (page, schema) = (
        fs::read_to_string(checkout("docs/policy.md")).unwrap(),
        schema(),
    );
    let sections = schema["definitions"]
        .as_object()
        .unwrap()
        .values()
        .chain([&schema]);
    for (field, _) in sections
        .filter_map(|section| section["properties"].as_object())
        .flatten()
    {
        assert!(
            page.contains(&format!("`{field}`")) || page.contains(&format!(".{field}`")),
            "{field}"
        );
    }
}

#[test]
fn the_scenario_page_names_every_field() {
    let page = fs::read_to_string(checkout("docs/scenarios.md")).unwrap();
    let mut checked = 0;
    for path in files_under(checkout("tools/sim/src/scenario")) {
        let source = fs::read_to_string(path).unwrap();
        let declared = source
            .lines()
            .filter_map(|line| line.strip_prefix("    pub ")?.split_once(':'));
        for (field, _) in declared.filter(|(field, _)| !field.contains(' ')) {
            assert!(
                page.contains(&format!("`{field}`")) || page.contains(&format!("{field}: ")),
                "{field}"
            );
            checked += 1;
        }
    }
    assert!(checked > 50, "{checked}");
}
