//! A front for `git http-backend` that can demand a token, throttle, and lose a reply.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard};

use super::{Listener, like};
use crate::support::World;

/// The only credentials that it accepts, and the same in Base64.
pub(crate) const PASSWORD: &str = "open-sesame-4711";
const AUTHORIZATION: &str = "Basic Y3JldzpvcGVuLXNlc2FtZS00NzEx";

pub(crate) struct Http {
    pub(crate) listener: Listener,
    mood: Arc<Mutex<Mood>>,
}

#[derive(Default)]
pub(crate) struct Mood {
    pub(crate) demands_token: bool,
    /// Answers every push with 429.
    pub(crate) throttles: bool,
    /// Carries out every push, then hangs up instead of saying so.
    pub(crate) loses_replies: bool,
    pub(crate) throttled: usize,
    pub(crate) lost: usize,
}

struct Request {
    method: String,
    target: String,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
}

impl Http {
    pub(crate) fn start(world: &World) -> Self {
        let mut backend = world.program("git");
        backend
            .arg("http-backend")
            .env("GIT_PROJECT_ROOT", world.path(""))
            .envs([("GIT_HTTP_EXPORT_ALL", "1"), ("REMOTE_USER", "crew")]);
        let mood = Arc::<Mutex<Mood>>::default();
        let shared = mood.clone();
        // A client that hangs up is no fault of the server's.
        let listener = Listener::start(move |stream| drop(serve(&stream, &backend, &shared)));
        Self { listener, mood }
    }

    pub(crate) fn url(&self) -> String {
        format!("http://127.0.0.1:{}/hub.git", self.listener.port)
    }

    pub(crate) fn url_with(&self, password: &str) -> String {
        self.url().replace("//", &format!("//crew:{password}@"))
    }

    pub(crate) fn mood(&self) -> MutexGuard<'_, Mood> {
        self.mood.lock().unwrap()
    }
}

fn serve(mut stream: &TcpStream, backend: &Command, mood: &Mutex<Mood>) -> io::Result<()> {
    let request = Request::read(stream)?;
    let is_push = request.method == "POST" && request.target.ends_with("git-receive-pack");
    let mut now = mood.lock().unwrap();
    let loses_reply = is_push && now.loses_replies;
    let reply = if now.demands_token && request.header("authorization") != AUTHORIZATION {
        b"Status: 401 Unauthorized\r\nWWW-Authenticate: Basic realm=\"hub\"\r\n\r\n".to_vec()
    } else if is_push && now.throttles {
        now.throttled += 1;
        b"Status: 429 Too Many Requests\r\n\r\n".to_vec()
    } else {
        drop(now);
        request.pass_to(backend)?
    };
    if loses_reply {
        mood.lock().unwrap().lost += 1;
        return Ok(());
    }
    let end = reply.windows(4).position(|four| four == b"\r\n\r\n");
    let end = end.ok_or(io::ErrorKind::UnexpectedEof)?;
    let (head, body) = (String::from_utf8_lossy(&reply[..end]), &reply[end + 4..]);
    let status = head.lines().find_map(|line| line.strip_prefix("Status: "));
    let head = format!(
        "HTTP/1.1 {}\r\nConnection: close\r\nContent-Length: {}\r\n{head}\r\n\r\n",
        status.unwrap_or("200 OK"),
        body.len()
    );
    stream.write_all(&[head.as_bytes(), body].concat())
}

impl Request {
    fn read(stream: &TcpStream) -> io::Result<Self> {
        let mut reader = BufReader::new(stream);
        let first = line(&mut reader)?;
        let mut words = first.split(' ').map(str::to_owned);
        let mut request = Self {
            method: words.next().unwrap_or_default(),
            target: words.next().unwrap_or_default(),
            headers: Vec::new(),
            body: Vec::new(),
        };
        while let Some((name, value)) = line(&mut reader)?.split_once(": ") {
            let header = (name.to_lowercase(), value.to_owned());
            request.headers.push(header);
        }
        if request.header("transfer-encoding") == "chunked" {
            while let Ok(size @ 1..) = u64::from_str_radix(&line(&mut reader)?, 16) {
                reader.by_ref().take(size).read_to_end(&mut request.body)?;
                line(&mut reader)?;
            }
            line(&mut reader)?;
        } else {
            let size = request.header("content-length").parse().unwrap_or(0);
            reader.take(size).read_to_end(&mut request.body)?;
        }
        Ok(request)
    }

    fn header(&self, name: &str) -> &str {
        let found = self.headers.iter().find(|(each, _)| each == name);
        found.map_or("", |(_, value)| value)
    }

    fn pass_to(&self, backend: &Command) -> io::Result<Vec<u8>> {
        let (path, query) = self.target.split_once('?').unwrap_or((&self.target, ""));
        let mut child = like(backend)
            .envs([
                ("REQUEST_METHOD", self.method.as_str()),
                ("PATH_INFO", path),
                ("QUERY_STRING", query),
                ("CONTENT_TYPE", self.header("content-type")),
                ("CONTENT_LENGTH", &self.body.len().to_string()),
                ("HTTP_CONTENT_ENCODING", self.header("content-encoding")),
                ("GIT_PROTOCOL", self.header("git-protocol")),
            ])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let mut stdin = child.stdin.take().unwrap();
        std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(&self.body));
            Ok(child.wait_with_output()?.stdout)
        })
    }
}

fn line(reader: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    reader.read_line(&mut line)?;
    Ok(line.trim_end().to_owned())
}
