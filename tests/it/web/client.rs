//! A running board, and raw HTTP requests to it, so that no library adds headers.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use crate::support::{PATIENCE, Process, World, until};

pub(crate) struct Board {
    pub(crate) process: Process,
    pub(crate) port: u16,
    pub(crate) link: String,
}

#[derive(Debug)]
pub(crate) struct Answer {
    pub(crate) status: u16,
    head: String,
    pub(crate) body: String,
}

impl Board {
    pub(crate) fn start(world: &World, flags: &[&str]) -> Self {
        Self::of(world.start(&[&["serve", "--port", "0"], flags].concat()))
    }

    /// Waits for the process to print its link.
    pub(crate) fn of(mut process: Process) -> Self {
        let link = until("it prints a link", || {
            assert!(process.is_running(), "{}", process.stderr());
            let printed = process.stdout();
            Some(
                printed[printed.find("http://")?..]
                    .split_once('\n')?
                    .0
                    .to_owned(),
            )
        });
        let port = reqwest::Url::parse(&link).unwrap().port().unwrap();
        Self {
            process,
            port,
            link,
        }
    }

    pub(crate) fn token(&self) -> &str {
        self.link.split_once("#token=").unwrap().1
    }

    /// `line` is as in `GET /tasks`. The Host is the board's own unless `headers` has one.
    pub(crate) fn send(&self, line: &str, headers: &[&str], body: &str) -> Answer {
        let own = format!("Host: 127.0.0.1:{}", self.port);
        let has_host = headers.iter().any(|header| header.starts_with("Host:"));
        let headers = headers
            .iter()
            .copied()
            .chain((!has_host).then_some(own.as_str()));
        let headers = String::from_iter(headers.flat_map(|header| [header, "\r\n"]));
        let request = format!(
            "{line} HTTP/1.0\r\n{headers}Content-Length: {}\r\n\r\n{body}",
            body.len()
        );
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        // A refusal may come, and the connection close, before all of the body is sent.
        let mut answer = Vec::new();
        let _ = stream.write_all(request.as_bytes());
        let _ = stream.read_to_end(&mut answer);
        let answer = String::from_utf8_lossy(&answer);
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        Answer {
            status: head[9..12].parse().unwrap(),
            head: head.to_owned(),
            body: body.to_owned(),
        }
    }

    /// Like [`Board::send`], with the board's token added.
    pub(crate) fn ask(&self, line: &str, headers: &[&str], body: &str) -> Answer {
        let token = format!("Authorization: Bearer {}", self.token());
        self.send(line, &[headers, &[&token]].concat(), body)
    }

    pub(crate) fn get(&self, path: &str) -> Answer {
        self.ask(&format!("GET {path}"), &[], "")
    }

    pub(crate) fn post(&self, path: &str, body: Value) -> Answer {
        self.ask(&format!("POST {path}"), &[], &body.to_string())
    }

    pub(crate) fn until_state(&self, id: &str, state: &str) -> Answer {
        until(&format!("the board has {id} as {state}"), || {
            let answer = self.get(&format!("/tasks/{id}"));
            (answer.status == 200 && answer.json(200)["state"] == state).then_some(answer)
        })
    }
}

impl Answer {
    pub(crate) fn header(&self, name: &str) -> &str {
        let mut lines = self.head.lines().filter_map(|line| line.split_once(": "));
        lines.find(|line| line.0 == name).unwrap_or_default().1
    }

    #[track_caller]
    pub(crate) fn json(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{self:#?}");
        serde_json::from_str(&self.body).unwrap()
    }

    #[track_caller]
    pub(crate) fn refuses(&self, status: u16, words: &str) {
        let error = self.json(status)["error"].as_str().unwrap().to_owned();
        assert!(error.contains(words), "no {words:?} in {error:?}");
    }
}
