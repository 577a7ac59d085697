//! Mistakes in the catalogue are found before anything starts.

use super::assert_fails;
use crate::mcp_client::scripted::{KEY, catalogue};

#[test]
fn each_mistake_is_named_with_its_place() {
    let stdio = |more: &str| format!("[servers.files]\ncommand = ['x']\n{more}");
    let http = |more: &str| format!("[servers.files]\nurl = 'http://localhost/'\n{more}");
    for (settings, said) in [
        ("[servers.files]".to_owned(), "files]: give either command"),
        (stdio("url = 'http://localhost/'"), "give either command"),
        ("servers.a.url = 'localhost'".to_owned(), "http://"),
        ("servers.a__b.command = ['x']".to_owned(), "a single - or _"),
        (stdio("comand = []"), "unknown field `comand`"),
        (stdio("timeout = 0"), "more than 0"),
        (stdio("tools = []"), "tools is empty"),
        (stdio("mounts = ['src']"), "src must be an absolute path"),
        (stdio("env = {'A B' = 'c'}"), "\"A B\" can't be"),
        (stdio("pass_env = 'UNSET'"), "UNSET, which is not set"),
        (stdio("key_env = 'SOME_TOKEN'"), "a command takes pass_env"),
        (http("network = true"), "go with command"),
        (http(&format!("key_env = '{KEY}'")), "not the key itself"),
        (http("header_env = {'a b' = 'SOME_TOKEN'}"), "of a header"),
        (
            http("key_env = 'SOME_TOKEN'\nheader_env.Authorization = 'OTHER_TOKEN'"),
            "set twice",
        ),
        (stdio("[groups]\ng = ['filse']"), "did you mean \"files\"?"),
        (
            stdio("tools = ['read']\n[groups]\ng = ['files/write']"),
            "g: \"files/write\" is not among",
        ),
        ("start = ['none']".to_owned(), "[mcp] start: "),
    ] {
        assert_fails(catalogue(&settings), &[said]);
    }
}

#[test]
fn every_key_that_a_server_gets_is_a_secret() {
    let settings = "
        [servers.a]
        command = ['x']
        env = { REGION = 'not-a-secret', API_KEY = 'written-down' }
        pass_env = ['SOME_TOKEN']
        [servers.b]
        url = 'https://localhost/mcp?token=in-the-url'
        header_env = { Authorization = 'OTHER_TOKEN' }";
    let secrets = catalogue(settings).unwrap().secrets();
    assert_eq!(secrets, ["written-down", KEY, "in-the-url", "other-key"]);
    assert!(catalogue("").unwrap().is_empty());
}
