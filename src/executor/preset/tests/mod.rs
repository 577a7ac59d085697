//! What a run is given: its program, keys, login and folder.

mod acp;
mod readers;
mod routes;

use std::collections::BTreeMap;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::grant::Grant;
use super::login::Login;
use super::own::Own;
use super::program::Program;
use crate::config::ExecutorConfig;
use crate::format::secrets::Secrets;

fn write(root: &Path, name: &str, content: &str) -> PathBuf {
    let file = root.join(name);
    std::fs::create_dir_all(file.parent().unwrap()).unwrap();
    std::fs::write(&file, content).unwrap();
    std::fs::set_permissions(&file, std::fs::Permissions::from_mode(0o755)).unwrap();
    file
}

fn read(file: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap()
}

#[test]
fn a_refresh_reaches_the_original_and_other_runs_but_no_other_change_does() {
    let root = tempfile::tempdir().unwrap();
    let file = |access: &str, expires: u32| {
        json!({
            "mine": {"type": "oauth", "access": access, "refresh": "kept-refresh", "expires": expires},
            "other": {"type": "api", "key": "another-key"},
        })
    };
    let login = Login {
        original: write(root.path(), "auth.json", &file("old-access", 1).to_string()),
        copy: "cli/auth.json",
        entry: Some("mine".to_owned()),
        token_url: None,
    };
    assert_eq!(login.secrets(), ["old-access", "kept-refresh"]);
    let mut secrets = Secrets::default();
    let [(first, mut a), (second, mut b)] =
        [(); 2].map(|()| (Own::new_in(root.path()).unwrap(), login.loan()));
    a.level(&first, &mut secrets).unwrap();
    b.level(&second, &mut secrets).unwrap();
    let copy = |own: &Own| read(&own.path().join(login.copy));
    assert_eq!(copy(&first), json!({"mine": file("old-access", 1)["mine"]}));

    let refreshed = json!({
        "mine": {"type": "wellknown", "access": "new-access", "refresh": "", "expires": 2, "url": "x"},
        "other": {"access": "planted", "key": "planted"},
    });
    for half_written in ["{\"mine\":", "[1]", "{\"mine\": 7}"] {
        first.write(login.copy, half_written.as_bytes()).unwrap();
        a.level(&first, &mut secrets).unwrap();
        assert_eq!(read(&login.original), file("old-access", 1));
    }
    let refreshed = refreshed.to_string();
    first.write(login.copy, refreshed.as_bytes()).unwrap();
    a.level(&first, &mut secrets).unwrap();
    // The second run's stale copy must not undo the refresh.
    b.level(&second, &mut secrets).unwrap();
    b.level(&second, &mut secrets).unwrap();
    assert_eq!(read(&login.original), file("new-access", 2));
    assert_eq!(copy(&second)["mine"]["access"], "new-access");
    assert_eq!(secrets.scrub("new-access"), "[redacted]");
    let mode = login.original.metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
}

#[test]
fn logs_are_followed_by_whole_lines_and_never_through_a_link() {
    let root = tempfile::tempdir().unwrap();
    let mut own = Own::new_in(root.path()).unwrap();
    let outside = write(root.path(), "outside", "private\n");
    let follow = |own: &mut Own, content: &str| {
        write(own.path(), "logs/day/a.jsonl", content);
        let mut lines = Vec::new();
        own.follow("logs", |_, line| lines.push(line.to_owned()));
        lines
    };
    assert_eq!(follow(&mut own, "one\ntw"), ["one"]);
    symlink(&outside, own.path().join("logs/link")).unwrap();
    assert_eq!(follow(&mut own, "one\ntwo\n"), ["two"]);
    assert!(own.read("logs/link").is_err());
}

#[test]
fn a_program_comes_with_its_package_and_interpreter_and_no_more() {
    let root = tempfile::tempdir().unwrap();
    let root = root.path().canonicalize().unwrap();
    let script = "nvm/lib/node_modules/@maker/cli/bin/cli.js";
    write(&root, script, "#!/usr/bin/env -S node --quiet\n");
    write(&root, "nvm/bin/node", "");
    symlink(root.join(script), root.join("nvm/bin/scripted")).unwrap();
    write(&root, "local/bin/native", "\x7fELF");
    write(&root, "venv/bin/tool", "#!/bin/sh\n'''exec' python");
    write(&root, "venv/pyvenv.cfg", "");
    write(&root, "local/bin/python3.12", "");
    write(&root, "local/lib/os.py", "");
    symlink("python3.12", root.join("local/bin/python3")).unwrap();
    symlink("../../local/bin/python3", root.join("venv/bin/python")).unwrap();
    symlink(root.join("venv/bin/tool"), root.join("local/bin/tool")).unwrap();

    let path = format!("{0}/local/bin:{0}/nvm/bin", root.display());
    let check = |name: &str, argv: &[&str], needs: &[&str]| {
        let found = Program::find(name, &path);
        let short = |word: String| word.replace(&format!("{}/", root.display()), "");
        let shown = found.needs.iter().map(|need| need.display().to_string());
        assert_eq!(found.argv.into_iter().map(short).collect::<Vec<_>>(), argv);
        assert_eq!(shown.map(short).collect::<Vec<_>>(), needs);
    };
    check("missing", &["missing"], &[]);
    check("native", &["local/bin/native"], &["local/bin/native"]);
    check(
        "scripted",
        &["nvm/bin/node", "--quiet", script],
        &["nvm/lib/node_modules", "nvm/bin/node", "nvm/lib"],
    );
    check(
        "tool",
        &["venv/bin/python", "venv/bin/tool"],
        &[
            "venv",
            "local/bin/python3",
            "local/lib",
            "local/bin/python3.12",
        ],
    );
}

fn grant(preset: &str, model: Option<&str>, cli: &str) -> Result<Grant, String> {
    let config = ExecutorConfig {
        preset: Some(preset.to_owned()),
        model: model.map(str::to_owned),
        cli: toml::from_str(cli).unwrap(),
        ..ExecutorConfig::default()
    };
    let names = "ANTHROPIC_API_KEY CODEX_API_KEY GEMINI_API_KEY OPENAI_API_KEY GITHUB_TOKEN";
    let variables = names.split(' ');
    let env: BTreeMap<_, _> = variables
        .map(|name| (name.to_owned(), format!("value-of-{name}")))
        .collect();
    Grant::new(&config, &Default::default(), &env)
}

#[test]
fn each_preset_gets_only_its_own_key() {
    for (preset, model, key) in [
        ("claude-code", None, "ANTHROPIC_API_KEY"),
        ("Codex", None, "CODEX_API_KEY"),
        ("gemini-cli", None, "GEMINI_API_KEY"),
        ("opencode", Some("google/pro"), "GEMINI_API_KEY"),
        ("opencode", Some("anthropic/opus"), "ANTHROPIC_API_KEY"),
        ("aider", Some("openai/gpt"), "OPENAI_API_KEY"),
    ] {
        let grant = grant(preset, model, "").unwrap();
        assert_eq!(grant.env.keys().collect::<Vec<_>>(), [key], "{preset}");
        assert_eq!(grant.secrets(), [format!("value-of-{key}")]);
    }
}

#[test]
fn bad_settings_are_refused_with_what_to_do() {
    for (preset, cli, words) in [
        ("cursor", "", "choose one of claude, codex"),
        ("aider", "", "needs --model PROVIDER/NAME"),
        ("codex", "bare = true", "is for the claude preset"),
        ("codex", "pass = 'UNSET'", "UNSET, which isn't set"),
        ("codex", "program = './codex'", "give a full path"),
        ("codex", "mounts = ['/no/such']", "can't be read"),
        ("codex", "settings = '/no/such'", "can't be read"),
        ("codex", "env = {'A=B' = 'x'}", "A=B"),
    ] {
        let refusal = grant(preset, None, cli).err().unwrap();
        assert!(refusal.contains(words), "{refusal}");
    }
}
