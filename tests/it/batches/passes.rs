//! `--after GROUP`, and later passes over a group's rows.

use serde_json::{Value, json};

use super::add;
use crate::support::{World, assert_has, column};

/// Echoes its input, or for a summary its dependencies' results. Fails on `bad` until the file `go` exists.
const WORK: &str = r#"w=$(cat); [ "$w" != bad ] || [ -e "$WORLD/go" ] || { echo no good >&2; exit 1; }
if [ "$w" = Sum ]; then grep -o '"result":"[^"]*","outputs"' "$GITCREW_TASK_FILE" | cut -d'"' -f4 | paste -sd+ -; else echo "$w"; fi"#;

fn export(world: &World, group: &str) -> String {
    let text = world.out(&format!("export --group {group}"));
    text.trim_start_matches('\u{feff}').to_owned()
}

fn second_pass(world: &World, flags: &[&str]) {
    let add = [
        "add",
        "--each-of=t",
        "--group=u",
        "--input={{ w }}/{{ result }}",
    ];
    world.run(&[&add, flags].concat()).ok();
}

#[test]
fn a_summary_waits_for_the_whole_group_even_in_the_archive_and_a_failed_row_holds_it() {
    let world = World::new();
    add(
        &world,
        "w\nc\nbad\na\n",
        "{{ w }}",
        &["--set=max_retries=0"],
    )
    .ok();
    world.out("add Sum --id sum --type job --group t --after t");
    assert_eq!(world.task("sum")["depends_on"], json!(["t"]));
    world.worker("w", WORK, &["--drain"]).wait();
    world.out("archive");
    assert_has(
        world.out("show sum"),
        &["held", "the group t, in which t-", "is failed"],
    );

    world.write("go", "");
    world.out("retry --group t --state failed");
    world.drain(WORK);
    assert_eq!(world.task("sum")["result"], "c+bad+a");
    world.out("archive");
    world.out("add Sum --id later --type job --after t");
    world.drain(WORK);
    assert_eq!(world.task("later")["result"], "c+bad+a");
    world.out("verify");
}

#[test]
fn rows_that_are_corrected_or_deleted_with_plain_git_reach_later_passes_and_the_summary() {
    let world = World::new();
    add(&world, "w\na\nb\n", "{{ w }}", &[]).ok();
    second_pass(&world, &[]);
    world.out("add Sum --id sum --type job --after u");
    world.drain(WORK);
    world.out("archive --group t");
    let redone = || {
        assert_eq!(world.task("sum")["stale"], true);
        world.out("retry --state stale");
        world.drain(WORK);
        world.task("sum")["result"].clone()
    };
    let first_file = |group: &str| {
        let rows = world.json(&["list", "--group", group]);
        let is_first = |row: &&Value| row["row"]["position"].as_f64() == Some(1.0);
        let first = rows.as_array().unwrap().iter().find(is_first).unwrap();
        first["file"].as_str().unwrap().to_owned()
    };

    let file = first_file("t");
    let text = world.git(&world.repo, &["show", &format!("HEAD:{file}")]);
    let text = text.replace(r#""result": "a""#, r#""result": "mine""#);
    world.push(&[(&file, Some(text.as_bytes()))]);
    assert_has(export(&world, "u"), &["a,mine,", "stale"]);
    assert_eq!(redone(), "a/mine+b/b");

    world.push(&[(&first_file("t"), None)]);
    assert_eq!(redone(), "b/b");
    assert!(!export(&world, "u").contains("mine"));
    world.out("add more --type job --group u");
    assert_eq!(redone(), "b/b+more");
    let second = world.json(&["list", "--group=u"])[0]["file"].clone();
    world.push(&[(second.as_str().unwrap(), None)]);
    assert!(!redone().as_str().unwrap().contains('+'));
    world.out("verify");
}

#[test]
fn a_corrected_row_of_a_later_pass_is_asked_again_with_the_correction_and_add_says_so() {
    let world = World::new();
    add(&world, "w,date\na,May\n", "{{ w }}", &[]).ok();
    second_pass(&world, &[]);
    world.drain(WORK);
    let row = || world.json(&["list", "--group=u"])[0].clone();
    let id = row()["id"].as_str().unwrap().to_owned();
    world.out(&format!("edit {id} --set result=mine"));
    for flags in [&["--dry-run"][..], &[]] {
        let added = add(&world, "w,date\na,June\n", "{{ w }}", flags).ok();
        assert_has(added.stderr, &["you had corrected", &id]);
    }
    assert_has(
        row()["retry_note"].to_string(),
        &["A person corrected the answer to", "mine"],
    );
}

#[test]
fn a_row_that_a_person_skips_stays_out_while_it_asks_the_same() {
    let world = World::new();
    let month = |month: &str, template, flags: &[&str]| {
        let csv = format!("w,date\nall,{month}\na,May\nb,May\n");
        add(&world, &csv, template, flags).ok()
    };
    let sum = || {
        world.out("retry --state stale");
        world.drain(WORK);
        world.task("sum")["result"].clone()
    };
    month("May", "{{ w }}", &[]);
    second_pass(&world, &[]);
    world.out("add Sum --id sum --type job --after u");
    let rows = world.json(&["list", "--group=t"]);
    let id = rows[0]["id"].as_str().unwrap();
    assert_has(world.run(&["rm", id]).ok().stderr, &["state=skipped"]);
    month("May", "{{ w }}", &[]);
    world.out(&format!("cancel {id}"));
    assert_has(world.out("status"), &["--set state=skipped"]);
    assert!(!month("June", "{{ w }}", &[]).stdout.contains("skipped"));
    month("May", "{{ w }}", &[]);
    assert_eq!(sum(), "all/all+a/a+b/b");

    world.out(&format!("edit {id} --set state=skipped"));
    let dry = month("May", "{{ w }}", &["--dry-run"]);
    assert_has(dry.stdout + &dry.stderr, &["Stale until", "sum"]);
    assert_eq!(sum(), "a/a+b/b");
    // A row that comes back, a new one, and the first again.
    for name in ["June", "July", "May"] {
        assert_has(
            month(name, "{{ w }}", &[]).stdout,
            &["1 skipped, as before"],
        );
        assert_eq!(sum(), "a/a+b/b", "{name}");
        assert_has(export(&world, "u"), &[&format!("all,{name},"), "skipped"]);
    }
    let third = [
        "add",
        "--each-of=u",
        "--input={{ w }}?",
        "--group=v",
        "--dry-run",
    ];
    assert_has(world.run(&third).ok().stdout, &["1 skipped, as before"]);
    let third = world.json(&third);
    assert_eq!(column(&third["tasks"], "input"), ["a?", "b?"]);
    assert_eq!(third["output_tokens"], 600);
    month("May", "{{ w }}!", &["--redo"]);
    assert_eq!(sum(), "a/a!+b/b!");
    let changed = add(&world, "w,date\nAll,May\na,May\nb,May\n", "{{ w }}!", &[]).ok();
    assert_has(changed.stderr, &["or skipped these dropped rows", "(all)"]);
    world.out("verify");
}

#[test]
fn a_summarys_cost_is_known_beforehand_and_grows_with_its_rows() {
    let world = World::new();
    add(
        &world,
        &format!("w\n{}\nb\n", "a".repeat(30_000)),
        "{{ w }}",
        &[],
    )
    .ok();
    let estimate = || {
        let add = [
            "add",
            "Sum",
            "--id=sum",
            "--type=job",
            "--after=t",
            "--dry-run",
        ];
        let estimate = world.json(&[&add[..], &["--price-for=openai/gpt-5.5"]].concat());
        assert!(estimate["usd"].as_f64().unwrap() > 0.0, "{estimate}");
        estimate["input_tokens"].as_u64().unwrap()
    };
    let assumed = estimate();
    world.drain(WORK);
    assert!(assumed > 600 && estimate() > assumed + 5_000);

    world.out("add Sum --id sum --type job --after t");
    world.drain(WORK);
    let rehearsed = add(&world, "w\nb\n", "{{ w }}", &["--dry-run"]).ok();
    assert_has(rehearsed.stdout, &["retry them: sum\nThat is roughly"]);
    assert_has(
        add(&world, "w\nb\n", "{{ w }}", &[]).ok().stdout,
        &["stale`: sum\nThat is roughly"],
    );
}

#[test]
fn a_later_pass_takes_each_row_as_it_finishes_and_exports_one_joined_row() {
    let world = World::new();
    add(
        &world,
        "w\nbad\n{{ 7*7 }}\n",
        "{{ w }}",
        &["--set=max_retries=0"],
    )
    .ok();
    second_pass(&world, &[]);
    world.worker("w", WORK, &["--drain"]).wait();
    assert_has(
        export(&world, "u"),
        &[
            "w,t_result,result,state,error\nbad,,,pending,",
            "is failed",
            "no good",
            "\n{{ 7*7 }},{{ 7*7 }},{{ 7*7 }}/{{ 7*7 }},completed,\n",
        ],
    );
    let add = |input| world.run(&["add", "--each-of=u", "--group=v", "--input", input]);
    add("{{ reslt }}").fails(1, "did you mean `result`?");
    add("{{ t_result }} {{ result }}").ok();
    let claimed = world.json(&["claim", "--agent=me", "--can=general"]);
    assert_eq!(claimed["input"], "{{ 7*7 }} {{ 7*7 }}/{{ 7*7 }}");
    // Without the failed row, its later tasks could never run.
    world.out("rm --group t --state failed");
    assert_eq!(
        world
            .json(&["export", "--group=v"])
            .as_array()
            .unwrap()
            .len(),
        1
    );
    world.cli("rm --group t").fails(1, "so nothing was removed");
    world
        .cli("add --each-of t --group t --input x")
        .fails(1, "a --group of its own");
    world.out("verify");
}

#[test]
fn later_passes_follow_their_source_and_the_summary_turns_stale() {
    let world = World::new();
    add(&world, "w\na\nbb\nc\n", "{{ w }}", &[]).ok();
    second_pass(&world, &["On {{ w }}", "--priority=high"]);
    world.out("add --each-of t --group trial --input try --limit 2");
    world.out("add Sum --id sum --type job --after u");
    world.out("add Report --id report --type job --after sum");
    world.drain(WORK);
    assert_eq!(world.task("sum")["result"], "a/a+bb/bb+c/c");
    world.out("archive");

    let ran = add(&world, "w\na\nb\nc\n", "{{ w }}", &[]).ok();
    assert_has(ran.stdout, &["Added 1 row to the group u, a later pass"]);
    assert_eq!(
        column(&world.json(&["list", "--state=stale"]), "id"),
        ["sum", "report"]
    );
    assert_has(
        world.out("show sum"),
        &["rows or work that have changed since"],
    );
    let new = world.json(&["list", "--group=u", "--state=pending"]);
    assert_eq!([&new[0]["title"], &new[0]["priority"]], ["On b", "high"]);
    world.out("retry --state stale");
    world.drain(WORK);
    assert_eq!(world.task("sum")["result"], "a/a+b/b+c/c");
    assert_eq!(
        column(&world.json(&["export", "--group=trial"]), "w"),
        ["a"]
    );

    // A row that runs again outdates what was made from its first answer, unless that comes back.
    let first = world.json(&["list", "--group=t"])[0]["id"].clone();
    let retry = format!("retry {}", first.as_str().unwrap());
    let states = || column(&world.json(&["export", "--group=u"]), "state");
    world.out(&retry);
    assert_eq!(states(), ["stale", "completed", "completed"]);
    world.drain(WORK);
    assert_eq!(world.json(&["list", "--state=stale"]), json!([]));
    assert_eq!(world.task("sum")["result"], "a/a+b/b+c/c");
    world.out(&retry);
    world.drain("echo other");
    assert_eq!(states(), ["stale", "completed", "completed"]);
    assert_has(world.out("list --state stale"), &["sum", "report"]);
    world.out("verify");
}

#[test]
fn a_summary_turns_stale_when_a_row_is_corrected_moved_or_replaced() {
    let world = World::new();
    add(&world, "w\na\nb\nc\nd\n", "{{ w }}", &[]).ok();
    world.out("add Sum --id sum --type job --after t");
    world.drain(WORK);
    let rows = column(&world.json(&["list", "--group=t"]), "id");
    let row = |word: &str| {
        rows.iter()
            .find(|id| world.task(id)["input"] == word)
            .unwrap()
    };
    let [a, b, c] = ["a", "b", "c"].map(row);
    world.out(&format!("edit {a} --priority high"));
    assert_eq!(world.task("sum")["stale"], false);

    for (change, sum) in [
        (format!("edit {a} --set result=A"), "A+b+c+d"),
        (format!("edit {b} --set group=other"), "A+c+d"),
        (format!("edit {b} --set group=t"), "A+b+c+d"),
        (format!("add Else --type job --id {c}"), "A+b+d"),
    ] {
        world.out("archive");
        world.out(&change);
        assert_eq!(world.task("sum")["stale"], true, "{change}");
        world.out("retry --state stale");
        world.drain(WORK);
        assert_eq!(world.task("sum")["result"], sum);
    }
    world.out("verify");
}

#[test]
fn a_later_passs_correction_is_told_when_its_row_is_asked_again() {
    let world = World::new();
    let work = r#"grep -o 'corrected the answer to: .*' "$GITCREW_BRIEFING_FILE" || echo first"#;
    let later = || world.json(&["list", "--group=u"])[0].clone();
    add(&world, "w,other\na,1\n", "{{ w }}", &[]).ok();
    second_pass(&world, &[]);
    world.drain(work);
    let [row, pass] =
        ["t", "u"].map(|group| column(&world.json(&["list", "--group", group]), "id").remove(0));
    world.out(&format!("edit {pass} --set result=mine"));
    world.out(&format!("edit {row} --set result=changed"));
    world.out("retry --state stale");
    world.drain(work);
    assert_has(&later()["result"], &["mine"]);

    add(&world, "w,other\na,2\n", "{{ w }}", &[]).ok();
    world.drain(work);
    assert_ne!(later()["id"], pass);
    assert_has(&later()["result"], &["mine"]);
}

#[test]
fn a_dry_run_prices_every_later_pass_and_gives_the_total() {
    let world = World::new();
    add(&world, "w\na\nb\n", "{{ w }}", &[]).ok();
    second_pass(&world, &[]);
    world.out("add --each-of u --group v --input {{result}}");
    world.out("add Sum --id sum --type job --after v");
    world.drain(WORK);
    assert_has(world.out("list --group v"), &["a: {{result}}"]);
    let flags = ["--dry-run", "--price-for=openai/gpt-5.5"];
    let said = add(&world, "w\na\nb\nc\nd\n", "{{ w }}", &flags)
        .ok()
        .stdout;
    assert_has(
        &said,
        &[
            "pass u would follow.\nThat is",
            "pass v would follow.\nThat is",
            "retry them: sum\nThat is",
        ],
    );
    let dollars = said.split("about $").skip(1).map(|rest| {
        let figure = rest.split_whitespace().next().unwrap();
        figure.trim_end_matches('.').parse::<f64>().unwrap()
    });
    let [parts @ .., total] = &Vec::from_iter(dollars)[..] else {
        panic!("{said}");
    };
    assert_eq!(parts.len(), 4, "{said}");
    assert!((parts.iter().sum::<f64>() - total).abs() < 0.001, "{said}");
}

#[test]
fn a_condition_keeps_totals_out_through_a_new_source_and_can_be_widened() {
    let world = World::new();
    let when = ["--set=when=w != 'all'"];
    add(&world, "w,n\nall,3\na,1\nb,2\n", "{{ w }}", &when).ok();
    second_pass(&world, &[]);
    world.out("add Sum --id sum --type job --after u");
    let sum = || {
        world.out("retry --state stale");
        world.drain(WORK);
        world.task("sum")["result"].clone()
    };
    assert_eq!(sum(), "a/a+b/b");

    let rows = world.json(&["list", "--group=t", "--state=completed"]);
    world.out(&format!("edit {} --set result=x", column(&rows, "id")[0]));
    let revised = "w,n\nall,4\na,2\nb,2\n";
    add(&world, revised, "{{ w }}", &[]).fails(1, "have a condition that this lacks");
    add(&world, revised, "{{ w }}", &when).ok();
    assert_eq!(sum(), "a/x+b/b");
    // The stale row that was dropped is no mistake.
    world.out("check");

    let wider = "--set=when=w not in ['all', 'b']";
    world.run(&["edit", "--group=t", wider]).ok();
    assert_eq!(sum(), "a/x");
    let rows = world.json(&["list", "--group=t", "--state=completed"]);
    world.out(&format!(
        "edit {} --set state=skipped",
        column(&rows, "id")[0]
    ));
    assert_has(export(&world, "t"), &["a,2,,skipped", "b,2,,skipped"]);
    world.out("verify");
}

#[test]
fn a_row_that_comes_back_meets_the_condition_and_one_that_is_let_in_again_has_its_answer() {
    let world = World::new();
    let sum = || {
        world.out("retry --state stale");
        world.drain(WORK);
        world.task("sum")["result"].clone()
    };
    let (first, when) = ("w,n\na,1\nb,2\n", "--set=when=w != 'b'");
    add(&world, first, "{{ w }}", &[]).ok();
    second_pass(&world, &[]);
    world.out("add Sum --id sum --type job --after u");
    assert_eq!(sum(), "a/a+b/b");
    add(&world, "w,n\na,1\nb,3\n", "{{ w }}", &[]).ok();
    world.run(&["edit", "--group=t", when]).ok();
    assert_eq!(add(&world, first, "{{ w }}", &[when]).ok().stderr, "");
    assert_eq!(sum(), "a/a");

    world.out("edit --group t --unset when");
    assert_has(export(&world, "t"), &["b,2,b,completed"]);
    assert_eq!(sum(), "a/a+b/b");
    world.out("verify");
}
