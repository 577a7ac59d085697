//! A real forge: the race, a protected branch, and a bad token.

use serde_json::json;

use super::rig::{GATED, QUICK, Rig, job};
use crate::race::{race, web};
use crate::support::gitea::Gitea;
use crate::support::{World, outcomes};

#[test]
#[ignore = "needs root, curl and Gitea"]
fn the_race_a_protected_branch_and_a_bad_token_on_gitea() {
    let mut world = World::bare();
    let gitea = Gitea::hosting(&mut world);
    race(&world, &web(16), 4, &["--slots", "4"]);

    let wrong = gitea.url(&"0".repeat(40));
    world
        .run(&["list", "--repo", &wrong])
        .fails(1, "was denied");

    world.add(json!([job("a")]));
    let worker = world.worker("w", GATED, &["--drain"]);
    world.until_runs(1);
    let rules = "repos/crew/queue/branch_protections";
    gitea.api(
        "POST",
        rules,
        json!({"rule_name": "main", "enable_push": false}),
    );
    world.raise("go");
    world
        .run(&["add", "b", "--type", "job"])
        .fails(1, "protected branch");
    let newcomer = world.worker("newcomer", QUICK, &["--drain"]);
    newcomer.wait().fails(1, "protected branch");
    worker.until_logged("protected branch");

    // Protection that only forbids force pushes is no obstacle.
    gitea.api(
        "PATCH",
        &format!("{rules}/main"),
        json!({"enable_push": true}),
    );
    let log = worker.wait().ok().stderr;
    assert!(!log.contains(&gitea.token));
    assert_eq!(outcomes(&world.task("a")), ["completed"]);
    world.audit();
}
