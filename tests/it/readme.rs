//! The commands that the README and the manual show really work.

use std::path::Path;

use crate::support::http::Server;
use crate::support::script::{Script, say, write};
use crate::support::{Process, World, assert_has, chat, project};

pub(crate) const BATCH: &str = "## One prompt over a spreadsheet";

/// The first block of `language` after `heading`.
pub(crate) fn block(page: &str, heading: &str, language: &str) -> String {
    let text = std::fs::read_to_string(project(page)).unwrap();
    let section = text.split_once(heading).unwrap().1;
    section
        .split_once(&format!("```{language}\n"))
        .unwrap()
        .1
        .split_once("```")
        .unwrap()
        .0
        .to_owned()
}

fn shell(world: &World, script: &str) -> String {
    let bin = Path::new(env!("CARGO_BIN_EXE_gitcrew")).parent().unwrap();
    let mut command = world.program("/bin/sh");
    command.env(
        "PATH",
        format!("{}:{}", bin.display(), std::env::var("PATH").unwrap()),
    );
    Process::start(command.args(["-ec", script]))
        .wait()
        .ok()
        .stdout
}

#[test]
fn the_readme_starts_a_queue_that_plain_git_can_add_to() {
    let mut world = World::bare();
    // The embedded model has tests of its own, on the release binary.
    let script = block("README.md", "## Your own queue", "sh").replace(
        "--model embedded",
        "--exec 'mkdir -p docs; tee docs/poem.md'",
    );
    assert_has(
        shell(&world, &script),
        &["Write a poem about them", "Victory!"],
    );

    world.repo = world.path("home/crew.git").display().to_string();
    world.push(&[(
        "tasks/hello.json",
        Some(block("README.md", "Plain git", "json").as_bytes()),
    )]);
    world.drain("cat");
    assert_eq!(
        world.task("hello")["result"],
        "Say hello in three languages."
    );

    world.out("retry rivers");
    shell(
        &world,
        &block("docs/commands.md", "## Working by hand", "sh"),
    );
    assert_eq!(world.task("rivers")["result"], "Nile, Amazon, Yangtze");
}

#[test]
fn the_files_in_the_manual_pass_check() {
    let world = World::bare();
    for (heading, name) in [
        ("## The task file", "task.json"),
        ("## agents.json", "agents.json"),
        ("## gitcrew.json", "gitcrew.json"),
    ] {
        world.write(name, block("docs/tasks.md", heading, "json"));
        assert_has(
            world.out(&format!("check {name}")),
            &["0 errors, 0 warnings"],
        );
    }
    world.write(
        "worker.toml",
        block("docs/workers.md", "## worker.toml", "toml"),
    );
    world.write(".env", "");
    world
        .cli("work --config worker.toml")
        .fails(1, "MOONSHOT_API_KEY");
}

#[test]
fn the_readmes_agent_does_its_task_within_its_budget() {
    let mut world = World::new();
    let script = Script::of([write("results/prime.sh", "echo 7919"), say("It is 7919.")]);
    let variables = [
        ("DEEPSEEK_BASE_URL", script.url()),
        ("DEEPSEEK_API_KEY", "a-test-key".to_owned()),
    ];
    world
        .env
        .extend(variables.map(|(name, value)| (name.to_owned(), value)));
    let printed = shell(
        &world,
        &block("README.md", "## Agents that do real work", "sh"),
    );
    assert_has(
        printed,
        &[
            "call    write_file",
            "It is 7919.",
            "deepseek/deepseek-chat",
        ],
    );
    assert_eq!(world.file("results/prime.sh"), "echo 7919");
}

#[test]
fn the_manuals_budgets_are_read_as_it_says() {
    let world = World::new();
    world.push(&[(
        "gitcrew.json",
        Some(block("docs/budgets.md", "# Budgets", "json").as_bytes()),
    )]);
    world.out("check");
    assert_has(world.out("usage"), &["$0.00 spent of $50.00"]);
}

#[test]
fn the_manuals_gate_is_rejected_and_then_approved() {
    let world = World::new();
    let printed = shell(&world, &block("docs/gates.md", "# Human gates", "sh"));
    assert_has(printed, &["was rejected by tester: Shorter"]);
    assert_eq!(world.states(), ["post completed"]);
}

#[test]
fn the_readmes_team_answers_a_request() {
    let mut world = World::new();
    let plan =
        r#"{"tasks": [{"id": "a", "agent": "ideas", "title": "Ideas", "input": "On tea."}]}"#;
    let script = Script::new(|asked| match asked.text() {
        text if text.contains("Plan how your team") => say(plan),
        _ => say("Oolong at dawn."),
    });
    world.env.extend([
        ("DEEPSEEK_BASE_URL".to_owned(), script.url()),
        ("DEEPSEEK_API_KEY".to_owned(), "a-test-key".to_owned()),
    ]);
    let commands = block("README.md", "## A team", "sh");
    let printed = shell(&world, &format!("trap 'kill $!' EXIT\n{commands}"));
    assert_has(printed, &["Oolong at dawn.\n", "On tea."]);
}

#[test]
fn the_readmes_batch_comes_back_as_one_table() {
    let world = World::new();
    std::os::unix::fs::symlink(project("examples"), world.path("examples")).unwrap();
    let server = Server::start(chat::oblige);
    let model = format!("--model m --base-url {}", server.url("/v1"));
    shell(
        &world,
        &block("README.md", BATCH, "sh").replace("--model embedded", &model),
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
fn the_manuals_step_fans_out() {
    let world = World::new();
    world.write(
        "towns.yaml",
        block("docs/flows.md", "### A step for each item", "yaml"),
    );
    world.out("flow run towns.yaml --id r");
    world
        .run(&[
            "flow",
            "advance",
            "r",
            "towns",
            "--result",
            r#"{"towns": ["Oslo", "Bern"]}"#,
        ])
        .ok();
    let script = Script::new(|asked| {
        say(if asked.text().contains("Bern") {
            "Bears."
        } else {
            "Fjords."
        })
    });
    world.out(&format!(
        "work --agent w --can general --model m --base-url {} --drain",
        script.url()
    ));
    assert_has(
        script.last().text(),
        &[
            r#"{"item":"Oslo","result":"Fjords."}"#,
            r#"{"item":"Bern","result":"Bears."}"#,
        ],
    );
}
