//! Children are bounded in time and output.

use std::future::pending;
use std::process::Command;
use std::time::Duration;

use super::{End, Job, Observers, STDERR_BYTES, run, run_observed};

fn job(script: &str) -> Job {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script]);
    Job {
        command,
        stdin: None,
        deadline: Duration::from_secs(600),
        max_stdout_bytes: 4 << 20,
        leave_nothing: true,
    }
}

#[tokio::test]
async fn both_pipes_are_drained_while_input_is_fed() {
    let input = vec![b'x'; 2 << 20];
    let output = run(
        Job {
            stdin: Some(input.clone()),
            ..job("tee /dev/fd/2; echo end >&2")
        },
        pending(),
    )
    .await
    .unwrap();
    assert!(output.end == End::Exited(0) && output.stdout == input);
    assert!(output.stderr.ends_with("xend\n") && output.stderr.len() <= 2 * STDERR_BYTES);
}

#[tokio::test]
async fn a_child_that_never_ends_is_ended() {
    assert_eq!(
        run(job("yes"), pending()).await.unwrap().end,
        End::Overflowed
    );
    assert_eq!(
        run(job("sleep 600"), async {}).await.unwrap().end,
        End::Cancelled
    );
    let stubborn = Job {
        deadline: Duration::from_millis(100),
        ..job("trap '' TERM; sleep 600")
    };
    assert_eq!(run(stubborn, pending()).await.unwrap().end, End::TimedOut);
}

#[tokio::test]
async fn what_a_child_leaves_holding_its_pipe_is_not_waited_for() {
    let output = run(job("sleep 600 & echo done"), pending()).await.unwrap();
    assert_eq!(
        (output.end, &output.stdout[..]),
        (End::Exited(0), &b"done\n"[..])
    );
}

#[tokio::test]
async fn lines_are_sent_whole_however_they_were_written() {
    let (lines, mut heard) = tokio::sync::mpsc::unbounded_channel();
    let observers = Observers {
        lines: Some(lines),
        ..Observers::default()
    };
    let script = r"printf 'a\r\n\nb'; sleep 0.1; printf 'c\nlast'";
    let output = run_observed(job(script), observers, pending())
        .await
        .unwrap();
    let mut all = Vec::new();
    heard.recv_many(&mut all, 9).await;
    assert_eq!(all, ["a", "", "bc", "last"]);
    assert_eq!(output.stdout, b"a\r\n\nbc\nlast");
}
