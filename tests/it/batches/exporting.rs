//! `export`, and steering a group of tasks until it can be exported.

use calamine::{Data, Reader, Xlsx};
use serde_json::json;

use super::{add, export};
use crate::support::{World, assert_has, column};

const FAILS_ON_BAD: &str =
    r#"w=$(cat); [ "$w" != bad ] || { echo "no good" >&2; exit 1; }; echo "$w""#;

#[test]
fn a_half_finished_group_has_a_column_for_each_field_of_its_schema() {
    let world = World::new();
    let schema =
        json!({"type": "object", "properties": {"mood": {"type": "string"}, "state": {}, "n": {}}});
    world.write("s.json", schema.to_string());
    let csv = "zip;w;mood\n007;好;x\n008;bad;y\n009;later;z\n";
    let flags = ["--schema=s.json", "--set=max_retries=0", "--limit=2"];
    add(&world, csv, "{{ w }}", &flags).ok();
    world
        .worker(
            "w",
            &FAILS_ON_BAD.replace(
                r#"echo "$w""#,
                r#"echo '{"n": 2, "mood": "=1+1", "state": ["a"]}'"#,
            ),
            &["--drain"],
        )
        .wait();
    add(&world, csv, "{{ w }}", &flags[..2]).ok();

    let text = export(&world);
    assert!(text.starts_with("zip,w,mood,result_mood,result_state,n,state,error\n007,好,x,'=1+1,\"[\"\"a\"\"]\",2,completed,\n008,bad,y,,,,failed,"), "{text}");
    assert_has(text, &["no good", "\n009,later,z,,,,pending,\n"]);

    assert_has(
        world.cli("export --group t -o out.xlsx").ok().stderr,
        &["Wrote 3 rows", "1 of 3 rows completed"],
    );
    let mut book: Xlsx<_> = calamine::open_workbook(world.path("out.xlsx")).unwrap();
    let texts = ["007", "好", "x", "=1+1"].map(|text| Data::String(text.to_owned()));
    let sheet = book.worksheet_range("Sheet1").unwrap();
    assert_eq!(
        (&sheet[1][..4], &sheet[1][5]),
        (&texts[..], &Data::Float(2.0))
    );
    assert!(book.worksheet_formula("Sheet1").unwrap().is_empty());

    world.out("export --group t -o out.jsonl");
    let first: serde_json::Value = serde_json::from_str(&world.lines("out.jsonl")[0]).unwrap();
    assert_eq!(
        [
            &first["result_mood"],
            &first["result_state"],
            &first["error"]
        ],
        [&json!("=1+1"), &json!(["a"]), &json!(null)]
    );
}

#[test]
fn a_long_result_is_never_cut() {
    let world = World::new();
    add(&world, "w\na\n", "{{ w }}", &[]).ok();
    world.drain("head -c 200000 /dev/zero | tr '\\0' x");
    world.out("archive");
    assert_eq!(
        export(&world),
        format!(
            "w,result,state,error\na,{},completed,\n",
            "x".repeat(200_000)
        )
    );
}

#[test]
fn a_group_that_came_from_no_table_is_exported_too() {
    let world = World::with(
        json!([{"id": "a", "input": "one", "group": "t"}, {"id": "b", "input": "two"}]),
    );
    world.drain("cat");
    assert_eq!(
        export(&world),
        "id,input,result,state,error\na,one,one,completed,\n"
    );
}

#[test]
fn an_export_that_cannot_be_right_writes_nothing() {
    let world = World::new();
    add(&world, "w\na\nb\n", "{{ w }}", &["--limit=1"]).ok();
    world
        .cli("export --group t -o t.csv")
        .fails(1, "the rows came from t.csv");
    world
        .cli("export --group t -o t.pdf")
        .fails(2, "can't write t.pdf");
    world
        .cli("export --group other -o new.csv")
        .fails(1, "other");
    assert_eq!(world.lines("t.csv"), ["w", "a", "b"]);
    assert!(!world.path("new.csv").exists());
}

#[test]
fn a_group_is_steered_as_one_and_leaves_others_alone() {
    let world = World::with(json!([{"id": "other", "input": "x"}]));
    add(&world, "w\na\nbad\n", "{{ w }}", &["--set=max_retries=0"]).ok();
    let states = || column(&world.json(&["export", "--group=t"]), "state");
    world
        .worker("w", FAILS_ON_BAD, &["--drain", "--group=t"])
        .wait();
    world.cli("wait --group t").fails(1, "2/2 ended, 1 failed");
    assert_eq!(world.json(&["status", "--group=t"])["total"], 2);
    world.out("retry --group t --state failed");
    assert_eq!(states(), ["completed", "pending"]);
    world.out("cancel --group t");
    assert_eq!(states(), ["completed", "cancelled"]);
    world.out("reset --group t");
    assert_eq!(states(), ["pending", "pending"]);
    assert_eq!(world.task("other")["state"], "pending");
}
