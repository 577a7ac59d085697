//! What each layer must not do. `project` checks what it may import.

use glob::glob;

use crate::support::project;

/// Each line of the product's code that has one of `words`, in a file that `is_bound` by the rule.
/// Files are named from `src/`. Comments and what only tests compile are left out.
fn breaches(words: &[&str], is_bound: impl Fn(&str) -> bool) -> Vec<String> {
    let src = project("src");
    let pattern = format!("{}/**/*.rs", glob::Pattern::escape(src.to_str().unwrap()));
    let mut found = Vec::new();
    for path in glob(&pattern).unwrap().map(Result::unwrap) {
        let file = path.strip_prefix(&src).unwrap().to_str().unwrap();
        let mut parts = file.trim_end_matches(".rs").split('/');
        let is_test = parts.any(|part| ["tests", "scripted", "fault_sim"].contains(&part));
        if is_test || !is_bound(file) {
            continue;
        }
        let source = std::fs::read_to_string(&path).unwrap();
        let code = source.lines().take_while(|line| *line != "mod tests {");
        for (line, number) in code.map(str::trim).zip(1..) {
            if !line.starts_with("//") && words.iter().any(|word| line.contains(word)) {
                found.push(format!("{file}:{number}: {line}"));
            }
        }
    }
    found
}

/// Nothing outside `allowed` has one of `words`.
#[track_caller]
fn assert_only(allowed: &[&str], words: &[&str]) {
    for place in allowed {
        let there = breaches(words, |file| file.starts_with(place));
        assert!(!there.is_empty(), "{place} needs no exception");
    }
    let is_bound = |file: &str| !allowed.iter().any(|place| file.starts_with(place));
    let found = breaches(words, is_bound);
    assert!(found.is_empty(), "{found:#?}");
}

/// Others build a `Command` and hand it over.
#[test]
fn only_process_spawns() {
    assert_only(
        &["process/"],
        &[
            ".spawn()",
            "tokio::process::Command",
            "CommandExt",
            "libc::fork",
        ],
    );
}

/// `git/ssh.rs` reads git's and ssh's own variables, to see what the `git` program will do.
#[test]
fn only_cli_reads_arguments_and_the_environment() {
    let words = [
        "env::var",
        "env::args",
        "env::current_",
        "env::home_dir",
        "std::env;",
        "env::{",
        "clap::",
    ];
    assert_only(&["cli/", "git/ssh.rs"], &words);
}

#[test]
fn only_cli_prints_or_exits() {
    let words = [
        "print!",
        "println!",
        "dbg!",
        "io::stdout",
        "io::stderr",
        "io::stdin",
        "console::",
        "ProgressBar",
        "process::exit",
    ];
    assert_only(&["cli/"], &words);
}

#[test]
fn rules_have_no_io_clock_or_randomness_of_their_own() {
    let words = [
        "fs::",
        "io::",
        "net::",
        "thread::",
        "tokio",
        "async ",
        "tracing",
        "::now(",
        "crate::clock",
        "TimeZone::system",
        "from_entropy",
        "fastrand",
        "uuid",
    ];
    let found = breaches(&words, |file| file.starts_with("rules/"));
    assert!(found.is_empty(), "{found:#?}");
}

/// They reach the rules only through `ops`, so none can build an `Operation` or decide one.
#[test]
fn front_ends_only_translate() {
    let words = [
        "rules::",
        "Operation",
        ".submit(",
        "queue.add(",
        "queue.create(",
        "queue.create_run(",
        "queue.run_flow(",
        "queue.steer_run(",
        "worker::by_hand",
        "worker::claim_session",
    ];
    let front_ends = ["cli/", "web/", "mcp_server/"];
    let found = breaches(&words, |file| {
        front_ends.iter().any(|place| file.starts_with(place))
    });
    assert!(found.is_empty(), "{found:#?}");
    let in_ops = breaches(&words, |file| file.starts_with("ops/"));
    assert!(
        !in_ops.is_empty(),
        "the words no longer find what they are for"
    );
}
