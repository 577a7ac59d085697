//! Schedules on real workers, and the commands that show and check them.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::put;
use crate::faults::with_clock;
use crate::support::{Process, World, assert_has, column, time, until};

#[test]
fn racing_workers_start_each_missed_task_flow_and_event_once() {
    let world = World::new();
    let timing = "cron: 0 9 1 1 *\ntimezone: Asia/Shanghai\nstart: 2024-06-01T00:00Z";
    let years = 2025..=Timestamp::now().strftime("%Y").to_string().parse().unwrap();
    let text = |starts: &str| format!("{timing}\n{starts}").into_bytes();
    let task = text("missed: all\ntask: {type: job, input: 'task {{ date }} {{ time }}'}");
    let flow = text("flow: f\nparameters: {what: flow}");
    world.push(&[
        ("schedules/t.yaml", Some(&task)),
        ("schedules/f.yaml", Some(&flow)),
        ("schedules/e.yaml", Some(&text("event: {kind: new_year}"))),
        (
            "flows/f.yaml",
            Some(b"parameters: [what]\nsteps: [{id: a, type: job, prompt: '{{ what }}'}]"),
        ),
        ("agents/w0.yaml", Some(b"keywords: [new year]")),
    ]);
    world.out("check");
    assert_has(world.out("schedule"), &["overdue; is a worker running?"]);
    let exec = r#"echo "$(head -c 21)" >> "$WORLD/ran"; echo done"#;
    let workers = [0, 1, 2, 3].map(|n| world.worker(&format!("w{n}"), exec, &["--drain"]));
    workers.into_iter().for_each(|it| drop(it.wait().ok()));

    let mut ran = world.lines("ran");
    ran.sort();
    let tasks = Vec::from_iter(years.map(|year: i32| format!("task {year}-01-01 09:00")));
    assert_eq!(ran[..2], ["An event that concern", "flow"]);
    // Early on New Year's Day, this year's task isn't due yet.
    assert!(
        tasks.starts_with(&ran[2..]) && ran.len() > tasks.len(),
        "{ran:?}"
    );
    let commits = world.commits();
    world.out("schedule");
    assert_eq!(world.commits(), commits);
    world.out("verify");
}

#[test]
fn the_next_due_times_are_listed_and_a_broken_schedule_is_named() {
    let world = World::new();
    let good = "cron: 30 2 * * *\ntimezone: Europe/Berlin\nstart: 2055-03-27T00:00Z\ntask: {type: job, input: a}";
    world.push(&[
        ("schedules/good.yaml", Some(good.as_bytes())),
        (
            "schedules/bad.yaml",
            Some(b"timezone: UTC\ncron: 0 9 * *\nflow: f"),
        ),
        (
            "schedules/lost.yaml",
            Some(b"cron: '@daily'\nflow: nowhere"),
        ),
    ]);
    let next = &world.json(&["schedule", "good", "-n", "3"])[0]["next"];
    let expected = [
        "2055-03-27T01:30:00Z",
        "2055-03-28T01:00:00Z",
        "2055-03-29T00:30:00Z",
    ];
    assert_eq!(*next, json!(expected));
    assert_has(
        world.cli("check").fails(1, "").stdout,
        &[
            "schedules/bad.yaml:2",
            "five fields",
            "nowhere",
            "no `timezone`",
        ],
    );
    world.cli("check by-hand/schedules/bad.yaml").fails(1, "");
    assert_eq!(
        world.out("check by-hand/schedules/good.yaml"),
        "1 file read: 0 errors, 0 warnings\n"
    );
    world.cli("schedule god").fails(1, "good");
}

#[test]
#[ignore = "needs faketime"]
fn five_processes_with_clocks_minutes_apart_fire_each_of_100_due_times_once() {
    let world = World::new();
    let schedule = "cron: 30 2 * * sun,tue,thu\ntimezone: Europe/Berlin\nstart: 2055-03-21T00:00Z\ntask: {type: job, input: '{{ date }}'}";
    put(&world, "schedules/s.yaml", schedule);
    let due = &world.json(&["schedule", "s", "-n", "100"])[0]["next"];
    let due = Vec::from_iter(due.as_array().unwrap().iter().map(time));
    let set_clocks = |time: Timestamp| {
        for (n, minutes) in [-7, -2, 0, 4, 4].into_iter().enumerate() {
            let ahead = Timestamp::now().duration_until(time).as_secs() + minutes * 60;
            let new = world.write("clock", format!("{ahead:+}"));
            std::fs::rename(new, world.path(&format!("clock-{n}"))).unwrap();
        }
    };
    set_clocks(due[0] - SignedDuration::from_hours(1));
    let _workers = [0, 1, 2, 3, 4].map(|n| {
        let exec = r#"echo "$(cat)" >> "$WORLD/ran"; echo done"#;
        let mut command =
            world.gitcrew(&["work", "--can", "job", "--poll", "50ms", "--exec", exec]);
        command.args(["--agent", &format!("w{n}")]);
        with_clock(&world, &mut command, "");
        command.env_remove("FAKETIME").env("FAKETIME_NO_CACHE", "1");
        command.env("FAKETIME_TIMESTAMP_FILE", world.path(&format!("clock-{n}")));
        Process::start(command.env("GITCREW_HOME", world.path(&format!("state-{n}"))))
    });
    for (count, time) in due.iter().enumerate() {
        // Only the two fast clocks have reached the due time.
        set_clocks(*time - SignedDuration::from_mins(3));
        until("it has run", || {
            (world.lines("ran").len() > count).then_some(())
        });
        // Every clock is past the due time. On the night that summer time ends, the same local time
        // has come round again.
        set_clocks(*time + SignedDuration::from_mins(68));
        world.until_state(&time.strftime("s-%Y%m%dT%H%MZ").to_string(), "completed");
    }
    let ran = world.lines("ran");
    assert!(
        ran.len() == 100 && ran.is_sorted_by(|a, b| a < b),
        "{ran:?}"
    );
    assert_has(ran.concat(), &["2055-03-28", "2055-10-31"]);
    let tasks = world.json(&["list"]);
    assert_eq!(column(&tasks, "state"), ["completed"; 100]);
    world.out("verify");
}
