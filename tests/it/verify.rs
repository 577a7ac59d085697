//! `verify` passes honest histories, and rejects forged ones at the commit.

use serde_json::{Value, json};

use crate::support::{World, assert_has, column};

/// Commits to the queue with plain git, with or without gitcrew's trailers.
struct Forger(World);

impl Forger {
    /// `a` is pending, and `b` depends on it.
    fn new() -> Self {
        let world = World::with(
            json!([{"id": "a", "input": "x"}, {"id": "b", "input": "y", "depends_on": "a"}]),
        );
        world.git("", &["clone", "--quiet", &world.repo, "forge"]);
        Self(world)
    }

    fn claim(&self, id: &str, agent: &str) -> String {
        let token = self
            .0
            .out(&format!("claim {id} --agent {agent}"))
            .trim()
            .to_owned();
        self.0.git("forge", &["pull", "--quiet"]);
        token
    }

    fn set(&self, id: &str, fields: Value) {
        let file = format!("forge/tasks/{id}.json");
        let mut task: Value =
            serde_json::from_slice(&std::fs::read(self.0.path(&file)).unwrap()).unwrap();
        task.as_object_mut()
            .unwrap()
            .extend(fields.as_object().unwrap().clone());
        self.0.write(&file, task.to_string());
    }

    fn commit(&self, message: &str) -> String {
        self.0.git(
            "forge",
            &["commit", "--quiet", "--all", "--allow-empty", "-m", message],
        );
        self.0
            .git("forge", &["rev-parse", "HEAD"])
            .trim()
            .to_owned()
    }

    fn forge(&self, transition: &str) -> String {
        self.commit(&format!(
            "eve: forged\n\n{transition}\n\n[skip ci]\n\nGitcrew-Id: 1\nGitcrew-Instance: 2"
        ))
    }

    /// Pushes, and returns the violations that `verify` finds on a machine that is new to the queue.
    fn violations(&self) -> Value {
        self.0.git("forge", &["push", "--quiet"]);
        std::fs::remove_dir_all(self.0.path("state")).unwrap();
        let ran = self.0.run(&["verify", "--json"]);
        assert_eq!(
            (ran.code, &ran.json()["ok"]),
            (Some(1), &json!(false)),
            "{ran:#?}"
        );
        ran.json()["violations"].clone()
    }

    #[track_caller]
    fn assert_rejected(&self, commit: &str, kind: &str, task: &str) {
        let found = self.violations();
        assert_eq!(
            [
                column(&found, "commit"),
                column(&found, "kind"),
                column(&found, "task")
            ],
            [[commit], [kind], [task]],
            "{found:#}"
        );
        assert_has(
            self.0.run(&["verify"]).stdout,
            &[&commit[..7], "1 violation"],
        );
    }
}

fn claimed_by(agent: &str) -> Value {
    json!({"state": "assigned", "assigned_to": agent, "claim": {"token": format!("{agent}-token"), "instance": "2"}})
}

fn completed_by(agent: &str, token: &str) -> Value {
    let attempts = json!([{"agent": agent, "outcome": "completed", "token": token}]);
    json!({"state": "completed", "assigned_to": agent, "claim": null, "result": "forged", "attempts": attempts})
}

#[test]
fn a_second_owner_is_rejected() {
    let forger = Forger::new();
    forger.claim("a", "kimi");
    forger.set("a", claimed_by("eve"));
    forger.assert_rejected(&forger.forge("claimed task=a by=eve"), "second_owner", "a");
}

#[test]
fn a_held_item_that_starts_and_a_container_that_runs_or_ends_early_are_rejected() {
    let held = json!({"imported_from": {"backlog": "plan", "hold": "it is deferred"}});
    let container = json!({"type": "gitcrew.container"});
    for (id, before, after, action) in [
        ("a", &held, claimed_by("eve"), "claimed"),
        ("a", &container, claimed_by("eve"), "claimed"),
        ("b", &container, json!({"state": "completed"}), "completed"),
    ] {
        let forger = Forger::new();
        forger.set(id, before.clone());
        forger.commit("by hand");
        forger.set(id, after);
        let commit = forger.forge(&format!("{action} task={id} by=eve"));
        forger.assert_rejected(&commit, "early_start", id);
    }
}

#[test]
fn two_tasks_that_are_redone_for_one_branch_at_once_are_rejected() {
    let forger = Forger::new();
    let attempts = json!([{"outcome": "completed", "unmerged": "it conflicts"}]);
    let sent_back = json!({"code": {"merge": "main"}, "depends_on": [], "attempts": attempts});
    forger.set("a", sent_back.clone());
    forger.set("a", claimed_by("kimi"));
    forger.set("b", sent_back);
    forger.commit("by hand");
    let mut claimed = claimed_by("eve");
    claimed["claim"]["format_version"] = json!(2);
    forger.set("b", claimed);
    forger.assert_rejected(&forger.forge("claimed task=b by=eve"), "early_start", "b");
}

#[test]
fn a_start_while_a_dependency_is_being_merged_is_rejected() {
    let forger = Forger::new();
    let code = json!({"merge": "main"});
    forger.set("a", json!({"code": code, "state": "completed"}));
    forger.set("b", json!({"code": code}));
    let merge =
        json!({"id": "m", "type": "gitcrew.merge", "input": "x", "parent": "a", "code": code});
    forger.0.write("forge/tasks/m.json", merge.to_string());
    forger.set("m", claimed_by("kimi"));
    forger.0.git("forge", &["add", "."]);
    forger.commit("by hand");
    let mut claimed = claimed_by("eve");
    claimed["claim"]["format_version"] = json!(2);
    forger.set("b", claimed);
    forger.assert_rejected(&forger.forge("claimed task=b by=eve"), "early_start", "b");
}

#[test]
fn two_claims_that_were_merged_together_are_rejected() {
    let forger = Forger::new();
    forger.set("a", claimed_by("eve"));
    forger.forge("claimed task=a by=eve");
    forger.0.out("claim a --agent kimi");
    forger.0.git(
        "forge",
        &[
            "pull",
            "--quiet",
            "--no-rebase",
            "--no-edit",
            "--strategy=ours",
        ],
    );
    assert_eq!(column(&forger.violations(), "kind"), ["second_owner"]);
}

#[test]
fn a_result_from_a_non_owner_is_rejected() {
    for (agent, has_token) in [("eve", false), ("kimi", false), ("eve", true)] {
        let forger = Forger::new();
        let token = forger.claim("a", "kimi");
        forger.set(
            "a",
            completed_by(agent, if has_token { &token } else { "guess" }),
        );
        forger.assert_rejected(
            &forger.forge("completed task=a"),
            "result_from_non_owner",
            "a",
        );
    }
}

#[test]
fn a_result_with_no_claim_and_a_second_result_are_rejected() {
    let forger = Forger::new();
    forger.set("a", json!({"state": "completed", "result": "forged"}));
    forger.assert_rejected(
        &forger.forge("completed task=a"),
        "result_from_non_owner",
        "a",
    );

    let forger = Forger::new();
    let token = forger.claim("a", "kimi");
    forger
        .0
        .out(&format!("complete --token {token} --result honest"));
    forger.0.git("forge", &["pull", "--quiet"]);
    forger.set("a", json!({"result": "forged"}));
    forger.assert_rejected(
        &forger.forge("completed task=a"),
        "result_from_non_owner",
        "a",
    );
}

#[test]
fn a_start_before_a_dependency_is_rejected_however_old() {
    let forger = Forger::new();
    forger.set("b", claimed_by("eve"));
    let commit = forger.forge("claimed task=b by=eve");
    forger.set("a", json!({"state": "completed"}));
    forger.commit("finished a by hand, too late");
    forger.assert_rejected(&commit, "early_start", "b");
}

#[test]
fn a_lost_task_is_rejected() {
    let forger = Forger::new();
    forger.0.git("forge", &["rm", "--quiet", "tasks/b.json"]);
    forger.assert_rejected(&forger.forge("renewed by=eve"), "lost_task", "b");

    let forger = Forger::new();
    forger.assert_rejected(
        &forger.forge("added task=c file=tasks/c.json"),
        "lost_task",
        "c",
    );
}

#[test]
fn the_same_changes_by_hand_are_listed_and_are_no_violation() {
    let forger = Forger::new();
    forger.claim("a", "kimi");
    forger.set(
        "a",
        json!({"state": "completed", "assigned_to": "eve", "result": "by hand"}),
    );
    let first = forger.commit("done");
    forger.0.git("forge", &["rm", "--quiet", "tasks/b.json"]);
    let second = forger.commit("not needed");
    forger.0.git("forge", &["push", "--quiet"]);

    let verdict = forger.0.json(&["verify"]);
    assert_eq!(
        (&verdict["ok"], &verdict["violations"]),
        (&json!(true), &json!([]))
    );
    assert_eq!(column(&verdict["by_hand"], "commit"), [first, second]);
    assert_eq!(
        column(&verdict["by_hand"], "action"),
        ["set_completed", "deleted"]
    );
    assert_has(
        forger.0.out("verify"),
        &["deleted by hand", "no violations"],
    );
}

#[test]
fn every_command_leaves_a_clean_history() {
    let world = Forger::new().0;
    world.drain("cat");
    for line in [
        "edit a --input z",
        "retry a",
        "claim a --agent me",
        "release a",
        "cancel a",
        "reset --all",
        "edit a --set state=completed",
        "reset --all",
    ] {
        world.out(line);
    }
    world.drain("cat");
    let verdict = world.json(&["verify"]);
    assert_eq!(
        [
            &verdict["ok"],
            &verdict["claims"],
            &verdict["results"],
            &verdict["by_hand"]
        ],
        [&json!(true), &json!(5), &json!(4), &json!([])]
    );
}

#[test]
fn a_start_before_a_group_or_beyond_a_limit_and_a_raise_under_an_older_worker_are_rejected() {
    let claim = |token| json!({"state": "assigned", "assigned_to": "eve", "claim": {"token": token, "instance": "2"}});
    let forger = Forger::new();
    forger.set("a", json!({"group": "g"}));
    forger.set("b", json!({"depends_on": "g"}));
    forger.commit("by hand");
    forger.set("b", claim("1"));
    let commit = forger.forge("claimed task=b by=eve");
    forger.assert_rejected(&commit, "early_start", "b");

    for (settings, is_raise) in [
        (json!({"limits": {"types": {"job": {"running": 1}}}}), false),
        (json!({"format_version": 2}), true),
    ] {
        let forger = Forger::new();
        forger.set("a", claim("1"));
        forger.set("b", json!({"depends_on": []}));
        forger.commit("by hand");
        forger.0.write("forge/gitcrew.json", settings.to_string());
        if is_raise {
            let commit = forger.forge("upgraded by=eve");
            forger.assert_rejected(&commit, "lost_task", "a");
        } else {
            forger.commit("by hand");
            forger.set("b", claim("2"));
            let commit = forger.forge("claimed task=b by=eve");
            forger.assert_rejected(&commit, "early_start", "b");
        }
    }
}

#[test]
fn a_start_against_a_condition_and_a_skip_with_no_grounds_are_rejected() {
    for (fields, is_start) in [
        (json!({"when": "steps.a.result == 'no'"}), true),
        (json!({"depends_on": [], "after_failure": "a"}), true),
        (json!({"when": "steps.a.result == 'yes'"}), false),
        (json!({}), false),
    ] {
        let forger = Forger::new();
        forger.set("a", json!({"state": "completed", "result": "yes"}));
        forger.set("b", fields);
        forger.commit("by hand");
        let (change, action, kind) = match is_start {
            true => (claimed_by("eve"), "claimed", "early_start"),
            false => (json!({"state": "skipped"}), "skipped", "lost_task"),
        };
        forger.set("b", change);
        forger.assert_rejected(&forger.forge(&format!("{action} task=b by=eve")), kind, "b");
    }
}

#[test]
fn a_task_that_changed_nothing_and_completed_with_no_verdict_is_rejected() {
    let forger = Forger::new();
    let token = forger.claim("a", "kimi");
    let work = json!({"repo": "this", "branch": "b", "commit": "c", "base": "c", "spec": "s", "unchanged": true});
    let attempt = json!({"agent": "kimi", "outcome": "completed", "token": token, "code": work});
    forger.set(
        "a",
        json!({"state": "completed", "result": "x", "claim": null, "attempts": [attempt]}),
    );
    forger.assert_rejected(
        &forger.forge("completed task=a by=kimi"),
        "early_start",
        "a",
    );
}

#[test]
fn a_verdict_that_no_reviewer_gave_and_a_round_counted_twice_are_rejected() {
    type Forgery = fn(Value) -> Value;
    let forgeries: [(Forgery, &str); 3] = [
        (|_| json!({"state": "completed"}), "early_start"),
        (
            |mut round| {
                round["approve"] = true.into();
                json!({"state": "completed", "review_rounds": [round]})
            },
            "result_from_non_owner",
        ),
        (
            |round| {
                let mut second = round.clone();
                second["round"] = 2.into();
                json!({"review_rounds": [round, second]})
            },
            "result_from_non_owner",
        ),
    ];
    for (forgery, kind) in forgeries {
        let forger = Forger::new();
        forger.0.out("edit a --review review");
        let token = forger.claim("a", "kimi");
        forger
            .0
            .out(&format!("complete --token {token} --result draft"));
        forger.0.git("forge", &["pull", "--quiet"]);
        forger.set("a", forgery(forger.0.task("a")["review_rounds"][0].clone()));
        forger.assert_rejected(&forger.forge("reviewed task=a by=eve"), kind, "a");
    }
}
