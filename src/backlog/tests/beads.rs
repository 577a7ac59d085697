//! Beads' exports.

use super::*;

#[test]
fn a_bead_waits_for_its_blockers_and_its_parents_but_not_for_its_parent() {
    let reading = one(lines(&[
        with(
            bead(
                "epic",
                "in_progress",
                &[("blocks", "a"), ("blocks", "epic.1")],
            ),
            json!({"issue_type": "epic"}),
        ),
        bead("epic.1", "open", &[("parent-child", "epic")]),
        bead("epic.1.1", "open", &[("parent-child", "epic.1")]),
        bead(
            "a",
            "open",
            &[
                ("related", "epic"),
                ("parent", "epic"),
                ("blocks", "gone"),
                ("blocks", "pin"),
            ],
        ),
        bead("gone", "tombstone", &[("parent-child", "epic")]),
        bead("pin", "pinned", &[]),
        bead(
            "all",
            "open",
            &[("waits-for", "epic"), ("conditional-blocks", "done")],
        ),
        bead("done", "closed", &[]),
        json!({"_type": "memory", "key": "style", "value": "Be brief"}),
    ]));
    assert_items(
        &reading,
        &[
            "epic <- a epic.1 = epic.1",
            "epic.1 <- a = epic.1.1",
            "epic.1.1 <- a",
            "a",
            "gone Deleted",
            "pin: its status at the source is \"pinned\"",
            "all <- epic.1 done",
            "done Done",
        ],
    );
    assert_eq!(left_out(&reading), ["style", "gone"]);
}

#[test]
fn what_is_not_to_start_is_held_with_its_reason() {
    let reading = one(lines(&[
        with(bead("busy", "hooked", &[]), json!({"assignee": "agent-a"})),
        bead("later", "deferred", &[]),
        bead("part", "open", &[("parent-child", "later")]),
        bead("lost", "open", &[("blocks", "nothing")]),
        with(bead("gate", "open", &[]), json!({"issue_type": "gate"})),
        with(bead("empty", "open", &[]), json!({"issue_type": "epic"})),
        bead("hen", "open", &[("blocks", "egg")]),
        bead("egg", "open", &[("blocks", "hen")]),
        bead("loop", "open", &[("parent-child", "loop")]),
    ]));
    assert_items(
        &reading,
        &[
            "busy: agent-a has it in progress",
            "later = part: its status at the source is \"deferred\"",
            "part: it is part of later, which is held: its status at the source is \"deferred\"",
            "lost: it depends on nothing, which the source doesn't have",
            "gate: Beads doesn't offer its type, gate, as work",
            "empty: it is an epic with no children yet",
            "hen: it and egg wait for each other",
            "egg: it and hen wait for each other",
            "loop: it is its own ancestor at the source",
        ],
    );
}

#[test]
fn a_bead_has_its_whole_text_and_its_parents_and_the_most_urgent_comes_first() {
    let text = json!({"description": "D", "design": "S", "acceptance_criteria": "A", "notes": "N",
        "comments": [{"author": "agent-a", "text": "C"}], "priority": 0});
    let reading = one(lines(&[
        with(bead("a", "open", &[("parent-child", "b")]), text),
        with(
            bead("b", "open", &[]),
            json!({"description": "Why", "priority": 4, "defer_until": "2030-01-01T00:00:00Z"}),
        ),
        with(
            bead("c", "closed", &[]),
            json!({"priority": 2, "updated_at": "2026-02-01T00:00:00Z"}),
        ),
        with(
            bead("c", "open", &[]),
            json!({"updated_at": "2026-01-01T00:00:00Z"}),
        ),
    ]));
    let first = &reading.backlog.items[0];
    let own = "Do a\n\nD\n\n## Design\n\nS\n\n## Acceptance criteria\n\nA\n\n## Notes\n\nN\n\n## Comments\n\nagent-a: C";
    assert!(
        first.input.starts_with(own) && first.input.ends_with("Do b\n\nWhy"),
        "{}",
        first.input
    );
    assert_eq!(first.not_before, "2030-01-01T00:00:00Z".parse().ok());
    assert_eq!(priorities(&reading), [10.0, 0.5, 3.0]);
    assert_items(&reading, &["a", "b = a", "c Done"]);
}

#[test]
fn a_parent_that_the_source_lacks_is_named() {
    let reading = one(lines(&[bead("a-1", "open", &[("parent-child", "b-1")])]));
    assert_eq!(
        reading.notes,
        ["these name a parent that the source doesn't have, and stand alone: a-1"]
    );
}
