//! The blocks that need something set up first, or whose outcome is more than what they print.

use serde_json::json;

use super::shell::{start, until_printed};
use super::{block, run, sh, swap, use_model};
use crate::support::http::Server;
use crate::support::script::{Script, say, write};
use crate::support::{World, assert_has, chat, column, project};

#[test]
fn a_person_can_work_on_the_first_queue_with_a_model() {
    let mut world = World::bare();
    // The embedded model has tests of its own, on the release binary.
    let script = swap(
        &sh("docs/start.md#with-a-model"),
        "--model embedded",
        "--exec 'mkdir -p docs; tee docs/poem.md'",
    );
    assert_has(run(&world, &script), &["Write a poem about them", "Done."]);

    world.repo = world.path("home/crew.git").display().to_string();
    world.out("retry rivers");
    run(&world, &sh("docs/commands.md#working-by-hand"));
    assert_eq!(world.task("rivers")["result"], "Nile, Amazon, Yangtze");
}

#[test]
fn a_first_queue_takes_a_task_from_plain_git() {
    let mut world = World::bare();
    let first = sh("docs/start.md#getting-started");
    assert_has(
        run(&world, &first),
        &["\nHELLO, CREW", r#""result": "HELLO, CREW""#],
    );

    world.repo = world.path("crew/.git/hub.git").display().to_string();
    // The clone falls behind, as it does while workers run.
    world.add(json!([{"id": "other", "input": "x"}]));
    let place = "docs/start.md#the-queues-files";
    world.write("crew/tasks/hello.json", block(place, "json"));
    run(&world, &format!("cd crew\n{}", sh(place)));
    world.drain("cat");
    assert_eq!(
        world.task("hello")["result"],
        "Say hello in three languages."
    );
}

#[test]
fn a_second_machine_joins() {
    let world = World::with(json!([{"id": "a", "type": "chat", "input": "Hello"}]));
    // `faults::transports` has a real ssh server.
    let script = sh("docs/start.md#a-second-machine");
    let script = swap(&script, "you@first:crew.git", &world.repo);
    run(
        &world,
        &swap(&script, "--model embedded", "--exec cat --drain"),
    );
    assert_eq!(column(&world.task("a")["attempts"], "agent"), ["second"]);
}

#[test]
fn a_second_queue_leaves_the_first_alone() {
    let world = World::new();
    run(
        &world,
        &sh("docs/scale.md#how-many-workers-one-branch-carries"),
    );
    let night = world.json(&["list", "--branch", "night"]);
    assert_eq!(column(&night, "result"), ["3"]);
    assert_eq!(world.json(&["list"]), json!([]));
}

#[test]
fn the_agent_does_its_task_within_its_budget() {
    let mut world = World::new();
    let script = Script::of([write("results/prime.sh", "echo 7919"), say("It is 7919.")]);
    use_model(&mut world, &script.url());
    assert_has(
        run(&world, &sh("docs/agents.md#agents-with-tools")),
        &[
            "call    write_file",
            "It is 7919.",
            "deepseek/deepseek-flash",
        ],
    );
    assert_eq!(world.file("results/prime.sh"), "echo 7919");
    assert_has(
        run(&world, &sh("docs/budgets.md#reports")),
        &["deepseek/deepseek-flash"],
    );
}

#[test]
fn the_gate_is_rejected_and_then_approved() {
    let world = World::new();
    let printed = run(&world, &sh("docs/gates.md#approvals"));
    assert_has(printed, &["was rejected by tester: Shorter"]);
    assert_eq!(world.states(), ["post completed"]);
}

#[test]
fn the_team_answers_a_request_and_its_plan_becomes_a_pattern() {
    let mut world = World::new();
    let plan =
        r#"{"tasks": [{"id": "a", "agent": "ideas", "title": "Ideas", "input": "On tea."}]}"#;
    let script = Script::new(|asked| match asked.text() {
        text if text.contains("Plan how your team") => say(plan),
        _ => say("Oolong at dawn."),
    });
    use_model(&mut world, &script.url());
    let printed = run(&world, &sh("docs/teams.md#teams-and-roles"));
    assert_has(printed, &["Oolong at dawn.\n", "On tea."]);

    let name = column(&world.json(&["memory", "patterns"]), "name").remove(0);
    std::fs::create_dir(world.path("flows")).unwrap();
    run(
        &world,
        &swap(&sh("docs/memory.md#patterns"), "plan-3fa2c1", &name),
    );
    assert_has(
        world.json(&["list", "--state", "pending"]),
        &["A video about coffee"],
    );
    assert_has(world.out("check flows/video.yaml"), &["0 errors"]);
    assert_eq!(world.json(&["memory", "patterns"]), json!([]));
}

#[test]
fn a_preference_is_raised_lowered_and_forgotten() {
    let world = World::bare();
    world.out("init --team studio");
    let script = sh("docs/memory.md#preferences");
    let mut confidences = Vec::new();
    for line in script.lines() {
        run(&world, line);
        confidences.push(world.json(&["memory", "preferences"])[0]["confidence"].as_f64());
    }
    assert_eq!(confidences, [Some(0.6), Some(0.5), Some(0.9), None]);
}

#[test]
fn each_search_finds_its_episode() {
    let world = World::with(json!([
        {"id": "chinese", "input": "想三个选题吧", "max_retries": 0},
        {"id": "hyphens", "input": "Never push with --force.", "max_retries": 0},
    ]));
    world.drain("echo Over the rate limit >&2; exit 1");
    assert_has(
        run(&world, &sh("docs/memory.md#episodes")),
        &[
            "想三个选题吧",
            "Over the rate limit",
            "Never push with --force",
        ],
    );
}

#[test]
fn the_batch_comes_back_as_one_table() {
    let world = World::new();
    std::os::unix::fs::symlink(project("examples"), world.path("examples")).unwrap();
    let server = Server::start(chat::oblige);
    let model = format!("--model m --base-url {}", server.url("/v1"));
    run(
        &world,
        &swap(&sh("docs/batches.md#batches"), "--model embedded", &model),
    );
    let rows = world.lines("topics.csv");
    assert_eq!(
        (rows.len(), rows[0].as_str()),
        (21, "\u{feff}ticket,message,topic,state,error")
    );
    assert!(
        rows[1..]
            .iter()
            .all(|row| row.ends_with(",billing,completed,")),
        "{rows:#?}"
    );
}

#[test]
fn each_document_becomes_a_task() {
    let world = World::new();
    world.write("contracts/a.md", "It ends in May.");
    world.write("contracts/old/b.md", "It has ended.");
    run(&world, &sh("docs/batches.md#documents"));
    run(&world, &sh("docs/batches.md#later-passes-and-summaries"));
    world.drain("cat");
    world.out("wait --group summary");
    let files = column(&world.json(&["export", "--group", "soon"]), "file");
    assert!(
        matches!(&files[..], [a, b] if a.ends_with("a.md") && b.ends_with("b.md")),
        "{files:?}"
    );
}

#[test]
fn the_flow_runs_to_its_gate_and_is_approved() {
    let (mut world, script) = (World::new(), Script::of([say("All aboard.")]));
    use_model(&mut world, &script.url());
    world.write("post.yaml", block("docs/flows.md#flows", "yaml"));
    run(&world, &sh("docs/flows.md#flows"));
    assert_eq!(
        world.json(&["flow", "show", "trains"])["state"],
        "completed"
    );
    assert_eq!(world.file("results/trains/post.md"), "All aboard.\n");
    assert_has(script.last().text(), &["in 400 words"]);
}

#[test]
fn the_schedule_is_pushed_and_comes_due_on_weekdays() {
    let (world, place) = (World::new(), "docs/schedules.md#schedules");
    world.git("", &["clone", "--quiet", &world.repo, "clone"]);
    world.write("clone/schedules/digest.yaml", block(place, "yaml"));
    let printed = run(&world, &format!("cd clone\n{}", sh(place)));
    assert_has(&printed, &["digest", "Mon", "Fri", "09:00"]);
    assert!(!printed.contains("Sat"), "{printed}");
}

#[test]
fn the_company_takes_a_message_and_hires() {
    let mut world = World::bare();
    world.out("init --team company");
    // With no hours, the test passes at any time of day.
    world.push(&[("agents/base.yaml", Some(b"temperature: 0.5\n"))]);
    let role = json!({"name": "rustacean", "role": "Writes Rust", "capabilities": ["rust"],
                      "system_prompt": "Write Rust."});
    let script = Script::new(move |asked| match asked.text().contains("gRPC") {
        true => say(&role.to_string()),
        false => say("Cloud Ridge"),
    });
    use_model(&mut world, &script.url());
    let mut company = start(&world, &sh("docs/company.md#the-company"));
    until_printed(&mut company, "Cloud Ridge");

    run(&world, &sh("docs/company.md#hiring"));
    assert_has(world.file("agents/rustacean.yaml"), &["Writes Rust"]);
    assert_has(
        world.file("agents/architect.yaml"),
        &["active: false", "dismissed_by"],
    );
}

#[test]
fn the_nights_work_is_merged_in_the_morning() {
    let world = World::bare();
    world.git("", &["init", "--quiet", "--bare", "-b", "main", "hub.git"]);
    world.git("", &["clone", "--quiet", &world.repo, "app"]);
    world.write("app/login.txt", "broken\n");
    let in_app = |script: &str| format!("cd app\n{script}");
    let first = "git checkout -B main; git add .; git commit -m One; git push origin main";
    run(&world, &in_app(first));
    world.out("init");

    // A command stands in for Codex, and a plain folder for the sandbox.
    world.write("app/worker.toml", "[repos.this]\nmerge = 'main'\n[checks]\ntests = 'grep fixed login.txt'\n[computer]\nkind = 'folder'\n");
    let work = "gitcrew work --agent coder --can code --config worker.toml --exec 'echo fixed > login.txt'";
    let _worker = start(&world, &in_app(work));
    let printed = run(
        &world,
        &in_app(&sh("docs/code.md#reviewing-before-the-merge")),
    );
    assert_has(printed, &["-broken\n+fixed"]);
    assert_eq!(world.file("login.txt"), "fixed\n");
}
