//! `init --team studio`

use serde_json::json;

use super::{on_model, team};
use crate::support::script::{Script, say};
use crate::support::{World, assert_has, column};

const NAMES: [&str; 7] = [
    "assistant",
    "copy",
    "editing",
    "ideas",
    "marketing",
    "material",
    "publishing",
];

#[test]
fn a_new_studio_is_checked_out_clean_and_ready_to_work() {
    let world = World::bare();
    let init = world.cli("init crew --team studio").ok();
    assert_has(init.stderr, &["gitcrew work --team --model", "gitcrew ask"]);
    assert!(world.path("crew/agents/base.yaml").exists());
    assert_eq!(world.out("check"), "7 roles read: 0 errors, 0 warnings\n");
    let agents = world.json(&["agents"]);
    assert_eq!(column(&agents, "id"), NAMES);
    let aliases = column(&agents, "alias");
    assert_eq!(aliases.join(" "), "小助 小文 小剪 小点 小营 小材 小发");
    for agent in agents.as_array().unwrap() {
        assert_eq!(agent["can_delegate"], agent["id"] == "assistant");
        assert!(agent["model"].is_null());
        assert_has(&agent["system_prompt"], &["in the language of"]);
    }

    world.add(
        aliases
            .iter()
            .map(|it| json!({"id": it, "agent": it}))
            .collect(),
    );
    // The model obeys its prompt, so only a role that is told to ask for a person stops.
    let script = Script::new(|asked| match asked.text().contains("[WAIT_HUMAN]") {
        true => say("Ready.\n[WAIT_HUMAN]"),
        false => say("Done."),
    });
    on_model(&world, &script, "", &["--drain"]).wait().ok();
    let mut states = world.states();
    states.retain(|state| !state.ends_with("completed"));
    assert_eq!(states, ["小发 waiting"]);
    world.cli("verify").ok();
}

#[test]
fn an_existing_queue_keeps_its_own_roles() {
    let world = team(&[("mine", "role: my own")]);
    world.push(&[("agents/Copy.yml", Some(b"role: my writer"))]);
    let added = world.json(&["init", "--team", "Studio"]);
    assert_eq!(added["roles"].as_array().unwrap().len(), 6);
    assert_eq!(world.file("agents/Copy.yml"), "role: my writer");
    // `base.yaml` must not be added, since it would change the existing role `mine`.
    for file in ["agents/copy.yaml", "agents/base.yaml"] {
        assert!(!world.files().contains(&file.to_owned()), "{file}");
    }
    let commits = world.commits();
    assert_has(world.out("init --team studio"), &["there already"]);
    assert_eq!(world.commits(), commits);
}

#[test]
fn an_unknown_team_creates_nothing() {
    let world = World::bare();
    world.cli("init crew --team stdio").fails(2, "give studio");
    assert!(!world.path("crew").exists());
}
