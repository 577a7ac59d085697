//! Containers: their life, their limits and their network.

use std::future::pending;

use super::lab::Podman;
use super::{Rig, contract, nap, out, script, sh, sleepers, until, worker};
use crate::computer::{Mount, Run};
use crate::process::End;

fn rig(podman: &Podman, more: &str) -> Rig {
    Rig::on(&podman.path, &format!("{}{more}", podman.settings))
}

#[tokio::test]
#[ignore = "needs root, podman and busybox-static"]
async fn a_container_keeps_the_contract() {
    let podman = Podman::start();
    contract::all(&rig(&podman, "")).await;
    assert_eq!(podman.running(), [""; 0]);
}

#[tokio::test]
#[ignore = "needs root, podman and busybox-static"]
async fn neighbours_reach_each_other_and_nothing_beyond() {
    let podman = Podman::start();
    let rig = rig(&podman, "idle = '1s'");
    let (ann, bob) = (rig.work_dir("ann").await, rig.work_dir("bob").await);
    assert_eq!(ann.neighbours().await.unwrap(), "bob: not running");
    assert_eq!(podman.running(), [""; 0]);
    out(&bob, "echo hello >index.html; touch ~/diary; httpd -p 8080").await;
    let address = ann.neighbours().await.unwrap().replace("bob: ", "");
    let visit = format!(
        "wget -qO- http://{address}:8080/; ip route | grep -c default; find /agent -type f"
    );
    assert_eq!(out(&ann, &visit).await, "hello\n0\n");
    // The worker would follow a symlink that replaced a working directory.
    assert_ne!(
        sh(&ann, "mv $PWD /agent/desks/moved").await.end,
        End::Exited(0)
    );

    let mounts = vec![Mount {
        path: "/opt".into(),
        writable: false,
    }];
    for (run, advice) in [
        (
            Run {
                network: true,
                ..script("true")
            },
            "set `network = true`",
        ),
        (
            Run {
                mounts,
                ..script("true")
            },
            "add it to `read_only`",
        ),
    ] {
        let broken = ann.run(run, pending()).await.unwrap_err();
        assert!(broken.0.contains(advice), "{broken}");
    }
    drop(bob);
    until("bob's is idle", || podman.running().len() == 1).await;
    assert_eq!(ann.neighbours().await.unwrap(), "bob: not running");
}

#[tokio::test]
#[ignore = "needs root, podman and busybox-static"]
async fn limits_hold_and_a_reboot_or_new_settings_make_a_new_container() {
    let podman = Podman::start();
    let rig = rig(&podman, "processes = 20\nmemory = '64M'");
    let (work_dir, beside, nap) = (rig.work_dir("ann").await, rig.work_dir("ann").await, nap());
    out(&beside, "touch /tmp/old").await;
    let hog = sh(&work_dir, "dd if=/dev/zero of=/dev/null bs=200M count=1").await;
    assert_eq!(hog.end, End::Exited(137));
    let crowd = sh(
        &work_dir,
        &format!("for n in $(seq 200); do sleep {nap} & done"),
    )
    .await;
    assert!(
        crowd.stderr.contains("fork") && (1..20).contains(&sleepers(&nap)),
        "{crowd:?}"
    );

    assert!(
        work_dir
            .reboot()
            .await
            .unwrap()
            .contains("for another task")
    );
    assert_eq!(
        (
            sleepers(&nap),
            &*out(&work_dir, "ls /tmp; touch kept").await
        ),
        (0, "old\n")
    );
    beside.supervisor().unwrap().dismiss().await;
    assert!(work_dir.reboot().await.unwrap().contains("restarted"));
    assert_eq!(out(&work_dir, "ls /tmp; ls").await, "kept\n");

    let first = podman.running();
    work_dir.supervisor().unwrap().dismiss().await;
    let changed = format!(
        "{}network = true\nread_only = ['/usr/include']",
        podman.settings
    );
    let later = worker(rig.scratch.path(), &podman.path, &changed);
    let look = "ip route | grep -c default; test -e /usr/include/stdio.h && ! touch /usr/include";
    assert_eq!(
        out(&later.work_dir("ann").await.unwrap(), look).await,
        "1\n"
    );
    assert!(podman.running().len() == 1 && podman.running() != first);

    let absent = podman
        .settings
        .replace("localhost/busybox", "localhost/absent");
    let broken = Rig::on(&podman.path, &absent)
        .computers
        .probe("ann")
        .await
        .unwrap_err();
    assert!(
        broken.0.contains("podman failed") && broken.0.contains("absent"),
        "{broken}"
    );
}
