//! Our workers share a queue with a shell loop that knows only git and jq.

use std::collections::BTreeSet;

use serde_json::json;

use super::rig::{Rig, job_with};
use crate::support::{Process, World, until};

/// The shell loop records no lease, ignores `depends_on`, and merges when a push is rejected.
const LOOP: &str = r#"cd "$WORLD/loop" || exit 1
publish() {
    jq "$1 | .updated_at = (now | todate)" "$file" > next && mv next "$file"
    git commit --quiet --message "loop: $file" -- "$file"
    git push --quiet
}
while :; do
    git fetch --quiet && git reset --quiet --hard '@{upstream}'
    file=$(jq -r 'select(.state == "pending" and .type == "job") | input_filename' tasks/*.json | head -n 1)
    [ -n "$file" ] || { sleep 0.2; continue; }
    publish '.state = "assigned" | .assigned_to = "loop"' || continue
    echo "$(jq -r .id "$file") loop" >> "$WORLD/runs"
    publish '.state = "completed" | .result = "by the loop"' ||
        until git pull --quiet --no-rebase --no-edit && git push --quiet; do :; done
done"#;

/// Our workers' command. It waits until the loop has run three tasks, so that neither side takes them all.
const EXEC: &str = r#"echo "$GITCREW_TASK_ID ours" >> "$WORLD/runs"
until [ "$(grep -c loop "$WORLD/runs")" -ge 3 ]; do sleep 0.1; done"#;

#[test]
#[ignore = "needs jq"]
fn two_workers_and_a_shell_loop_each_win_tasks_and_none_runs_twice() {
    let task = |n| job_with(&format!("t{n:02}"), json!({"context": {"weight": 1.0}}));
    let world = World::with((0..60).map(task).collect());
    world.git("", &["clone", "--quiet", &world.repo, "loop"]);
    let _workers = ["w1", "w2"].map(|agent| world.worker(agent, EXEC, &[]));
    world.until_runs(2);
    let _shell = Process::start(world.program("sh").args(["-c", LOOP]));
    until("every task is completed", || {
        (world.json(&["status"])["counts"]["completed"] == 60).then_some(())
    });

    let runs = world.lines("runs");
    let (ids, sides): (BTreeSet<_>, BTreeSet<_>) =
        runs.iter().filter_map(|run| run.split_once(' ')).unzip();
    assert_eq!(
        (runs.len(), ids.len(), sides.len()),
        (60, 60, 2),
        "{runs:?}"
    );
    world.run(&["check"]).ok();
    world.audit();
}
