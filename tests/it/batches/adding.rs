//! `add --each`

use serde_json::json;

use super::{add, export};
use crate::support::{World, assert_has, column};

#[test]
fn a_second_run_adds_only_the_new_rows_and_each_in_its_place() {
    let world = World::new();
    let ran = add(&world, "w\nb\nd\nb\ne\n", "<{{ w }}>", &["--limit=3"]).ok();
    assert_has(
        ran.stdout,
        &["Added 3 rows to the group t; 1 past --limit.\n"],
    );
    world.drain("cat");
    world.out("archive");

    let longer = "w\r\na\r\nb\r\nc\r\nd\r\nb\r\ne\r\nb\r\n";
    assert_has(
        add(&world, longer, "<{{ w }}>", &[]).ok().stdout,
        &["Added 4 rows", "3 already there"],
    );
    let expected = "w,result,state,error\na,,pending,\nb,<b>,completed,\nc,,pending,\nd,<d>,completed,\nb,<b>,completed,\ne,,pending,\nb,,pending,\n";
    assert_eq!(export(&world), expected);
    let commits = world.commits();
    assert_has(
        add(&world, longer, "<{{ w }}>", &[]).ok().stdout,
        &["Added 0 rows"],
    );
    assert_eq!(world.commits(), commits);
}

#[test]
fn another_template_is_paid_for_only_when_asked() {
    let world = World::new();
    add(&world, "w\na\nb\n", "old {{ w }}", &[]).ok();
    world.drain("cat");
    world.out("archive");
    let commits = world.commits();
    add(&world, "w\na\nb\nc\n", "new {{ w }}", &[]).fails(1, "--redo starts them over");
    assert_eq!(world.commits(), commits);
    assert_has(
        add(&world, "w\na\nb\n", "new {{ w }}", &["--append"])
            .ok()
            .stderr,
        &["2 rows with another template", "--redo"],
    );
    assert_has(
        add(&world, "w\na\nb\n", "new {{ w }}", &["--redo", "--limit=1"])
            .ok()
            .stdout,
        &["1 started over"],
    );
    world.drain("cat");
    assert_eq!(
        export(&world),
        "w,result,state,error\na,new a,completed,\nb,old b,completed,\n"
    );
    world.out("verify");
}

#[test]
fn changed_columns_are_refused() {
    let world = World::new();
    add(&world, "w\na\nb\n", "{{ w }}", &[]).ok();
    add(&world, "w,more\na,1\nb,2\n", "{{ w }}", &[]).fails(
        1,
        "(the file adds `more`), so 2 rows would be paid for a second time",
    );
}

#[test]
fn a_mistake_is_refused_before_anything_is_published() {
    let world = World::new();
    let commits = world.commits();
    add(&world, "Full name,评论\na,b\n", "{{ review }}", &[])
        .fails(1, "The columns are: Full name, 评论");
    add(&world, "w,n\na,1\n,2\n", "{{ w }}", &["--limit=1"])
        .fails(1, "row 3: its prompt comes out empty");
    add(&world, "w\na\nb\n", "{{ w }}", &["--output=results/all.md"])
        .fails(1, "several rows would write");
    add(
        &world,
        &format!("w\n{}", "a\n".repeat(100_001)),
        "{{ w }}",
        &[],
    )
    .fails(1, "limit of 100000 rows");
    world.write("answer.json", r#"{"mood": "good"}"#);
    add(&world, "w\na\n", "{{ w }}", &["--schema=answer.json"]).fails(1, "expected a JSON Schema");
    for (name, cause) in [
        ("a.xls", "can't read .xls files"),
        ("a.pdf", "it isn't a PDF"),
        ("a.xlsx", "can't be read as an .xlsx"),
        ("a.png", "despite its name"),
        ("a.bin", "isn't text"),
    ] {
        world.write(name, b"\x00\x01\xff");
        world
            .cli(&format!("add --each {name} --group g --input {{{{w}}}}"))
            .fails(1, cause);
    }
    world
        .cli("add --each no/*.md --group g --input x")
        .fails(1, "no file matches");
    assert_eq!(world.commits(), commits);
}

#[test]
fn a_dry_run_shows_the_first_prompts_and_counts_tokens() {
    let world = World::new();
    let csv = "w\naaaa\n茶水\n\u{1b}[2J\nlast\n";
    let shown = add(&world, csv, "Say {{ w }}", &["--dry-run"]).ok().stdout;
    assert_has(
        &shown,
        &[
            "--- row 2\nSay aaaa\n",
            "Say 茶水",
            "Would add 4 rows",
            "tokens of input",
        ],
    );
    assert!(
        !shown.contains("last") && !shown.contains('\u{1b}'),
        "{shown}"
    );
    let summary = add(&world, csv, "Say {{ w }}", &["--dry-run", "--json"])
        .ok()
        .json();
    assert_eq!(
        [&summary["added"], &summary["tasks"][0]["input"]],
        [&json!(4), &json!("Say aaaa")]
    );
    assert!(world.states().is_empty());
}

#[test]
fn a_cell_stays_one_name_in_an_outputs_path() {
    let world = World::new();
    add(
        &world,
        "w\n../../agents\nplain\n",
        "{{ w }}",
        &["--output=results/{{ w }}.md"],
    )
    .ok();
    for task in world.json(&["list"]).as_array().unwrap() {
        let path = task["outputs"][0].as_str().unwrap();
        assert!(
            path.starts_with("results/") && path.matches('/').count() == 1,
            "{path}"
        );
    }
}

#[test]
fn each_document_is_attached_to_a_task_of_its_own() {
    let world = World::new();
    world.write("notes/b.md", "Second\r\n");
    world.write("notes/a/合同 1.md", "First {{ x }}");
    world.write("notes/empty.md", "\n");
    world.write("notes/.hidden.md", "No");
    let add = |source| {
        world
            .run(&["add", "--each", source, "--group=t", "--input=Sum up"])
            .ok()
    };
    assert_has(
        add("notes/**/*.md").stderr,
        &["empty files were left out: notes/empty.md"],
    );
    assert_has(
        add("./notes/").stdout,
        &["Added 0 documents", "2 already there"],
    );
    world.drain("cat inputs/documents/*/*/*.md");
    let rows = world.json(&["export", "--group=t"]);
    assert_eq!(column(&rows, "file"), ["notes/a/合同 1.md", "notes/b.md"]);
    assert_eq!(column(&rows, "result"), ["First {{ x }}", "Second"]);
}

#[test]
fn a_documents_template_has_no_column_for_its_text() {
    let world = World::new();
    world.write("notes/short.md", "word");
    let add = [
        "add",
        "--each",
        "notes",
        "--group=t",
        "--input=Sum up {{ text }}",
    ];
    world.run(&add).fails(1, "its text is attached already");
}

#[test]
fn a_budget_that_would_reach_only_new_rows_is_warned_of() {
    let world = World::new();
    let warnings = |flags: &[&str]| add(&world, "w\na\n", "{{ w }}", flags).ok().stderr;
    let budget = r#"--set=budget={"tokens": 100}"#;
    warnings(&[]);
    assert_has(
        warnings(&[budget, "--redo"]),
        &["keeps its own `budget`;", "edit --group t"],
    );
    world.run(&["edit", "--group=t", budget]).ok();
    assert_eq!(warnings(&[budget]), "");
}
