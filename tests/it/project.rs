//! The project's own files: its layers, its queue, and what it ships.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Process, World, game, project, read_json};

/// A module imports only from rows above its own.
const ROWS: &[&[&str]] = &[
    &["contain"],
    &["format"],
    &["clock"],
    &["rules"],
    &["process"],
    &["git"],
    &["store"],
    &["history"],
    &["queue"],
    &["attempt"],
    &["worker"],
    &["fault_sim"],
    // From here on, only with the feature `cli`.
    &["backlog", "http", "json_schema", "search", "spreadsheet"],
    &["config", "gateway"],
    &["llm", "computer", "code_repo"],
    &["documents"],
    &["mcp_client", "notifier"],
    &["tools"],
    &["executor"],
    &["builtin"],
    &["scenario", "doctor"],
    &["ops"],
    &["mcp_server", "web"],
    &["cli"],
    &["lib"],
    &["main"],
];

#[test]
fn a_module_imports_only_from_rows_above_it() {
    let row = |module: &str| ROWS.iter().position(|row| row.contains(&module));
    let mut breaches = Vec::new();
    for file in rust_files(&project("src")) {
        let inside = file
            .strip_prefix(project("src"))
            .unwrap()
            .with_extension("");
        let module = inside.iter().next().unwrap().to_str().unwrap();
        let own = row(module).unwrap_or_else(|| panic!("give {module} a row"));
        let source = std::fs::read_to_string(&file).unwrap();
        // A name with no row is a re-export from the crate's root, which would hide the layer.
        let is_breach = |name: &String| name != module && row(name).is_none_or(|row| row >= own);
        let wrong = imports(&source).into_iter().filter(is_breach);
        breaches.extend(wrong.map(|name| format!("{} uses crate::{name}", inside.display())));
    }
    assert!(breaches.is_empty(), "{breaches:#?}");
}

#[test]
fn imports_are_found_in_groups_and_paths_but_not_in_comments() {
    let source =
        "use crate::{a::{B, c}, d};\n/// [`crate::e`]\npub(crate) fn f() { crate::g::h() }";
    assert_eq!(imports(source), ["a", "d", "g"]);
}

#[test]
fn every_source_file_starts_by_saying_what_it_is_for() {
    let folders = ["src", "tests", "examples"].into_iter();
    let silent: Vec<_> = folders
        .flat_map(|folder| rust_files(&project(folder)))
        .filter(|file| !std::fs::read_to_string(file).unwrap().starts_with("//! "))
        .collect();
    assert!(silent.is_empty(), "{silent:#?}");
}

#[test]
fn the_projects_own_queue_holds_the_built_in_games() {
    let registry = read_json(&project("agents.json"));
    for game in [game("trade"), game("city")] {
        for task in game["tasks"].as_array().unwrap() {
            let file = project(&format!("tasks/{}.json", task["id"].as_str().unwrap()));
            assert_eq!(read_json(&file), *task);
        }
        let (players, agents) = (
            game["agents"].as_array().unwrap(),
            registry.as_array().unwrap(),
        );
        assert_eq!(players.len(), agents.len());
        for (player, agent) in players.iter().zip(agents) {
            for key in ["id", "name", "capabilities"] {
                assert_eq!(player[key], agent[key]);
            }
        }
    }
    // The queue is copied, so that `check` needn't walk the build folder.
    let world = World::bare();
    world.write("queue/agents.json", registry.to_string());
    for file in project("tasks").read_dir().unwrap().map(Result::unwrap) {
        let name = format!("queue/tasks/{}", file.file_name().display());
        world.write(&name, std::fs::read(file.path()).unwrap());
    }
    assert_eq!(
        world.out("check queue"),
        "9 tasks read: 0 errors, 0 warnings\n"
    );
}

#[test]
fn the_crate_ships_no_queue_data() {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["package", "--list", "--offline", "--allow-dirty"]);
    let listed = Process::start(cargo.current_dir(project("")))
        .wait()
        .ok()
        .stdout;
    let files: Vec<_> = listed.lines().collect();
    for needed in [
        "src/lib.rs",
        "examples/games/trade.json",
        "examples/games/city.json",
    ] {
        assert!(files.contains(&needed), "{needed} is missing");
    }
    let ours = [
        "src/",
        "examples/",
        "Cargo.",
        ".cargo_vcs_info.json",
        "CHANGELOG.md",
        "README.md",
        "LICENSE",
    ];
    for file in files {
        assert!(
            ours.iter().any(|start| file.starts_with(start)),
            "{file} would ship"
        );
    }
}

#[test]
fn the_library_alone_stays_light() {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["tree", "--offline", "--locked", "--no-default-features"]);
    cargo.args(["--edges=normal,build", "--prefix=none", "--format={p}"]);
    let listed = Process::start(cargo.current_dir(project(""))).wait().ok();
    let crates = BTreeSet::from_iter(
        listed
            .stdout
            .lines()
            .map(|line| line.trim_end_matches(" (*)")),
    );
    assert!(crates.len() <= 170, "{} crates: {crates:#?}", crates.len());
    for heavy in ["axum ", "calamine ", "clap ", "reqwest ", "rusqlite "] {
        assert!(
            !crates.iter().any(|name| name.starts_with(heavy)),
            "{heavy}"
        );
    }
}

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let paths = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| {
            if path.is_dir() {
                rust_files(&path)
            } else {
                vec![path]
            }
        })
        .filter(|path| path.extension().is_some_and(|extension| extension == "rs"))
        .collect()
}

/// The first name of each path that starts with `crate::`.
fn imports(source: &str) -> Vec<String> {
    let code: String = source
        .lines()
        .filter(|line| !line.trim().starts_with("//"))
        .collect();
    let name = |path: &str| -> String {
        let is_part = |c: &char| c.is_alphanumeric() || *c == '_';
        path.trim().chars().take_while(is_part).collect()
    };
    let mut names = Vec::new();
    for path in code.split("crate::").skip(1) {
        names.push(name(path));
        let mut depth = 0;
        for (at, c) in path.char_indices() {
            depth += i32::from(c == '{') - i32::from(c == '}');
            match (depth, c) {
                (0, _) => break,
                (1, '{' | ',') => names.push(name(&path[at + 1..])),
                _ => {}
            }
        }
    }
    names.retain(|name| !name.is_empty());
    names
}
