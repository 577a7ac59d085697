//! Spec Kit's lists of tasks.

use super::*;

#[test]
fn spec_kits_order_is_its_dependencies() {
    let plan = "## Phase 1: Setup\n- [X] T001 Start\n- [ ] T002 [P] Lint\n  with care\n  - [ ] and twice\n- [ ] **T003** [P] Test\n\
        ## Phase 2: Cart (Priority: P1)\nGoal: a cart\n- [ ] T004 [P] [US1] Model\n### More\n- [ ] T005 [P] View (depends on T001)\n\
        - [x] T006 Early\n- [ ] T007 Last\n## Dependencies\nT007 depends on T002\n- [ ] Read it all\n";
    let project = folder(&[
        ("specs/001-cart/tasks.md", plan),
        ("specs/001-cart/spec.md", "The spec"),
        ("secret", "key"),
    ]);
    let link = project.path().join("specs/001-cart/plan.md");
    std::os::unix::fs::symlink("../../secret", link).unwrap();
    let reading = &read(project.path()).unwrap()[0];
    assert_items(
        reading,
        &[
            "T001 Done",
            "T002 <- T001",
            "T003 <- T001",
            "T004 <- T002 T003",
            "T005 <- T002 T003 T001",
            "T006 Done <- T004 T005",
            "T007 <- T006",
        ],
    );
    let Backlog {
        items,
        documents,
        name,
        ..
    } = &reading.backlog;
    assert!(
        items[1]
            .input
            .starts_with("Lint\n\nwith care\n- [ ] and twice\n")
    );
    assert!(items[3].input.starts_with("Model\n") && items[3].input.ends_with("Goal: a cart"));
    assert_eq!(priorities(reading), [6.0; 4]);
    assert_eq!(
        (name.as_str(), documents.len(), &*documents[0].1),
        ("001-cart", 1, &b"The spec"[..])
    );
    assert_eq!(left_out(reading), ["line 16 (Read it all)", "plan.md"]);
}

#[test]
fn spec_kits_tasks_may_be_headings_and_a_recap_of_them_is_held() {
    let boxed = one(
        "## Phase 1\n### - [x] T001 Add the cart model\n- [ ] It compiles\n### - [ ] T002 Draw it\n\
        ```sh\n# T009 is a comment\n```\n#### Steps\n- [ ] In red\n## Recap\n- [ ] T001: Cart model\n- [ ] T002 Write the manual\n",
    );
    assert_items(
        &boxed,
        &[
            "T001 Done",
            "T002 <- T001",
            "T001 <- T002: an earlier task has its id and a similar title, so it may only repeat that one",
            "T002 <- T001",
        ],
    );
    let input = &boxed.backlog.items[1].input;
    assert!(
        input.contains("# T009") && input.contains("- [ ] In red"),
        "{input}"
    );
    let bare = one(
        "## Phase 1\n#### T001: Model\n- [x] a\n#### TASK-002: View\n- [ ] a\n- [ ] b\n#### T003 Test\n- [x] a\n- [ ] b\n#### T004 Ship\nSoon\n",
    );
    assert_items(
        &bare,
        &[
            "T001 Done",
            "T002 <- T001",
            "T003 <- T002: it is in progress at the source",
            "T004 <- T003: it has no checkbox to say whether it is done",
        ],
    );
    assert_eq!((left_out(&boxed), left_out(&bare)), (vec![], vec![]));
}

#[test]
fn two_large_parallel_phases_make_no_edge_for_each_pair() {
    let phase =
        |from: usize| String::from_iter((from..from + 100).map(|n| format!("- [ ] T{n} [P] Do\n")));
    let items = one(format!(
        "## Phase 1\n{}## Phase 2\n{}",
        phase(100),
        phase(200)
    ))
    .backlog
    .items;
    assert_eq!(
        (items[100].is_container, items[100].children.len()),
        (true, 100)
    );
    assert!(items[101..].iter().all(|item| item.after == [100]));
}
