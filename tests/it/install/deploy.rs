//! `examples/deploy`: each file passes its own validator, and its command lines run on a scratch queue.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::read;
use crate::support::script::{Gate, Script, say};
use crate::support::{Process, Ran, World, assert_has, until};
use crate::web::client::Board;

/// How long a stopping worker tries to push.
const LAST_PUSH_SECONDS: u64 = 20;

#[test]
#[ignore = "needs hadolint (GITCREW_DEPLOY_BIN)"]
fn the_dockerfile_passes_hadolint_and_builds_with_our_rust() {
    validate(
        "hadolint",
        "Dockerfile",
        ("WORKDIR /source", "WORKDIR source"),
    );
    let rust = format!("FROM rust:{}-", env!("CARGO_PKG_RUST_VERSION"));
    assert_has(example("Dockerfile"), &[&rust]);
}

#[test]
#[ignore = "needs kubernetes-validate (GITCREW_DEPLOY_BIN)"]
fn the_deployment_fits_the_kubernetes_schemas() {
    let tool = "kubernetes-validate --strict";
    validate(tool, "kubernetes.yaml", ("replicas:", "replica:"));
}

#[test]
#[ignore = "needs actionlint (GITCREW_DEPLOY_BIN)"]
fn the_workflow_passes_actionlint() {
    validate("actionlint", "drain.yml", ("github.token", "github.tokn"));
    assert_has(example("drain.yml"), &[env!("CARGO_PKG_RUST_VERSION")]);
}

#[test]
#[ignore = "needs actionlint (GITCREW_DEPLOY_BIN)"]
fn the_release_workflow_passes_actionlint() {
    let text = read(".github/workflows/release.yml");
    assert_has(&text, &[env!("CARGO_PKG_RUST_VERSION")]);
    validate_text(
        "actionlint",
        "release.yml",
        &text,
        ("matrix.runner", "matrix.runer"),
    );
}

#[test]
#[ignore = "needs systemd-analyze"]
fn the_unit_passes_systemd_analyze() {
    let tool = "systemd-analyze verify";
    validate(tool, "gitcrew.service", ("KillMode=mixed", "KillMode=mild"));
}

#[test]
#[ignore = "needs docker-compose (GITCREW_DEPLOY_BIN)"]
fn the_compose_file_is_valid_and_its_commands_run() {
    let mut world = World::bare();
    world.write("compose.yaml", example("compose.yaml"));
    world.write(".env", "MODEL=deepseek/deepseek-flash\nTYPES=chat,job\n");
    world.write("keys.env", "DEEPSEEK_API_KEY=a-test-key\n");
    let config = tool(&world, "docker-compose config --format=json").ok();
    assert_eq!(config.stderr, "");
    let services = &config.json()["services"];
    let has_key = |name: &str| services[name]["environment"]["DEEPSEEK_API_KEY"].is_string();
    assert!(has_key("worker") && has_key("team") && !has_key("board"));
    let command = |name: &str| words(&services[name]["command"]);
    // `init` runs at every start of the stack, so it must be safe to repeat.
    for _ in 0..2 {
        world.run(&command("init")).ok();
    }
    let patience = services["worker"]["stop_grace_period"].as_str().unwrap();
    let patience: jiff::SignedDuration = patience.parse().unwrap();
    assert_outlasts_grace(patience.as_secs() as u64, &command("worker").join(" "));
    assert_stops_in_good_order(&mut world, |world| world.gitcrew(&command("worker")));
    assert_serves(&world, &command("board"), "/healthz");

    let plan =
        r#"{"tasks": [{"id": "a", "agent": "ideas", "title": "Ideas", "input": "On tea."}]}"#;
    let model = Script::new(|asked| match asked.text().contains("Plan how your team") {
        true => say(plan),
        false => say("Oolong at dawn."),
    });
    world
        .env
        .push(("DEEPSEEK_BASE_URL".to_owned(), model.url()));
    let _team = world.start(&command("team"));
    let reply = Board::start(&world, &[]).post("/chat", json!({"message": "An idea for a video"}));
    assert_eq!(reply.json(200)["result"], "Oolong at dawn.");
}

#[test]
fn the_pods_commands_run() {
    let documents: Vec<Value> = serde_saphyr::from_multiple(&example("kubernetes.yaml")).unwrap();
    let pod = &documents[1]["spec"]["template"]["spec"];
    let (worker, board) = (&pod["containers"][0], &pod["containers"][1]);
    let patience = pod["terminationGracePeriodSeconds"].as_u64().unwrap();
    assert_outlasts_grace(patience, &words(&worker["args"]).join(" "));
    let mut world = World::new();
    assert_stops_in_good_order(&mut world, |world| world.gitcrew(&words(&worker["args"])));
    let probe = board["readinessProbe"]["httpGet"]["path"].as_str().unwrap();
    assert_serves(&world, &words(&board["args"]), probe);
}

#[test]
fn the_units_command_runs() {
    let unit = example("gitcrew.service");
    let setting = |key| {
        unit.lines()
            .find_map(|line| line.strip_prefix(key))
            .unwrap()
    };
    let line = setting("ExecStart=/usr/local/bin/gitcrew ").replace("/etc/gitcrew/", "");
    assert_outlasts_grace(setting("TimeoutStopSec=").parse().unwrap(), &line);
    let mut world = World::new();
    world.write("worker.toml", example("worker.toml"));
    assert_stops_in_good_order(&mut world, |world| {
        world.gitcrew(&Vec::from_iter(line.split(' ')))
    });
}

#[test]
#[ignore = "needs bash and GNU timeout"]
fn the_workflows_step_stops_in_good_order_and_drains() {
    let workflow: Value = serde_saphyr::from_str(&example("drain.yml")).unwrap();
    assert!(
        !workflow.to_string().contains("upload-artifact"),
        "a refused result may hold a secret"
    );
    let mut steps = workflow["jobs"]["drain"]["steps"]
        .as_array()
        .unwrap()
        .iter();
    let script = steps.find(|step| step["name"] == "Drain").unwrap()["run"].as_str();
    let script = script.unwrap();
    assert_outlasts_grace(seconds(script, "--kill-after="), script);
    let step = |world: &World| {
        let mut bash = world.program("bash");
        let bin = Path::new(env!("CARGO_BIN_EXE_gitcrew")).parent().unwrap();
        bash.env("PATH", path_with(bin.to_str().unwrap()));
        bash.args(["-ec", script]);
        bash
    };
    let mut world = World::new();
    let _model = assert_stops_in_good_order(&mut world, step);
    world.add(json!([{"id": "b", "input": "x"}]));
    Process::start(&mut step(&world)).wait().ok();
    assert_eq!(world.states(), ["a completed", "b completed"]);
}

fn example(name: &str) -> String {
    read(&format!("examples/deploy/{name}"))
}

fn words(list: &Value) -> Vec<&str> {
    let items = list.as_array().unwrap().iter();
    items.map(|word| word.as_str().unwrap()).collect()
}

fn path_with(folder: &str) -> String {
    format!("{folder}:{}", std::env::var("PATH").unwrap())
}

fn tool(world: &World, line: &str) -> Ran {
    let bin = std::env::var("GITCREW_DEPLOY_BIN").expect("set GITCREW_DEPLOY_BIN, as .ci/run does");
    let mut words = line.split(' ');
    let mut command = world.program(words.next().unwrap());
    Process::start(command.env("PATH", path_with(&bin)).args(words)).wait()
}

/// Asserts that the validator `line` accepts the example `name`, and objects once `mistake.0` is
/// replaced with `mistake.1`.
fn validate(line: &str, name: &str, mistake: (&str, &str)) {
    // systemd checks that the program exists.
    let text = example(name).replace(
        "ExecStart=/usr/local/bin/gitcrew",
        concat!("ExecStart=", env!("CARGO_BIN_EXE_gitcrew")),
    );
    validate_text(line, name, &text, mistake);
}

fn validate_text(line: &str, name: &str, text: &str, mistake: (&str, &str)) {
    let world = World::bare();
    let objection = |text: &str| {
        world.write(name, text);
        let ran = tool(&world, &format!("{line} ./{name}"));
        (ran.code != Some(0) || ran.stderr.contains(name)).then_some(ran)
    };
    assert!(objection(text).is_none(), "{:#?}", objection(text));
    assert!(objection(&text.replace(mistake.0, mistake.1)).is_some());
}

fn seconds(line: &str, flag: &str) -> u64 {
    let value = line.split_once(flag).unwrap().1;
    value.split_once('s').unwrap().0.parse().unwrap()
}

fn assert_outlasts_grace(patience_seconds: u64, line: &str) {
    assert!(patience_seconds > seconds(line, "--grace=") + LAST_PUSH_SECONDS);
}

/// Under the example's budgets, a reply that comes after SIGTERM is still delivered.
fn assert_stops_in_good_order(world: &mut World, worker: impl Fn(&World) -> Command) -> Script {
    let gate = Gate::default();
    let model = Script::of([say("Paid for.").after(&gate)]);
    world.env.extend([
        ("DEEPSEEK_BASE_URL".to_owned(), model.url()),
        ("DEEPSEEK_API_KEY".to_owned(), "a-test-key".to_owned()),
    ]);
    world.push(&[("gitcrew.json", Some(example("gitcrew.json").as_bytes()))]);
    world.add(json!([{"id": "a", "input": "x"}]));
    let running = Process::start(&mut worker(world));
    model.until_turn(1);
    running.signal(libc::SIGTERM);
    running.until_logged("stopping");
    gate.open();
    running.wait().ok();
    assert_eq!(world.task("a")["result"], "Paid for.");
    model
}

/// Runs the example's command line for the board, but on loopback and a free port.
fn assert_serves(world: &World, args: &[&str], probe: &str) {
    let address = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let line = args.join(" ").replace("0.0.0.0", "127.0.0.1");
    let line = line.replace("7700", &address.port().to_string());
    let mut board = world.start(&Vec::from_iter(line.split(' ')));
    let mut stream = until("the board listens", || {
        assert!(board.is_running());
        TcpStream::connect(address).ok()
    });
    // A Kubernetes probe sends the pod's IP address as the Host.
    let request =
        format!("GET {probe} HTTP/1.1\r\nHost: 192.0.2.1:7700\r\nConnection: close\r\n\r\n");
    stream.write_all(request.as_bytes()).unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    assert!(reply.starts_with("HTTP/1.1 200"), "{reply}");
}
