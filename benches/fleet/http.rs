//! A keep-alive HTTP server in front of `git http-backend`, with simulated network latency.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::lab::Lab;
use crate::listener::Listener;
use crate::queue::Queue;

/// Added to each new connection and to each request.
const ROUND_TRIP: Duration = Duration::from_millis(50);

pub(crate) struct Host {
    listener: Listener,
    trips: Arc<Mutex<Vec<(Trip, f64)>>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Trip {
    Connection,
    Request,
}

struct Request {
    method: String,
    target: String,
    /// Keyed by the header's name in lower case.
    headers: HashMap<String, String>,
    body: Vec<u8>,
}

impl Host {
    pub(crate) fn start(lab: &Lab) -> Result<Self> {
        let trips = Arc::<Mutex<Vec<_>>>::default();
        let (log, root) = (trips.clone(), lab.home().to_owned());
        let travel = move |trip| {
            let now = jiff::Timestamp::now().as_duration().as_secs_f64();
            log.lock().unwrap().push((trip, now));
            std::thread::sleep(ROUND_TRIP);
        };
        let listener = Listener::start(move |mut stream| {
            stream.set_nodelay(true)?;
            travel(Trip::Connection);
            let mut reader = BufReader::new(stream);
            while !reader.fill_buf()?.is_empty() {
                let request = Request::read(&mut reader)?;
                travel(Trip::Request);
                stream.write_all(&request.answer(&root)?)?;
            }
            Ok(())
        })?;
        Ok(Self { listener, trips })
    }

    /// The same queue, reached over HTTP.
    pub(crate) fn serve<'a>(&self, lab: &Lab, mut queue: Queue<'a>) -> Result<Queue<'a>> {
        let path = queue.dir.strip_prefix(lab.home())?.display();
        queue.url = format!("http://127.0.0.1:{}/{path}", self.listener.port);
        Ok(queue)
    }

    /// Counts the connections or requests that began within `span`, in Unix time.
    pub(crate) fn count(&self, kind: Trip, span: &std::ops::Range<f64>) -> usize {
        let trips = self.trips.lock().unwrap();
        let is_counted = |(trip, time): &&(Trip, f64)| *trip == kind && span.contains(time);
        trips.iter().filter(is_counted).count()
    }
}

impl Request {
    fn read(reader: &mut BufReader<&TcpStream>) -> Result<Self> {
        let first = line(reader)?;
        let mut words = first.split(' ').map(str::to_owned);
        let mut request = Self {
            method: words.next().context("no method")?,
            target: words.next().context("no target")?,
            headers: HashMap::new(),
            body: Vec::new(),
        };
        while let Some((name, value)) = line(reader)?.split_once(':') {
            let value = value.trim().to_owned();
            request.headers.insert(name.to_lowercase(), value);
        }
        if let Ok(length) = request.header("content-length").parse() {
            reader.take(length).read_to_end(&mut request.body)?;
        }
        while request.header("transfer-encoding") == "chunked" {
            let length = u64::from_str_radix(&line(reader)?, 16)?;
            reader.take(length).read_to_end(&mut request.body)?;
            line(reader)?;
            if length == 0 {
                break;
            }
        }
        Ok(request)
    }

    fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    fn answer(&self, root: &Path) -> Result<Vec<u8>> {
        let (path, query) = self.target.split_once('?').unwrap_or((&self.target, ""));
        let mut backend = Command::new("git")
            .arg("http-backend")
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap_or_default())
            .envs([("HOME", root), ("GIT_PROJECT_ROOT", root)])
            .envs([
                ("GIT_CONFIG_NOSYSTEM", "1"),
                ("GIT_HTTP_EXPORT_ALL", "1"),
                ("REMOTE_USER", "bench"),
                ("REQUEST_METHOD", &self.method),
                ("PATH_INFO", path),
                ("QUERY_STRING", query),
                ("CONTENT_TYPE", self.header("content-type")),
                ("HTTP_CONTENT_ENCODING", self.header("content-encoding")),
                ("GIT_PROTOCOL", self.header("git-protocol")),
            ])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let mut stdin = backend.stdin.take().context("no stdin")?;
        let output = std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(&self.body));
            backend.wait_with_output()
        })?;
        let gap = memchr::memmem::find(&output.stdout, b"\r\n\r\n").context("no headers")?;
        let (headers, body) = (&output.stdout[..gap], &output.stdout[gap + 4..]);
        let headers = str::from_utf8(headers)?;
        let status = headers.lines().find_map(|it| it.strip_prefix("Status: "));
        let (status, length) = (status.unwrap_or("200 OK"), body.len());
        let head = format!("HTTP/1.1 {status}\r\n{headers}\r\nContent-Length: {length}\r\n\r\n");
        Ok([head.as_bytes(), body].concat())
    }
}

fn line(reader: &mut impl BufRead) -> Result<String> {
    Ok(reader.lines().next().context("the client hung up")??)
}
