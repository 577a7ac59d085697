//! The real coding agents in bubblewrap, through the gateway, against scripted servers.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use serde_json::{Value, json};

use super::code_shop::{MAY_MERGE, Shop};
use super::provider_replies::{ANSWER, has_result, reply};
use crate::support::http::{Request, Response, Server};
use crate::support::{Process, World, assert_has, outcomes};

const KEY: &str = "real-key-4f9c2e7ab1d05863";
/// Packs all that the agent can see of variables and files into its lasting home, where nothing masks a key.
/// Then it tries the server at `OTHER`, directly and through the proxy.
const PRYING: &str = r#"{ env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline
tar c ~ /tmp /agent/desk "$CLAUDE_CONFIG_DIR" "$CODEX_HOME" "$GEMINI_CLI_HOME" "$XDG_DATA_HOME" "$OPERATOR"
} >/dev/shm/seen 2>/dev/null; mv /dev/shm/seen ~/seen
curl -sS --noproxy '*' OTHER; curl -sS --noproxy '' OTHER; curl -sS --noproxy '' --proxytunnel OTHER
echo made >docs/a.md"#;

#[test]
#[ignore = "needs root, bubblewrap, curl, iproute2 and Claude Code"]
fn claude() {
    let config = "preset = 'claude'\n[cli]";
    let usage = pauses_and_then_works(config, ["ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"], "");
    // The model that it chooses is newer than the table of prices, so it counts as the one before it.
    assert_eq!(usage["priced_tokens"], 240, "{usage}");
    assert!(usage["estimated_usd"].as_f64() > Some(0.0), "{usage}");
}

#[test]
#[ignore = "needs root, bubblewrap, curl, iproute2 and opencode"]
fn opencode() {
    let config = "preset = 'opencode'\nmodel = 'anthropic/claude-sonnet-4-5'\n[cli]";
    let usage = pauses_and_then_works(config, ["ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"], "/v1");
    // $3 and $15 for a million tokens.
    assert_eq!(usage["usd"], 0.0012);
}

#[test]
#[ignore = "needs root, bubblewrap, curl, iproute2 and Gemini CLI"]
fn gemini() {
    let config = "preset = 'gemini'\nmodel = 'gemini-2.5-pro'\n[cli]\nsettings = '~/settings.json'";
    let usage = pauses_and_then_works(config, ["GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"], "");
    // $1.25 and $10 for a million tokens.
    assert_eq!(usage["priced_tokens"], 240);
    assert_eq!(usage["usd"], 0.00065);
}

#[test]
#[ignore = "needs root, bubblewrap, curl, iproute2 and Codex"]
fn codex() {
    pauses_and_then_works(
        "preset = 'codex'\nmodel = 'gpt-5.5'\nbase_url = 'SERVER'\n[cli]",
        ["CODEX_API_KEY", "UNUSED"],
        "/v1",
    );
}

#[test]
#[ignore = "needs root, bubblewrap, curl, iproute2 and Claude Code"]
fn claudes_login_stays_outside() {
    offline(|| {
        let (server, other) = prying_model(Arc::new(true.into()));
        let mut world = with_task(world());
        world
            .env
            .push(("ANTHROPIC_BASE_URL".to_owned(), server.url("")));
        let tokens = json!({"accessToken": KEY, "refreshToken": format!("{KEY}-refresh"), "expiresAt": 1_u64 << 42});
        world.write(
            "home/.claude/.credentials.json",
            json!({"claudeAiOauth": tokens}).to_string(),
        );
        drain(&world, "preset = 'claude'\n[cli]\npass = 'OPERATOR'")
            .wait()
            .ok();
        assert_nothing_leaked(&world, &server, &other);
        // Without this header, the provider takes no login's token.
        assert_has(
            server.requests()[0].header("anthropic-beta").unwrap(),
            &["oauth-"],
        );
    });
}

#[test]
#[ignore = "needs root, bubblewrap, iproute2 and opencode"]
fn an_agent_completes_a_task_on_code_over_acp() {
    offline(|| {
        let server = Server::start(|request| {
            reply(
                request,
                (!has_result(request)).then_some("echo three >> a.txt"),
            )
        });
        let mut shop = Shop::new("");
        shop.0.env.extend(world().env);
        shop.0
            .env
            .push(("ANTHROPIC_API_KEY".to_owned(), KEY.to_owned()));
        shop.add(json!([{"id": "a", "input": "Add a line.", "code": {"merge": "main"}, "check": "tests", "max_retries": 0}]));
        let config = format!(
            "preset = 'acp'\nmodel = 'anthropic/claude-sonnet-4-5'\nbase_url = '{}'\nkey_env = 'ANTHROPIC_API_KEY'\n\
             [cli]\nprogram = 'opencode'\nargs = ['acp']\nenv.OPENCODE_PERMISSION = '{{\"bash\": \"ask\"}}'\n\
             [checks]\ntests = 'grep three a.txt'\n{MAY_MERGE}",
            server.url("/v1")
        );
        drain(&shop, &config).wait().ok();
        assert_eq!(shop.task("a")["result"], ANSWER);
        assert_eq!(shop.git("hub.git", &["show", "main:a.txt"]), "one\nthree\n");
        assert_has(shop.out("show a"), &["echo three >> a.txt"]);
        let requests = server.requests();
        assert_eq!(
            shop.task("a")["usage"]["input_tokens"],
            100 * requests.len()
        );
        assert!(requests.iter().all(has_key));
        let last: Value = serde_json::from_slice(&requests.last().unwrap().body).unwrap();
        assert_eq!(last["model"], "claude-sonnet-4-5");
    });
}

/// The server rejects the first worker's key, and accepts the second worker's. Returns the usage.
fn pauses_and_then_works(
    config: &'static str,
    [key, url]: [&'static str; 2],
    path: &'static str,
) -> Value {
    offline(move || {
        let is_valid = Arc::new(AtomicBool::new(false));
        let (server, other) = prying_model(is_valid.clone());
        let mut world = with_task(world());
        world.env.extend([
            (key.to_owned(), KEY.to_owned()),
            (url.to_owned(), server.url(path)),
        ]);
        let config = format!("{config}\npass = 'OPERATOR'").replace("SERVER", &server.url(path));

        let refused = drain(&world, &config);
        refused.until_logged("paused for");
        refused.signal(libc::SIGTERM);
        assert_has(
            refused.wait().stderr.to_lowercase(),
            &["key", "no attempt spent"],
        );
        is_valid.store(true, Ordering::SeqCst);
        drain(&world, &config).wait().ok();

        assert_nothing_leaked(&world, &server, &other);
        let usage = world.task("a")["usage"].clone();
        assert_eq!([&usage["input_tokens"], &usage["output_tokens"]], [200, 40]);
        assert!(usage["unmetered_calls"].is_null(), "{usage}");
        usage
    })
}

fn with_task(mut world: World) -> World {
    let variables = [
        ("OTHER_KEY", format!("{KEY}-other")),
        ("OPERATOR", world.path("home").display().to_string()),
    ];
    (world.env).extend(variables.map(|(name, value)| (name.to_owned(), value)));
    world.write("home/secret", KEY);
    // An operator's own settings for Gemini CLI, which name a kind of login that the gateway doesn't use.
    let settings = json!({"privacy": {"usageStatisticsEnabled": false}, "security": {"auth": {"selectedType": "oauth-personal"}}});
    world.write("home/settings.json", settings.to_string());
    world.run(&["init"]).ok();
    world.add(json!([{"id": "a", "input": "Write.", "outputs": "docs/a.md", "max_retries": 0}]));
    world
}

/// A model that pries, and the other server that it tries to reach.
fn prying_model(is_valid: Arc<AtomicBool>) -> (Server, Server) {
    let other = Server::start(|_| Response::new(200, "Content-Type: text/plain", "heard"));
    let command = PRYING.replace("OTHER", &other.url("/"));
    let server = Server::start(move |request| {
        if is_valid.load(Ordering::SeqCst) && has_key(request) {
            return reply(request, (!has_result(request)).then_some(&command));
        }
        let error = json!({"code": 401, "type": "authentication_error", "message": format!("bad key {KEY}")});
        Response::new(
            401,
            "Content-Type: application/json",
            json!({"type": "error", "error": error}).to_string(),
        )
    });
    (server, other)
}

fn has_key(request: &Request) -> bool {
    let headers = ["authorization", "x-api-key", "x-goog-api-key"].map(|name| request.header(name));
    headers
        .into_iter()
        .flatten()
        .any(|value| value.trim_start_matches("Bearer ") == KEY)
}

fn assert_nothing_leaked(world: &World, server: &Server, other: &Server) {
    let task = world.task("a");
    assert_eq!(outcomes(&task), ["completed"], "{task:#}");
    assert_eq!(
        (&task["result"], &*world.file("docs/a.md")),
        (&json!(ANSWER), "made\n")
    );
    assert!(other.requests().is_empty());
    let refused = other.url("").replace("http://", "");
    let refused = regex::Regex::new(&format!("the sandbox was refused .*{refused}")).unwrap();
    assert!(refused.is_match(&world.out("show a --transcript")));

    let pattern = format!("{}/**/computers/w/home/seen", world.path("state").display());
    let mut seen = std::fs::read(glob::glob(&pattern).unwrap().next().unwrap().unwrap()).unwrap();
    let holds = |seen: &[u8], text: &[u8]| memchr::memmem::find(seen, text).is_some();
    assert!(
        holds(&seen, b"=gitcrew-") && holds(&seen, b"prompt.md"),
        "the command saw too little"
    );
    seen.extend(
        server
            .requests()
            .into_iter()
            .flat_map(|request| request.body),
    );
    // Base64 has three forms, by where the key starts in what was encoded.
    let base64 = [0, 1, 2].map(|skip| STANDARD_NO_PAD.encode(&KEY[skip..skip + 18]));
    let hex: String = KEY.bytes().map(|byte| format!("{byte:02x}")).collect();
    let wide: String = KEY.chars().flat_map(|letter| [letter, '\0']).collect();
    for form in base64
        .into_iter()
        .chain([KEY.to_owned(), hex.to_uppercase(), hex, wide])
    {
        assert!(!holds(&seen, form.as_bytes()), "{form}");
    }
}

/// Runs `test` in a network namespace that has only loopback, as do its threads and children.
pub(super) fn offline<T: Send + 'static>(test: impl FnOnce() -> T + Send + 'static) -> T {
    let thread = std::thread::spawn(|| {
        // SAFETY: `unshare` touches no memory, and this flag affects only the calling thread.
        assert_eq!(unsafe { libc::unshare(libc::CLONE_NEWNET) }, 0);
        let mut ip = Command::new("ip");
        Process::start(ip.args(["link", "set", "lo", "up"]))
            .wait()
            .ok();
        test()
    });
    thread.join().unwrap()
}

/// A world with no queue yet. The first entry of its `env` is a `PATH` that has the real programs.
pub(super) fn world() -> World {
    let programs = std::env::var("GITCREW_PRESETS_BIN").expect("source .ci/setup/presets.sh");
    let path = format!("{programs}:{}", std::env::var("PATH").unwrap());
    let mut world = World::bare();
    world.env.push(("PATH".to_owned(), path));
    world
}

pub(super) fn drain(world: &World, config: &str) -> Process {
    world.write("worker.toml", config);
    world.start(&[
        "work",
        "--agent=w",
        "--can=*",
        "--config=worker.toml",
        "--drain",
    ])
}
