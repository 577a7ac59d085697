//! `gitcrew init`

use serde_json::json;

use crate::support::{World, assert_has};

#[test]
fn a_new_folder_becomes_a_checkout_that_works_at_once() {
    let world = World::bare();
    let ran = world.run_in("", &["init", "crew"]).ok();
    assert_has(ran.stderr, &["cd crew", "gitcrew add"]);
    for file in ["agents.json", "gitcrew.json", "tasks"] {
        assert!(world.path("crew").join(file).exists(), "{file}");
    }
    assert_eq!(world.git("crew", &["status", "--porcelain"]), "");
    world
        .run_in("crew", &["add", "Hello", "--type=chat", "--id=a"])
        .ok();
    world.git("crew", &["pull", "--quiet", "--ff-only"]);
    assert!(world.path("crew/tasks/a.json").exists());
}

#[test]
fn a_path_given_as_the_repo_becomes_a_bare_remote() {
    let world = World::bare();
    let made = world
        .run_in("", &["init", "--repo=hub.git", "--json"])
        .ok()
        .json();
    assert_eq!(
        made,
        json!({"remote": world.repo, "branch": "main", "checkout": null, "added": []})
    );
    assert_eq!(world.git("hub.git", &["config", "core.bare"]), "true\n");
    assert_has(world.file("gitcrew.json"), &["\"format_version\": 1"]);
}

#[test]
fn the_branch_can_be_chosen() {
    let world = World::with(json!([{"id": "a", "input": "x"}]));
    assert_has(world.out("init --branch night"), &["branch night"]);
    world.out("add Hello --type chat --id b --branch night");
    assert_eq!(world.json(&["list", "--branch=night"])[0]["id"], "b");
    assert_eq!(world.states(), ["a pending"]);
}

#[test]
fn a_code_repository_gets_an_orphan_branch_and_keeps_its_checkout() {
    let world = code_repository();
    world.git(
        "",
        &[
            "init",
            "--quiet",
            "--bare",
            "--initial-branch=main",
            "hub.git",
        ],
    );
    world.git("app", &["remote", "add", "origin", &world.repo]);
    world.git("app", &["push", "--quiet", "-u", "origin", "main"]);
    let before = checkout_state(&world);

    assert_eq!(
        world.run_in("app", &["init", "--json"]).ok().json()["branch"],
        "gitcrew"
    );
    world
        .run_in("app", &["add", "Hello", "--type=chat", "--id=a"])
        .ok();

    assert_eq!(checkout_state(&world), before);
    assert_eq!(world.files(), ["main.c", "tasks/build.rake"]);
    let roots = world.git(
        "hub.git",
        &["rev-list", "--max-parents=0", "main", "gitcrew"],
    );
    assert_eq!(roots.lines().count(), 2, "the branches share no history");
    assert_eq!(world.states(), ["a pending"]);
}

#[test]
fn a_code_repository_with_no_remote_gets_one_and_keeps_its_checkout() {
    let world = code_repository();
    let before = checkout_state(&world);
    world.run_in("app", &["init"]).ok();
    world
        .run_in("app", &["add", "Hello", "--type=chat", "--id=a"])
        .ok();
    assert_eq!(
        world.run_in("app", &["status", "--json"]).ok().json()["branch"],
        "gitcrew"
    );
    assert_eq!(checkout_state(&world), before);
}

#[test]
fn a_second_init_changes_nothing() {
    let world = World::bare();
    let added = &world.json(&["init", "--game=trade"])["added"];
    assert_eq!(
        *added,
        json!(["trade_phase1", "trade_phase2", "trade_phase3"])
    );
    world.out("cancel trade_phase3");
    let before = world.commits();
    world.out("init");
    assert_has(
        world.out("init --game trade"),
        &["Added 0 tasks", "gitcrew reset"],
    );
    assert_eq!(world.commits(), before);

    let checkout = || world.run_in("", &["init", "crew"]).ok().stdout;
    assert_eq!(checkout(), checkout());
    assert_eq!(
        world.git("crew/.git/hub.git", &["rev-list", "--count", "HEAD"]),
        "1\n"
    );
}

#[test]
fn a_bad_game_creates_nothing() {
    let world = World::bare();
    world.cli("init --game chess").fails(1, "trade, city");
    world.write(
        "loop.json",
        r#"[{"id": "a", "input": "x", "type": "t", "depends_on": "a"}]"#,
    );
    world.cli("init --game loop.json").fails(1, "cycle");
    assert!(!world.path("hub.git").exists());
}

/// The checkout `app`, with a `tasks/` folder of its own and work in progress.
fn code_repository() -> World {
    let world = World::bare();
    world.git("", &["init", "--quiet", "--initial-branch=main", "app"]);
    world.write("app/main.c", "int main;\n");
    world.write("app/tasks/build.rake", "task :build\n");
    world.git("app", &["add", "."]);
    world.git("app", &["commit", "--quiet", "-m", "code"]);
    world.write("app/staged.c", "");
    world.git("app", &["add", "staged.c"]);
    world.write("app/main.c", "int main();\n");
    world
}

fn checkout_state(world: &World) -> [String; 3] {
    [
        &["status", "--porcelain=v2", "--branch"][..],
        &["diff", "HEAD"],
        &["branch", "--verbose"],
    ]
    .map(|args| world.git("app", args))
}

#[test]
fn a_second_queue_is_named_in_every_hint_and_by_the_environment() {
    let mut world = World::with(json!([{"id": "day"}]));
    world
        .cli("list --branch night")
        .fails(1, "`gitcrew init --branch night` starts one");
    assert_has(
        world.cli("init --branch night").ok().stderr,
        &["export GITCREW_BRANCH=night"],
    );
    world
        .cli("list --branch nigth")
        .fails(1, "did you mean night?");

    world.env.push(("GITCREW_BRANCH".into(), "night".into()));
    world.out("add x --id late --type job");
    assert_eq!(world.states(), ["late pending"]);
    world.env.push(("GITCREW_BRANCH".into(), String::new()));
    assert_eq!(world.states(), ["day pending"]);
    assert_has(
        world.cli("init --branch gitcrew").ok().stderr,
        &["needs `--branch main`"],
    );
}

#[test]
fn a_plain_clone_of_a_new_game_holds_its_tasks() {
    // Over ssh, only a server that is passed `GIT_PROTOCOL` says which branch an empty repository has.
    for (branch, is_told) in [("trunk", true), ("master", false)] {
        let mut world = World::bare();
        world.git("", &["init", "--quiet", "--bare", "-b", branch, "hub.git"]);
        world.reach_over_ssh(is_told);
        let printed = world.out("init --game trade");
        assert_has(printed, &[&format!("git clone --branch {branch} ")]);
        world.git("", &["clone", "--quiet", &world.repo, "friend"]);
        assert!(world.path("friend/tasks/trade_phase1.json").exists());
        assert_eq!(world.states().len(), 3);
    }
}

#[test]
fn an_empty_hosted_repository_keeps_its_default_branch_free_for_code() {
    let mut world = World::bare();
    world.git("", &["init", "--quiet", "--bare", "hub.git"]);
    world.reach_over_ssh(true);
    assert_eq!(world.json(&["init"])["branch"], "gitcrew");
}
