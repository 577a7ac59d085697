//! Adding a source again makes the group that source as it now is.

use serde_json::json;

use super::{add, export};
use crate::support::{Process, World, assert_has, column};

/// Logs each input in `asked`, and echoes it.
const ECHO: &str = r#"tee -a "$WORLD/asked"; echo >> "$WORLD/asked""#;

fn cells(world: &World, name: &str) -> Vec<String> {
    column(&world.json(&["export", "--group=t"]), name)
}

#[test]
fn a_row_that_is_gone_leaves_the_export_and_is_not_paid_for_again_if_it_returns() {
    let world = World::new();
    add(&world, "w\na\nbb\nc\n", "{{ w }}", &[]).ok();
    world.drain(ECHO);
    world.out("archive");
    add(&world, "w\na\nbb\nc\nd\n", "{{ w }}", &[]).ok();
    assert_has(world.file("gitcrew.json"), &["\"format_version\": 1"]);

    let ran = add(&world, "w\nc\nb\na\n", "{{ w }}", &[]).ok();
    assert_has(ran.stdout, &["Added 1 row", "2 no longer in the source"]);
    assert_has(world.file("gitcrew.json"), &["\"format_version\": 2"]);
    world.out("retry --state cancelled");
    world.drain(ECHO);
    let expected = "w,result,state,error\nc,c,completed,\nb,b,completed,\na,a,completed,\n";
    assert_eq!(export(&world), expected);
    world.out("wait --group t");

    let ran = add(&world, "w\nc\nbb\nd\na\n", "{{ w }}", &[]).ok();
    assert_has(ran.stdout, &["Added 0 rows", "2 back again"]);
    world.drain(ECHO);
    assert_eq!(cells(&world, "result"), ["c", "bb", "d", "a"]);
    assert_eq!(world.lines("asked"), ["a", "bb", "c", "b", "d"]);
    world.out("verify");
}

#[test]
fn limit_and_append_drop_nothing() {
    let world = World::new();
    add(&world, "w\na\nb\n", "{{ w }}", &[]).ok();
    add(&world, "w\nc\nd\n", "{{ w }}", &["--limit=1"]).ok();
    add(&world, "w\ne\n", "{{ w }}", &["--append"]).ok();
    let dry = add(&world, "w\ne\n", "{{ w }}", &["--dry-run"]).ok();
    assert_has(dry.stdout, &["3 no longer in the source"]);
    assert_eq!(cells(&world, "w"), ["a", "b", "c", "e"]);
}

#[test]
fn a_file_that_has_most_of_anothers_rows_must_say_whether_it_replaces_that() {
    for (flag, expected) in [("--replace", "a b c"), ("--append", "a b c cc")] {
        let world = World::new();
        add(&world, "w\na\nb\ncc\n", "{{ w }}", &[]).ok();
        world.write("v2.csv", "w\na\nb\nc\n");
        let line = ["add", "--each=v2.csv", "--group=t", "--input={{ w }}"];
        let why = "looks like a new version of t.csv, since it has 2 of the 3 rows";
        world.run(&line).fails(1, why);
        world.run(&[&line[..], &[flag]].concat()).ok();
        // The question isn't asked twice.
        world.write("v2.csv", "w\na\nb\nc\nd\n");
        world.run(&line).ok();
        let mut words = cells(&world, "w");
        words.sort();
        assert_eq!(words.join(" "), format!("{expected} d"));
    }
}

#[test]
fn what_a_dropped_row_cost_still_counts_for_its_group() {
    let world = World::new();
    add(&world, "w\na\nb\n", "{{ w }}", &[]).ok();
    world.drain(r#"echo '{"usd": 0.25}' > "$GITCREW_USAGE_FILE"; cat"#);
    add(&world, "w\na\n", "{{ w }}", &[]).ok();
    for flag in ["--by=group", "--group=t"] {
        let usage = world.json(&["usage", "--by=group", flag]);
        assert_eq!(column(&usage["rows"], "group"), ["t"]);
        assert_eq!(usage["total"]["usd"], 0.5);
    }
}

#[test]
fn a_file_under_a_new_name_is_another_source_unless_it_replaces_the_old() {
    let world = World::new();
    add(&world, "w\na\nbb\n", "{{ w }}", &[]).ok();
    world.write("v2.csv", "w\na\nb\n");
    let line = "add --each v2.csv --group t --input {{w}}";
    assert_has(
        world.out(line),
        &["keeps 1 row from other sources, such as t.csv"],
    );
    world.out(&format!("{line} --replace"));
    assert_eq!(cells(&world, "w"), ["a", "b"]);
    world.write("v2.csv", "w\nb\n");
    world.out(line);
    assert_eq!(cells(&world, "w"), ["b"]);
}

#[test]
fn two_files_of_one_name_are_two_sources_and_may_share_a_row() {
    let world = World::new();
    world.git("", &["init", "--quiet", "work"]);
    let add = |dir: &str, typed: &str, file: &str, csv: &str| {
        world.write(file, csv);
        let add = ["add", "--each", typed, "--input={{ w }}"];
        Process::start(world.gitcrew(&add).current_dir(world.path(dir)))
            .wait()
            .ok();
    };
    add("work", "t.csv", "work/t.csv", "w\na\nboth\n");
    add("work", "may/t.csv", "work/may/t.csv", "w\nboth\nb\n");
    assert_eq!(cells(&world, "w"), ["a", "both", "b"]);
    add("work/may", "../t.csv", "work/t.csv", "w\nA\n");
    assert_eq!(cells(&world, "w"), ["both", "b", "A"]);
    add("work/may", "./t.csv", "work/may/t.csv", "w\nb\n");
    assert_eq!(cells(&world, "w"), ["b", "A"]);
}

#[test]
fn rows_of_format_version_1_match_by_their_files_name_and_with_stray_spaces() {
    let world = World::new();
    add(&world, "w\na\nb\ngone\n", "{{ w }}", &[]).ok();
    world.drain(ECHO);
    for task in world.json(&["list"]).as_array().unwrap() {
        let file = task["file"].as_str().unwrap();
        let mut stored: serde_json::Value = serde_json::from_str(&world.file(file)).unwrap();
        stored["row"]
            .as_object_mut()
            .unwrap()
            .remove("files")
            .unwrap();
        world.push(&[(file, Some(stored.to_string().as_bytes()))]);
    }
    world.write("data/t.csv", "w\n\" a\"\n\"b \n\"\n");
    for _ in 0..2 {
        let ran = world
            .run(&["add", "--each=data/t.csv", "--input={{ w }}"])
            .ok();
        assert_has(ran.stdout, &["Added 0 rows", "2 already there"]);
        assert_eq!(ran.stderr, "");
    }
    assert_eq!(cells(&world, "result"), ["a", "b"]);
}

#[test]
fn a_quoted_cell_keeps_its_indent_and_another_indent_is_another_row() {
    let world = World::new();
    let code = |indent: &str| format!("w,n\n\"{indent}x = \"\"1\"\"\n    y\n\", 2 \n");
    add(&world, &code(""), "[{{ w }}|{{ n }}]", &[]).ok();
    add(&world, &code("    "), "[{{ w }}|{{ n }}]", &[]).ok();
    world.drain("cat");
    assert_eq!(cells(&world, "result"), ["[    x = \"1\"\n    y\n|2]"]);
    // The same through a workbook.
    world.out("export --group t --output out.xlsx");
    let again = ["add", "--each=out.xlsx", "--input={{ w }}", "--dry-run"];
    assert_eq!(
        world.json(&again)["tasks"][0]["input"],
        "    x = \"1\"\n    y\n"
    );
}

#[test]
fn a_folder_loses_its_deleted_and_changed_documents_but_one_file_is_no_folder() {
    let world = World::new();
    let add = |typed: &[&str]| {
        let args = [&["add", "--group=t", "--input=Sum up", "--each"], typed].concat();
        world.run(&args).ok()
    };
    for name in ["in/a.md", "in/b.md", "in/c.md", "in/d.txt", "other/e.md"] {
        world.write(name, name);
    }
    add(&["in", "other"]);
    world.write("in/a.md", "changed");
    std::fs::remove_file(world.path("in/b.md")).unwrap();
    assert_has(
        add(&["in/a.md"]).stdout,
        &["Added 1 document", "1 no longer"],
    );
    assert_eq!(cells(&world, "file").len(), 5);
    // As a shell expands `in/*.md`.
    assert_has(add(&["in/a.md", "in/c.md"]).stdout, &["1 no longer"]);
    std::fs::remove_file(world.path("in/c.md")).unwrap();
    add(&["in/*.md"]);
    assert_eq!(cells(&world, "file"), ["in/a.md", "in/d.txt", "other/e.md"]);
    std::fs::remove_file(world.path("in/d.txt")).unwrap();
    add(&["./in/"]);
    assert_eq!(cells(&world, "file"), ["in/a.md", "other/e.md"]);
}

#[test]
fn an_export_with_unfinished_rows_makes_no_empty_prompts() {
    let world = World::new();
    add(&world, "w\na\n", "{{ w }}", &[]).ok();
    world.drain("cat");
    add(&world, "w\na\nb\n", "{{ w }}", &[]).ok();
    for file in ["out.csv", "out.xlsx", "out.jsonl"] {
        world.out(&format!("export --group t --output {file}"));
        let add = |input| world.run(&["add", "--each", file, "--dry-run", "--input", input]);
        add("Shorten: {{ result }}").fails(1, "1 row had no answer yet");
        add("Judge {{ row }}").fails(1, "--each-of");
        add("Spell {{ w }}").ok();
    }
}

#[test]
fn a_legacy_encoding_is_read_once_it_is_named() {
    let world = World::new();
    world.write("t.csv", b"w\ncaf\xe9 \x80\n");
    let add =
        |flags: &[&str]| world.run(&[&["add", "--each=t.csv", "--input={{ w }}"], flags].concat());
    add(&[]).fails(1, "--encoding windows-1252");
    add(&["--encoding=cp936"]).fails(1, "not GBK");
    add(&["--encoding=klingon"]).fails(2, "expected a name");
    add(&["--encoding=cp1252"]).ok();
    assert_eq!(
        world.json(&["export", "--group=t"])[0]["w"],
        json!("café €")
    );
}

#[test]
fn a_row_whose_id_another_task_has_is_refused_and_not_counted_as_added() {
    let world = World::with(json!([]));
    add(&world, "w\na\n", "{{ w }}", &[]);
    let id = column(&world.json(&["list"]), "id")[0].to_string();
    world.out(&format!("edit {id} --set group=other"));
    add(&world, "w\na\nb\n", "{{ w }}", &[]).fails(1, "is no row of this group");
    world.out(&format!("rm {id}"));
    add(&world, "w\na\nb\n", "{{ w }}", &[]);
    assert_eq!(export(&world).lines().count(), 3);
}

#[test]
fn a_corrected_answer_must_fit_the_schema_and_goes_with_a_renamed_document() {
    let world = World::new();
    world.write(
        "schema.json",
        r#"{"type": "object", "properties": {"fee": {"type": "number"}}, "required": ["fee"]}"#,
    );
    world.write("in/a.md", "The fee is 60.");
    let add = || {
        world
            .cli("add --each in --group t --schema schema.json --input Fee?")
            .ok()
    };
    let work = r#"echo '{"fee": 61}'"#;
    add();
    world.drain(work);
    assert_has(world.out("list --group t"), &["in/a.md: Fee?"]);
    let id = column(&world.json(&["list"]), "id").remove(0);
    for (wrong, why) in [
        ("result.fee=much", "doesn't fit"),
        ("result.fe=60", "only: fee"),
        ("result={}", "doesn't fit"),
    ] {
        world.cli(&format!("edit {id} --set {wrong}")).fails(1, why);
    }
    world.out(&format!("edit {id} --set result.fee=60"));
    assert_has(export(&world), &["in/a.md,60,completed"]);

    std::fs::rename(world.path("in/a.md"), world.path("in/b.md")).unwrap();
    assert!(!add().stderr.contains("corrected"));
    assert_has(export(&world), &["in/b.md,60,completed"]);

    world.out("add Sum --id sum --type job --after t");
    world.drain("cat");
    world.write("in/b.md", "The fee is 70.");
    let added = add();
    assert_has(
        added.stderr,
        &["you had corrected", "(in/b.md, which is now t-"],
    );
    assert_has(
        added.stdout,
        &["Stale until you run `gitcrew retry --state stale`: sum"],
    );
    assert_has(
        world.cli("show sum --result").ok().stderr,
        &["this result is stale"],
    );
}

#[test]
fn a_corrected_result_replaces_all_of_a_long_one() {
    let world = World::with(json!([{"id": "a"}]));
    world.drain("yes | head -c 99999");
    world.out("edit a --set result=Short");
    assert_eq!(world.out("show a --result"), "Short\n");
}

#[test]
fn a_corrected_result_replaces_the_output_file_that_had_the_same_text() {
    let world =
        World::with(json!([{"id": "a", "outputs": ["results/same.md", "results/other.md"]}]));
    world
        .drain("mkdir -p results; echo notes > results/other.md; echo draft | tee results/same.md");
    world.out("edit a --set result=Final");
    let file = |name: &str| world.git(&world.repo, &["show", &format!("HEAD:results/{name}.md")]);
    assert_eq!([file("same"), file("other")], ["Final\n", "notes\n"]);
    world.out("add Other --id b --type job --output results/same.md");
    world.drain("mkdir -p results; echo other | tee results/same.md");
    assert_eq!(world.out("show a --output results/same.md"), "Final\n");
    world.out("verify");
}

#[test]
fn a_corrected_row_keeps_its_answer_when_a_cell_changes_that_it_was_not_asked_about() {
    let world = World::new();
    world.write(
        "zip.json",
        r#"{"type": "object", "properties": {"zip": {"type": "string"}}}"#,
    );
    let add = |date: &str| {
        add(
            &world,
            &format!("w,date\na,{date}\n"),
            "Where is {{ w }}?",
            &["--schema=zip.json"],
        )
        .ok()
    };
    let correct = |zip: &str| {
        let id = column(&world.json(&["list", "--group=t"]), "id").remove(0);
        world.out(&format!("edit {id} --set result.zip={zip}"));
    };
    add("May");
    world.drain(r#"echo '{"zip": "0"}'"#);
    assert_has(world.out("list"), &["a, May: Where is a?"]);
    for (zip, date) in [("92135", "June"), ("10001", "July")] {
        correct(zip);
        add(date);
        assert_has(export(&world), &[&format!("a,{date},{zip},completed")]);
    }
    world.out("verify");
}

#[test]
fn a_row_that_comes_back_takes_the_correction_of_the_row_that_it_replaces() {
    let world = World::new();
    let add = |date: &str| add(&world, &format!("w,date\na,{date}\n"), "{{ w }}", &[]).ok();
    let correct = |group: &str, answer: &str| {
        let id = column(&world.json(&["list", "--group", group]), "id").remove(0);
        world.out(&format!("edit {id} --set result={answer}"));
    };
    add("May");
    world
        .run(&["add", "--each-of=t", "--group=u", "--input=<{{ result }}>"])
        .ok();
    world.drain("cat");
    add("June");
    world.drain("cat");
    correct("t", "right");

    let added = add("May");
    assert_has(
        &added.stdout,
        &["1 with the answer that you corrected", "Stale until"],
    );
    assert!(!added.stderr.contains("corrected"), "{}", added.stderr);
    assert_has(export(&world), &["a,May,right,completed"]);
    world.out("retry --state stale");
    world.drain("cat");
    assert_has(world.out("export --group u"), &["<right>"]);

    // A later pass is given the correction, since its prompt may use the cell that has changed.
    correct("u", "mine");
    assert_has(
        add("June").stderr,
        &["you had corrected", " (a, which is now u-"],
    );
    let pass = world.json(&["list", "--group=u"]);
    assert_eq!(column(&pass, "state"), ["pending"]);
    assert_has(column(&pass, "retry_note").remove(0), &["mine"]);
    assert_has(export(&world), &["a,June,right,completed"]);
    world.drain("cat");
    assert!(!add("May").stderr.contains("corrected"));
    assert_has(world.out("export --group u"), &["mine,completed"]);
    world.out("verify");
}

#[test]
fn a_row_that_comes_back_unanswered_is_priced_unless_it_takes_over_a_correction() {
    let world = World::new();
    let add = |row: &str| {
        add(&world, &format!("w,date\n{row}\n"), "{{ w }}", &[])
            .ok()
            .stdout
    };
    add("a,May");
    add("b,May");
    assert_has(add("a,May"), &["1 back again", "tokens"]);
    add("a,June");
    world.drain("cat");
    let id = column(&world.json(&["list", "--group=t"]), "id").remove(0);
    world.out(&format!("edit {id} --set result=right"));
    for row in ["a,May", "a,July"] {
        assert!(!add(row).contains("tokens"));
        assert_has(export(&world), &[&format!("{row},right,completed")]);
    }
    world.out("verify");
}

#[test]
fn dropped_rows_are_neither_counted_nor_awaited_and_the_report_sets_them_apart() {
    let world = World::new();
    add(&world, "w\na\n", "{{ w }}", &[]).ok();
    add(&world, "w\nb\n", "{{ w }}", &[]).ok();
    world.drain("cat");
    add(&world, "w\nc\n", "{{ w }}", &[]).ok();
    world.drain("cat");
    let status = world.json(&["status"]);
    assert_eq!(
        (&status["total"], &status["won"]),
        (&json!(1), &json!(true))
    );
    world.out("wait");
    for report in [&["report"][..], &["report", "--group=t"]] {
        let sections = column(&world.json(report)["tasks"], "section");
        assert_eq!(sections, ["completed", "dropped", "dropped"]);
    }
}

#[test]
fn rows_that_ask_the_same_but_were_corrected_differently_pass_neither_correction_on() {
    let world = World::new();
    let add = |date: &str| {
        let csv = format!("who,w,date\nAda,a,{date}\nBo,a,{date}\n");
        add(&world, &csv, "{{ w }}", &[]).ok()
    };
    add("May");
    world.drain("cat");
    for (number, id) in column(&world.json(&["list"]), "id").iter().enumerate() {
        world.out(&format!("edit {id} --set result=mine{number}"));
    }
    assert_has(
        add("June").stderr,
        &["you had corrected", "(Ada, which is now t-", "(Bo, which"],
    );
    assert_eq!(cells(&world, "state"), ["pending", "pending"]);
}

#[test]
fn a_row_that_was_corrected_while_dropped_comes_back_with_its_later_pass_stale() {
    let world = World::new();
    let add = |word: &str| add(&world, &format!("w\n{word}\n"), "{{ w }}", &[]).ok();
    add("a");
    world
        .run(&["add", "--each-of=t", "--group=u", "--input=<{{ result }}>"])
        .ok();
    world.drain("cat");
    let id = column(&world.json(&["list", "--group=t"]), "id").remove(0);
    add("b");
    world.out(&format!("edit {id} --set result=right"));
    assert_has(add("a").stdout, &["Stale until"]);
    world.out("retry --state stale");
    world.drain("cat");
    assert_has(world.out("export --group u"), &["<right>,completed"]);
    world.out("verify");
}

#[test]
fn a_new_column_with_few_values_costs_only_their_rows() {
    let world = World::new();
    let rows = String::from_iter((1..=10).map(|n| format!("{n}\n")));
    add(&world, &format!("w\na\n{rows}"), "{{ w }}", &[]).ok();
    let noted = add(&world, &format!("w,notes\na,check\n{rows}"), "{{ w }}", &[]).ok();
    assert_has(noted.stdout, &["Added 1 row", "10 already there"]);
    assert_has(export(&world), &["w,notes,", "a,check,"]);
}

#[test]
fn an_answer_for_a_row_that_has_yet_to_run_is_refused_unless_it_completes_the_row() {
    let world = World::new();
    add(&world, "w,date\na,May\n", "{{ w }}", &[]).ok();
    let id = column(&world.json(&["list", "--group=t"]), "id").remove(0);
    for set in ["--set=result=mine", "--set=result.zip=1"] {
        let refused = world.run(&["edit", &id, set]);
        refused.fails(1, "it is pending, so it has no answer to correct");
    }
    world.out(&format!(
        "edit {id} --set result=mine --set state=completed"
    ));
    add(&world, "w,date\na,June\n", "{{ w }}", &[]).ok();
    assert_has(export(&world), &["a,June,mine,completed"]);
    world.out("verify");
}
