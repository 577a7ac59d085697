//! A server that is a shell script, on a real computer.

use super::{assert_fails, call, session};
use crate::mcp_client::Tool;
use crate::mcp_client::scripted::{Rig, catalogue};

#[tokio::test]
async fn both_eras_list_every_page_and_answer_calls() {
    for (era, more) in [("modern", ""), ("legacy", ""), ("strict", "legacy = true")] {
        let rig = Rig::new();
        let work_dir = rig.work_dir("ann").await;
        let mut session = session(
            &catalogue(&(rig.stdio("s", era) + more)).unwrap(),
            &work_dir,
        );
        session.list().await.unwrap();
        let names: Vec<_> = session.tools().iter().map(Tool::name).collect();
        assert_eq!(names.join(" "), "echo place fail crash hang late odd.one");
        assert_eq!(call(&mut session, "echo").await.unwrap(), "héllo");
        assert_eq!(call(&mut session, "late").await.unwrap(), "for this one");
        assert_fails(call(&mut session, "fail").await, &["no such file"]);
        assert_fails(call(&mut session, "odd.one").await, &["bad tool", "-32602"]);
        assert_eq!(call(&mut session, "echo").await.unwrap(), "héllo");
        assert_eq!(rig.count("s", "start"), 1);
        drop(session);
        rig.until("s", "stdin closed").await;
    }
}

#[tokio::test]
async fn a_server_gets_its_places_and_variables_and_its_key_stays_with_it() {
    let rig = Rig::new();
    let work_dir = rig.work_dir("ann").await;
    let settings = rig.stdio("s", "modern") + "env.MOOD = 'calm'\npass_env = ['SOME_TOKEN']";
    let mut session = session(&catalogue(&settings).unwrap(), &work_dir);
    let (work, home) = (work_dir.path(), work_dir.home());
    let said = call(&mut session, "place").await.unwrap();
    assert!(said.starts_with(&format!("{work}+{home} in ")), "{said}");
    assert!(
        said.ends_with(&format!("{home}, calm, [redacted]")),
        "{said}"
    );
}

#[tokio::test]
async fn a_crash_or_a_hang_is_told_with_stderr_and_the_next_call_restarts() {
    for (tool, timeout, said) in [
        ("crash", 60, ["exited", "dying with [redacted]"]),
        ("hang", 3, ["no answer in 3.0s", "stuck on a lock"]),
    ] {
        let rig = Rig::new();
        let work_dir = rig.work_dir("ann").await;
        let more = format!("timeout = {timeout}\npass_env = ['SOME_TOKEN']");
        let catalogue = catalogue(&(rig.stdio("s", "legacy") + &more)).unwrap();
        let mut session = session(&catalogue, &work_dir);
        assert_fails(call(&mut session, tool).await, &said);
        assert_eq!(rig.count("s", "start"), 1);
        assert_eq!(call(&mut session, "echo").await.unwrap(), "héllo");
        assert_eq!(rig.count("s", "start"), 2);
        assert_eq!(rig.count("s", &format!("call {tool}")), 1);
    }
}

#[tokio::test]
async fn a_probe_gives_each_server_its_count_or_its_error() {
    let rig = Rig::new();
    let settings = [
        rig.stdio("a", "modern"),
        rig.stdio("b", "legacy") + "tools = ['echo', 'late']\n",
        rig.stdio("c", "legacy") + "tools = ['echo', 'ehco']\n",
        rig.stdio("d", "strict"),
        "[servers.e]\ncommand = ['no-such-server']".to_owned(),
    ];
    let catalogue = catalogue(&settings.concat()).unwrap();
    let found = catalogue.probe(&rig.work_dir("ann").await).await;
    let [a, b, c, d, e] = found.try_into().unwrap();
    assert_eq!((a, b.1), (("a".to_owned(), Ok(7)), Ok(2)));
    assert_fails(c.1, &["no tool \"ehco\"; did you mean \"echo\"?"]);
    assert_fails(d.1, &["server d can't be used", "expected initialize"]);
    assert_fails(e.1, &["no-such-server", "not found"]);
}
