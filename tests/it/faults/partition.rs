//! Machines in network namespaces of their own, one of which is cut off for a while.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::json;

use super::rig::{GATED, Rig, job_with, output};
use super::servers;
use crate::race::web;
use crate::support::{Process, World, assert_has, outcomes, until};

/// A network namespace. It has no route to anything but the others.
struct Machine(String);

impl Machine {
    fn new(world: &World, role: &str) -> Self {
        let name = format!("gitcrew-{}-{role}", std::process::id());
        output(world.program("ip").args(["netns", "add", &name]));
        Self(name)
    }

    fn ip(&self, args: &str) {
        output(
            Command::new("ip")
                .args(["-n", &self.0])
                .args(args.split(' ')),
        );
    }

    /// Links this machine to `other` with a veth pair, whose local end is the bridge port `name`.
    fn connect(&self, name: &str, other: &Self, address: &str) {
        self.ip(&format!(
            "link add {name} type veth peer name wire netns {}",
            other.0
        ));
        self.ip(&format!("link set {name} master switch up"));
        other.ip(&format!("address add {address}/24 dev wire"));
        other.ip("link set wire up");
    }

    fn start(&self, world: &World, command: &Command) -> Process {
        let mut inside = world.program("ip");
        inside.args(["netns", "exec", &self.0]);
        inside.arg(command.get_program()).args(command.get_args());
        let variables = command
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?)));
        Process::start(inside.envs(variables))
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        let _ = Command::new("ip")
            .args(["netns", "delete", &self.0])
            .status();
    }
}

#[test]
#[ignore = "needs root, Linux and iproute2"]
fn the_race_across_a_partition_that_heals() {
    let world = World::with(json!([job_with("held", json!({"priority": 10}))]));
    let [hub, near, far] = ["hub", "near", "far"].map(|role| Machine::new(&world, role));
    hub.ip("link add switch up type bridge");
    hub.ip("address add 192.0.2.1/24 dev switch");
    hub.connect("to-near", &near, "192.0.2.2");
    hub.connect("to-far", &far, "192.0.2.3");
    let mut daemon = world.program("git");
    daemon.args(servers::daemon_args(&world));
    let daemon = hub.start(&world, daemon.args(["--listen=192.0.2.1", "--verbose"]));
    daemon.until_logged("Ready to rumble");
    let start = |machine: &Machine, agent: &str, lease: &str| {
        let mut command = world.work_command(agent, GATED, &["--slots", "2", "--lease", lease]);
        machine.start(
            &world,
            command.env("GITCREW_REPO", "git://192.0.2.1/hub.git"),
        )
    };

    let cut_off = start(&far, "far", "2s");
    world.until_runs(1);
    // Packets vanish, so a connection that is open hangs rather than fails.
    hub.ip("link set to-far nomaster");
    world.raise("go");
    cut_off.until_logged("finished held");
    world.add(json!(web(40)));
    let _others = ["near-1", "near-2"].map(|agent| start(&near, agent, "5m"));
    let completed = |count: usize| {
        until("the tasks are completed", || {
            (world.json(&["status"])["counts"]["completed"] == count).then_some(())
        })
    };
    completed(41);
    assert_eq!(cut_off.stderr().matches("started").count(), 1);

    hub.ip("link set to-far master switch");
    cut_off.until_logged("it is kept in");
    assert_has(world.stored("far", "kept"), &["far: held"]);
    assert_eq!(outcomes(&world.task("held")), ["expired", "completed"]);
    world.add(json!([job_with("after", json!({"agent": "far"}))]));
    completed(42);

    let mut runs = world.lines("runs");
    runs.retain(|id| id.starts_with('t'));
    assert_eq!(
        (runs.len(), runs.iter().collect::<BTreeSet<_>>().len()),
        (40, 40)
    );
    world.audit();
}
