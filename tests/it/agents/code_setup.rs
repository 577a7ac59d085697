//! A repository's `setup`, its cache, and what `doctor` makes of both.

use serde_json::json;

use super::code_shop::{BRIEFED, Shop, assert_says, endings};
use crate::support::script::{Script, run, say};
use crate::support::{assert_has, outcomes};

/// Downloads each name in `needs` unless the cache has it, and installs them all in `deps`.
const INSTALLER: &str = r#"[repos.this]
setup = '''
set -e; mkdir deps
for name in $(cat needs); do
  test $name != broken || { echo no such package; exit 1; }
  test -e "$GITCREW_CACHE/$name" || { echo $name >> WORLD/downloads; echo good > "$GITCREW_CACHE/$name"; }
  cp "$GITCREW_CACHE/$name" deps
done
echo made > lock; echo touched >> lib/b.txt'''
[checks]
tests = 'for name in $(cat needs); do grep -q good deps/$name || exit; done'
"#;

fn shop() -> Shop {
    let shop = Shop::new(INSTALLER);
    shop.commit("echo first > needs");
    shop
}

fn task(id: &str, input: &str) -> serde_json::Value {
    json!({"id": id, "code": true, "check": "tests", "input": input})
}

#[test]
fn it_runs_before_the_agent_and_the_check_and_only_the_untouched_base_fills_the_cache() {
    let shop = shop();
    let meddle = format!(
        "{BRIEFED}; test -e deps/first; echo bad | tee deps/first deps/more > .gitcrew-cache/first; echo second >> needs"
    );
    shop.add(json!([task("a", &meddle), task("b", &meddle)]));
    shop.work("w");
    for id in ["a", "b"] {
        assert_eq!(
            (shop.changed(id), endings(&shop.task(id))),
            ("M needs\n".to_owned(), vec!["completed"])
        );
    }
    assert_eq!(shop.lines("downloads"), ["first", "second", "second"]);
    assert_says(&shop.briefing("a", 1), "is committed: deps.");
}

#[test]
fn its_own_variables_are_kept_from_the_agent_and_the_computers_secrets_are_masked() {
    let shop = Shop::new("");
    shop.add(json!([{"id": "t", "code": true, "input": "Go"}]));
    let script = Script::of([
        run("touch new; echo index=$INDEX; echo $NPM_TOKEN $DB_PASSWORD"),
        say("done"),
    ]);
    let settings = "[repos.this.setup]\ncommand = 'test -n \"$INDEX\"'\nenv.INDEX = 'https://me:pw-0123456789@index.invalid'\n\
        [computer]\nkind = 'folder'\nenv = {NPM_TOKEN = 'npm_0123456789', DB_PASSWORD = 'postgres'}";
    shop.agent("w", &script, settings, &["--drain"]).wait().ok();
    assert_has(
        shop.out("show t --transcript"),
        &["index=\n", "[redacted] postgres"],
    );
    assert!(
        !shop
            .git("hub.git", &["log", "--patch", "--all"])
            .contains("0123456789")
    );
}

#[test]
fn one_that_is_broken_costs_no_call_and_no_attempt() {
    let shop = shop();
    shop.commit("echo broken > needs");
    shop.add(json!([task("t", "Go")]));
    let script = Script::of([run("touch new"), say("done")]);
    let settings = shop.lines("worker.toml").join("\n");
    let ran = shop.agent("w", &script, &settings, &["--drain"]).wait();
    assert_has(
        ran.fails(1, "with no attempt spent").stderr,
        &[
            "the `setup` of [repos.this] exited with 1",
            "no such package",
        ],
    );
    assert_eq!(
        (script.asked().len(), outcomes(&shop.task("t")).len()),
        (0, 0)
    );

    assert_has(shop.out("report"), &["w gave up", "no such package"]);

    shop.commit("echo first > needs");
    shop.agent("w", &script, &settings, &["--drain"])
        .wait()
        .ok();
    assert_eq!(outcomes(&shop.task("t")), ["completed"]);
    assert!(!shop.at("gitcrew", "agents.json").contains("stop_reason"));
}

#[test]
fn one_that_a_task_breaks_is_that_tasks_failure_and_its_next_attempt_is_told() {
    let shop = shop();
    let input = format!(
        "{BRIEFED}; if grep -q broken needs; then echo other; else echo broken; fi > next; mv next needs"
    );
    shop.add(json!([task("t", &input)]));
    shop.work("w");
    let task = shop.task("t");
    assert_eq!(
        endings(&task),
        [
            "the `setup` of [repos.this] exited with 1:\nno such package",
            "completed"
        ]
    );
    assert_says(
        &shop.briefing("t", 2),
        "fails with the changes in this checkout",
    );
}

#[test]
fn doctor_runs_it_and_each_check_on_the_default_branch() {
    let shop = shop();
    assert_has(
        shop.out("doctor --config worker.toml"),
        &["its `setup` works", "checks.tests: passes on main"],
    );
    shop.configure(&format!(
        "{INSTALLER}late = 'cd lib && no-such-program'\nred = 'echo 3 tests failed; false'"
    ));
    let ran = shop.cli("doctor --config worker.toml").fails(1, "");
    assert_has(
        ran.stdout,
        &["needs `no-such-program`", "exited with 1: 3 tests failed"],
    );
    shop.configure(&format!(
        r"{INSTALLER}long = 'printf %b \\033[31mcause\\033[0m:; seq 200; false'"
    ));
    let ran = shop.cli("doctor --config worker.toml").fails(1, "");
    assert_has(ran.stdout, &["exited with 1: cause:1 | 2", "199 | 200"]);
    shop.commit("echo broken > needs");
    assert_has(
        shop.cli("doctor --config worker.toml").fails(1, "").stdout,
        &["no such package"],
    );
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs bubblewrap"]
fn doctor_names_an_interpreter_outside_the_sandbox() {
    let shop = Shop::new("");
    shop.by_hand("mkdir ../bin ../runtime; cp /bin/sh ../runtime/lang; printf '#!%s/runtime/lang\\n' \"$WORLD\" > ../bin/tool; chmod +x ../bin/tool");
    let settings = |shown: &str| {
        let toml = format!(
            "[repos.this]\n[checks]\ntests = 'WORLD/bin/tool'\n[computer]\nread_only = ['WORLD/bin'{shown}]"
        );
        shop.write(
            "worker.toml",
            toml.replace("WORLD/", &format!("{}/", shop.path("").display())),
        );
        shop.cli("doctor --config worker.toml")
    };
    assert_has(
        settings("").fails(1, "").stdout,
        &["outside the sandbox", "runtime/lang"],
    );
    settings(", 'WORLD/runtime'").ok();
}
