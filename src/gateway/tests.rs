//! The gateway on real connections, with servers of the tests' own.

use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::net::TcpListener;

use super::{Api, Gateway, json_reply, proxy};
use crate::http::hosts::Hosts;

fn hosts(entries: &[&str]) -> Result<Hosts, String> {
    Hosts::allowed(&Vec::from_iter(entries.iter().map(ToString::to_string)))
}

async fn open(gateway: &Gateway, request: &str) -> DuplexStream {
    let (mut ours, theirs) = tokio::io::duplex(4096);
    tokio::spawn(gateway.clone().serve(theirs));
    ours.write_all(request.as_bytes()).await.unwrap();
    ours
}

async fn ask(gateway: &Gateway, head: &str) -> String {
    let mut connection = open(gateway, &format!("{head}\r\nConnection: close\r\n\r\n")).await;
    let mut reply = String::new();
    connection.read_to_string(&mut reply).await.unwrap();
    reply
}

/// A server that answers each connection with what it was first sent.
async fn echo() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            let mut heard = Vec::with_capacity(4096);
            stream.read_buf(&mut heard).await.unwrap();
            stream
                .write_all(&[b"HTTP/1.1 200 OK\r\n\r\n", &*heard].concat())
                .await
                .unwrap();
        }
    });
    port
}

#[tokio::test]
async fn only_a_call_with_the_token_is_taken_and_only_while_its_owner_listens() {
    let (api, mut calls) = Api::new();
    let call = format!(
        "GET /v1/models HTTP/1.1\r\nx-api-key: {}\r\nAuthorization: Bearer planted",
        api.token
    );
    let gateway = Gateway {
        api: Some(api),
        ..Gateway::default()
    };
    let refused = ask(&gateway, "GET /v1/models HTTP/1.1\r\nx-api-key: guessed").await;
    assert!(refused.starts_with("HTTP/1.1 401"), "{refused}");
    let owner = tokio::spawn(async move {
        let call = calls.recv().await.unwrap();
        assert_eq!(call.key_headers, ["x-api-key"]);
        assert!(call.request.headers().keys().eq(["connection"]));
        call.reply
            .send(json_reply(hyper::StatusCode::OK, &7.into()))
            .unwrap();
    });
    assert!(ask(&gateway, &call).await.ends_with("\r\n\r\n7"));
    owner.await.unwrap();
    assert_eq!(ask(&gateway, &call).await, "");
}

#[tokio::test]
async fn a_program_that_asks_the_proxy_for_the_gateway_itself_reaches_it() {
    let (api, mut calls) = Api::new();
    let key = format!("x-api-key: {}", api.token);
    let gateway = Gateway {
        api: Some(api),
        address: "127.0.0.1:61080".parse().ok(),
        ..Gateway::default()
    };
    tokio::spawn(async move {
        while let Some(call) = calls.recv().await {
            let path = call.request.uri().path().into();
            call.reply
                .send(json_reply(hyper::StatusCode::OK, &path))
                .unwrap();
        }
    });
    for head in [
        "GET http://127.0.0.1:61080/v1/models",
        "CONNECT 127.0.0.1:61080 HTTP/1.1\r\n\r\nGET /v1/models",
    ] {
        let reply = ask(&gateway, &format!("{head} HTTP/1.1\r\n{key}")).await;
        assert!(reply.ends_with("\"/v1/models\""), "{reply}");
    }
    assert_eq!(gateway.refusals.take_notice(), None);
}

#[tokio::test]
async fn the_proxy_reaches_a_listed_host_and_names_any_other() {
    let (listed, other) = (echo().await, echo().await);
    let hosts = hosts(&[&format!("127.0.0.1:{listed}"), "*"]).unwrap();
    let gateway = Gateway {
        hosts: Arc::new(hosts),
        ..Gateway::default()
    };

    let head = format!(
        "GET http://127.0.0.1:{listed}/a?b HTTP/1.1\r\nHost: elsewhere.invalid\r\nProxy-Authorization: x"
    );
    let heard = ask(&gateway, &head).await;
    assert!(
        heard.contains("GET /a?b HTTP/1.1")
            && !heard.contains("elsewhere")
            && !heard.contains("proxy-"),
        "{heard}"
    );

    let mut tunnel = open(
        &gateway,
        &format!("CONNECT 127.0.0.1:{listed} HTTP/1.1\r\n\r\nany protocol"),
    )
    .await;
    let mut heard = String::new();
    tunnel.read_to_string(&mut heard).await.unwrap();
    assert!(heard.ends_with("any protocol"), "{heard}");
    assert_eq!(gateway.refusals.take_notice(), None);

    // `*` covers no loopback address, under any name.
    for host in ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"] {
        for head in [
            format!("CONNECT {host}:{other}"),
            format!("GET http://{host}:{other}/"),
        ] {
            let reply = ask(&gateway, &format!("{head} HTTP/1.1")).await;
            assert!(reply.starts_with("HTTP/1.1 403"), "{head}: {reply}");
        }
    }
    let refused =
        ["127.0.0.1", "[::ffff:7f00:1]", "localhost"].map(|host| format!("{host}:{other}"));
    assert_eq!(gateway.refusals.take(), refused);
}

#[tokio::test]
#[allow(deprecated, reason = "as where the HTTP client chooses ring")]
async fn a_tls_greeting_gives_its_name_however_it_is_cut_and_anything_else_gives_none() {
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config =
        rustls::ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let config = config
        .unwrap()
        .with_root_certificates(rustls::RootCertStore::empty());
    let name = "other.invalid".try_into().unwrap();
    let mut client =
        rustls::ClientConnection::new(Arc::new(config.with_no_client_auth()), name).unwrap();
    let mut hello = Vec::new();
    client.write_tls(&mut hello).unwrap();
    let (start, rest) = hello.split_at(40);
    let read = proxy::greeting(&mut start.chain(rest)).await.unwrap();
    assert_eq!(read, (Some("other.invalid".to_owned()), hello));
    let plain = proxy::greeting(&mut &b"GET / HTTP/1.1\r\n\r\n"[..]).await;
    assert_eq!(plain.unwrap().0, None);
}

#[test]
fn a_registrys_name_stands_for_its_hosts_and_a_misspelt_one_is_refused() {
    assert_eq!(
        hosts(&[" PyPI ", "localhost:5432"]).unwrap().summary(),
        "pypi.org, files.pythonhosted.org, localhost:5432"
    );
    assert_eq!(hosts(&["registries"]).unwrap(), Hosts::registries());
    assert!(hosts(&["pip"]).unwrap_err().contains("pypi, npm"));
    assert!(
        hosts(&["10.0.0.0/8"])
            .unwrap_err()
            .starts_with("allow_hosts: can't read")
    );
}
