//! Whole runs, with real Python in the real sandbox.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use serde_json::json;

use super::{KEY, Phase, REFERENCE, architect, model, phase, play, prompts, question, world};
use crate::real::llama::{SAMPLING, serve};
use crate::support::http::{Response, Server};
use crate::support::script::{Gate, Script, say};
use crate::support::{Process, World, assert_has, chat, column};

#[test]
#[ignore = "needs bubblewrap, python3, llama-server (GITCREW_LLAMA_SERVER) and a model (GITCREW_GGUF)"]
fn a_conversation_at_a_terminal_delivers_an_agent_that_works_on_a_real_server() {
    let crashing = REFERENCE.replace("Summarizer(Model())", "Summariser(Model())");
    let (mut world, script) = (world(), model(&[&crashing, REFERENCE]));
    let line = format!(
        "architect teas --id t --out . --model m --base-url {}",
        script.url()
    );
    let (running, mut terminal) = world.on_terminal(&Vec::from_iter(line.split(' ')));
    terminal.answer("Which teas?", "Oolongs,\nand 白茶");
    terminal.answer("In which language?", "English");
    terminal.answer("approve draft 2", "n");
    terminal.answer("What should change?", "Make it rhyme");
    terminal.until_shown("\x1b[32m    +    This is take 3.");
    terminal.answer("approve draft 3", "y");
    terminal.until_shown("NameError");
    terminal.until_shown("Build 1 doesn't pass");
    terminal.until_shown("+        answer = Summarizer(");
    terminal.answer("approve build 2", "Yes");
    terminal.until_shown("gitcrew add TEXT");
    running.wait().ok();
    println!("{}", terminal.shown());
    assert_has(
        &prompts(&script, Phase::Clarify)[1],
        &["Oolongs,\nand 白茶"],
    );
    assert_has(&prompts(&script, Phase::Draft)[2], &["Make it rhyme"]);
    assert_has(
        &prompts(&script, Phase::Generate)[1],
        &["NameError", "Flawless", "take 3"],
    );
    assert_eq!(prompts(&script, Phase::Run).len(), 2);
    assert_eq!(
        world.task("t")["usage"]["output_tokens"],
        script.asked().len() * 7
    );
    assert_eq!(world.file("results/t/Tea_namer.py"), REFERENCE);
    assert_has(world.file("agents/tea_namer.yaml"), &["take 3"]);
    assert_has(
        world.lines("Tea_namer.tests.json").concat(),
        &["A smoky oolong", "绿茶"],
    );

    let (_server, flag) = serve(&world, SAMPLING.split(' ').chain(["-n", "60"]));
    let url = flag.trim_start_matches("--base-url=");
    let variables = [("OPENAI_BASE_URL", url), ("OPENAI_MODEL", "smol")];
    world
        .env
        .extend(variables.map(|(name, value)| (name.to_owned(), value.to_owned())));
    let sh = |line: &str| {
        Process::start(world.program("sh").args(["-c", line]))
            .wait()
            .ok()
    };
    let alone = sh("echo 'Tea is a drink made from leaves.' | python3 -I -S Tea_namer.py");
    assert!(alone.stdout.trim().len() > 5, "{alone:?}");

    let flow = "steps:\n- {id: a, type: other, prompt: Green tea is steamed.}\n- {id: b, agent: tea_namer, prompt: Name it., depends_on: [a]}";
    world.write("flow.yaml", flow);
    world.out("flow run flow.yaml --id f");
    world.out("work --agent other --can other --exec cat --drain");
    let shown = terminal.shown();
    let printed = shown
        .lines()
        .find_map(|it| it.trim().strip_prefix("gitcrew work"));
    sh(&format!(
        "{} work {} --drain",
        env!("CARGO_BIN_EXE_gitcrew"),
        printed.unwrap()
    ));
    let step = world.task("f.b");
    assert_eq!(step["state"], "completed");
    assert!(step["usage"]["output_tokens"].as_u64() > Some(0), "{step}");
    world.out("verify");
}

#[test]
#[ignore = "needs bubblewrap and python3"]
fn killed_in_each_phase_and_at_each_gate_it_goes_on_elsewhere_and_asks_nothing_twice() {
    let (mut world, never) = (world(), Gate::default());
    let held = Arc::<Mutex<HashSet<Phase>>>::default();
    let (seen, gate) = (held.clone(), never.clone());
    let script = Script::new(move |asked| {
        // In the clarifying phase, the kill comes just after an answer, which must not be lost.
        let is_early = phase(asked) == Phase::Clarify && !asked.text().contains("Answer:");
        match !is_early && seen.lock().unwrap().insert(phase(asked)) {
            true => say("too late").after(&gate),
            false => play(asked, &[REFERENCE]),
        }
    });
    world.out("architect teas --id t --no-wait");
    for machine in 0.. {
        let home = world
            .path(&format!("machine-{machine}"))
            .display()
            .to_string();
        world.env.push(("GITCREW_HOME".to_owned(), home));
        let before = held.lock().unwrap().len();
        let running = architect(&world, &script, "--resume t");
        let task = world.until_pushed("it is held, asks or ends", || {
            let task = world.task("t");
            let has_stopped = task["state"] == "waiting" || task["state"] == "completed";
            (has_stopped || held.lock().unwrap().len() > before).then_some(task)
        });
        if task["state"] == "completed" {
            assert_has(running.wait().ok().stdout, &["Delivered tea_namer"]);
            break;
        }
        running.signal(libc::SIGKILL);
        running.wait();
        if task["state"] == "waiting" {
            world.out(if question(&task).contains('\n') {
                "approve t"
            } else {
                "answer t any"
            });
        }
    }
    never.open();
    assert_eq!(held.lock().unwrap().len(), 6);
    let log = world.json(&["log", "t", "-n", "200"]);
    let events = column(&log, "action").into_iter().zip(column(&log, "note"));
    let asked = Vec::from_iter(events.filter(|it| it.0 == "asked").map(|it| it.1));
    assert_eq!((asked.len(), HashSet::<_>::from_iter(&asked).len()), (4, 4));
    // 11 calls: 3 to clarify, 2 drafts and their trials, a build, 2 tests and a rating. Another 6
    // were interrupted.
    assert_eq!(script.asked().len(), 11 + 6);
    world.out("verify");
}

#[test]
#[ignore = "needs bubblewrap and python3"]
fn a_rejected_build_is_remade_and_a_second_agent_takes_no_name_or_file_of_the_first() {
    let second = format!("{REFERENCE}# second\n");
    let (world, script) = (world(), model(&[REFERENCE, &second]));
    architect(&world, &script, "teas --id a --yes --out out")
        .wait()
        .ok();
    let running = architect(&world, &script, "teas --id b --questions 0 --out out");
    running.until_logged("approve draft 2");
    world.out("answer b yes");
    running.until_logged("approve build 1");
    world.out("reject b Comment");
    running.until_logged("approve build 2");
    world.out("approve b");
    assert_has(
        running.wait().ok().stdout,
        &["out/Tea_namer_2.py", "out/Tea_namer_2.tests.json"],
    );
    assert_has(
        prompts(&script, Phase::Generate).pop().unwrap(),
        &["rejected it", "Comment"],
    );
    assert_eq!(
        std::fs::read_to_string(world.path("out/Tea_namer.py")).unwrap(),
        REFERENCE
    );
    let again = world.json(&["architect", "--resume", "b", "--out", "elsewhere"]);
    assert_eq!(again["delivery"]["role"], "agents/tea_namer_2.yaml");

    world.push(&[("gitcrew.json", Some(br#"{"max_agents": 2}"#))]);
    let full = architect(&world, &script, "teas --id c --yes").wait().ok();
    assert_has(full.stdout, &["results/c/tea_namer.yaml", "max_agents"]);
    world.out("check");
}

#[test]
#[ignore = "needs python3"]
fn the_reference_agent_reads_earlier_steps_reports_usage_and_pauses_on_a_bad_key() {
    let server = Server::start(|request| {
        let reply = json!({"choices": [{"message": {"content": "好"}}], "usage": {"prompt_tokens": 5, "completion_tokens": 2}});
        match request.header("authorization") == Some(&format!("Bearer {KEY}")) {
            true => Response::new(200, "Content-Type: application/json", reply.to_string()),
            false => chat::error(401, "bad key"),
        }
    });
    let mut world = World::with(json!([
        {"id": "a", "input": "x", "state": "completed", "result": {"tea": "白茶"}},
        {"id": "b", "input": "Sum up.", "depends_on": "a"},
    ]));
    let exec = format!(
        "python3 -I -S {}",
        world.write("agent.py", REFERENCE).display()
    );
    let variables = [
        ("OPENAI_BASE_URL", server.url("/v1/")),
        ("OPENAI_MODEL", "m".to_owned()),
    ];
    world
        .env
        .extend(variables.map(|(name, value)| (name.to_owned(), value)));
    let paused = world.worker("one", &exec, &[]);
    assert_has(
        &world.until_agent("one", "paused")["pause_reason"],
        &["HTTP 401"],
    );
    drop(paused);
    world
        .env
        .push(("OPENAI_API_KEY".to_owned(), KEY.to_owned()));
    world.drain(&exec);
    let done = world.task("b");
    assert_eq!(
        (&done["result"], &done["usage"]["input_tokens"]),
        (&json!("好"), &json!(5))
    );
    let asked = chat::body(&server.requests().pop().unwrap());
    assert_has(&asked["messages"][1]["content"], &["Sum up.", "白茶"]);
}
