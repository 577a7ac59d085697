//! Who gets in, and how the server starts and stops.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::client::Board;
use crate::support::{GATED, World, assert_has, outcomes};

#[test]
fn every_route_to_the_queue_needs_the_token() {
    let world = World::with(json!([{"id": "a", "input": "secret plan"}]));
    let (board, commits) = (Board::start(&world, &[]), world.commits());
    let reads = "tasks tasks/a tasks/a/result tasks/a/transcript tasks/a/commits files/tasks/a.json agents \
                 preferences/a usage search?q=a changes ui/frame ui/board ui/graph ui/needs ui/agents ui/chat ui/task?id=a \
                 tasks/a/diff tasks/a/outputs tasks/a/outputs/b export?group=g flows runs runs/r budget report ui/spending \
                 ui/diff ui/run ui/batches ui/rows ui/suggestions ui/pick ui/source";
    let reads = reads.split(' ').map(|path| format!("GET /{path}"));
    let writes = "tasks chat tasks/a/cancel tasks/a/edit tasks/a/merge steer batches runs runs/r/cancel pause resume budget ui/columns";
    let writes = writes.split(' ').map(|path| format!("POST /{path}"));
    for line in reads.chain(writes) {
        board.send(&line, &[], "").refuses(401, "Bearer TOKEN");
        board
            .send(&line, &["Authorization: Bearer 0123456789abcdef"], "")
            .refuses(401, "isn't this board's");
    }
    let token = board.token();
    assert_eq!(
        board
            .send(&format!("GET /tasks?token={token}"), &[], "")
            .status,
        401
    );
    assert_eq!(world.commits(), commits);
    assert_eq!(
        board.send("GET /healthz", &["Host: probe"], "").body,
        "ok\n"
    );

    let page = board.send("GET /", &[], "");
    assert_has(
        page.header("content-security-policy"),
        &[
            "default-src 'none'",
            "script-src 'self';",
            "trusted-types 'none'",
        ],
    );
    assert!(page.status == 200 && !page.body.contains(token) && !page.body.contains("://"));
}

#[test]
fn other_hosts_and_origins_are_refused_even_with_the_token() {
    let world = World::new();
    let board = Board::start(&world, &["--allow-host", "https://Crew.example.test:8443/"]);
    let status = |headers: &[&str]| board.ask("GET /tasks", headers, "").status;
    for host in [
        "localhost:1",
        "LOCALHOST",
        "[::1]:7700",
        "crew.example.test",
    ] {
        assert_eq!(status(&[&format!("Host: {host}")]), 200, "{host}");
    }
    for host in [
        "other.test",
        "localhost.other.test",
        "127.0.0.1.other.test",
        "192.0.2.1",
    ] {
        board
            .ask("GET /", &[&format!("Host: {host}")], "")
            .refuses(403, "--allow-host");
    }
    let own = format!("http://127.0.0.1:{}", board.port);
    for (origin, expected) in [
        (own.as_str(), 200),
        ("https://crew.example.test", 200),
        ("http://127.0.0.1:1", 403),
        ("https://other.test", 403),
        ("null", 403),
        ("", 403),
    ] {
        assert_eq!(
            status(&[&format!("Origin: {origin}")]),
            expected,
            "{origin}"
        );
    }
}

#[test]
fn the_token_is_private_and_outlasts_a_restart_and_the_operators_own_is_never_printed() {
    let mut world = World::new();
    let first = Board::start(&world, &[]);
    assert!(first.link.starts_with("http://127.0.0.1:"));
    let mode = world
        .path("state/board-token")
        .metadata()
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o077, 0);
    world
        .cli(&format!("serve --port {}", first.port))
        .fails(1, "choose another --port");
    assert_eq!(Board::start(&world, &[]).token(), first.token());
    first.process.signal(libc::SIGTERM);
    first.process.wait().ok();

    world
        .cli("serve --port 0 --exec cat")
        .fails(2, "--agent ID");
    world.env = vec![("GITCREW_TOKEN".into(), "short".into())];
    world.cli("serve --port 0").fails(2, "16 or more");
    world.env[0].1 = "the-operators-own-token\n".into();
    let board = Board::start(&world, &[]);
    board
        .send(
            "GET /tasks",
            &["authorization: bearer the-operators-own-token"],
            "",
        )
        .json(200);
    assert!(!(board.process.stdout() + &board.process.stderr()).contains("operators"));
}

#[test]
fn the_board_stays_open_while_its_worker_finishes() {
    let world = World::with(json!([{"id": "a", "input": "x"}]));
    let board = Board::start(&world, &["--agent", "w", "--can", "job", "--exec", GATED]);
    world.until_started(1);
    board.process.signal(libc::SIGTERM);
    board.until_state("a", "assigned");
    world.write("go", "");
    board.process.wait().ok();
    assert_eq!(outcomes(&world.task("a")), ["completed"]);
}

#[test]
fn a_game_is_shown_on_the_board_which_stays_open_after_it() {
    let world = World::bare();
    world.write("game.json", json!([{"id": "a", "type": "t", "input": "x"}, {"id": "b", "type": "t", "input": "y", "depends_on": "a"}]).to_string());
    let board = Board::of(world.start(&[
        "play",
        "game.json",
        "--dir=game",
        "--serve",
        "--port=0",
        "--exec=cat",
    ]));
    board.process.until_logged("The board stays open");
    assert_eq!(board.until_state("b", "completed").json(200)["result"], "y");
    board.process.signal(libc::SIGINT);
    assert_has(board.process.wait().ok().stdout, &["Victory!"]);
}
