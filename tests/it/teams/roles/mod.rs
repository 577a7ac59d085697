//! Roles, and workers that host several agents.

mod files;
mod hosting;
mod models;
mod prompts;
mod skills;
mod studio;

use crate::support::script::Script;
use crate::support::{Process, World};

/// A command that answers with the name of its agent.
const WHO: &str = r#"echo "$GITCREW_AGENT""#;

/// An empty queue with these roles: each file's stem and text.
fn team(roles: &[(&str, &str)]) -> World {
    let world = World::new();
    push(&world, roles);
    world
}

fn push(world: &World, roles: &[(&str, &str)]) {
    let files: Vec<_> = roles
        .iter()
        .map(|(stem, yaml)| (format!("agents/{stem}.yaml"), yaml.as_bytes()))
        .collect();
    let files = files.iter().map(|(file, yaml)| (&**file, Some(*yaml)));
    world.push(&files.collect::<Vec<_>>());
}

fn work(world: &World, flags: &[&str]) -> Process {
    world.start(&[&["work", "--poll", "100ms"], flags].concat())
}

/// The whole team on the model `own`, with `toml` as its `worker.toml`.
fn on_model(world: &World, script: &Script, toml: &str, flags: &[&str]) -> Process {
    world.write("worker.toml", toml);
    let model = ["--model", "own", "--base-url", &script.url()];
    let team = ["--team", "--config", "worker.toml"];
    work(world, &[&model[..], &team, flags].concat())
}

fn results(world: &World, ids: &[&str]) -> Vec<String> {
    let result = |id: &&str| world.task(id)["result"].as_str().unwrap_or("-").to_owned();
    ids.iter().map(result).collect()
}

#[track_caller]
fn assert_once(log: &str, words: &str) {
    assert_eq!(log.matches(words).count(), 1, "{words:?} in:\n{log}");
}
