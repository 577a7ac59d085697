//! Importing a backlog, and importing it again.

use super::*;
use crate::format::document;
use crate::format::import::{self, Backlog, Closure, Format, Item};
use crate::rules::features::import::{Import, Imported};
use crate::rules::report::drain::{self, DrainStatus};

impl Table {
    fn import(&mut self, backlog: &Backlog) -> Imported {
        self.import_from("backlog", backlog, json!({"type": "job"}))
    }

    /// A `name` among the flags is the backlog's.
    fn import_from(&mut self, file: &str, backlog: &Backlog, mut flags: Value) -> Imported {
        let flags = flags.as_object_mut().unwrap();
        let import = Arc::new(Import {
            backlogs: vec![Backlog {
                file: file.to_owned(),
                place: file.to_owned(),
                ..backlog.clone()
            }],
            name: flags
                .remove("name")
                .map(|it| it.as_str().unwrap().to_owned()),
            flags: flags
                .iter()
                .map(|(key, value)| (key.clone(), document::raw(value)))
                .collect(),
            append: false,
        });
        self.now += Duration::from_secs(1);
        let by = "person".to_owned();
        self.apply(Operation::Import { import, by })
            .unwrap()
            .imported
            .remove(0)
    }
}

fn backlog(format: Format, name: &str, items: impl Iterator<Item = Item>) -> Backlog {
    Backlog {
        format,
        name: name.to_owned(),
        scope: None,
        file: String::new(),
        place: String::new(),
        items: items.collect(),
        documents: Vec::new(),
    }
}

fn item(key: impl ToString, title: &str, status: &str) -> Item {
    let closure = match status {
        "closed" | "done" => Some(Closure::Done),
        "cancelled" => Some(Closure::Cancelled),
        "tombstone" => Some(Closure::Deleted),
        _ => None,
    };
    Item {
        key: key.to_string(),
        title: title.to_owned(),
        input: title.to_owned(),
        closed: closure.map(|closure| (closure, status.to_owned())),
        hold: ["in_progress", "deferred"]
            .contains(&status)
            .then(|| status.replace('_', " ")),
        ..Item::default()
    }
}

/// Each issue is `ID STATUS`, and then `<BLOCKER`, `^PARENT` or its text.
fn beads(issues: &[&str]) -> Backlog {
    let issues = Vec::from_iter(issues.iter().map(|it| Vec::from_iter(it.split(' '))));
    let index = |id: &str| issues.iter().position(|words| words[0] == id).unwrap();
    let mut items = Vec::from_iter(
        issues
            .iter()
            .map(|words| item(words[0], words[0], words[1])),
    );
    for (at, words) in issues.iter().enumerate() {
        for word in &words[2..] {
            match word.split_at(1) {
                ("<", id) => items[at].after.push(index(id)),
                ("^", id) => {
                    items[at].parent = Some(index(id));
                    items[index(id)].children.push(at);
                    items[index(id)].is_container |= items[at].closed.is_none();
                }
                _ => {
                    items[at].input += &format!("\n\n{word}");
                    items[at].text_hash = Some(import::digest(word));
                }
            }
        }
    }
    backlog(Format::Beads, "beads", items.into_iter())
}

/// Each task is its title and its status, and has the next number.
fn task_master(tasks: &[(&str, &str)]) -> Backlog {
    let items = (1..)
        .zip(tasks)
        .map(|(id, (title, status))| item(id, title, status));
    backlog(Format::TaskMaster, "tm", items)
}

/// Each line is `HEADING: TITLE`.
fn checklist(lines: &[&str]) -> Backlog {
    let items = lines
        .iter()
        .map(|line| item(line, line.split_once(": ").unwrap().1, "open"));
    backlog(Format::Checklist, "checklist", items)
}

fn changes(imported: &Imported) -> String {
    let changes = imported
        .changes
        .iter()
        .map(|(id, change)| format!("{id} {change:?}"));
    Vec::from_iter(changes).join(", ")
}

#[test]
fn a_container_completes_and_reopens_with_its_children_and_is_never_claimed() {
    let mut table = Table::new(json!({}));
    table.claimant.capabilities = vec!["*".to_owned()];
    let issues = [
        "top open",
        "epic open ^top",
        "a open ^epic",
        "b closed ^epic",
        "next open <top",
    ];
    table.import(&beads(&issues));
    assert_eq!(table.snapshot.settings().version, 2);
    let claimed = table.claim(100);
    assert_eq!((claimed.len(), claimed[0].id.as_str()), (1, "a"));
    table.complete(&claimed[0]).unwrap();
    assert_eq!(table.states("epic top next"), "completed completed pending");
    table.steer_one("a", Action::Retry { note: None }).unwrap();
    assert_eq!(table.states("epic top"), "pending pending");
    table.edit_by_hand("a", "state", json!("completed"));
    assert!(table.claimed_ids().is_empty());
    table.advance();
    assert_eq!(table.states("epic top"), "completed completed");
    table.import(&beads(&[&issues[..], &["c open ^epic"]].concat()));
    assert_eq!(table.claimed_ids(), ["c"]);
}

#[test]
fn a_worker_waits_for_what_lies_behind_a_container() {
    let mut table = Table::new(json!({}));
    table.import(&beads(&["epic open", "a open ^epic", "next open <epic"]));
    table.claim_one("a");
    table.edit_by_hand("next", "type", json!("other"));
    table.claimant.capabilities = vec!["other".to_owned()];
    let outlook = drain::outlook(&table.snapshot, &[table.claimant.clone()], table.now);
    assert_eq!(outlook, DrainStatus::Work);
}

#[test]
fn a_hold_ends_at_the_source_or_by_a_release_which_then_stands() {
    let mut table = Table::new(json!({}));
    table.import(&beads(&["a in_progress", "b deferred"]));
    table.assert_explained("a", &["held", "in progress", "`release`"]);
    table.steer(Action::Release);
    assert!(table.claimed_ids().is_empty());
    table.steer_one("a", Action::Release).unwrap();
    let again = table.import(&beads(&["a in_progress", "b open"]));
    assert_eq!(changes(&again), "a Unchanged, b Updated");
    assert_eq!(table.claimed_ids(), ["a", "b"]);
}

#[test]
fn importing_again_changes_only_what_has_not_started() {
    let mut table = Table::new(json!({}));
    let before = [
        "done open",
        "running open",
        "idle open",
        "shut open",
        "back closed",
        "gone open",
        "cut open",
    ];
    table.import(&beads(&before));
    assert_eq!(table.snapshot.settings().version, 1);
    table.answer("done", "mine");
    let running = table.claim_one("running");
    let after = beads(&[
        "done open new",
        "running open new",
        "idle open new <shut <cut",
        "shut closed",
        "back open",
        "cut tombstone",
        "fresh open",
    ]);
    let again = table.import(&after);
    assert_eq!(
        changes(&again),
        "done Unchanged, running Unchanged, idle Updated, shut Closed, back Reopened, cut Closed, fresh Added"
    );
    assert_eq!((again.kept.len(), again.gone), (2, vec!["gone".to_owned()]));
    assert_eq!(table.task("done").result().unwrap(), "mine");
    assert_eq!(table.task("idle").input(), "idle\n\nnew");
    assert_eq!(table.states("shut cut"), "completed cancelled");
    table.assert_explained("gone", &["held", "no longer has it"]);
    assert!(
        table
            .import(&after)
            .changes
            .iter()
            .all(|(_, it)| format!("{it:?}") == "Unchanged")
    );
    table.complete(&running).unwrap();
    assert_eq!(table.claimed_ids(), ["idle", "back", "fresh"]);
}

#[test]
fn an_attempt_outlives_its_items_closing_but_gets_no_successor() {
    let mut table = Table::new(json!({}));
    table.import(&beads(&["a open", "b open", "c open <b"]));
    let claimed = table.claim(2);
    let closed = beads(&["a closed", "b closed", "c open <b"]);
    table.import(&closed);
    table.complete(&claimed[0]).unwrap();
    table.fail(&claimed[1]);
    table.assert_explained("b", &["held", "closed at the source"]);
    assert_eq!(
        changes(&table.import(&closed)),
        "a Unchanged, b Closed, c Unchanged"
    );
    assert_eq!(table.task("a").result().unwrap(), "answer");
    assert_eq!(table.claimed_ids(), ["c"]);
}

#[test]
fn a_finished_item_holds_nothing_up_and_runs_only_by_its_name() {
    let mut table = Table::new(json!({"summary": {"depends_on": "tm"}}));
    let mut file = task_master(&[("A", "cancelled"), ("B", "done"), ("C", "pending")]);
    file.items[2].after = vec![0, 1];
    table.import(&file);
    table.steer(Action::Retry { note: None });
    table.steer(Action::Reset);
    assert_eq!(table.states("tm-1 tm-2"), "cancelled completed");
    table.answer("tm-3", "ok");
    assert_eq!(table.claimed_ids(), ["summary"]);
    table
        .steer_one("tm-2", Action::Retry { note: None })
        .unwrap();
    table.import(&file);
    assert_eq!(table.claimed_ids(), ["tm-2"]);
}

#[test]
fn edits_and_flags_outlast_a_later_import() {
    let mut table = Table::new(json!({"ours": {}}));
    let flags = json!({"type": "job", "review": "critic", "input": "Be brief."});
    table.import_from("backlog", &beads(&["a open one", "b open one"]), flags);
    table.edit_by_hand("a", "input", json!("Mine"));
    table.edit_by_hand("b", "depends_on", json!(["ours"]));
    let again = table.import_from(
        "backlog",
        &beads(&["a open two", "b open two <c", "c open"]),
        json!({"check": "tests"}),
    );
    assert!(
        again.kept[0]
            .1
            .contains("`input` changed both here and at the source")
    );
    assert_eq!(table.task("a").input(), "Mine");
    assert_eq!(table.task("b").input(), "Be brief.\n\nb\n\ntwo");
    assert_eq!(table.task("b").depends_on, ["c", "ours"]);
    for task in ["a", "b", "c"].map(|id| table.task(id)) {
        assert!(
            task.review.is_some() && task.check.is_some() && task.kind.as_deref() == Some("job")
        );
    }
}

#[test]
fn an_item_is_known_again_after_a_move_a_renumbering_or_the_archive() {
    let mut table = Table::new(json!({}));
    table.import(&task_master(&[("Build", "pending"), ("Ship", "pending")]));
    table.answer("tm-1", "built");
    let (selection, by) = (Selection::default(), "person".to_owned());
    table.apply(Operation::Archive { selection, by }).unwrap();
    let renumbered = task_master(&[
        ("Plan", "pending"),
        ("Build", "pending"),
        ("Ship", "pending"),
    ]);
    let again = table.import_from("moved", &renumbered, json!({}));
    assert_eq!(
        changes(&again),
        "tm-1-2 Added, tm-1 Unchanged, tm-2 Updated"
    );
    assert_eq!(table.claimed_ids(), ["tm-2", "tm-1-2"]);
}

#[test]
fn the_same_ids_in_another_or_a_replaced_file_are_other_items() {
    let mut table = Table::new(json!({"tm-2": {}}));
    let first = table.import(&task_master(&[("Build", "done"), ("Ship", "pending")]));
    assert_eq!(changes(&first), "tm-1 Added, tm-2-2 Added");
    let other = table.import_from("other", &task_master(&[("Paint", "pending")]), json!({}));
    assert_eq!(changes(&other), "tm2-1 Added");
    let replaced = table.import(&task_master(&[("Write", "pending"), ("Print", "pending")]));
    assert_eq!(changes(&replaced), "tm3-1 Added, tm3-2 Added");
    let list = &checklist(&["A: Test", "A: Tag"]);
    table.import_from("api.md", list, json!({}));
    assert_eq!(
        table.import_from("web.md", list, json!({})).name,
        "checklist2"
    );
}

#[test]
fn a_checklists_line_is_known_again_when_it_moves_or_a_typo_is_fixed() {
    let mut table = Table::new(json!({}));
    table.import(&checklist(&[
        "A: Test",
        "A: Wirte the manual",
        "A: Port module 10",
    ]));
    for claimed in table.claim(3) {
        table.complete(&claimed).unwrap();
    }
    table.import(&checklist(&[
        "New: Test",
        "A: Port module 11",
        "A: Write the manual",
        "A: Test",
    ]));
    assert_eq!(
        table.claimed_ids(),
        ["checklist-test-2", "checklist-port-module-11"]
    );
}

#[test]
fn a_few_more_words_or_another_prefix_do_not_run_an_item_again() {
    let issues = |prefix: &str| {
        let items = (1..).zip(["Build", "Ship"]);
        backlog(
            Format::Beads,
            "beads",
            items.map(|(n, title)| item(format!("{prefix}-{n}"), title, "open")),
        )
    };
    let lines = [
        "A: Stores should share a base class",
        "A: Config page: state, voice",
        "A: Test it",
    ];
    let edited = [
        "A: Stores and caches should share a base class",
        "A: Config page: state, voice, tokens",
        "A: Test it again",
    ];
    for (before, after, new) in [
        (issues("old"), issues("new"), vec![]),
        (
            checklist(&lines),
            checklist(&edited),
            vec!["checklist-test-it-again"],
        ),
    ] {
        let mut table = Table::new(json!({}));
        table.import(&before);
        for claimed in table.claim(3) {
            table.complete(&claimed).unwrap();
        }
        table.import(&after);
        assert_eq!(table.claimed_ids(), new);
    }
}

#[test]
fn a_task_that_moves_to_another_tag_is_not_run_again() {
    let mut table = Table::new(json!({}));
    table.import(&task_master(&[("Build", "pending"), ("Ship", "pending")]));
    table.answer("tm-2", "shipped");
    let tag = |name: &str, title| Backlog {
        name: name.to_owned(),
        scope: Some(name.to_owned()),
        file: "backlog".to_owned(),
        place: "backlog".to_owned(),
        ..task_master(&[(title, "pending")])
    };
    for _ in 0..2 {
        let import = Arc::new(Import {
            backlogs: vec![tag("tm", "Build"), tag("tm-later", "Ship")],
            ..Import::default()
        });
        let by = "person".to_owned();
        let imported = table
            .apply(Operation::Import { import, by })
            .unwrap()
            .imported;
        assert_eq!(changes(&imported[1]), "tm-2 Unchanged");
    }
}

#[test]
fn a_name_that_was_given_once_is_known_afterwards() {
    let (mut table, list) = (Table::new(json!({})), checklist(&["A: Test"]));
    table.import(&list);
    table.answer("checklist-test", "ok");
    table.import_from("renamed.md", &list, json!({"name": "checklist"}));
    let again = table.import_from("renamed.md", &list, json!({}));
    assert_eq!(changes(&again), "checklist-test Unchanged");
    assert!(table.task("checklist-test").has_answer());
}

#[test]
fn a_completed_container_is_not_run_once_its_children_have_left_the_source() {
    let mut table = Table::new(json!({}));
    table.import(&beads(&["epic open", "a open ^epic"]));
    table.answer("a", "ok");
    table.import(&beads(&["epic open"]));
    assert_eq!(table.states("epic"), "completed");
}
