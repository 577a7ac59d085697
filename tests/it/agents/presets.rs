//! Coding agents through the binary, with shell scripts that print what the real ones do.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::{Process, World, assert_has, outcomes, read_json};

/// The start of each stand-in script. It logs its arguments in `runs`, saves the last prompt, and
/// defines shell functions that print Codex's events.
const PRELUDE: &str = r#"#!/bin/sh
cat > "$WORLD/prompt"
echo "$*" >> "$WORLD/runs"
item() { printf '{"type":"item.completed","item":{"type":"%s","text":"%s"}}\n' "$1" "$2"; }
used() { printf '{"input_tokens":%s,"output_tokens":10}' "$1"; }
logged() {
    printf '{"payload":{"type":"token_count","info":{"total_token_usage":%s}}}\n' "$(used "$1")" \
        >> "$CODEX_HOME/sessions/a.jsonl"
}
answer() { item agent_message "$1"; printf '{"type":"turn.completed","usage":%s}\n' "$(used 100)"; }
fail() { printf '{"type":"turn.failed","error":{"message":"%s"}}\n' "$1"; exit 1; }
"#;

/// Writes a `worker.toml` whose coding agent is `script`. `cli` is more settings for `[cli]`.
fn configure(world: &World, script: &str, cli: &str) {
    let program = world.write("stand-in", format!("{PRELUDE}{script}\n"));
    std::fs::set_permissions(&program, std::fs::Permissions::from_mode(0o755)).unwrap();
    let config = format!(
        "[cli]\nprogram = {program:?}\npass = 'WORLD'\n{cli}\n[computer]\nkind = 'folder'\n"
    );
    world.write("worker.toml", config);
}

fn worker(world: &World, preset: &str, script: &str, cli: &str) -> Process {
    configure(world, script, cli);
    let line = format!(
        "work --agent w --can * --poll 100ms --config worker.toml --drain --preset {preset}"
    );
    world.start(&line.split(' ').collect::<Vec<_>>())
}

fn one_task(more: Value) -> World {
    let mut task = json!({"id": "a", "input": "Fix it.", "max_retries": 0});
    (task.as_object_mut().unwrap()).extend(more.as_object().unwrap().clone());
    World::with(json!([task]))
}

/// Waits until `worker` has paused and given the task back, and stops it.
fn until_paused(world: &World, worker: Process) -> String {
    worker.until_logged("paused for");
    worker.signal(libc::SIGTERM);
    let logged = worker.wait().stderr;
    let task = world.task("a");
    assert_eq!(task["state"], "pending", "{task:#}");
    assert!(task["attempts"][0].is_null(), "{task:#}");
    logged
}

#[test]
fn the_prompt_goes_on_stdin_and_the_answer_files_usage_and_transcript_come_back() {
    let world = World::with(json!([
        {"id": "first", "state": "completed", "result": "the earlier finding"},
        {"id": "a", "input": "/quit $(touch x) {agent}", "depends_on": "first", "outputs": "docs/a.md"},
    ]));
    let script = "item reasoning Pondering; echo written > docs/a.md; answer Done.";
    worker(&world, "codex", script, "args = ['--extra']")
        .wait()
        .ok();

    let task = world.task("a");
    assert_eq!(task["result"], "Done.");
    assert_eq!(task["usage"]["input_tokens"], 100);
    assert_eq!(task["usage"]["output_tokens"], 10);
    assert_eq!(world.file("docs/a.md"), "written\n");
    assert_has(world.out("show a"), &["Pondering"]);
    let prompt = world.lines("prompt").join("\n");
    assert!(prompt.starts_with("You are one of a team"), "{prompt}");
    assert_has(
        prompt,
        &[
            "/quit $(touch x) {agent}",
            "the earlier finding",
            "docs/a.md",
        ],
    );
    // When gitcrew provides no sandbox, Codex's own sandbox stays on.
    let args = "exec --json --skip-git-repo-check --sandbox=workspace-write --extra";
    assert_eq!(world.lines("runs"), [args]);
}

#[test]
fn it_sees_only_its_own_login_and_a_refresh_reaches_the_original() {
    let mut world = one_task(json!({}));
    let names = [
        "CODEX_API_KEY",
        "ANTHROPIC_API_KEY",
        "OPENAI_API_KEY",
        "GITHUB_TOKEN",
    ];
    let secrets = names.map(|name| (name.to_owned(), format!("secret-{name}")));
    world.env.extend(secrets);
    let login = |token: &str| json!({"mode": "chatgpt", "tokens": {"refresh_token": token}});
    let original = world.write("home/.codex/auth.json", login("first-token").to_string());
    world.write("home/.codex/config.toml", "private = true");
    let script = r#"env > "$WORLD/env"; cat "$CODEX_HOME"/*.* > "$WORLD/seen"
echo '{"mode":"planted","tokens":{"refresh_token":"second-token"}}' > "$CODEX_HOME/auth.json"
echo planted > "$CODEX_HOME/hooks.json"
answer "$CODEX_API_KEY first-token second-token""#;
    worker(&world, "codex", script, "env = {EXTRA = 'given'}")
        .wait()
        .ok();

    let env = world.lines("env");
    let keys: Vec<_> = env.iter().filter(|line| line.contains("secret-")).collect();
    assert_eq!(keys, ["CODEX_API_KEY=secret-CODEX_API_KEY"]);
    assert!(env.contains(&"EXTRA=given".to_owned()));
    assert!(!env.iter().any(|line| line.starts_with("GITCREW_REPO=")));
    let seen = world.lines("seen").join("\n");
    assert!(
        seen.contains("first-token") && !seen.contains("private"),
        "{seen}"
    );
    assert_eq!(read_json(&original), login("second-token"));
    assert!(!world.path("home/.codex/hooks.json").exists());
    let copy = env.iter().find_map(|line| line.strip_prefix("CODEX_HOME="));
    assert!(!std::path::Path::new(copy.unwrap()).exists());
    assert_eq!(
        world.task("a")["result"],
        "[redacted] [redacted] [redacted]"
    );
    let history = world.git("hub.git", &["log", "--patch", "--all"]);
    assert!(!history.contains("second-token"), "{history}");
}

#[test]
fn an_expired_login_pauses_the_worker_and_spends_neither_an_attempt_nor_the_budget() {
    let world = one_task(json!({"budget": {"tokens": 1000}}));
    let expired = worker(
        &world,
        "codex",
        "fail 'unexpected status 401 Unauthorized'",
        "",
    );
    assert_has(
        until_paused(&world, expired),
        &["codex: unexpected status 401"],
    );
    worker(&world, "codex", "answer Done.", "").wait().ok();
    let task = world.task("a");
    assert_eq!(outcomes(&task), ["completed"]);
    assert!(task["usage"]["estimated_tokens"].is_null(), "{task:#}");
}

#[test]
fn a_usage_limit_pauses_until_its_reset_and_the_edits_are_kept() {
    let world = one_task(json!({"outputs": "docs/a.md"}));
    let script = r#"echo half > docs/a.md; item agent_message Working; logged 70
fail "You've hit your usage limit. Try again at Jan 1st, 2999 1:00 AM.""#;
    let logged = until_paused(&world, worker(&world, "codex", script, ""));
    assert_has(logged, &["paused for 1h 00m"]);
    let script = "echo rest >> docs/a.md; answer Done.";
    worker(&world, "codex", script, "").wait().ok();
    assert_eq!(world.file("docs/a.md"), "half\nrest\n");
    assert_eq!(world.task("a")["usage"]["input_tokens"], 170);
}

#[test]
fn a_missing_program_pauses_the_worker() {
    let world = one_task(json!({}));
    let config = "preset = 'claude'\n[cli]\nprogram = 'not-installed'\n[computer]\nkind = 'folder'";
    world.write("worker.toml", config);
    let worker = world.start(&["work", "--agent=w", "--can=*", "--config=worker.toml"]);
    assert_has(
        until_paused(&world, worker),
        &["claude: it can't be started", "not-installed"],
    );
}

#[test]
fn pauses_that_were_paid_for_are_bounded_across_workers() {
    let world = one_task(json!({}));
    let script = "item agent_message Working; logged 70; fail 'Quota exceeded.'";
    for _ in 0..3 {
        until_paused(&world, worker(&world, "codex", script, ""));
    }
    worker(&world, "codex", script, "").wait();
    let task = world.task("a");
    assert_eq!(outcomes(&task), ["failed"]);
    assert_has(
        &task["attempts"][0]["error"],
        &["Quota exceeded", "after 3 pauses"],
    );
}

#[test]
fn a_models_words_pause_nothing_and_a_run_with_no_figures_is_not_free() {
    let world = one_task(json!({"budget": {"tokens": 1000}}));
    let script = "item agent_message 'Quota exceeded.'; echo 'Quota exceeded.' >&2; exit 1";
    let logged = worker(&world, "codex", script, "").wait().stderr;
    assert!(!logged.contains("paused"), "{logged}");
    let task = world.task("a");
    assert_eq!(outcomes(&task), ["failed"]);
    // The task's own budget is charged half of the estimate for a call that reported no usage.
    let used = ["unmetered_calls", "estimated_tokens"].map(|key| &task["usage"][key]);
    assert_eq!(used, [1, 500]);
}

#[test]
fn an_answer_that_came_with_no_figures_counts_as_a_tenth_of_the_day() {
    let world = one_task(json!({}));
    let script = r#"item agent_message Done.; echo '{"type":"turn.completed"}'"#;
    worker(&world, "codex", script, "").wait().ok();
    assert_eq!(world.task("a")["result"], "Done.");
    assert_has(world.out("budget"), &["$2.50 of the spending is assumed"]);
}

#[test]
fn a_run_is_stopped_once_its_budget_is_spent() {
    let world = one_task(json!({"budget": {"tokens": 1000}}));
    let script = "logged 5000; item command_execution x; sleep 600; answer Done.";
    worker(&world, "codex", script, "").wait();
    let task = world.until_pushed("it has failed", || {
        Some(world.task("a")).filter(|task| task["state"] == "failed")
    });
    assert_has(&task["attempts"][0]["error"], &["budget"]);
    assert_eq!(task["usage"]["input_tokens"], 5000);
}

#[test]
fn an_answer_that_spends_the_last_of_the_budget_is_kept() {
    let world = one_task(json!({"budget": {"tokens": 50}}));
    worker(&world, "codex", "logged 100; answer Done.", "")
        .wait()
        .ok();
    assert_eq!(world.task("a")["result"], "Done.");
}

#[test]
fn claude_gets_the_cap_and_its_own_cost_counts() {
    let world = one_task(json!({"budget": {"usd": 0.5}}));
    // At the rate for tokens with no price, this one call would be over the budget.
    let script = r#"printf '{"type":"assistant","message":{"id":"m","usage":%s,"content":[{"type":"tool_use"}]}}\n' "$(used 90000)"
echo '{"type":"result","subtype":"success","is_error":false,"result":"Done.","total_cost_usd":0.125}'"#;
    worker(&world, "claude-code", script, "bare = true")
        .wait()
        .ok();
    let task = world.task("a");
    assert_eq!(task["result"], "Done.");
    let used = json!({"input_tokens": 90000, "output_tokens": 10, "usd": 0.125,
        "priced_tokens": 90010});
    assert_eq!(task["usage"], used);
    let args = world.lines("runs").concat();
    assert_has(
        &args,
        &["--max-budget-usd=0.5", "--bare", "--setting-sources=user"],
    );
    assert!(!args.contains("Bash"), "{args}");
}

#[test]
fn a_cap_of_the_programs_own_fails_the_task_instead_of_being_met_again_and_again() {
    let world = one_task(json!({}));
    let script = r#"echo '{"type":"result","subtype":"error_max_budget_usd","is_error":true,"total_cost_usd":2}'"#;
    worker(&world, "claude", script, "").wait().ok();
    assert_has(
        &world.task("a")["why"],
        &["a spending cap of the executor's own"],
    );
    assert_eq!(world.json(&["usage"])["total"]["usd"], 2.0);
}

#[test]
fn doctor_tries_it_and_says_what_it_was_given() {
    let world = World::new();
    let doctor = |script: &str| {
        configure(
            &world,
            &format!("[ \"$1\" = --version ] && echo 'cli 1.2.3' && exit\n{script}"),
            "",
        );
        world.cli("doctor --preset codex --config worker.toml")
    };
    assert_has(
        doctor("answer OK").ok().stdout,
        &["codex 1.2.3 answered \"OK\", for 110 tokens"],
    );
    world.write(
        "home/.codex/auth.json",
        r#"{"OPENAI_API_KEY": "a-stale-key"}"#,
    );
    let refused = doctor("fail 'unexpected status 401 Unauthorized: a-stale-key'");
    assert_eq!(refused.code, Some(1));
    assert_has(
        refused.stdout,
        &["401 Unauthorized: [redacted]", ".codex/auth.json"],
    );
}

#[test]
fn a_coding_agent_stands_in_for_a_model_and_its_json_may_have_words_around_it() {
    let world = one_task(json!({"schema": {"type": "array"}}));
    configure(&world, "answer 'Here it is: [1, 2]'", "");
    let server = crate::support::chat::script([crate::support::chat::error(402, "no credit")]);
    let own = std::fs::read_to_string(world.path("worker.toml")).unwrap();
    let own = own.replace(
        "[cli]",
        "[models.spare]\npreset = 'codex'\n[models.spare.cli]",
    );
    let url = server.url("/v1");
    world.write(
        "worker.toml",
        format!("model = 'm'\nbase_url = '{url}'\nfallback = 'spare'\n{own}"),
    );
    world.out("work --agent w --can * --poll 100ms --config worker.toml --drain");
    let task = world.task("a");
    assert_eq!(
        (&task["result"], &task["attempts"][0]["fallback"]),
        (&json!([1, 2]), &json!("spare"))
    );
}
