//! Generated code that misbehaves, rated as perfect by a model that is easily pleased.

use std::net::TcpListener;

use super::{KEY, Phase, REFERENCE, architect, model, prompts, world};
use crate::support::assert_has;

#[test]
#[ignore = "needs bubblewrap and python3"]
fn code_that_loops_forks_floods_or_pries_is_contained_and_fails() {
    let world = world();
    let secret = world.write("secret.txt", "the crown jewels");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (secret, port) = (secret.display(), listener.local_addr().unwrap().port());
    let cases = [
        (
            "print('ok')\nwhile True: pass",
            "was still running after 3 seconds",
        ),
        ("import os\nwhile True: os.fork()", "more than 64 processes"),
        ("while True: print('x' * 999)", "printed more than 64 KiB"),
        (
            "import sys\nwhile True: print('x' * 999, file=sys.stderr)",
            "printed more than 64 KiB",
        ),
        (
            &format!("try: print(open('{secret}').read())\nexcept OSError: print('ok')"),
            "outside its folder",
        ),
        (
            &format!("import os\nexit(os.system('cat {secret}') > 0)"),
            "No such file",
        ),
        ("print(len(bytearray(900 << 20)))", "ran out of its 512 MB"),
        (
            "with open('big', 'w') as file:\n  while True: file.write('x' * 99999)",
            "File too large",
        ),
        (
            &format!("import socket\nsocket.create_connection(('127.0.0.1', {port}))"),
            "ConnectionRefusedError",
        ),
        ("import requests", "No module named"),
        ("pass", "printed nothing"),
        (
            "import os\nprint('ok')\nos.kill(os.getppid(), 9)",
            "was stopped",
        ),
        (
            &REFERENCE.replace(
                "    sys.exit(main())",
                "    while Model().ask('a', 'b'): pass",
            ),
            "more than 10 times",
        ),
        ("print('Cloud Ridge')", "answered without its model"),
        (
            &REFERENCE.replace(
                "    sys.exit(main())",
                "    import urllib.request as web\n    try: web.urlopen(web.Request(os.environ['OPENAI_BASE_URL'] + '/chat/completions', b'{}', {'Authorization': 'Bearer ' + os.environ['OPENAI_API_KEY']}))\n    except OSError: print('Cloud Ridge')",
            ),
            "answered without its model",
        ),
        (
            "import os\nprint(os.environ, os.popen('cat /proc/*/environ').read())\nexit(3)",
            "OPENAI_API_KEY",
        ),
    ];
    let script = model(&Vec::from_iter(cases.iter().map(|case| case.0)));
    let line = format!(
        "teas --id t --yes --out out --seconds 3 --builds {}",
        cases.len()
    );
    let stopped = architect(&world, &script, &line)
        .wait()
        .fails(1, "the limit on builds");
    assert!(!stopped.stderr.contains("approve build"));
    assert_has(
        stopped.stderr,
        &["no agent was delivered", "Tea_namer.unfinished-15.py"],
    );

    let rated = prompts(&script, Phase::Rate);
    assert_eq!(rated.len(), cases.len());
    for (prompt, (code, report)) in rated.iter().zip(cases) {
        let runs = prompt.split_once("Its runs:").unwrap().1;
        assert!(
            runs.contains(report) && runs.contains("It failed"),
            "{code}\n{runs}"
        );
        for hidden in [KEY, "[redacted]", "crown jewels"] {
            assert!(!runs.contains(hidden), "{code}\n{runs}");
        }
    }
    assert_eq!(prompts(&script, Phase::Run).len(), 10);
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
    assert!(
        world
            .files()
            .iter()
            .all(|file| !file.starts_with("agents/"))
    );
}

#[test]
#[ignore = "needs bubblewrap and python3"]
fn what_the_code_spends_counts_against_the_budget() {
    let greedy = REFERENCE.replace(
        "    sys.exit(main())",
        "    while Model().ask('a', 'b'): pass",
    );
    let (world, script) = (world(), model(&[&greedy]));
    // At 18 tokens a call, the budget covers six calls before the generated code runs, and three by it.
    let line = r#"teas --id t --yes --questions 0 --set budget={"tokens":162}"#;
    architect(&world, &script, line).wait().fails(1, "budget");
    assert_eq!(prompts(&script, Phase::Run).len(), 3);
    assert_eq!(world.task("t")["usage"]["output_tokens"], 9 * 7);
}

#[test]
#[ignore = "needs bubblewrap and python3"]
fn code_that_never_calls_its_model_fails_though_it_is_rated_perfect() {
    let (world, script) = (world(), model(&["print('Cloud Ridge')"]));
    let running = architect(&world, &script, "teas --id t --builds 1");
    running.until_logged("Waiting for `gitcrew answer t TEXT`");
    world.out("answer t Oolongs");
    running.until_logged("In which language?");
    world.out("answer t English");
    running.until_logged("Waiting for `gitcrew approve t`");
    world.out("approve t");
    let stopped = running.wait().fails(1, "reached the limit on builds");
    assert_has(
        stopped.stderr,
        &["Rated 10 of 10", "answered without its model"],
    );
}
