//! What every kind of computer must do.

use std::future::pending;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::{Rig, commands_with, nap, out, script, sh, sleepers, until};
use crate::computer::{Run, WorkDir};
use crate::process::End;

pub(super) async fn all(rig: &Rig) {
    the_home_lasts_and_the_work_dir_does_not(rig).await;
    let work_dir = rig.work_dir("ann").await;
    text_stays_text(&work_dir).await;
    a_programs_failure_is_its_own(&work_dir).await;
    lines_come_early_and_values_stay_off_command_lines(&work_dir).await;
    a_stopped_program_leaves_nothing(&work_dir).await;
    a_piped_program_talks_until_it_is_ended(work_dir).await;
    let probed = rig.computers.probe("ann").await.unwrap();
    assert!(probed.contains("; network "), "{probed}");
    rig.computers.shut_down().await;
}

async fn the_home_lasts_and_the_work_dir_does_not(rig: &Rig) {
    let (first, beside) = (rig.work_dir("ann").await, rig.work_dir("ann").await);
    first.files().unwrap().write("given", "a gift").unwrap();
    first.upload().await.unwrap();
    let seen = out(&first, "cp given made; cp given ~/kept; pwd; echo ~").await;
    assert_eq!(seen, format!("{}\n{}\n", first.path(), first.home()));
    first.download().await.unwrap();
    assert_eq!(
        first.files().unwrap().read_to_string("made").unwrap(),
        "a gift"
    );
    assert_eq!(out(&beside, "ls -A").await, "");
    let status = first.status().await.unwrap();
    assert!(status.contains(first.path()) && status.contains(first.home()));
    drop((first, beside));

    let (next, other) = (rig.work_dir("ann").await, rig.work_dir("Bo b/..").await);
    assert_eq!(out(&next, "ls -A; cat ~/kept").await, "a gift");
    assert_eq!(out(&other, "ls -A ~").await, "");
    let home = next.home_files().map(|home| home.unwrap().exists("kept"));
    assert_eq!(home, (!next.is_remote()).then_some(true));
    let neighbours = next.neighbours().await.unwrap();
    assert!(
        neighbours.contains("Bo b/..: ") && !neighbours.contains("ann: "),
        "{neighbours}"
    );
}

async fn text_stays_text(work_dir: &WorkDir) {
    let odd = "a 'b' \"c\" $(touch x) `d` \\n\\\n\t* é中 ;!\n";
    let mut run = script("printf '%s|' \"$@\" \"$ODD\"; cat");
    run.argv.extend(["sh", odd, "", "--"].map(String::from));
    run.env.insert("ODD".to_owned(), odd.to_owned());
    let input: Vec<u8> = (0..=255).cycle().take(300_000).collect();
    run.stdin = Some(input.clone());
    let output = work_dir.run(run, pending()).await.unwrap();
    let expected = [format!("{odd}||--|{odd}|").as_bytes(), &input].concat();
    assert!(
        output.stdout == expected,
        "{:?} {}",
        output.end,
        output.stderr
    );
    // Cargo sets this variable for the test. It stands in for a worker's keys, which must not leak.
    assert_eq!(
        out(work_dir, "cat; echo ${CARGO_MANIFEST_DIR-unset}").await,
        "unset\n"
    );
}

async fn a_programs_failure_is_its_own(work_dir: &WorkDir) {
    for code in [1, 125, 255] {
        let output = sh(work_dir, &format!("printf oops >&2; exit {code}")).await;
        assert_eq!((output.end, &*output.stderr), (End::Exited(code), "oops"));
    }
    let missing = Run {
        argv: vec!["no-such-program".to_owned()],
        ..script("")
    };
    assert_eq!(
        work_dir.run(missing, pending()).await.unwrap().end,
        End::Exited(127)
    );
    assert_eq!(sh(work_dir, "echo \0").await.end, End::Exited(126));
    assert_eq!(
        sh(work_dir, "yes | head -c 300000 >&2; exit 255").await.end,
        End::Exited(255)
    );
    assert_ne!(sh(work_dir, "kill -s KILL 0").await.end, End::Exited(0));
    assert_eq!(sh(work_dir, "yes").await.end, End::Overflowed);
    out(work_dir, "chmod 0 .").await;
    assert_eq!(out(work_dir, "sleep 600 & echo done").await, "done\n");
}

async fn lines_come_early_and_values_stay_off_command_lines(work_dir: &WorkDir) {
    let (key, (lines, mut heard)) = (nap(), tokio::sync::mpsc::unbounded_channel());
    let mut run = script("echo \"$KEY\"; sleep 600");
    run.env.insert("KEY".to_owned(), key.clone());
    run.lines = Some(lines);
    let cancel = async {
        assert_eq!(heard.recv().await.unwrap(), key);
        assert_eq!(commands_with(&key), [""; 0]);
    };
    let output = work_dir.run(run, cancel).await.unwrap();
    assert_eq!(
        (output.end, output.stdout),
        (End::Cancelled, format!("{key}\n").into_bytes())
    );
}

async fn a_stopped_program_leaves_nothing(work_dir: &WorkDir) {
    let nap = nap();
    // One process ignores SIGTERM, one clears its environment, and one leaves the process group if it can.
    let brood = format!(
        "trap '' TERM; env -i sleep {nap} & ($(command -v setsid) sleep {nap} &); sleep {nap}"
    );
    let born = || until("three sleep", || sleepers(&nap) == 3);
    let gone = || until("none sleeps", || sleepers(&nap) == 0);

    let cancelled = work_dir.run(script(&brood), born()).await.unwrap();
    assert_eq!(cancelled.end, End::Cancelled);
    gone().await;

    tokio::select! {
        output = work_dir.run(script(&brood), pending()) => panic!("{output:?}"),
        () = born() => {}
    }
    gone().await;

    let late = Run {
        deadline: Duration::from_millis(700),
        ..script(&brood)
    };
    assert_eq!(
        work_dir.run(late, pending()).await.unwrap().end,
        End::TimedOut
    );
    gone().await;
}

async fn a_piped_program_talks_until_it_is_ended(work_dir: WorkDir) {
    let nap = nap();
    let server =
        format!("sleep {nap} & echo up >&2; while read -r line; do echo \"<$line>\"; done; wait");
    let mut work_dir = Some(work_dir);
    for ending in ["guard", "reboot", "desk"] {
        let mut piped = work_dir
            .as_ref()
            .unwrap()
            .spawn(script(&server))
            .await
            .unwrap();
        piped.stdin.write_all(b"hello\n").await.unwrap();
        let mut lines = BufReader::new(piped.stdout).lines();
        assert_eq!(lines.next_line().await.unwrap().unwrap(), "<hello>");
        until("it is up", || {
            piped.guard.stderr() == "up\n" && sleepers(&nap) == 1
        })
        .await;
        match ending {
            "guard" => drop(piped.guard),
            "reboot" => drop(work_dir.as_ref().unwrap().reboot().await.unwrap()),
            _ => work_dir = None,
        }
        until(ending, || sleepers(&nap) == 0).await;
        assert_eq!(lines.next_line().await.unwrap(), None);
    }
}
