//! Real programs on each kind of computer. `contract` holds what every kind must do.

mod bubblewrap;
mod contract;
mod folder;
mod lab;
mod podman;
mod ssh;

use std::collections::BTreeMap;
use std::future::pending;
use std::path::PathBuf;
use std::time::Duration;

use super::host::SYSTEM_PATH;
use super::{Computers, Run, WorkDir};
use crate::process::{End, Output};

const LONG: Duration = Duration::from_secs(120);

/// A state folder and a worker's home, and the computers of one worker.
struct Rig {
    scratch: tempfile::TempDir,
    computers: Computers,
}

impl Rig {
    /// `SCRATCH` in `settings` stands for the rig's own folder.
    fn new(settings: &str) -> Self {
        Self::on(SYSTEM_PATH, settings)
    }

    fn on(path: &str, settings: &str) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        std::fs::create_dir(scratch.path().join("user")).unwrap();
        let computers = worker(scratch.path(), path, settings);
        Self { scratch, computers }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    async fn work_dir(&self, agent: &str) -> WorkDir {
        self.computers.work_dir(agent).await.unwrap()
    }
}

fn worker(scratch: &std::path::Path, path: &str, settings: &str) -> Computers {
    let settings = settings.replace("SCRATCH", scratch.to_str().unwrap());
    let env = BTreeMap::from([
        ("PATH".to_owned(), path.to_owned()),
        (
            "HOME".to_owned(),
            scratch.join("user").display().to_string(),
        ),
    ]);
    Computers::new(
        &toml::from_str(&settings).unwrap(),
        &scratch.join("state"),
        &env,
    )
}

fn script(text: &str) -> Run {
    Run {
        argv: ["sh", "-c", text].map(String::from).into(),
        deadline: LONG,
        max_stdout_bytes: 4 << 20,
        ..Run::default()
    }
}

async fn sh(work_dir: &WorkDir, text: &str) -> Output {
    work_dir.run(script(text), pending()).await.unwrap()
}

/// Runs a script that must succeed, and returns its stdout.
async fn out(work_dir: &WorkDir, text: &str) -> String {
    let output = sh(work_dir, text).await;
    assert_eq!(output.end, End::Exited(0), "{text}: {}", output.stderr);
    String::from_utf8(output.stdout).unwrap()
}

async fn until(what: &str, holds: impl Fn() -> bool) {
    let wait = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    assert!(
        tokio::time::timeout(LONG, wait).await.is_ok(),
        "never: {what}"
    );
}

/// A random argument for `sleep`, by which a test recognises its own processes.
fn nap() -> String {
    format!("600.{}", fastrand::u64(1 << 40..1 << 41))
}

/// The command lines on this machine that hold `text`, with spaces between their words.
fn commands_with(text: &str) -> Vec<String> {
    let mut ps = std::process::Command::new("ps");
    let listed: Vec<String> = match std::fs::read_dir("/proc") {
        Ok(all) => all
            .filter_map(|entry| std::fs::read(entry.ok()?.path().join("cmdline")).ok())
            .map(|line| String::from_utf8_lossy(&line).replace('\0', " "))
            .collect(),
        Err(_) => {
            String::from_utf8_lossy(&ps.args(["-axww", "-o", "args="]).output().unwrap().stdout)
                .lines()
                .map(String::from)
                .collect()
        }
    };
    listed
        .into_iter()
        .filter(|line| line.contains(text))
        .collect()
}

fn sleepers(nap: &str) -> usize {
    let all = commands_with(nap);
    all.iter().filter(|line| line.starts_with("sleep ")).count()
}
