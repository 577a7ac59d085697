//! What a bubblewrap sandbox hides, and its limits.

use std::future::pending;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use super::{Rig, contract, nap, out, script, sh, sleepers, until};
use crate::computer::{Computers, Mount, Run};
use crate::process::End;

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn bubblewrap_keeps_the_contract() {
    contract::all(&Rig::new("")).await;
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn an_agent_sees_only_its_own_files_and_processes() {
    let rig = Rig::new("");
    let (ann, bob) = (rig.work_dir("ann").await, rig.work_dir("bob").await);
    out(&bob, "touch ~/diary plan /tmp/note /dev/shm/note").await;
    std::fs::write(rig.path("user/.git-credentials"), "").unwrap();
    let hidden = [
        &*bob.place.home().join("diary").display().to_string(),
        &bob.folder().join("plan").display().to_string(),
        &rig.path("user/.git-credentials").display().to_string(),
        &rig.path("state").display().to_string(),
        &format!("/proc/{}", std::process::id()),
        "/tmp/note /dev/shm/note /etc/shadow /etc/ssh /etc/gitconfig /etc/ssl/private /root /home /run",
    ]
    .join(" ");
    let look = format!("for path in {hidden}; do test ! -e $path || echo $path; done");
    assert_eq!(out(&ann, &look).await, "");
    let fixed = "for path in / /dev /usr/bin /etc /proc/sys/kernel/core_pattern; do test ! -w $path || echo $path; done";
    assert_eq!(out(&ann, fixed).await, "");
    assert_eq!(
        out(
            &ann,
            "id -un; grep CapEff /proc/self/status; cat /proc/*/environ | grep -c CARGO || true"
        )
        .await,
        "agent\nCapEff:\t0000000000000000\n0\n"
    );
    assert_eq!(out(&bob, "ls /tmp").await, "note\n");
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn the_network_is_off_until_it_is_granted() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    for (settings, network, reaches) in [
        ("", false, false),
        ("", true, true),
        ("network = true", false, true),
    ] {
        let rig = Rig::new(settings);
        let run = Run {
            network,
            ..script(&format!("bash -c ': >/dev/tcp/127.0.0.1/{port}'"))
        };
        let output = rig.work_dir("ann").await.run(run, pending()).await.unwrap();
        assert_eq!(output.end == End::Exited(0), reaches, "{}", output.stderr);
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn the_operator_can_show_folders_but_not_the_keys() {
    let rig = Rig::new("read_only = ['~/tools']\nenv = { GREETING = 'hi' }");
    let (tools, login) = (rig.path("user/tools"), rig.path("user/login"));
    assert!(
        rig.computers
            .can_run()
            .unwrap_err()
            .0
            .contains("can't be read")
    );
    std::fs::create_dir(&tools).unwrap();
    std::fs::write(tools.join("saw"), "sharp").unwrap();
    std::fs::write(&login, "").unwrap();
    let run = Run {
        mounts: vec![Mount {
            path: login.clone(),
            writable: true,
        }],
        ..script(&format!(
            "cd {}; cat saw; echo $GREETING >../login; touch new",
            tools.display()
        ))
    };
    let output = rig.work_dir("ann").await.run(run, pending()).await.unwrap();
    assert_eq!(
        (output.end, &*output.stdout),
        (End::Exited(1), &b"sharp"[..])
    );
    assert_eq!(std::fs::read_to_string(login).unwrap(), "hi\n");

    for (path, expected) in [
        ("/", "state folder"),
        ("SCRATCH", "state folder"),
        ("~", "your home"),
    ] {
        let broken = Rig::new(&format!("read_only = ['{path}']"))
            .computers
            .can_run()
            .unwrap_err();
        assert!(broken.0.contains(expected), "{broken}");
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_program_over_a_limit_is_ended_and_told_why() {
    let rig = Rig::new("processes = 20\nmemory = '64M'");
    let (work_dir, nap) = (rig.work_dir("ann").await, nap());
    let crowd = |count: u32, seconds: &str| {
        format!("for n in $(seq {count}); do sleep {seconds} & done; wait")
    };
    // Each process is under the limit by itself.
    let hogs = |count: u32, then: &str| {
        format!("for n in $(seq {count}); do dd if=/dev/zero bs=24M count=1 | {then} & done; wait")
    };
    let ceiling = out(&work_dir, "grep 'Max processes' /proc/self/limits").await;
    assert!(ceiling.contains(" 2068 "), "{ceiling}");
    out(&work_dir, &crowd(15, "0.2")).await;
    out(&work_dir, &hogs(1, "sleep 0.2")).await;
    for (text, expected) in [
        (crowd(200, &nap), "more than 20 processes"),
        (
            hogs(4, &format!("sleep {nap}")),
            "more than 64 MiB of memory",
        ),
    ] {
        let output = sh(&work_dir, &text).await;
        assert_eq!(output.end, End::Signalled(libc::SIGKILL));
        assert!(output.stderr.contains(expected), "{}", output.stderr);
        until("none sleeps", || sleepers(&nap) == 0).await;
    }
}

#[tokio::test]
#[ignore = "needs Linux"]
async fn a_sandbox_that_cannot_start_is_not_the_programs_failure() {
    let scratch = tempfile::tempdir().unwrap();
    let refusing = scratch.path().join("bwrap");
    std::fs::write(
        &refusing,
        "#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1",
    )
    .unwrap();
    std::fs::set_permissions(&refusing, PermissionsExt::from_mode(0o755)).unwrap();
    let env = [("PATH".to_owned(), scratch.path().display().to_string())].into();
    let computers = Computers::new(&Default::default(), scratch.path(), &env);
    let work_dir = computers.work_dir("ann").await.unwrap();
    for broken in [
        work_dir.run(script("true"), pending()).await.unwrap_err(),
        work_dir.spawn(script("true")).await.err().unwrap(),
    ] {
        assert!(
            broken
                .0
                .contains("No permissions; it needs user namespaces"),
            "{broken}"
        );
    }
}
