//! An agent on each kind of computer, through the binary.

#[path = "../../../src/computer/tests/lab.rs"]
mod lab;

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::support::script::{Script, run, say, write};
use crate::support::{Process, World, assert_has, until};
use lab::{Podman, Sshd};

const KEY: &str = "sk-for-the-worker-alone";

#[test]
#[ignore = "needs bubblewrap"]
fn an_agent_works_in_bubblewrap() {
    let world = world();
    writes_and_runs_a_script_and_finds_its_home_again(&world, "");
    cannot_read_what_is_the_workers(&world, "");
    let desk = a_killed_worker_leaves_no_program(&world, "");
    assert!(desk.exists());
    let later = Script::of([say("done")]);
    world
        .agent("w", &later, "[computer]", &["--drain"])
        .wait()
        .ok();
    assert!(!desk.exists());
}

#[test]
#[ignore = "needs root, podman and busybox-static"]
fn an_agent_works_in_a_podman_container() {
    let (podman, mut world) = (Podman::start(), world());
    world.env.push(("PATH".to_owned(), podman.path.clone()));
    writes_and_runs_a_script_and_finds_its_home_again(&world, &podman.settings);
    assert_eq!(podman.running(), [""; 0]);
    cannot_read_what_is_the_workers(&world, &podman.settings);
    a_killed_worker_leaves_no_program(&world, &format!("{}idle = '1s'", podman.settings));
    until("the container stops", || {
        podman.running().is_empty().then_some(())
    });
}

#[test]
#[ignore = "needs root, podman and busybox-static"]
fn a_container_starts_with_the_shift_and_stops_after_it_or_on_dismissal() {
    let (podman, mut world) = (Podman::start(), World::new());
    world.env.push(("PATH".to_owned(), podman.path.clone()));
    let shift = |from, until| {
        let role = crate::company::hours(from, until);
        world.push(&[("agents/w.yaml", Some(role.as_bytes()))]);
    };
    let until_running = |count| {
        until(&format!("{count} containers run"), || {
            (podman.running().len() == count).then_some(())
        });
    };
    let script = Script::of([say("never asked")]);
    shift(-60, 60);
    let _worker = world.agent(
        "w",
        &script,
        &format!("[computer]\n{}", podman.settings),
        &[],
    );
    until_running(1);
    let mut list = world.gitcrew(&["computers", "--config=w.toml", "--json"]);
    list.env("GITCREW_HOME", world.path("state-w"));
    let listed = until("the container has an address", || {
        let listed = Process::start(&mut list).wait().ok().json()[0].clone();
        listed["address"].is_string().then_some(listed)
    });
    assert_eq!(
        [&listed["agent"], &listed["container"]],
        ["w", podman.running()[0].split_once(' ').unwrap().1]
    );
    listed["address"]
        .as_str()
        .unwrap()
        .parse::<std::net::IpAddr>()
        .unwrap();
    shift(120, 180);
    until_running(0);
    shift(-60, 60);
    until_running(1);
    world.out("dismiss w");
    until_running(0);
    assert!(script.asked().is_empty());
}

#[test]
#[ignore = "needs root and sshd"]
fn an_agent_works_over_ssh() {
    let (sshd, world) = (Sshd::start(), world());
    writes_and_runs_a_script_and_finds_its_home_again(&world, &sshd.settings);
    assert!(sshd.logins() > 0 && sshd.folder_of("w").join("home/diary").exists());
    a_killed_worker_leaves_no_program(&world, &sshd.settings);
    let desks = sshd.folder_of("w").join("desks");
    until("the copy is removed", || {
        desks.read_dir().unwrap().next().is_none().then_some(())
    });
}

#[test]
#[ignore = "needs root and sshd"]
fn a_desk_too_large_to_copy_is_the_tasks_trouble_and_pauses_no_worker() {
    let (sshd, world) = (Sshd::start(), world());
    let task = |id| json!({"id": id, "input": id, "max_retries": 0});
    world.add(json!([task("tidies"), task("hoards")]));
    let script = Script::new(|asked| match asked.turn() {
        1 => run("truncate -s 600M big"),
        2 if asked.told()[0].contains("tidies") => run("rm big"),
        _ => say("done"),
    });
    drain(&world, &script, &sshd.settings);
    assert_eq!(world.states(), ["hoards failed", "tidies completed"]);
    assert_has(&world.task("hoards")["why"], &["can't be copied over ssh"]);
}

#[test]
fn a_setting_that_cannot_hold_stops_the_worker_at_the_start() {
    let (world, script) = (world(), Script::of([say("done")]));
    let toml = "[computer]\nkind = 'folder'\nmemory = '1G'";
    let ran = world.agent("w", &script, toml, &["--drain"]).wait();
    ran.fails(1, "can't enforce `memory`");
}

#[test]
fn computers_lists_each_agent_that_has_one_here_with_its_home() {
    let world = World::with(json!([{"id": "a", "input": "Keep a diary."}]));
    world.push(&[("agents/w.yaml", Some("alias: 小文".as_bytes()))]);
    assert_eq!(world.json(&["computers"]), json!([]));
    let script = Script::of([write("~/diary", "Dear diary"), say("done")]);
    drain(&world, &script, "kind = 'folder'");

    let mut list = world.gitcrew(&["computers", "--json"]);
    let listed = Process::start(list.env("GITCREW_HOME", world.path("state-w")))
        .wait()
        .ok()
        .json();
    let home = listed[0]["home"].as_str().unwrap();
    assert_eq!(
        listed,
        json!([{"agent": "w", "home": home, "container": null, "address": null, "alias": "小文"}])
    );
    assert_eq!(world.lines(&format!("{home}/diary")), ["Dear diary"]);
}

fn world() -> World {
    let mut world = World::new();
    world.env.push(("SOME_API_KEY".to_owned(), KEY.to_owned()));
    world
}

fn drain(world: &World, script: &Script, settings: &str) {
    let toml = format!("[computer]\n{settings}");
    world.agent("w", script, &toml, &["--drain"]).wait().ok();
}

fn writes_and_runs_a_script_and_finds_its_home_again(world: &World, settings: &str) {
    world.add(json!([{"id": "first", "input": "Add up.", "outputs": ["results/sum.txt"]}]));
    let program = "mkdir -p results\necho $(($1 + $2)) | tee results/sum.txt ~/diary\n";
    let first = Script::of([
        write("add.sh", program),
        run("sh add.sh 19 23"),
        say("done"),
    ]);
    drain(world, &first, settings);
    assert_eq!(first.last().result(), "exit code 0\nstdout:\n42");
    assert_eq!(world.file("results/sum.txt").trim(), "42");

    world.add(json!([{"id": "second", "input": "Look back."}]));
    let second = Script::of([run("test ! -e add.sh && cat ~/diary"), say("done")]);
    drain(world, &second, settings);
    assert_eq!(second.last().result(), "exit code 0\nstdout:\n42");
}

fn cannot_read_what_is_the_workers(world: &World, settings: &str) {
    world.add(json!([{"id": "look", "input": "Look around."}]));
    let private = ["home/.gitconfig", "w.toml", "state-w", "hub.git"].map(|name| world.path(name));
    let paths = private
        .each_ref()
        .map(|path| path.to_str().unwrap())
        .join(" ");
    let look = format!("ls -d {paths} 2>/dev/null; cat /proc/*/environ | grep -c SOME_API_KEY");
    let script = Script::of([run(&look), say("done")]);
    drain(world, &script, settings);
    assert!(private.iter().all(|path| path.exists()));
    assert_eq!(script.last().result(), "exit code 1\nstdout:\n0");
}

/// Returns the path of a file that the killed worker left in its local working directory.
fn a_killed_worker_leaves_no_program(world: &World, settings: &str) -> PathBuf {
    world.add(json!([{"id": "nap", "input": "Rest.", "max_retries": 0}]));
    let nap = format!("600.{}", fastrand::u64(1 << 40..1 << 41));
    let brood =
        format!("trap '' TERM HUP; (setsid sleep {nap} &); env -i sleep {nap} & sleep {nap}");
    let script = Script::of([write("left.txt", ""), run(&brood)]);
    let worker = world.agent("w", &script, &format!("[computer]\n{settings}"), &[]);
    until("three sleep", || (sleepers(&nap) == 3).then_some(()));
    worker.signal(libc::SIGKILL);
    until("none sleeps", || (sleepers(&nap) == 0).then_some(()));
    world.add(json!([{"id": "after", "input": "Go on."}]));
    find(&world.path("state-w"), "left.txt").unwrap()
}

fn sleepers(nap: &str) -> usize {
    let wanted = format!("sleep\0{nap}\0");
    let processes = std::fs::read_dir("/proc").unwrap().flatten();
    let lines = processes.filter_map(|process| std::fs::read(process.path().join("cmdline")).ok());
    lines.filter(|line| line == wanted.as_bytes()).count()
}

fn find(folder: &Path, name: &str) -> Option<PathBuf> {
    let mut paths = folder.read_dir().ok()?.flatten().map(|entry| entry.path());
    paths.find_map(|path| {
        if path.ends_with(name) {
            Some(path)
        } else {
            find(&path, name)
        }
    })
}
