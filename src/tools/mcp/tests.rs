//! Choosing tools, and keeping the choice, against scripted servers.

use serde_json::{Value, json};

use super::McpKit;
use crate::computer::WorkDir;
use crate::mcp_client::Catalogue;
use crate::mcp_client::scripted::{self, Rig, catalogue};
use crate::tools::kit::{Kit, ToolError};

async fn open<'a>(catalogue: &Catalogue, work_dir: &'a WorkDir) -> McpKit<'a> {
    McpKit::open(catalogue, work_dir, &Value::Null)
        .await
        .unwrap()
}

/// The names of the tools that follow the kit's own four.
fn offered(kit: &McpKit<'_>) -> Vec<String> {
    let specs = kit.specs().into_iter();
    specs.skip(4).map(|spec| spec.name).collect()
}

async fn refusal(kit: &mut McpKit<'_>, tool: &str, arguments: Value) -> String {
    match kit.call(tool, arguments).await {
        Err(ToolError::Model(why)) => why,
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn an_agent_searches_adds_calls_and_removes() {
    let rig = Rig::new();
    let work_dir = rig.work_dir("ann").await;
    let settings = [
        rig.stdio("a", "modern") + "description = 'Odd jobs'\n",
        rig.stdio("b", "legacy") + "tools = ['fail']\n",
        "[servers.c]\ncommand = ['no-such-server']\n[groups]\npair = ['a/late', 'b']".to_owned(),
    ];
    let mut kit = open(&catalogue(&settings.concat()).unwrap(), &work_dir).await;
    assert_eq!(
        kit.call("mcp_list", json!({"server": ""})).await.unwrap(),
        "Servers:\n- a: Odd jobs\n- b\n- c\nGroups:\n- pair: a/late, b\nYou have 0 tools."
    );
    assert_eq!(rig.count("a", "start"), 0);

    let found = kit.call("mcp_search", json!({"query": "ECHO, where"}));
    let found = found.await.unwrap();
    let best = "- a/echo: Repeats a text\n- a/place: Says where it runs\nTake what";
    assert!(found.starts_with(best), "{found}");
    assert!(found.contains("Not searched: the MCP server c"), "{found}");
    rig.until("b", "stdin closed").await;

    let hello = || json!({"text": "hello"});
    let early = refusal(&mut kit, "mcp__a__echo", hello()).await;
    assert!(early.contains("mcp_add"), "{early}");
    let added = kit.call("mcp_add", json!({"names": ["a/echo", "pair"]}));
    let all = ["mcp__a__echo", "mcp__a__late", "mcp__b__fail"];
    let said = format!("You can now call: {}", all.join(", "));
    assert_eq!(added.await.unwrap(), said);
    assert_eq!(offered(&kit), all);
    assert_eq!(kit.call(all[0], hello()).await.unwrap(), "hello");
    assert_eq!(refusal(&mut kit, all[2], json!({})).await, "no such file");
    let listed = kit.call("mcp_list", json!({"server": "b"})).await.unwrap();
    assert_eq!(
        listed,
        "b: 1 tool\n- b/fail (yours, as mcp__b__fail): Fails"
    );

    let removed = kit.call("mcp_remove", json!({"names": ["b", all[0]]}));
    assert_eq!(removed.await.unwrap(), "Removed: a/echo, b/fail");
    assert_eq!(offered(&kit), [all[1]]);
    refusal(&mut kit, all[0], hello()).await;
    assert_eq!(rig.count("a", "call echo"), 1);
}

#[tokio::test]
async fn nothing_beyond_the_catalogue_can_be_had() {
    let rig = Rig::new();
    let work_dir = rig.work_dir("ann").await;
    let catalogue = catalogue(&(rig.stdio("a", "modern") + "tools = ['echo', 'late']")).unwrap();
    let mut kit = open(&catalogue, &work_dir).await;
    for name in ["a/crash", "mcp__a__crash", "b", "b/echo", "a/", ""] {
        refusal(&mut kit, "mcp_add", json!({"names": ["a/echo", name]})).await;
    }
    assert_eq!(offered(&kit), [""; 0]);
    let found = kit.call("mcp_search", json!({"query": "crash"})).await;
    assert!(found.unwrap().starts_with("No tool matches"));

    let forged = json!({"tools": ["a/crash", "b/echo", "a", 7, "a/late"]});
    let resumed = McpKit::open(&catalogue, &work_dir, &forged).await.unwrap();
    assert_eq!(offered(&resumed), ["mcp__a__late"]);
    let file = format!("{}/.gitcrew-mcp.json", work_dir.home());
    for (text, count) in [(&*forged.to_string(), 1), ("[1", 0), ("[]", 0)] {
        std::fs::write(&file, text).unwrap();
        assert_eq!(offered(&open(&catalogue, &work_dir).await).len(), count);
    }
}

#[tokio::test]
async fn a_pipe_or_a_link_in_the_files_place_is_replaced_and_never_followed() {
    let rig = Rig::new();
    let work_dir = rig.work_dir("ann").await;
    let catalogue = catalogue(&rig.stdio("a", "modern")).unwrap();
    let outside = tempfile::NamedTempFile::new().unwrap();
    let before = json!({"tools": ["a/late"]}).to_string();
    std::fs::write(&outside, &before).unwrap();
    let file = format!("{}/.gitcrew-mcp.json", work_dir.home());
    for is_link in [true, false] {
        if is_link {
            std::os::unix::fs::symlink(&outside, &file).unwrap();
        } else {
            let path = std::ffi::CString::new(&*file).unwrap();
            // SAFETY: the path ends in a NUL, and outlives the call.
            assert_eq!(unsafe { libc::mkfifo(path.as_ptr(), 0o600) }, 0);
        }
        let mut kit = open(&catalogue, &work_dir).await;
        let added = kit.call("mcp_add", json!({"names": "a/echo"})).await;
        assert_eq!((added.is_ok(), offered(&kit).len()), (true, 1));
        assert_eq!(
            offered(&open(&catalogue, &work_dir).await),
            ["mcp__a__echo"]
        );
        std::fs::remove_file(&file).unwrap();
    }
    assert_eq!(std::fs::read_to_string(outside).unwrap(), before);
}

#[tokio::test]
async fn a_choice_lasts_through_a_resume_and_to_the_agents_next_task() {
    let rig = Rig::new();
    let settings = [
        "start = ['basics']\ngroups.basics = ['a/echo']\n".to_owned(),
        rig.stdio("a", "modern"),
        rig.stdio("b", "modern"),
    ];
    let catalogue = catalogue(&settings.concat()).unwrap();
    let work_dir = rig.work_dir("ann").await;
    let mut kit = open(&catalogue, &work_dir).await;
    assert_eq!(offered(&kit), ["mcp__a__echo"]);
    assert_eq!(rig.count("b", "start"), 0);
    for (tool, names) in [
        ("mcp_add", json!(["b/late", "b/fail"])),
        ("mcp_remove", json!(["basics", "b/fail"])),
    ] {
        kit.call(tool, json!({ "names": names })).await.unwrap();
    }

    let (next, other) = (rig.work_dir("ann").await, rig.work_dir("bob").await);
    let resumed = McpKit::open(&catalogue, &other, &kit.state()).await;
    assert_eq!(offered(&resumed.unwrap()), ["mcp__b__late"]);
    let next = open(&catalogue, &next).await;
    assert_eq!(offered(&next), ["mcp__a__echo", "mcp__b__late"]);
    assert_eq!(offered(&open(&catalogue, &other).await), ["mcp__a__echo"]);
}

#[tokio::test]
async fn only_a_broken_server_that_agents_start_with_stops_the_worker() {
    let rig = Rig::new();
    let work_dir = rig.work_dir("ann").await;
    let broken = rig.stdio("a", "strict");
    let saved = json!({"tools": ["a/echo"]});
    let optional = catalogue(&broken).unwrap();
    let kit = McpKit::open(&optional, &work_dir, &saved).await.unwrap();
    assert_eq!(offered(&kit), [""; 0]);
    let needed = catalogue(&format!("start = 'a'\n{broken}")).unwrap();
    for saved in [saved, Value::Null] {
        let Err(ToolError::Worker(why)) = McpKit::open(&needed, &work_dir, &saved).await else {
            panic!("it opened");
        };
        assert!(why.contains("expected initialize"), "{why}");
    }
    let none = open(&Catalogue::default(), &work_dir).await;
    assert_eq!((none.specs(), none.state()), (vec![], Value::Null));
}

#[tokio::test]
async fn the_number_and_the_size_of_an_agents_tools_are_bounded() {
    let rig = Rig::new();
    let work_dir = rig.work_dir("ann").await;
    for (count, schema_bytes) in [(65, 0), (4, 30_000)] {
        let tool = move |n| {
            let schema = json!({"description": "x".repeat(schema_bytes)});
            json!({"name": format!("t{n}"), "description": "y".repeat(n * 100), "inputSchema": schema})
        };
        let page = json!({"tools": (0..count).map(tool).collect::<Vec<_>>()});
        let server = scripted::http(true, move |seen| scripted::as_json(seen, page.clone())).await;
        let catalogue = catalogue(&format!("servers.a.url = '{}'", server.url)).unwrap();
        let mut kit = McpKit::open(&catalogue, &work_dir, &json!({}))
            .await
            .unwrap();
        let why = refusal(&mut kit, "mcp_add", json!({"names": ["a"]})).await;
        assert!(why.contains("the limit is 64 in 96 KiB"), "{why}");
        let last = json!({"names": [format!("a/t{}", count - 1)]});
        kit.call("mcp_add", last).await.unwrap();
        assert_eq!(offered(&kit).len(), 1);
        assert!(kit.specs()[4].description.len() <= 2048);
        let found = kit.call("mcp_search", json!({"query": "t"})).await.unwrap();
        assert_eq!(found.lines().count(), count.min(20) + 1);
    }
}
