//! `architect`, against a scripted server.

mod contained;
mod design;
mod manual;
mod whole;

use serde_json::{Value, json};

use crate::support::script::{Asked, Reply, Script, say};
use crate::support::{Process, World};

const REFERENCE: &str = include_str!("../../../src/builtin/architect/reference.py");
const KEY: &str = "sk-for-the-operator-alone";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Phase {
    Clarify,
    Draft,
    Try,
    Generate,
    /// A request from the generated code.
    Run,
    Rate,
}

fn phase(asked: &Asked) -> Phase {
    match asked.text() {
        text if text.starts_with("A person wants") => Phase::Clarify,
        text if text.starts_with("Design an AI agent") => Phase::Draft,
        text if text.starts_with("Write an AI agent") => Phase::Generate,
        text if text.starts_with("Judge an AI agent") => Phase::Rate,
        text if text.starts_with("Name the tea") => Phase::Try,
        _ => Phase::Run,
    }
}

/// A model that asks two questions, calls every draft final, writes `codes` in turn, and rates
/// everything as perfect.
fn play(asked: &Asked, codes: &[&str]) -> Reply {
    let text = asked.told().remove(0);
    let count = |start: &str| text.lines().filter(|line| line.starts_with(start)).count();
    let reply = match phase(asked) {
        Phase::Clarify if count("Question:") < 2 && !text.contains("no more questions") => {
            let question = ["Which teas?", "In which language?"][count("Question:")];
            json!({"question": question, "idea": null})
        }
        Phase::Clarify => {
            let idea = json!({"goal": "Name teas", "input": "A tea", "output": "A name", "constraints": []});
            json!({"question": null, "idea": idea})
        }
        Phase::Draft => json!({
            "name": "../Tea namer", "scope": "Names teas", "finished": true,
            "prompt": format!("Name the tea.\nThis is take {}.", count("Draft ") + 1),
            "arguments": [{"name": "tea", "description": "A tea", "sample": "A smoky oolong"}],
        }),
        Phase::Generate => {
            let code = format!(
                "```python\n{}\n```",
                codes[count("Build ").min(codes.len() - 1)]
            );
            json!({"code": code, "notes": "Written", "tests": [{"input": "绿茶", "expect": "A name"}]})
        }
        Phase::Rate => {
            json!({"notes": "Flawless", "follows_instructions": true, "rating": 10, "remake": false})
        }
        Phase::Try | Phase::Run => return say("Cloud Ridge"),
    };
    say(&format!("```json\n{reply}\n```"))
}

fn model(codes: &[&str]) -> Script {
    let codes = Vec::from_iter(codes.iter().map(ToString::to_string));
    Script::new(move |asked| play(asked, &Vec::from_iter(codes.iter().map(String::as_str))))
}

fn prompts(script: &Script, wanted: Phase) -> Vec<String> {
    let asked = script.asked().into_iter().filter(|it| phase(it) == wanted);
    asked.map(|it| it.text()).collect()
}

fn world() -> World {
    let mut world = World::new();
    world
        .env
        .push(("GITCREW_API_KEY".to_owned(), KEY.to_owned()));
    world
}

/// Starts `architect` on the scripted model. `line` is split into arguments at spaces.
fn architect(world: &World, script: &Script, line: &str) -> Process {
    let line = format!(
        "architect {line} --model m --base-url {} --poll 100ms",
        script.url()
    );
    world.start(&Vec::from_iter(line.split(' ')))
}

fn question(task: &Value) -> &str {
    task["resume"]["question"].as_str().unwrap()
}
