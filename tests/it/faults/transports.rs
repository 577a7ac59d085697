//! The same race over each way of reaching a remote.

use serde_json::json;

use super::host::{Host, PASSWORD};
use super::rig::{QUICK, Rig, job, output};
use super::servers::{self, Listener};
use crate::race::{race, web};
use crate::support::World;

fn race_and_audit(world: &World, tasks: usize) {
    race(world, &web(tasks), 4, &["--slots", "2"]);
    world.audit();
}

#[test]
fn the_race_on_a_local_repository_whose_refs_get_packed() {
    let world = World::new();
    // Packing the refs, as `git gc` on the host does, makes the branch's ref file keep vanishing.
    world.install("hub.git/hooks/post-receive", "git pack-refs --all");
    race_and_audit(&world, 30);
}

#[test]
fn the_race_over_git_daemon() {
    race_over_git_daemon(World::new(), 12);
}

#[test]
fn the_race_over_http_with_a_token() {
    race_over_http_with_a_token(World::new(), 12);
}

#[test]
#[ignore = "full size; needs a release build (GITCREW_RELEASE)"]
fn a_longer_race_over_git_daemon_and_over_http() {
    race_over_git_daemon(World::new().on_release_build(), 30);
    race_over_http_with_a_token(World::new().on_release_build(), 30);
}

fn race_over_git_daemon(mut world: World, tasks: usize) {
    let (_server, url) = servers::daemon(&world);
    world.repo = url;
    race_and_audit(&world, tasks);
}

fn race_over_http_with_a_token(mut world: World, tasks: usize) {
    let server = Host::start(&world);
    server.mood().demands_token = true;
    world.repo = server.url_with(PASSWORD);
    race_and_audit(&world, tasks);
}

#[test]
fn the_race_over_http_that_loses_the_reply_to_every_push() {
    let mut world = World::new();
    let server = Host::start(&world);
    server.mood().loses_replies = true;
    world.repo = server.url();
    race_and_audit(&world, 12);
}

#[test]
#[ignore = "needs root and sshd"]
fn the_race_over_ssh_and_a_key_that_the_host_does_not_know() {
    let mut world = World::new();
    for key in ["host", "known", "stranger"] {
        output(
            world
                .program("ssh-keygen")
                .args(["-q", "-t", "ed25519", "-N", "", "-f", key]),
        );
    }
    let at = |name| world.path(name).display().to_string();
    let settings = [
        format!("HostKey {}", at("host")),
        format!("AuthorizedKeysFile {}", at("known.pub")),
        format!(
            "SetEnv \"PATH={}\" GIT_CONFIG_GLOBAL=/dev/null",
            std::env::var("PATH").unwrap()
        ),
        "StrictModes no\nUsePAM no\nAuthenticationMethods publickey".to_owned(),
        "KexAlgorithms curve25519-sha256\n".to_owned(),
    ];
    let config = world.write("sshd_config", settings.join("\n"));
    let mut sshd = world.program("/usr/sbin/sshd");
    sshd.args(["-i", "-e", "-f"]).arg(config);
    let server = Listener::inetd(sshd);

    let host_key = world.lines("host.pub").concat();
    world.write(
        "known_hosts",
        format!("[127.0.0.1]:{} {host_key}\n", server.port),
    );
    let ssh = |key| {
        let options = format!(
            "-o IdentitiesOnly=yes -o UserKnownHostsFile={}",
            at("known_hosts")
        );
        format!("ssh -F /dev/null -i {} {options}", at(key))
    };
    let (known, stranger) = (ssh("known"), ssh("stranger"));
    world.repo = format!("ssh://root@127.0.0.1:{}{}", server.port, at("hub.git"));
    world
        .env
        .push(("GIT_SSH_COMMAND".to_owned(), known.clone()));
    race_and_audit(&world, 30);

    // A new machine logs in once for all its fetches and pushes, unless its ssh is told otherwise.
    let logins = |world: &World, agent: &str| {
        world.add((0..5).map(|n| job(&format!("{agent}{n}"))).collect());
        let before = server.connections();
        world.drain_as(agent, QUICK);
        server.connections() - before
    };
    assert_eq!(logins(&world, "sharer"), 1);
    world.env.push((
        "GIT_SSH_COMMAND".to_owned(),
        format!("{known} -o ControlPath=none"),
    ));
    assert!(logins(&world, "loner") > 6);

    world.add(json!([job("a")]));
    world.env.push(("GIT_SSH_COMMAND".to_owned(), stranger));
    let turned_away = world.worker("sharer", QUICK, &["--drain"]).wait();
    turned_away.fails(1, "was denied");
}
