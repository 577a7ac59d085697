//! Each format, with its traps.

mod beads;
mod spec_kit;

use serde_json::{Value, json};

use super::*;
use crate::format::import::Item;

fn one(text: impl ToString) -> Reading {
    let mut readings = read_piped(text.to_string().as_bytes()).unwrap();
    assert_eq!(readings.len(), 1);
    readings.remove(0)
}

fn refusal(text: impl ToString) -> String {
    read_piped(text.to_string().as_bytes()).unwrap_err()
}

/// A line for each item: its name, how it ended, what it waits for, its children, and its hold.
#[track_caller]
fn assert_items(reading: &Reading, expected: &[&str]) {
    let Backlog { items, format, .. } = &reading.backlog;
    let name = |item: &Item| match format {
        Format::Checklist => item.title.clone(),
        _ => item.key.clone(),
    };
    let names = |all: &[usize]| Vec::from_iter(all.iter().map(|at| name(&items[*at]))).join(" ");
    let line = |item: &Item| {
        let parts = [
            item.closed
                .as_ref()
                .map(|(closure, _)| format!(" {closure:?}")),
            (!item.after.is_empty()).then(|| format!(" <- {}", names(&item.after))),
            item.is_container
                .then(|| format!(" = {}", names(&item.children))),
            item.hold.as_ref().map(|why| format!(": {why}")),
        ];
        name(item) + &String::from_iter(parts.into_iter().flatten())
    };
    assert_eq!(Vec::from_iter(items.iter().map(line)), expected);
}

fn left_out(reading: &Reading) -> Vec<&str> {
    Vec::from_iter(reading.left_out.iter().map(|(name, _)| name.as_str()))
}

fn priorities(reading: &Reading) -> Vec<f64> {
    Vec::from_iter(
        reading
            .backlog
            .items
            .iter()
            .filter_map(|item| item.priority),
    )
}

/// `edges` are pairs of a type and a target.
fn bead(id: &str, status: &str, edges: &[(&str, &str)]) -> Value {
    let edges = edges
        .iter()
        .map(|(kind, to)| json!({"issue_id": id, "depends_on_id": to, "type": kind}));
    json!({"id": id, "title": format!("Do {id}"), "status": status, "dependencies": Vec::from_iter(edges)})
}

fn with(mut object: Value, more: Value) -> Value {
    object
        .as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    object
}

fn lines(objects: &[Value]) -> String {
    String::from_iter(objects.iter().map(|it| format!("{it}\n")))
}

fn folder(files: &[(&str, &str)]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let file = folder.path().join(name);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, text).unwrap();
    }
    folder
}

#[test]
fn task_masters_ids_are_local_to_their_tag_and_their_task() {
    let file = r#"{"master": {"tasks": [
        {"id": 1, "title": "One", "status": "cancelled", "subtasks": [{"id": 1, "title": "Moot", "status": "pending"}]},
        {"id": "2", "title": "Two", "status": "in-progress", "priority": "high", "dependencies": ["1"], "subtasks": [
            {"id": 1, "title": "A", "status": "review"},
            {"id": 10, "title": "B", "status": "pending", "dependencies": [1], "priority": "low"},
            {"id": 10, "title": "C", "status": "completed"}]},
        {"id": 3, "title": "Three", "status": "pending", "dependencies": [2.10], "testStrategy": "T"}]},
      "next": {"tasks": [{"id": 1, "title": "Other", "status": "pending", "dependencies": [2]}]}}
      ╭─ Next task ─╮"#;
    let readings = read_piped(file.as_bytes()).unwrap();
    assert_items(
        &readings[0],
        &[
            "1 Cancelled = 1.1",
            "1.1 Cancelled",
            "2 <- 1 = 2.1 2.10 2.10",
            "2.1 <- 1: it is in review at the source",
            "2.10 <- 2.1 1",
            "2.10 Done",
            "3 <- 2.10 2.10",
        ],
    );
    assert_eq!(priorities(&readings[0]), [6.0, 6.0, 1.0, 6.0]);
    assert_eq!(
        readings[0].backlog.items[6].input,
        "Three\n\n## Test strategy\n\nT"
    );
    assert_items(
        &readings[1],
        &["1: it depends on 2, which the source doesn't have"],
    );
    assert_eq!(readings[1].backlog.name, "tm-next");
}

#[test]
fn backlog_md_goes_by_its_projects_own_statuses() {
    let task = |id: &str, rest: &str| {
        format!(
            "---\nid: {id}\ntitle: Fix: seat #12\n{rest}\n---\n<!-- AC:BEGIN -->\n- [ ] #1 Works\n"
        )
    };
    let project = folder(&[
        (
            ".backlog/config.yml",
            "statuses: [Idea, Doing, Done, Shipped]\npriorities: [Now, Soon, Never]\n",
        ),
        (".backlog/completed/a.md", &task("task-001", "status: Idea")),
        (
            ".backlog/tasks/b.md",
            &task("TASK-2", "status: shipped\npriority: never"),
        ),
        (
            ".backlog/tasks/c.md",
            &task(
                "TASK-3",
                "status: Idea\npriority: Now\ndependencies: [task-1, '02']\nreporter: @agent-a\nonStatusChange: rm x",
            ),
        ),
        (
            ".backlog/tasks/d.md",
            &task("TASK-4", "status: Doing\nassignee: [@agent-a]"),
        ),
        (".backlog/tasks/e.md", &task("TASK-5", "status: Done")),
        (
            ".backlog/tasks/f.md",
            &task("TASK-5", "status: Idea\ndependencies:\n  - old-1"),
        ),
        (
            ".backlog/tasks/g.md",
            &task("TASK-6", "status: Idea\ndependencies:\n  - TASK-5"),
        ),
        (
            ".backlog/tasks/h.md",
            &task("TASK-6.1", "status: Idea\nparent_task_id: TASK-6"),
        ),
        (
            ".backlog/tasks/i.md",
            &task("TASK-3.1", "status: Shipped\nparent_task_id: TASK-3"),
        ),
        (".backlog/tasks/readme.md", "About this folder"),
        (".backlog/tasks/torn.md", "No front matter"),
        (
            ".backlog/drafts/draft-1 - Perhaps.md",
            &task("draft-1", "status: Idea"),
        ),
    ]);
    let reading = &read(project.path()).unwrap()[0];
    assert_items(
        reading,
        &[
            "task-001 Done",
            "TASK-2 Done",
            "TASK-3 <- task-001 TASK-2",
            "TASK-3.1 Done",
            "TASK-4: @agent-a has it in progress",
            "TASK-5: its status at the source is \"Done\"",
            "TASK-5: it depends on old-1, which the source doesn't have",
            "TASK-6 = TASK-6.1: it depends on TASK-5, which is the id of several items",
            "TASK-6.1",
        ],
    );
    assert_eq!(
        reading.backlog.items[2].input,
        "Fix: seat #12\n\n- [ ] #1 Works"
    );
    assert_eq!(priorities(reading), [1.0, 10.0, 10.0]);
    assert_eq!(left_out(reading), ["tasks/torn.md", "draft-1"]);
    let lone = task("TASK-1", "status: Idea\ncreated_date: '2026-01-02'");
    assert!(refusal(lone).contains("import that project's folder"));
}

#[test]
fn ralphs_stories_are_a_chain_from_the_lowest_number() {
    let story = |id, priority, passes| json!({"id": id, "title": id, "priority": priority, "passes": passes, "acceptanceCriteria": ["A", "B"]});
    let stories = [
        story("c", 3, false),
        story("a", 1, false),
        story("b", 2, true),
    ];
    let reading = one(json!({"branchName": "ralph/cart", "userStories": stories}));
    assert_items(&reading, &["a", "b Done <- a", "c <- a b"]);
    assert_eq!(priorities(&reading), [6.0, 3.0, 1.0]);
    assert_eq!(
        reading.backlog.items[0].input,
        "a\n\n## Acceptance criteria\n\n- A\n- B"
    );
    assert_eq!(reading.backlog.name, "cart");
}

#[test]
fn an_issue_waits_for_what_github_or_its_text_says() {
    let node = |repo: &str, number: u64, state: &str| json!({"number": number, "title": "T", "state": state, "url": format!("https://github.com/{repo}/issues/{number}")});
    let issue = |number, more| with(node("example/shop", number, "OPEN"), more);
    let nodes = |all: &[Value], total: usize| json!({"nodes": all, "totalCount": total});
    let file = json!([
        issue(
            10,
            json!({"subIssuesSummary": {"total": 2, "completed": 1}})
        ),
        issue(9, json!({"url": "https://github.com/example/shop/pull/9"})),
        issue(
            8,
            json!({"labels": [{"name": "status: in-progress"}, {"name": "effort: high"}]})
        ),
        issue(7, json!({"body": "Depends on #99"})),
        issue(
            6,
            json!({"subIssues": nodes(&[node("example/shop", 5, "OPEN")], 1), "labels": [{"name": "low"}]})
        ),
        issue(
            5,
            json!({"body": "**Blocked by:** #2 (first) and #3.\r\nNot blocked by #4 <!-- depends on #98 -->"})
        ),
        issue(4, json!({"blockedBy": nodes(&[], 1)})),
        issue(
            3,
            json!({"blockedBy": nodes(&[node("example/api", 1, "OPEN")], 1)})
        ),
        issue(
            2,
            json!({"blockedBy": nodes(&[node("example/shop", 1, "CLOSED"), node("example/shop", 50, "CLOSED")], 2), "labels": [{"name": "prio:p1"}]})
        ),
        issue(1, json!({"state": "CLOSED", "stateReason": "NOT_PLANNED"})),
    ]);
    let utf16 = format!("\u{feff}{file}");
    let utf16 = Vec::from_iter(utf16.encode_utf16().flat_map(u16::to_le_bytes));
    let reading = &read_piped(&utf16).unwrap()[0];
    assert_items(
        reading,
        &[
            "1 Cancelled",
            "2 <- 1",
            "3: its blocker example/api#1 is open, and isn't part of this backlog",
            "4: the file lists only some of its blockers",
            "5 <- 2 3",
            "6 = 5",
            "7: its text says that it waits for #99, which the file doesn't have",
            "8: it has the label \"status: in-progress\"",
            "10: it has open sub-issues that the file doesn't show",
        ],
    );
    assert_eq!(
        (priorities(reading), left_out(reading)),
        (vec![6.0, 1.0, 1.0], vec!["#9"])
    );
    let bare = one(json!([{"number": 1, "title": "T"}]));
    assert!(bare.notes[0].contains("no `body`") && bare.notes[1].contains("no `state`"));
}

#[test]
fn a_checklist_is_read_as_people_type_it() {
    let plan = "[![Badge](a)](b)\n# Plan\n* [X] Done\n1. [ ] API\n\t- [] List\n\t  all orders\n\t- [x] Add\n\n    - [~] Half\n\
        Later:\n+ [ ]\u{a0}Ship\n - [ ]Tell\n- [x](link)\n- [ ]\n```\n- [ ] Sample\n```\n<!--\n- [ ] Hidden\n-->\n| [ ] | Cell |\n";
    for text in [
        plan.to_owned(),
        plan.replace('\n', "\r\n"),
        plan.replace('\n', "\r"),
    ] {
        let reading = one(text);
        assert_items(
            &reading,
            &[
                "Done Done",
                "API = List Add Half",
                "List",
                "Add Done",
                "Half: its box is marked [~]",
                "Ship",
                "Tell",
            ],
        );
        let items = &reading.backlog.items;
        assert!(items[2].input.starts_with("List\n\nall orders\n"));
        assert!(items[5].input.ends_with("Plan\n\nLater:"));
        assert_eq!(
            left_out(&reading),
            ["line 16", "line 19", "line 21", "line 14"]
        );
    }
}

#[test]
fn what_is_no_backlog_is_refused_with_the_formats_that_are() {
    for (text, cause) in [
        ("Just prose", "no known format"),
        ("", "it is empty"),
        ("[1, 2]", "no known format"),
        (
            r#"{"id": "a", "title": "Ours", "status": "open", "depends_on": "b"}"#,
            "no known format",
        ),
        (
            r#"{"tasks": [{"id": "a", "title": "A game", "status": "pending", "input": "Play"}]}"#,
            "no known format",
        ),
        (
            "{\"id\": \"a\", \"title\": \"A\", \"status\": \"open\"}\n{\"id\": ",
            "line 2",
        ),
        ("```\n- [ ] Sample\n```", "in code blocks"),
    ] {
        let refusal = refusal(text);
        assert!(
            refusal.contains(cause) && refusal.contains("Task Master"),
            "{text}: {refusal}"
        );
    }
    assert!(refusal("<<<<<<< HEAD\n- [ ] A\n=======\n- [x] A\n").contains("merge-conflict"));
    assert!(
        refusal(with(bead("a", "open", &[]), json!({"dependencies": ["b"]})))
            .contains("issue a: `dependencies`")
    );
    let both = folder(&[("prd.json", ""), (".beads/issues.jsonl", "")]);
    assert!(read(both.path()).unwrap_err().contains("several backlogs"));
}
