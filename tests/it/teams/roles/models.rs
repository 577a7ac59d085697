//! `[models]` and `[disciplines]`: which model an attempt runs on, and what it is charged.

use serde_json::json;

use super::{assert_once, on_model, results, team};
use crate::support::assert_has;
use crate::support::script::{Script, say};

/// Answers with `server` and the name of the requested model, and reports a million input tokens.
fn naming(server: &'static str) -> Script {
    Script::new(move |asked| {
        let model = asked.0["model"].as_str().unwrap();
        say(&format!("{server} {model}")).using(Some((1_000_000, 0)))
    })
}

#[test]
fn a_discipline_wins_over_a_role_and_what_is_not_granted_is_the_workers_own() {
    for tools in ["", "tools = 'time'\n[computer]\nkind = 'folder'"] {
        let world = team(&[
            ("writer", "model: Big"),
            ("direct", "model: small"),
            ("wishful", "model: dear"),
            ("content", "model: own"),
        ]);
        let tasks = [
            ("role", "writer", "", "far large"),
            ("quick", "writer", " Quick", "near small"),
            ("deep", "content", "deep", "far large"),
            ("visual", "writer", "visual", "far large"),
            ("direct", "direct", "", "near small"),
            ("wish", "wishful", "", "near own"),
            ("again", "wishful", "visual", "near own"),
            ("own", "content", "", "near own"),
        ];
        world.add(json!(tasks.map(
            |(id, agent, discipline, _)| json!({"id": id, "agent": agent, "discipline": discipline})
        )));
        let (near, far) = (naming("near"), naming("far"));
        let toml = format!(
            "{tools}\n[models.big]\nmodel = 'large'\nbase_url = '{}'\n[disciplines]\nquick = 'small'\ndeep = 'big'",
            far.url()
        );
        let log = on_model(&world, &near, &toml, &["--drain"]).wait().ok();
        assert_eq!(
            results(&world, &tasks.map(|task| task.0)),
            tasks.map(|task| task.3)
        );
        assert_once(&log.stderr, "wishful's role asks for the model dear");
        assert_once(&log.stderr, "asks for the model");
        assert_once(&log.stderr, "has no \"visual\"");
        assert_eq!(far.last().tools().is_empty(), tools.is_empty());
    }
}

#[test]
fn each_model_is_charged_at_its_own_price_and_a_key_stays_with_its_server() {
    let mut world = team(&[("a", "role: a")]);
    world.env.push(("NEAR_KEY".into(), "sk-near-only".into()));
    let settings = json!({"prices": {"small": {"input": 2, "output": 0}}}).to_string();
    world.push(&[("gitcrew.json", Some(settings.as_bytes()))]);
    let disciplines = ["", "quick", "deep"];
    world.add(json!(disciplines.map(
        |it| json!({"id": format!("t{it}"), "agent": "a", "discipline": it})
    )));
    let (near, far) = (naming("near"), naming("far"));
    let toml = format!(
        "price = {{input = 1, output = 0}}\n[disciplines]\nquick = 'small'\ndeep = {{model = 'large', base_url = '{}', price = {{input = 30, output = 0}}}}",
        far.url()
    );
    let flags = ["--drain", "--key-env", "NEAR_KEY"];
    on_model(&world, &near, &toml, &flags).wait().ok();
    let usd = disciplines.map(|it| world.task(&format!("t{it}"))["usage"]["usd"].as_f64());
    assert_eq!(usd, [1.0, 2.0, 30.0].map(Some));
    assert_has(world.out("usage --by model"), &["own", "small", "large"]);
    let has_key = |script: &Script| -> Vec<bool> {
        let requests = script.server.requests();
        let requests = requests.iter();
        requests
            .map(|it| it.header("authorization").is_some())
            .collect()
    };
    assert_eq!(
        (has_key(&near), has_key(&far)),
        (vec![true; 2], vec![false])
    );
}

#[test]
fn a_model_that_is_granted_later_applies_with_no_restart() {
    let (world, script) = (team(&[("a", "model: big")]), naming("near"));
    world.add(json!([{"id": "before", "agent": "a"}]));
    let worker = on_model(&world, &script, "", &[]);
    world.until_state("before", "completed");
    world.write("worker.toml", "[models]\nbig = 'large'");
    worker.until_logged("reloaded");
    world.add(json!([{"id": "after", "agent": "a"}]));
    world.until_state("after", "completed");
    assert_eq!(
        results(&world, &["before", "after"]),
        ["near own", "near large"]
    );
}

#[test]
fn a_mistake_in_the_tables_is_named_before_anything_is_claimed() {
    let (world, script) = (team(&[("a", "role: a")]), naming("near"));
    world.add(json!([{"id": "a", "agent": "a"}]));
    for (toml, words) in [
        ("[disciplines]\nqick = 'm'", "did you mean `quick`?"),
        ("[models.a]\nmodle = 'm'", "did you mean `model`?"),
        ("[models.a]\nmax_tokens = 5", "expected `model`"),
        ("[models]\na = 3", "a model's name, or a table"),
        (
            "[models.a]\nmodel = 'm'\ntools = true",
            "`tools` is a setting of the executor",
        ),
        (
            "[disciplines]\ndeep = 'openai/large'",
            "`deep` under [disciplines]: `openai/large` needs a key",
        ),
    ] {
        on_model(&world, &script, toml, &["--drain"])
            .wait()
            .fails(1, words);
    }
    assert_eq!(world.states(), ["a pending"]);
}
