//! Signed commits: real ssh and gpg keys, and a real forge that requires them.

use serde_json::json;

use super::rig::Rig;
use crate::support::gitea::Gitea;
use crate::support::{Process, World, assert_has, outcomes};

fn sh(world: &World, script: &str) -> String {
    let mut shell = world.program("/bin/sh");
    Process::start(shell.args(["-ec", script]))
        .wait()
        .ok()
        .stdout
}

/// A shell command that makes a gpg key for `name`.
fn gpg_key(name: &str, passphrase: &str) -> String {
    format!(
        "gpg -q --batch --pinentry-mode loopback --passphrase '{passphrase}' --quick-generate-key {name}@example.invalid ed25519\n"
    )
}

/// Ends the gpg agent that a test has started.
struct Agent<'a>(&'a World);

impl Drop for Agent<'_> {
    fn drop(&mut self) {
        sh(self.0, "gpgconf --kill all");
    }
}

#[test]
fn a_hosts_demand_names_the_setting_and_a_missing_signer_fails_with_the_cause() {
    let world = World::new();
    sh(&world, "mkdir -p hub.git/hooks; cd hub.git/hooks
        printf '#!/bin/sh\\necho Commits must have verified signatures. >&2; exit 1' > pre-receive; chmod +x pre-receive");
    // Many people have this on, with a key that prompts, so it alone asks for nothing.
    sh(
        &world,
        "git config --global commit.gpgsign true; git config --global gpg.program /no/such/gpg",
    );
    world
        .cli("add a --type job")
        .fails(1, "git config --global gitcrew.sign true");
    sh(&world, "git config --global gitcrew.sign true");
    world
        .cli("add a --type job")
        .fails(1, "can't sign a commit: can't run /no/such/gpg");
    sh(&world, "git config --global gitcrew.sign ture");
    world
        .cli("add a --type job")
        .fails(1, "must be true or false");
}

#[test]
#[ignore = "needs ssh-keygen"]
fn ssh_signs_and_never_asks_for_a_passphrase() {
    let world = World::new();
    sh(&world, "ssh-keygen -q -t ed25519 -N '' -f ~/open; ssh-keygen -q -t ed25519 -N 'a passphrase' -f ~/locked
        echo tester@example.invalid $(cat ~/open.pub) > ~/signers
        printf '[gitcrew]\\nsign\\n[gpg]\\nformat = ssh\\n[gpg \"ssh\"]\\nallowedSignersFile = ~/signers\\n' >> ~/.gitconfig
        git config --global user.signingkey '~/open'");
    world.out("add a --type job");
    assert_eq!(
        sh(&world, "git -C hub.git log --format=%G? --all"),
        "G\nN\n"
    );
    sh(&world, "git config --global user.signingkey '~/locked'");
    let refused = world
        .cli("add b --type job")
        .fails(1, "can't sign a commit");
    assert_has(refused.stderr, &["incorrect passphrase", "never prompts"]);
}

#[test]
#[ignore = "needs gpg"]
fn gpg_signs_and_never_asks_for_a_passphrase() {
    let world = World::new();
    let _agent = Agent(&world);
    let (open, locked) = (gpg_key("tester", ""), gpg_key("locked", "a passphrase"));
    sh(
        &world,
        &format!("{open}{locked}gpgconf --kill gpg-agent; git config --global gitcrew.sign true"),
    );
    world.out("add a --type job");
    assert_eq!(
        sh(&world, "git -C hub.git log --format=%G? --all"),
        "G\nN\n"
    );
    sh(
        &world,
        "git config --global user.signingkey locked@example.invalid",
    );
    let refused = world
        .cli("add b --type job")
        .fails(1, "can't sign a commit");
    assert_has(refused.stderr, &["No pinentry"]);
}

#[test]
#[ignore = "needs root, curl, gpg and Gitea"]
fn a_gitea_that_requires_signatures_takes_a_whole_queue_and_its_code() {
    let mut world = World::bare();
    let gitea = Gitea::start(&world);
    gitea.api(
        "POST",
        "user/repos",
        json!({"name": "queue", "private": true, "auto_init": true, "default_branch": "main"}),
    );
    let rule = json!({"rule_name": "**", "enable_push": true, "require_signed_commits": true});
    gitea.api("POST", "repos/crew/queue/branch_protections", rule);
    world.repo = gitea.url(&gitea.token);
    world
        .cli("init --branch gitcrew")
        .fails(1, "gitcrew.sign true");

    let _agent = Agent(&world);
    let key = sh(
        &world,
        &format!("{}gpg --armor --export", gpg_key("crew", "")),
    );
    gitea.api("POST", "user/gpg_keys", json!({"armored_public_key": key}));
    sh(
        &world,
        "git config --global user.email crew@example.invalid; git config --global gitcrew.sign true",
    );
    world.out("init --branch gitcrew");
    let on_code = |id: &str| json!({"id": id, "input": format!("echo {id} > {id}.txt"), "code": {"merge": "main"}});
    world.add(json!([on_code("a"), on_code("b"), {"id": "c", "input": "echo done", "depends_on": ["a", "b"]}]));
    world.write(
        "worker.toml",
        "[repos.this]\nmerge = 'main'\n[computer]\nkind = 'folder'",
    );
    world
        .worker(
            "w",
            "sh -e",
            &["--config", "worker.toml", "--slots", "2", "--drain"],
        )
        .wait()
        .ok();
    for id in ["a", "b", "c"] {
        assert_eq!(outcomes(&world.task(id)), ["completed"]);
    }
    world.audit();
    for (branch, least) in [("gitcrew", 5), ("main", 2)] {
        let commits = gitea.api(
            "GET",
            &format!("repos/crew/queue/commits?sha={branch}&limit=50"),
            json!({}),
        );
        let is_verified =
            |commit: &&serde_json::Value| commit["commit"]["verification"]["verified"] == true;
        let commits = commits.as_array().unwrap();
        let verified = commits.iter().filter(is_verified).count();
        // Gitea's own first commit on `main` has no signature.
        assert!(
            verified >= least && verified + usize::from(branch == "main") == commits.len(),
            "{commits:#?}"
        );
    }
}
