//! The packaged crate and the image's build context hold every file that the compiler reads.

use std::path::PathBuf;
use std::process::Command;

use regex::Regex;

use super::{files, read};
use crate::support::{Process, project};

#[test]
fn the_crate_ships_every_file_that_is_compiled_in() {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["package", "--list", "--offline", "--allow-dirty"]);
    let listed = Process::start(cargo.current_dir(project(""))).wait().ok();
    for file in compiled_in() {
        assert!(
            listed.stdout.lines().any(|shipped| file == *shipped),
            "add {} to `include` in Cargo.toml",
            file.display()
        );
    }
}

#[test]
fn the_images_build_gets_them_too_but_no_keys_and_no_tasks() {
    let rules = read("examples/deploy/Dockerfile.dockerignore");
    assert!(rules.lines().any(|rule| rule == "*"));
    let allowed = rules.lines().filter_map(|rule| rule.strip_prefix('!'));
    let allowed = Vec::from_iter(allowed.flat_map(files));
    let is_sent = |file: &PathBuf| {
        allowed
            .iter()
            .any(|it| project("").join(file).starts_with(it))
    };
    // Cargo refuses a manifest whose bench is missing.
    let manifest = ["Cargo.toml", "Cargo.lock", "benches/fleet/main.rs"].map(PathBuf::from);
    for file in compiled_in().iter().chain(&manifest) {
        assert!(
            is_sent(file),
            "allow {} in the .dockerignore",
            file.display()
        );
    }
    for private in [
        ".env",
        "examples/deploy/keys.env",
        "tasks/a.json",
        ".git/config",
    ] {
        assert!(!is_sent(&private.into()), "{private}");
    }
}

/// Each source file and each file that it includes, as paths relative to the project's root.
fn compiled_in() -> Vec<PathBuf> {
    let included = Regex::new(r#"include_(?:str|bytes)!\(\s*"([^"]+)""#).unwrap();
    let root = project("").canonicalize().unwrap();
    let mut all = files("src/**/*.rs");
    for source in all.clone() {
        let code = std::fs::read_to_string(&source).unwrap();
        let found = included.captures_iter(&code);
        all.extend(found.map(|found| source.with_file_name("").join(&found[1])));
    }
    let inside = |file: &PathBuf| {
        let whole = file.canonicalize().unwrap();
        whole.strip_prefix(&root).unwrap().to_owned()
    };
    let all = Vec::from_iter(all.iter().map(inside));
    assert!(all.contains(&"examples/games/trade.json".into()));
    all
}
