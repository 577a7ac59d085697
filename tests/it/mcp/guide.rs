//! The `AGENTS.md` that `init` writes, followed to the letter with only git and sh.

use serde_json::{Value, json};

use crate::faults::Rig;
use crate::support::{Process, Ran, World, outcomes, read_json};

struct Reader<'a> {
    world: &'a World,
    guide: String,
}

impl<'a> Reader<'a> {
    fn new(world: &'a World) -> Self {
        world.git("", &["clone", "--quiet", &world.repo, "own"]);
        let link = r#"mkdir bin && ln -s "$(command -v git)" "$(command -v sh)" bin"#;
        (Process::start(world.program("sh").args(["-c", link])).wait()).ok();
        let guide = std::fs::read_to_string(world.path("own/AGENTS.md")).unwrap();
        Self { world, guide }
    }

    fn block(&self, heading: &str, language: &str) -> &str {
        let (_, section) = self.guide.split_once(&format!("## {heading}")).unwrap();
        let (_, rest) = section.split_once(&format!("```{language}\n")).unwrap();
        rest.split_once("```").unwrap().0
    }

    fn run(&self, step: &str, file: &str) -> Ran {
        let mut sh = self.world.program(self.world.path("bin/sh"));
        sh.args(["-c", self.block(step, "sh")]);
        sh.env("PATH", self.world.path("bin"));
        sh.envs([("me", "ME"), ("file", file)]);
        Process::start(sh.current_dir(self.world.path("own"))).wait()
    }

    /// Edits a task's file as the guide's `step` tells an agent to.
    fn edit(&self, step: &str, file: &str) {
        let file = format!("own/{file}");
        let mut task = read_json(&self.world.path(&file));
        let fields: Value = serde_json::from_str(self.block(step, "json")).unwrap();
        (task.as_object_mut().unwrap()).extend(fields.as_object().unwrap().clone());
        self.world.write(&file, format!("{task:#}\n"));
    }

    fn claim(&self, file: &str) {
        let found = self.run("1.", "").ok().stdout;
        assert!(found.lines().any(|line| line == file), "{found}");
        self.edit("2.", file);
        self.run("2.", file).ok();
    }
}

#[test]
fn an_agent_with_only_git_works_beside_a_worker() {
    let world = World::with(json!([
        {"id": "a", "type": "think", "input": "x", "outputs": ["docs/notes.md"]},
        {"id": "b", "type": "think", "input": "x"},
        {"id": "after", "input": "x", "depends_on": ["a"]},
    ]));
    let exec = "--exec=cat inputs/docs/notes.md || true";
    let _worker = world.start(&["work", "--agent=w", "--can=job,summarize", exec]);
    world.until_agent("w", "idle");
    let reader = Reader::new(&world);

    // The worker wins the race for this task, so the reader's claim is rejected.
    world.push(&[(
        "tasks/raced.json",
        Some(br#"{"type": "think", "input": "x"}"#),
    )]);
    let found = reader.run("1.", "").ok().stdout;
    assert_eq!(
        found,
        "tasks/a.json\ntasks/after.json\ntasks/b.json\ntasks/raced.json\n"
    );
    world.out("edit raced --type job");
    world.until_state("raced", "completed");
    reader.edit("2.", "tasks/raced.json");
    reader.run("2.", "tasks/raced.json").fails(1, "rejected");

    reader.claim("tasks/a.json");
    world.add(json!([{"id": "meanwhile", "input": "x"}]));
    world.until_state("meanwhile", "completed");
    world.write("own/docs/notes.md", "by git");
    reader.edit("3.", "tasks/a.json");
    reader.run("4.", "tasks/a.json").ok();
    assert_eq!(world.task("a")["result"], "YOUR ANSWER");
    assert_eq!(world.until_state("after", "completed")["result"], "by git");

    // A result is not delivered if the task's input changed after the claim.
    reader.claim("tasks/b.json");
    world.edit_by_hand("b", |task| task["input"] = "y".into());
    reader.edit("3.", "tasks/b.json");
    assert_eq!(reader.run("4.", "tasks/b.json").code, Some(1));
    assert_eq!(world.task("b")["result"], json!(null));

    world.edit_by_hand("b", |task| {
        task["state"] = "failed".into();
        task["result"] = "No data".into();
    });
    assert_eq!(world.task("b")["why"], "set to failed by hand: No data");

    let new = reader.block("To add", "json").as_bytes();
    world.push(&[("tasks/summary.json", Some(new))]);
    assert_eq!(
        world.until_state("summary", "completed")["result"],
        "by git"
    );
    assert_eq!(outcomes(&world.task("raced")), ["completed"]);
    world.audit();
}

#[test]
fn init_replaces_no_guide_and_only_a_task_that_declares_it_does() {
    let world = World::bare();
    world.git("", &["init", "-q", "--bare", "-b", "main", "hub.git"]);
    world.git("", &["init", "-q", "-b", "main", "own"]);
    world.write("own/agents.md", "Ours");
    world.write("own/agents.json", "[]");
    world.git("own", &["add", "."]);
    world.git("own", &["commit", "-q", "-m", "by hand"]);
    world.git("own", &["push", "-q", &world.repo, "main"]);
    world.out("init");
    let files = ["agents.json", "agents.md", "gitcrew.json", "tasks/.gitkeep"];
    assert_eq!(world.files(), files);
    assert_eq!(world.file("agents.md"), "Ours");

    let world = World::with(json!([{"id": "a", "input": "x"}]));
    let (guide, exec) = (world.file("AGENTS.md"), "echo New > AGENTS.md");
    world.drain(exec);
    assert_eq!(world.file("AGENTS.md"), guide);
    world.add(json!([{"id": "b", "input": "x", "outputs": ["AGENTS.md"]}]));
    world.drain(exec);
    world.out("init");
    assert_eq!(world.file("AGENTS.md"), "New\n");
}
