//! Claims, dependencies, retries, edits and leases.

use super::*;
use crate::format::tests::{json_text, seeded};
use crate::rules::report::drain::{DrainStatus, outlook};

#[test]
fn tasks_are_taken_by_priority_then_age_then_path() {
    let mut table = Table::new(json!({
        "a": {"created_at": "2026-01-02T00:00:00Z"},
        "b": {"created_at": "2026-01-02T00:00:00+08:00", "agent": "ME"},
        "c": {"priority": "low"},
        "d": {"priority": 3.5, "group": "g"},
        "e": {"priority": "low"},
        "theirs": {"agent": "other"},
        "unable": {"type": "other"},
        "later": {"not_before": "2030-01-01T00:00:00Z"},
        "unattached": {"inputs": "missing.txt"},
    }));
    assert_eq!(table.claimed_ids(), ["d", "b", "a", "c", "e"]);
}

#[test]
fn a_dependency_must_be_one_completed_and_current_task() {
    let mut table = Table::new(json!({"up": {"input": "q"}, "down": {"depends_on": "up"}}));
    let up = table.claim(9).remove(0);
    assert!(table.claim(9).is_empty());
    table.complete(&up).unwrap();
    let completed = table.snapshot.clone();
    assert_eq!(table.claimed_ids(), ["down"]);

    table.snapshot = completed.clone();
    table.edit_by_hand("up", "input", json!("another question"));
    assert!(table.task("up").is_stale() && table.claim(9).is_empty());

    table.snapshot = completed.clone();
    table.push(
        "tasks/twin.json",
        r#"{"id": "up", "type": "job", "state": "completed"}"#,
    );
    assert!(table.claim(9).is_empty());

    table.snapshot = completed;
    table.push("done/00/up.json", r#"{"type": "job", "state": "failed"}"#);
    assert_eq!(
        table.claimed_ids(),
        ["down"],
        "a live id shadows an archived one"
    );
}

#[test]
fn back_off_doubles_until_the_attempts_run_out_and_pending_buys_one_more() {
    let mut table = Table::new(json!({"a": {}}));
    for wait in [2, 4, 8] {
        let claimed = table.claim(1).remove(0);
        table.fail(&claimed);
        table.now += Duration::from_millis(wait * 1000 - 1);
        assert!(table.claim(1).is_empty());
        table.now += Duration::from_millis(1);
    }
    for attempts in [4, 5] {
        let claimed = table.claim(1).remove(0);
        table.fail(&claimed);
        assert_eq!(
            (table.task("a").state, table.task("a").attempts.len()),
            (State::Failed, attempts)
        );
        table.edit_by_hand("a", "state", json!("pending"));
    }
}

#[test]
fn a_late_result_is_accepted_until_the_task_is_claimed_again_or_edited() {
    let taken_over = |max_retries| {
        let mut table = Table::new(json!({"a": {"max_retries": max_retries}}));
        let claimed = table.claim(1).remove(0);
        table.expire(&claimed);
        table.now += LEASE;
        (table, claimed)
    };
    for (max_retries, state) in [(3, State::Pending), (0, State::Failed)] {
        let (mut table, claimed) = taken_over(max_retries);
        assert_eq!(table.task("a").state, state);
        table.complete(&claimed).unwrap();
        assert_eq!(
            (table.task("a").state, table.task("a").attempts.len()),
            (State::Completed, 1)
        );
        assert!(
            table.complete(&claimed).unwrap().tasks.is_empty(),
            "a replay changes nothing"
        );
    }
    let meanwhile: [fn(&mut Table); 4] = [
        |table| drop(table.claim(1)),
        |table| table.edit_by_hand("a", "input", json!("new")),
        |table| table.steer(Action::Cancel),
        |table| {
            table.claim(1);
            table.steer(Action::Release);
        },
    ];
    for happen in meanwhile {
        let (mut table, claimed) = taken_over(3);
        happen(&mut table);
        assert!(table.complete(&claimed).is_err());
    }
}

#[test]
fn only_an_edit_of_what_is_asked_voids_a_claim() {
    for (key, value, stands) in [
        ("priority", json!(9), true),
        ("title", json!("t"), true),
        ("mine", json!(1), true),
        ("input", json!("new"), false),
        ("approval", json!("before"), false),
        ("approval", json!(true), true),
        ("state", json!("pending"), false),
        ("assigned_to", json!("other"), false),
    ] {
        let mut table = Table::new(json!({"a": {"input": "q"}}));
        let claimed = table.claim(1).remove(0);
        table.edit_by_hand("a", key, value);
        assert_eq!(table.complete(&claimed).is_ok(), stands, "{key}");
    }
}

#[test]
fn a_refused_follow_up_lands_nothing_of_the_result() {
    let mut table = Table::new(json!({"a": {}}));
    let claimed = table.claim(1).remove(0);
    let follow_ups = [
        r#"{"id": "fine", "type": "job"}"#,
        r#"{"id": "a", "type": "job"}"#,
    ]
    .map(str::to_owned)
    .into();
    let outcome = table
        .end(
            &claimed,
            Verdict::Completed(Product {
                follow_ups,
                ..Product::default()
            }),
        )
        .unwrap();
    assert!(outcome.rejected.unwrap().contains("already has that id"));
    assert_eq!(
        (
            table.task("a").state,
            table.task("a").result(),
            table.snapshot.tasks().count()
        ),
        (State::Failed, None, 1)
    );
}

#[test]
fn new_files_are_unique_ignoring_case_and_spread_out_past_1000() {
    let mut table = Table::new(json!({}));
    let ids = ["Same", "same"]
        .map(str::to_owned)
        .into_iter()
        .chain((0..1_100).map(|n| format!("t{n}")));
    let tasks = ids
        .map(|id| serde_json::from_str(&json!({"id": id, "type": "job"}).to_string()).unwrap())
        .collect();
    let added = table
        .apply(Operation::Add {
            tasks,
            by: "me".to_owned(),
        })
        .unwrap()
        .tasks;
    assert_ne!(added[0].file.to_lowercase(), added[1].file.to_lowercase());
    assert_eq!(
        added
            .iter()
            .filter(|task| task.file.matches('/').count() == 1)
            .count(),
        1_000
    );
    assert_eq!(
        table
            .claim(3)
            .iter()
            .map(|task| task.id())
            .collect::<Vec<_>>(),
        ["Same", "same", "t0"]
    );
}

#[test]
fn silence_counts_only_between_two_good_looks() {
    let mut table = Table::new(json!({"a": {}}));
    table.claim(1);
    let (snapshot, mut watch) = (&table.snapshot, Watch::default());
    let overdue = |watch: &mut Watch, heard: &[Instance], asked, answered| {
        watch.observe(
            snapshot,
            heard,
            Duration::from_secs(asked),
            Duration::from_secs(answered),
        );
        watch.overdue(snapshot).count() == 1
    };
    assert!(
        !overdue(&mut watch, &[], 1_000, 1_010),
        "the watch starts when we first see the claim"
    );
    assert!(
        !overdue(&mut watch, &[], 1_069, 2_000),
        "a slow reply proves no silence"
    );
    assert!(overdue(&mut watch, &[], 2_000, 2_000));
    assert!(!overdue(
        &mut watch,
        &[Instance("i".to_owned())],
        2_001,
        2_001
    ));
    watch.restart();
    assert!(!overdue(&mut watch, &[], 3_000, 3_000));
    assert!(overdue(&mut watch, &[], 3_060, 3_060));
}

#[test]
fn draining_waits_only_for_what_needs_no_person() {
    let registry = r#"[{"id": "other", "capabilities": ["staffed"]}]"#;
    for (up, expected) in [
        (json!({"type": "staffed"}), DrainStatus::Work),
        (
            json!({"type": "staffed", "not_before": "2030-01-01T00:00:00Z"}),
            DrainStatus::Work,
        ),
        (json!({"type": "unstaffed"}), DrainStatus::Perhaps),
        (json!({"state": "assigned"}), DrainStatus::Perhaps),
        (json!({"state": "failed"}), DrainStatus::Drained),
        (json!({"approval": "before"}), DrainStatus::Drained),
        (json!({"state": "waiting"}), DrainStatus::Drained),
        (json!({"depends_on": "mine"}), DrainStatus::Drained),
    ] {
        let mut table = Table::new(
            json!({"up": up, "between": {"type": "staffed", "depends_on": "up"}, "mine": {"depends_on": "between"}}),
        );
        table.push("agents.json", registry);
        assert_eq!(
            outlook(&table.snapshot, &[claimant()], table.now),
            expected,
            "{up}"
        );
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_whole_life_of_rewrites_loses_nothing_of_the_file(values in prop::collection::vec(json_text(), 1..5), key in any::<String>()) {
        let mut fields: Vec<_> = values.into_iter().enumerate().map(|(n, value)| (format!("x{}{key}", 9 - n), value)).collect();
        fields.insert(1, ("type".to_owned(), "\"Job\"".to_owned()));
        let lines: Vec<_> = fields.iter().map(|(key, value)| format!("{}:{value}", json!(key))).collect();
        let mut table = Table::new(json!({}));
        table.push("tasks/a.json", &format!("\u{feff}{{{}, \"status\": \"pending\"}}", lines.join(",\n")).replace('\n', "\r\n"));

        let claimed = table.claim(1).remove(0);
        table.fail(&claimed);
        table.steer(Action::Retry { note: Some("again".to_owned()) });
        let claimed = table.claim(1).remove(0);
        table.complete(&claimed).unwrap();
        prop_assert_eq!(table.task("a").field("status"), Some(json!("completed")));
        table.steer(Action::Reset);

        let task = table.task("a");
        let kept: Vec<_> = task.document.entries().take(fields.len()).map(|(key, raw)| (key.to_owned(), raw.get().to_owned())).collect();
        prop_assert_eq!(kept, fields);
        prop_assert!(!task.document.has_key("state"));
    }
}

#[test]
fn a_full_shard_of_the_archive_gets_subfolders() {
    let mut table = Table::new(json!({"a": {"state": "completed"}}));
    (0..2_000).for_each(|n| table.push(&format!("done/ca/{n}.txt"), ""));
    let by = "me".to_owned();
    table
        .apply(Operation::Archive {
            selection: Selection::default(),
            by,
        })
        .unwrap();
    assert!(
        table
            .task("a")
            .file
            .starts_with("done/ca/97/a.completed.1.")
    );
}
