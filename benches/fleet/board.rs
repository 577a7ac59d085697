//! The web board's response times with 1,000 tasks and with 10,000, half of them done.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::lab::Lab;
use crate::listener::free_port;
use crate::process::Run;
use crate::queue::{Crew, Queue};
use crate::stats::median;
use crate::table::Target::AtMost;
use crate::table::{Figure, Line, count};

const TOKEN: &str = "a-token-for-the-benchmark";
/// The first view is requested just after a commit, so its time includes computing every task's status.
const VIEWS: [(&str, &str); 3] = [
    ("The board after a commit", "/ui/board"),
    ("The graph", "/ui/graph"),
    ("A search", "/tasks?state=all&q=review+17&limit=50"),
];

pub(crate) fn row(lab: &Lab) -> Result<Vec<Line>> {
    let sizes = [lab.size(1_000, 20), lab.size(10_000, 200)];
    let (small, large) = (measure(lab, sizes[0])?, measure(lab, sizes[1])?);
    let line = |view: usize| {
        let work = format!("{}, {} tasks", VIEWS[view].0, count(sizes[1]));
        let smaller = format!("{} tasks", count(sizes[0]));
        Line::new(work, Figure::Seconds(large[view]))
            .against(smaller, Ok(Figure::Seconds(small[view])))
    };
    Ok((0..VIEWS.len()).map(line).collect())
}

fn measure(lab: &Lab, size: usize) -> Result<Vec<f64>> {
    let queue = Queue::new(lab)?;
    queue.add_all((0..size).map(|number| {
        let state = if number < size / 2 { "completed" } else { "pending" };
        let before = Vec::from_iter((number % 5 > 0).then(|| format!("t{}", number - 1)));
        let input = format!("Sum up review {number}. {}", "It was good tea. ".repeat(20));
        json!({"id": format!("t{number}"), "type": "job", "input": input, "state": state, "depends_on": before})
    }))?;
    queue.gitcrew("archive").text()?;
    Ok(serve(lab, &queue)?.0)
}

/// The board and the server's memory, after many results of 20 KB and after a tenth as many.
pub(crate) fn results(lab: &Lab) -> Result<Vec<Line>> {
    let measure = |size: usize| {
        let queue = Queue::new(lab)?;
        queue.add(size)?;
        queue.drain(Crew {
            exec: "head -c 15000 /dev/urandom | base64",
            ..Crew::of(1, 64)
        })?;
        let (seconds, peak, listed) = serve(lab, &queue)?;
        ensure!(listed >= size, "the board lists {listed} of {size} tasks");
        let peak = peak.map(|bytes| Figure::Of(bytes / 1e6, "MB"));
        Ok((Figure::Seconds(seconds[0]), peak))
    };
    let (few, many) = (lab.size(600, 10), lab.size(6_000, 100));
    let (small, large) = (measure(few)?, measure(many)?);
    let line = |what: &str, large, small| {
        Line::new(format!("{what}, {} results of 20 KB", count(many)), large)
            .against(format!("{few} results"), Ok(small))
            .target(AtMost(2.0))
    };
    let memory = "Peak memory of `serve`";
    Ok(vec![
        line(VIEWS[0].0, large.0, small.0),
        match large.1.zip(small.1) {
            Some((large, small)) => line(memory, large, small),
            None => Line::absent(memory, "needs Linux"),
        },
    ])
}

/// The seconds for each of [`VIEWS`], the server's peak memory, and how many tasks it lists.
fn serve(lab: &Lab, queue: &Queue) -> Result<(Vec<f64>, Option<f64>, usize)> {
    let port = free_port()?;
    let mut serve = queue.gitcrew(&format!("serve --port {port}"));
    let mut server = serve.env("GITCREW_TOKEN", TOKEN).start()?;
    server.until(|| Ok(get(port, "/healthz").ok()))?;
    let runs = lab.repeat(9, || {
        let seen: Value = serde_json::from_str(&get(port, "/changes")?)?;
        queue.gitcrew("add more --type job").text()?;
        get(
            port,
            &format!(
                "/changes?since={}",
                seen["commit"].as_str().unwrap_or_default()
            ),
        )?;
        let time = |(_, path): &(_, &str)| {
            let began = Instant::now();
            get(port, path).map(|_| began.elapsed().as_secs_f64())
        };
        VIEWS.iter().map(time).collect::<Result<Vec<_>>>()
    })?;
    let of_view = |view: usize| median(&Vec::from_iter(runs.iter().map(|run| run[view])));
    let listed: Vec<Value> = serde_json::from_str(&get(port, "/tasks?state=all")?)?;
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.id()));
    let peak = status.ok().and_then(|it| crate::library::peak_bytes(&it));
    Ok(((0..VIEWS.len()).map(of_view).collect(), peak, listed.len()))
}

fn get(port: u16, path: &str) -> Result<String> {
    let (mut stream, mut answer) = (TcpStream::connect(("127.0.0.1", port))?, String::new());
    let request =
        format!("GET {path} HTTP/1.0\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n\r\n");
    stream.write_all(request.as_bytes())?;
    stream.read_to_string(&mut answer)?;
    ensure!(answer.starts_with("HTTP/1.0 200"), "{path}: {answer}");
    Ok(answer
        .split_once("\r\n\r\n")
        .unwrap_or_default()
        .1
        .to_owned())
}
