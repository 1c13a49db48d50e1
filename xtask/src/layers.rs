//! The layer rules of docs/architecture.md.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use serde_json::Value;

/// A package by the end of its name, what it may use directly, and whether it may use burn.
type Layer = (&'static str, &'static [&'static str], bool);

const ALL: &[&str] = &["fewshot", "rl", "tables", "run", "classic", "tasks", "mujoco", "gymnasium"];
const ENVIRONMENTS: &[&str] = &["classic", "tasks", "mujoco", "gymnasium"];
const LAYERS: &[Layer] = &[
    ("core", &[], false),
    ("data", &["core"], false),
    ("gp", &["core"], false),
    ("run", &["core"], false),
    ("ops", &["core"], true),
    ("models", &["ops"], true),
    ("infer", &["models", "gp"], true),
    ("fewshot", &["infer", "data"], true),
    ("rl", &["infer", "data"], true),
    ("tables", &["fewshot"], true),
    ("priorwise", ALL, true),
    ("classic", &["core"], false),
    ("tasks", &["core", "gp"], false),
    ("mujoco", &["core"], false),
    ("gymnasium", &["core"], false),
    ("xtask", &[], false),
    ("experiments", &["priorwise"], true),
    ("tests", &["priorwise"], true),
];

/// The packages that may print and write files.
const OUTER: &[&str] = &["run", "priorwise", "xtask", "experiments", "tests"];
const OUTPUT: &[&str] = &[
    "print!",
    "println!",
    "dbg!",
    "stdout()",
    "stderr()",
    "fs::write",
    "File::create",
    "File::options",
    "OpenOptions",
];

fn short(package: &str) -> &str {
    package.strip_prefix("priorwise-").unwrap_or(package)
}

fn layer(name: &str) -> Option<&'static Layer> {
    LAYERS.iter().find(|layer| layer.0 == name)
}

fn may_use(user: &str, used: &str) -> bool {
    layer(user)
        .is_some_and(|layer| layer.1.iter().any(|&below| below == used || may_use(below, used)))
}

fn manifest_faults(package: &Value) -> Vec<String> {
    let name = short(package["name"].as_str().unwrap_or_default());
    let Some(&(_, _, may_use_burn)) = layer(name) else {
        return vec![format!("{name} has no layer")];
    };
    let mut faults = Vec::new();
    let mut on_burn = false;
    for dependency in package["dependencies"].as_array().into_iter().flatten() {
        let used = short(dependency["name"].as_str().unwrap_or_default());
        let (ours, for_tests) = (dependency["path"].is_string(), dependency["kind"] == "dev");
        let allowed = match ours {
            true => may_use(name, used) || (for_tests && ENVIRONMENTS.contains(&used)),
            false => may_use_burn || !used.starts_with("burn"),
        };
        if !allowed {
            faults.push(format!("{name} may not use {used}"));
        }
        if ours && dependency["req"] == "*" {
            faults.push(format!("{name} names no version of {used}"));
        }
        on_burn |= ["burn", "ops"].contains(&used);
    }
    for feature in ["ndarray", "wgpu"] {
        if on_burn && package["features"][feature].is_null() {
            faults.push(format!("{name} does not forward the feature {feature}"));
        }
    }
    faults
}

fn source_faults(package: &str, source: &str) -> Vec<String> {
    let product = source.split("#[cfg(test)]").next().unwrap_or_default();
    let mut faults = Vec::new();
    if !["ops", "xtask"].contains(&package) && source.contains("unsafe_code") {
        faults.push("only ops may be unsafe".to_owned());
    }
    if !OUTER.contains(&package) {
        let found = OUTPUT.iter().filter(|word| product.contains(**word));
        faults
            .extend(found.map(|word| {
                format!("{package} may neither print nor write files, but has {word}")
            }));
    }
    faults
}

fn sources(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        match entry?.path() {
            path if path.is_dir() => found.extend(sources(&path)?),
            path if path.extension().is_some_and(|extension| extension == "rs") => found.push(path),
            _ => {}
        }
    }
    Ok(found)
}

pub fn check(metadata: &Value) -> anyhow::Result<()> {
    let packages = metadata["packages"].as_array().context("cargo metadata lists no packages")?;
    let mut faults = Vec::new();
    for package in packages {
        faults.extend(manifest_faults(package));
        let name = short(package["name"].as_str().unwrap_or_default());
        let manifest = Path::new(package["manifest_path"].as_str().unwrap_or_default());
        if !fs::read_to_string(manifest)?.contains("[lints]\nworkspace = true") {
            faults.push(format!("{name} does not take the workspace's lints"));
        }
        for path in sources(&manifest.with_file_name("src"))? {
            let found = source_faults(name, &fs::read_to_string(&path)?);
            faults.extend(found.iter().map(|fault| format!("{}: {fault}", path.display())));
        }
    }
    ensure!(faults.is_empty(), "the layer rules are broken:\n{}", faults.join("\n"));
    println!("{} packages keep the layer rules", packages.len());
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn faults(name: &str, dependency: &str, kind: Option<&str>) -> Vec<String> {
        let path = dependency.starts_with("priorwise").then_some("..");
        let dependencies = [json!({"name": dependency, "kind": kind, "path": path, "req": "^0.1"})];
        manifest_faults(
            &json!({"name": name, "dependencies": dependencies, "features": {"ndarray": [], "wgpu": []}}),
        )
    }

    #[test]
    fn only_downward_dependencies_pass() {
        assert!(faults("priorwise-rl", "priorwise-core", None).is_empty());
        assert!(faults("priorwise-rl", "priorwise-classic", Some("dev")).is_empty());
        assert_eq!(faults("priorwise-rl", "priorwise-classic", None), ["rl may not use classic"]);
        assert_eq!(faults("priorwise-rl", "priorwise-run", None), ["rl may not use run"]);
        assert_eq!(faults("priorwise-gp", "burn", None), ["gp may not use burn"]);
    }

    #[test]
    fn algorithms_are_silent_and_safe() {
        assert_eq!(source_faults("rl", "#[allow(unsafe_code)] eprintln!()").len(), 2);
        assert!(source_faults("rl", "#[cfg(test)] println!()").is_empty());
        assert!(source_faults("run", "println!()").is_empty());
    }
}
