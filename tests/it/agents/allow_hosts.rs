//! What commands, checks and set-up reach from a real sandbox.

use serde_json::json;

use super::code_shop::Shop;
use crate::support::http::{Response, Server};
use crate::support::script::{Script, run, say};
use crate::support::{assert_has, outcomes};

#[test]
#[ignore = "needs bubblewrap and curl"]
fn each_reaches_only_its_own_hosts_and_a_refused_one_is_named() {
    let servers = [(); 3]
        .map(|()| Server::start(|_| Response::new(200, "Content-Type: text/plain", "heard")));
    let [for_all, for_setup, for_none] =
        [0, 1, 2].map(|at| servers[at].url("").replace("http://", ""));
    // Each server is tried directly and through the proxy, under the name of the command that tries.
    let visit = |who: &str| {
        let each = format!("curl -fsS $host/{who}; curl -fsS --noproxy '' $host/{who}");
        format!("for host in {for_all} {for_setup} {for_none}; do {each}; done; true")
    };
    let shop = Shop::new("");
    let settings = format!(
        "[repos.this.setup]\ncommand = {:?}\nallow_hosts = '{for_setup}'\n\
         [checks]\ntests = {:?}\n[computer]\nallow_hosts = ['{for_all}']\n",
        visit("setup"),
        visit("check")
    );
    shop.add(json!([{"id": "a", "input": "Go.", "code": true, "check": "tests"}]));
    let script = Script::of([run(&format!("touch new; {}", visit("agent"))), say("Done.")]);
    shop.agent("w", &script, &settings, &["--drain"])
        .wait()
        .ok();
    assert_eq!(outcomes(&shop.task("a")), ["completed"]);

    let heard = servers.each_ref().map(|server| {
        String::from_iter(server.requests().into_iter().map(|request| request.target))
    });
    assert_eq!(
        heard,
        [
            "/setup/setup/agent/agent/setup/setup/check/check",
            "/setup/setup/setup/setup",
            ""
        ]
    );
    let refused = |during: &str| format!("During {during}, the sandbox was refused");
    let notices = [
        &*refused("the `setup` of [repos.this]"),
        &refused("the check `tests`"),
        "gitcrew: the sandbox was refused",
        &for_none,
    ];
    assert_has(shop.out("show a --transcript"), &notices);

    shop.write("doctor.toml", settings);
    let found = shop.out("doctor --exec true --config doctor.toml");
    assert_has(
        found,
        &[
            &format!("network only to {for_all}"),
            &format!("works, though the sandbox was refused {for_none}"),
        ],
    );
}
