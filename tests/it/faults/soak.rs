//! Eight workers are killed, stalled and cut off at random, and still finish everything once.
//!
//! `GITCREW_RELEASE` names the binary, `GITCREW_SOAK_TASKS` the size, and `GITCREW_SOAK_SEED` the
//! tasks and the order of the faults. How the processes interleave is up to the machine.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::rig::{Rig, crash, files_under, output};
use super::servers::{self, Listener};
use crate::support::{PATIENCE, Process, World, outcomes, until};

const WORKERS: usize = 8;
const BATCH: usize = 100;
const LEASE_SECONDS: u64 = 5;

/// Each run has an answer of its own, so that a result and a file can be traced to one run.
const EXEC: &str = r#"run="$GITCREW_TASK_ID $GITCREW_AGENT $$"
echo "$run" >> "$WORLD/runs"
sleep "$(cat)"
[ -d results ] && echo "$run" > "results/$GITCREW_TASK_ID"
echo "$run""#;

struct Soak {
    world: World,
    binary: String,
    server: Listener,
    url: String,
    tasks: usize,
    seed: u64,
    completed: AtomicUsize,
}

#[derive(Debug, Default)]
struct Faults {
    kills: usize,
    stalls: usize,
    outages: usize,
}

#[test]
#[ignore = "takes a minute or more, and needs GITCREW_RELEASE"]
fn soak() {
    let number = |name, default| std::env::var(name).map_or(default, |n| n.parse().expect(name));
    let world = World::new();
    world.on_hub(&["config", "core.logAllRefUpdates", "true"]);
    world.on_hub(&["config", "receive.autoGC", "false"]);
    let (server, url) = servers::daemon(&world);
    let binary = std::env::var("GITCREW_RELEASE").expect("GITCREW_RELEASE names a release build");
    let soak = Soak {
        binary: std::path::absolute(binary).unwrap().display().to_string(),
        tasks: number("GITCREW_SOAK_TASKS", 1000),
        seed: number("GITCREW_SOAK_SEED", 1) as u64,
        completed: AtomicUsize::new(0),
        world,
        server,
        url,
    };
    println!("soak: {} tasks, seed {}", soak.tasks, soak.seed);

    let began = Instant::now();
    let faults = std::thread::scope(|scope| {
        scope.spawn(|| soak.publish());
        soak.harass()
    });
    let seconds = began.elapsed().as_secs();
    let figures = soak.check();
    println!("soak: {seconds} s, {faults:?}, {figures}");
}

impl Soak {
    /// A command of the release binary that reaches the remote directly, so outages don't affect it.
    fn gitcrew(&self, args: &[&str]) -> Command {
        let mut command = self.world.program(&self.binary);
        command.args(args);
        command
    }

    fn json(&self, command: &str) -> Value {
        Process::start(&mut self.gitcrew(&[command, "--json"]))
            .wait()
            .ok()
            .json()
    }

    fn worker(&self, n: usize) -> Process {
        let (agent, lease) = (format!("w{n}"), LEASE_SECONDS.to_string());
        let mut command =
            self.gitcrew(&["work", "--agent", &agent, "--can", "job", "--slots", "16"]);
        command.args([
            "--lease", &lease, "--poll", "500ms", "--exec", EXEC, "--repo", &self.url,
        ]);
        Process::start(command.env("GITCREW_HOME", self.world.path(&format!("state-{agent}"))))
    }

    /// Adds the tasks in batches, through the outages, keeping only a little ahead of the workers.
    fn publish(&self) {
        let mut random = fastrand::Rng::with_seed(self.seed);
        for first in (0..self.tasks).step_by(BATCH) {
            until("the workers catch up", || {
                (first <= self.completed.load(Ordering::SeqCst) + 4 * BATCH).then_some(())
            });
            let task = |n: usize| {
                let after =
                    (n > 0 && random.u8(..4) == 0).then(|| format!("t{}", random.usize(..n)));
                let output = (random.u8(..10) == 0).then(|| format!("results/t{n}"));
                json!({
                    "id": format!("t{n}"), "type": "job", "input": format!("0.{}", random.u8(..5)),
                    "depends_on": after, "outputs": output, "max_retries": 20,
                })
            };
            let batch: Value = (first..self.tasks.min(first + BATCH)).map(task).collect();
            self.world.write("batch.json", batch.to_string());
            until("the batch is added", || {
                let mut add = self.gitcrew(&["add", "--file", "batch.json", "--repo", &self.url]);
                let added = Process::start(&mut add).wait();
                // An acknowledged batch is never sent again, so its loss would show at the end.
                (added.code == Some(0) || added.stderr.contains("already has that id"))
                    .then_some(())
            });
        }
    }

    /// Runs the workers, with a fault every few seconds, until every task is completed.
    fn harass(&self) -> Faults {
        let mut random = fastrand::Rng::with_seed(!self.seed);
        let mut workers: Vec<_> = (0..WORKERS).map(|n| self.worker(n)).collect();
        // A worker exits if a remote that it has never reached is down.
        workers
            .iter()
            .for_each(|worker| worker.until_logged("takes job"));
        let mut stalled = BTreeMap::<usize, Instant>::new();
        let (mut faults, mut last_progress) = (Faults::default(), Instant::now());
        for round in 1.. {
            std::thread::sleep(Duration::from_millis(random.u64(1000..3000)));
            for (n, _) in stalled.extract_if(.., |_, until| *until <= Instant::now()) {
                workers[n].signal(libc::SIGCONT);
            }
            assert!(
                workers.iter_mut().all(Process::is_running),
                "a worker exited"
            );
            let counts = self.json("status")["counts"].take();
            let completed = counts["completed"].as_u64().unwrap() as usize;
            if self.completed.swap(completed, Ordering::SeqCst) < completed {
                last_progress = Instant::now();
            }
            assert!(
                counts["failed"] == 0 && last_progress.elapsed() < PATIENCE,
                "{counts}"
            );
            if completed == self.tasks {
                break;
            }

            let n = random.usize(..WORKERS);
            if round % 8 == 4 {
                self.server.set_down(true);
                std::thread::sleep(Duration::from_millis(random.u64(1000..5000)));
                self.server.set_down(false);
                faults.outages += 1;
            } else if random.bool() {
                crash(workers.remove(n));
                workers.insert(n, self.worker(n));
                faults.kills += 1;
            } else {
                workers[n].signal(libc::SIGSTOP);
                let pause = Duration::from_secs(random.u64(LEASE_SECONDS + 1..2 * LEASE_SECONDS));
                stalled.insert(n, Instant::now() + pause);
                faults.stalls += 1;
            }
        }
        for worker in workers {
            worker.signal(libc::SIGCONT);
            worker.until_logged("takes job");
            worker.signal(libc::SIGTERM);
            worker.wait().ok();
        }
        faults
    }

    /// Checks the queue against the log of runs and the remote's own records. Returns a summary in figures.
    fn check(&self) -> String {
        let world = &self.world;
        let runs = world.lines("runs");
        let ledger: BTreeSet<_> = runs.iter().map(String::as_str).collect();
        let mut starts = BTreeMap::<&str, usize>::new();
        for run in &runs {
            *starts.entry(run.split(' ').next().unwrap()).or_default() += 1;
        }
        let messages = world.on_hub(&["log", "--format=%b"]);
        let completions = messages
            .lines()
            .filter(|line| line.starts_with("completed task="));
        assert_eq!(completions.count(), self.tasks, "one accepted result each");

        output(
            world
                .program("git")
                .args(["clone", "--quiet", "hub.git", "final"]),
        );
        let listed = self.json("list");
        let tasks = listed.as_array().unwrap();
        assert_eq!(tasks.len(), self.tasks);
        let mut endings = BTreeMap::<String, usize>::new();
        for task in tasks {
            let (id, result) = (
                task["id"].as_str().unwrap(),
                task["result"].as_str().unwrap(),
            );
            let ended = outcomes(task);
            let first_completion = ended.iter().position(|outcome| *outcome == "completed");
            assert_eq!(first_completion, Some(ended.len() - 1), "{task:#}");
            assert!(
                starts[id] <= ended.len(),
                "a run with no attempt on record: {task:#}"
            );
            let by_its_owner = format!("{id} {} ", task["assigned_to"].as_str().unwrap());
            assert!(
                ledger.contains(result) && result.starts_with(&by_its_owner),
                "{task:#}"
            );
            if let Some(file) = task["outputs"][0].as_str() {
                assert_eq!(world.lines(&format!("final/{file}")), [result]);
            }
            ended
                .into_iter()
                .for_each(|outcome| *endings.entry(outcome).or_default() += 1);
        }

        let history = world.on_hub(&["rev-list", "main"]);
        let history: BTreeSet<_> = history.lines().collect();
        let accepted = world.on_hub(&["log", "--walk-reflogs", "--format=%H", "main"]);
        assert!(
            accepted.lines().all(|tip| history.contains(tip)),
            "an accepted push was lost"
        );
        let report = self.json("verify");
        assert_eq!(report["ok"], true, "{report:#}");

        let mut kept = 0;
        for agent in (0..WORKERS).map(|n| format!("w{n}")) {
            let files = files_under(&world.path(&format!("state-{agent}")));
            kept += files
                .iter()
                .filter(|file| file.ends_with("result.json"))
                .count();
            let waiting = world.stored(&agent, "outbox");
            assert!(
                !waiting.contains("format_version"),
                "undelivered: {waiting}"
            );
        }
        let (runs, commits) = (runs.len(), history.len());
        format!("{runs} runs, attempts {endings:?}, {kept} late results kept, {commits} commits")
    }
}
