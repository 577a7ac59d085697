//! Schedules, shifts, events, messages and hiring.

mod events;
mod hiring;
mod messages;
mod office;
mod schedules;
mod simulate;

use jiff::{SignedDuration, Timestamp};

use crate::support::script::{Asked, Script};
use crate::support::{Process, World};

/// The YAML for a role's working hours. `from` and `until` are minutes from now.
pub(crate) fn hours(from: i64, until: i64) -> String {
    let at = |minutes| (Timestamp::now() + SignedDuration::from_mins(minutes)).strftime("%R");
    format!("hours: {}-{}\ntimezone: UTC\n", at(from), at(until))
}

/// A queue with the `company` team, whose shift is under way if `is_open`, and otherwise hours away.
fn company(is_open: bool) -> World {
    let world = World::bare();
    world.out("init --team company");
    set_hours(&world, is_open);
    world
}

fn set_hours(world: &World, is_open: bool) {
    let shift = if is_open {
        hours(-60, 180)
    } else {
        hours(180, 300)
    };
    put(world, "agents/base.yaml", &format!("{shift}without: [ask]"));
}

fn put(world: &World, file: &str, text: &str) {
    world.push(&[(file, Some(text.as_bytes()))]);
}

/// The whole team with the default tools, on a machine of its own.
fn team(world: &World, machine: &str, script: &Script, flags: &[&str]) -> Process {
    let config = world.write(&format!("{machine}.toml"), "[computer]\nkind = 'folder'");
    let mut command = world.gitcrew(&["work", "--team", "--tools", "--poll", "100ms"]);
    command.args(script.flags()).arg("--config");
    command.env("GITCREW_HOME", world.path(&format!("state-{machine}")));
    Process::start(command.arg(config).args(flags))
}

fn drain(world: &World, script: &Script) {
    team(world, "one", script, &["--drain"]).wait().ok();
}

/// The name of the agent that sent the request.
fn who(asked: &Asked) -> String {
    let text = asked.text();
    let rest = text.split_once("You are ").unwrap().1;
    let name = rest.split([' ', ',', '.']).next().unwrap();
    name.trim_matches('"').to_owned()
}
