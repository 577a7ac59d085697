//! What becomes of the later steps when a step is redone.

use super::*;

const CHAIN: &str = "steps:
  - {id: a, prompt: x}
  - {id: b, prompt: x, depends_on: a}
  - {id: never, prompt: x, depends_on: b, when: 'steps.b.text == \"other\"'}
  - {id: c, prompt: x, depends_on: [b, never]}";

impl Table {
    /// A run in which every step that isn't skipped has answered "done".
    fn completed(yaml: &str, steps: &[&str]) -> Self {
        let mut table = Self::new(yaml, true);
        steps.iter().for_each(|step| table.answer(step, "done"));
        assert_eq!(table.run().state, RunState::Completed);
        table
    }

    fn answer(&mut self, step: &str, text: &str) {
        let (step, text, outputs) = (step.to_owned(), text.to_owned(), Vec::new());
        let report = Report::Result { text, outputs };
        self.ask(Verb::Advance { step, report }).unwrap();
    }

    fn redo(&mut self, step: &str) {
        let retry = Action::Retry { note: None };
        self.steer(retry, &format!("r.{step}")).unwrap();
    }

    fn set(&mut self, step: &str, key: &str, value: Value) {
        let change = (key.to_owned(), Some(crate::format::document::raw(&value)));
        self.steer(Action::Edit(vec![change]), &format!("r.{step}"))
            .unwrap();
    }

    fn stale(&self) -> Vec<&str> {
        let stale = self.snapshot.tasks().filter(|task| task.is_stale());
        stale.map(|task| task.id()).collect()
    }
}

#[test]
fn the_same_answer_lets_the_later_steps_stand_as_they_were() {
    let mut table = Table::completed(CHAIN, &["a", "b", "c"]);
    let last = |table: &Table| json!(table.snapshot.dependency("r.c").unwrap().document);
    let before = last(&table);
    table.archive();
    table.redo("a");
    assert_eq!(table.stale(), ["r.b", "r.c"]);
    table.answer("a", "done");
    assert_eq!(last(&table), before);
    assert_eq!(table.run().state, RunState::Completed);
}

#[test]
fn another_answer_leaves_them_stale_until_the_first_comes_back() {
    let mut table = Table::completed(CHAIN, &["a", "b", "c"]);
    table.redo("a");
    table.answer("a", "other");
    assert_eq!(table.stale(), ["r.b", "r.c"]);
    table.set("a", "result", json!("done"));
    assert_eq!(table.run().state, RunState::Completed);
}

#[test]
fn a_distant_step_counts_since_it_can_be_quoted() {
    let mut table = Table::completed(CHAIN, &["a", "b", "c"]);
    table.redo("a");
    table.answer("a", "other");
    table.redo("b");
    table.answer("b", "done");
    assert_eq!(table.stale(), ["r.c"]);
}

#[test]
fn each_branch_must_come_out_the_same() {
    for (answer, stale) in [("done", &[][..]), ("other", &["r.d"])] {
        let mut table = Table::completed(DIAMOND, &["a", "b", "c", "d"]);
        table.redo("b");
        table.redo("c");
        table.answer("b", "done");
        assert_eq!(table.stale(), ["r.d"]);
        table.answer("c", answer);
        assert_eq!(table.stale(), stale);
    }
}

#[test]
fn the_same_words_in_answer_to_another_question_are_another_answer() {
    let mut table = Table::completed(DIAMOND, &["a", "b", "c", "d"]);
    table.set("b", "input", json!("the opposite"));
    table.redo("b");
    table.answer("b", "done");
    assert_eq!(table.stale(), ["r.d"]);
}

#[test]
fn a_step_that_was_edited_meanwhile_stays_stale() {
    let mut table = Table::completed(CHAIN, &["a", "b", "c"]);
    table.redo("a");
    table.set("b", "input", json!("the opposite"));
    table.answer("a", "done");
    assert_eq!(table.stale(), ["r.b", "r.c"]);
}

#[test]
fn a_step_that_says_nothing_may_have_changed_anything() {
    let mut table = Table::new(
        "steps: {a: {prompt: x}, b: {prompt: x, depends_on: a}}",
        true,
    );
    let deploy = |table: &mut Table| {
        table.claim(1, 0);
        table.finish("r.a", true);
    };
    deploy(&mut table);
    table.answer("b", "done");
    table.redo("a");
    deploy(&mut table);
    assert_eq!(table.stale(), ["r.b"]);
}

#[test]
fn a_file_that_a_step_was_given_counts() {
    let yaml = "steps: {a: {prompt: x}, b: {prompt: x, depends_on: a, inputs: [brief.md]}}";
    let mut table = Table::new(yaml, true);
    table.push("brief.md", Some(b"one".to_vec()));
    table.answer("a", "done");
    table.answer("b", "done");
    table.redo("a");
    table.push("brief.md", Some(b"two".to_vec()));
    table.answer("a", "done");
    assert_eq!(table.stale(), ["r.b"]);
}

#[test]
fn a_correction_that_changes_nothing_makes_nothing_stale() {
    let mut table = Table::completed(DIAMOND, &["a", "b", "c", "d"]);

    table.edit_by_hand("r.a", "result", json!({"x": 1, "y": 2}));
    table.settle();
    table
        .ask(Verb::Retry {
            step: None,
            note: None,
        })
        .unwrap();
    ["b", "c", "d"]
        .iter()
        .for_each(|step| table.answer(step, "done"));
    table.set("a", "result", json!({"y": 2.0, "x": 1}));
    assert_eq!(table.actions, ["edited"]);
}
