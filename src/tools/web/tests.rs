//! The guards as pure functions, and reading from a scripted server on loopback.

use std::time::Duration;

use reqwest::Url;
use serde_json::json;

use super::{WebKit, page, public};
use crate::http::hosts::Reach::{Anywhere, Public};
use crate::llm::scripted::{Canned, Server};
use crate::tools::kit::{Kit, ToolError};

fn kit(hosts: &[&str]) -> Result<WebKit, String> {
    WebKit::new(&hosts.iter().map(|&host| host.into()).collect::<Vec<_>>())
}

async fn read(hosts: &[&str], url: &str) -> Result<String, String> {
    let mut kit = kit(hosts).unwrap();
    let read = kit.call("read_web_page", json!({ "url": url })).await;
    read.map_err(|error| match error {
        ToolError::Model(why) => why,
        ToolError::Worker(why) => panic!("{why}"),
    })
}

fn typed(kind: &str, body: impl Into<Vec<u8>>) -> Canned {
    Canned::raw(200, body).header("content-type", kind)
}

/// What the tool makes of one reply, without the line that gives its URL.
async fn shown(reply: Canned) -> Result<String, String> {
    let server = Server::script([reply]).await;
    let page = read(&[&server.url], &format!("{}/docs/a", server.url)).await?;
    let page = page.replace(&server.url, "URL");
    Ok(page.strip_prefix("URL/docs/a\n\n").unwrap().to_owned())
}

#[track_caller]
fn assert_fails(result: Result<String, String>, said: &str) {
    let why = result.unwrap_err();
    assert!(why.contains(said), "{why}");
}

#[test]
fn each_form_of_entry_allows_its_hosts_and_no_others() {
    for (entry, url, reach) in [
        ("a.test", "https://a.test/x", Some(Anywhere)),
        (" A.test. ", "http://a.TEST.:80", Some(Anywhere)),
        ("a.test", "https://a.test:8443", None),
        ("a.test", "https://www.a.test", None),
        ("a.test", "https://a.test.b.test", None),
        ("a.test", "https://a.test@b.test", None),
        ("a.test", "https://me:pw@a.test", None),
        ("a.test", "ftp://a.test", None),
        ("a.test:8080", "http://a.test:8080", Some(Anywhere)),
        ("a.test:8080", "http://a.test", None),
        ("a.test:443", "https://a.test", Some(Anywhere)),
        ("a.test:443", "http://a.test", None),
        ("https://a.test/b?c", "https://a.test/d", Some(Anywhere)),
        ("bücher.test", "https://xn--bcher-kva.test", Some(Anywhere)),
        ("[::1]:81", "http://[::1]:81", Some(Anywhere)),
        ("*.a.test", "https://x.y.a.test", Some(Public)),
        ("https://*.a.test/", "https://x.a.test", Some(Public)),
        ("*.a.test", "https://a.test", None),
        ("*.a.test", "https://xa.test", None),
        ("*.a.test", "https://x.a.test:81", None),
        ("*", "https://a.test:81", Some(Public)),
        ("*", "file:///a", None),
        ("*", "http://127.1", None),
        ("*", "http://2130706433", None),
        ("*", "http://[::ffff:10.0.0.1]", None),
    ] {
        let hosts = kit(&[entry]).unwrap().hosts;
        let found = hosts.reach(&Url::parse(url).unwrap()).ok();
        assert_eq!(found, reach, "{entry} {url}");
    }
    assert!(kit(&[]).unwrap().specs().is_empty());
}

#[test]
fn an_entry_that_could_be_misread_is_refused() {
    let entries = "|*.|a*.test|*a.test|a.*|.a.test|a.test,b.test|a.test b.test|a.test:port|*:80|\
                   ftp://a.test|10.0.0.0/8|*.10.0.0.1|https://me:hunter22@a.test";
    for entry in entries.split('|') {
        let why = kit(&[entry]).err().expect(entry);
        assert!(why.starts_with("web_hosts: ") && !why.contains("hunter22"));
    }
}

#[test]
fn only_addresses_of_the_public_internet_are_public() {
    let is_public = |address: &str| public::check("host", address.parse().unwrap()).is_ok();
    let inside = "0.0.0.0 0.1.2.3 10.1.2.3 100.64.0.1 100.127.0.1 127.0.0.2 169.254.1.1 172.16.0.1 \
                  172.31.0.1 192.0.0.8 192.168.0.1 198.19.0.1 203.0.113.1 224.0.0.1 255.255.255.255 \
                  :: ::1 ::10.0.0.1 ::ffff:127.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 2002:a00:1:: 2001::1 \
                  2001:db8::1 fc00::1 fd00::1 fe80::1 fec0::1 ff02::1";
    for address in inside.split(' ') {
        assert!(!is_public(address), "{address}");
    }
    let outside =
        "11.0.0.1 100.128.0.1 172.32.0.1 223.1.1.1 ::ffff:11.0.0.1 64:ff9b::b00:1 2a00::1";
    for address in outside.split(' ') {
        assert!(is_public(address), "{address}");
    }
}

#[tokio::test]
async fn a_wildcard_never_reaches_loopback_by_address_name_or_redirect() {
    let inner = Server::script([typed("text/plain", "inside")]).await;
    let by_name = inner.url.replace("127.0.0.1", "localhost");
    for url in [&inner.url, &by_name] {
        let outer = Server::script([Canned::raw(302, "").header("location", url)]).await;
        assert_fails(read(&["*"], url).await, "local or private");
        assert_fails(
            read(&["*", &outer.url], &outer.url).await,
            "local or private",
        );
        assert_fails(read(&[&outer.url], &outer.url).await, "is not allowed");
    }
    assert!(inner.seen().is_empty());
    let page = read(&["*", &by_name], &by_name).await.unwrap();
    assert_eq!(page, format!("{by_name}/\n\ninside"));
}

#[tokio::test]
async fn redirects_are_followed_up_to_a_limit() {
    let moved = |to: &str| Canned::raw(301, "").header("location", to);
    let server = Server::script([moved("b?c"), typed("text/plain", "here"), moved("/")]).await;
    let url = &server.url;
    let page = read(&[url], &format!("{url}/x/a")).await.unwrap();
    assert_eq!(page, format!("{url}/x/b?c\n\nhere"));
    assert_fails(read(&[url], url).await, "over 10 times");
    assert_eq!(server.seen().len(), 2 + 11);
}

#[tokio::test]
async fn html_becomes_text_with_whole_links() {
    let html = "<style>p{}</style><script>run()</script><h1>Tea &amp; cake</h1>\
                <p>See <a href='b?x=1'>the menu</a>.</p>";
    assert_eq!(
        shown(typed("text/html", html)).await.unwrap(),
        "# Tea & cake\n\nSee [the menu][1].\n\n[1]: URL/docs/b?x=1\n"
    );
    let nested = |depth| typed("text/html", "<div><b>".repeat(depth) + "deep");
    assert!(shown(nested(250)).await.unwrap().contains("deep"));
    assert_fails(shown(nested(300)).await, "nest over 512");
    let wide = "<table><tr><td colspan=1000000000>wide<td rowspan=1000000000>tall<tr><td>x";
    assert!(
        shown(typed("text/html", wide))
            .await
            .unwrap()
            .contains("tall")
    );
    let open: String = (0..400).map(|n| format!("<b id={n}>")).collect();
    let repeated = format!("<p>{open}{}", "<p>x".repeat(1500));
    assert_fails(
        shown(typed("text/html", repeated)).await,
        "can't be turned into text",
    );
}

#[tokio::test]
async fn the_header_gives_the_type_and_the_charset() {
    for (kind, body, text) in [
        ("Text/Plain; Charset=\"GBK\"", &b"\xc4\xe3"[..], "你"),
        ("text/csv;charset=latin1", b"caf\xe9", "café"),
        ("application/ld+json", b"\"<b>\xff\"", "\"<b>\u{fffd}\""),
    ] {
        assert_eq!(shown(typed(kind, body)).await.unwrap(), text);
    }
    for kind in ["image/png", "application/pdf"] {
        assert_fails(shown(typed(kind, "x").stall()).await, kind);
    }
    assert_fails(shown(Canned::raw(200, "x")).await, "no stated type");
    let gone = Canned::raw(404, "try /new").header("content-type", "text/plain");
    assert_fails(shown(gone).await, "answered 404 Not Found\ntry /new");
}

#[tokio::test]
async fn size_and_time_are_bounded() {
    let endless = typed("text/plain", "z".repeat(page::MAX_PAGE_BYTES + 1)).stall();
    let page = shown(endless).await.unwrap();
    assert!(page.starts_with("[Only the first 2 MiB were read.]\nz"));
    assert_eq!(page.matches('z').count(), page::MAX_PAGE_BYTES);

    let tags = typed("text/html", "<div>".repeat(400_000));
    for reply in [typed("text/plain", "a").stall(), tags] {
        let server = Server::script([reply]).await;
        let mut kit = kit(&[&server.url]).unwrap();
        kit.timeout = Duration::from_millis(300);
        let read = kit.call("read_web_page", json!({"url": server.url})).await;
        let is_late = |why: &str| why.contains("took over 0.3s") || why.contains("timed out");
        assert!(
            matches!(&read, Err(ToolError::Model(why)) if is_late(why)),
            "{read:?}"
        );
    }
    let long = format!("http://localhost/{}", "a".repeat(5000));
    assert_fails(read(&[], &long).await, "up to 4096 bytes");
}
