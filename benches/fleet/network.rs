//! Rows whose remote is behind a server.

use anyhow::Result;

use crate::contention::push_rate;
use crate::gitea::Gitea;
use crate::http::{Host, Trip};
use crate::lab::Lab;
use crate::queue::Queue;
use crate::ssh::Sshd;
use crate::stats::{intervals, percentile};
use crate::table::{Figure, Line, NOT_INSTALLED, Target, count, number};
use crate::{chain, references, throughput};

pub(crate) fn ssh(lab: &Lab) -> Result<Vec<Line>> {
    let work = "A step over ssh";
    let Some(sshd) = Sshd::start(lab)? else {
        return Ok(vec![Line::absent(work, NOT_INSTALLED)]);
    };
    let plain = sshd.serve(references::plain_remote(lab)?);
    let push = references::push(lab, &plain, lab.size(15, 3))?;
    let run = || chain::steps(&sshd.serve(Queue::new(lab)?), chain::length(lab));
    Ok(vec![
        Line::step(work, &lab.repeat(1, run)?.concat())
            .against("`git push` over ssh", Ok(push))
            .target(Target::AtMost(0.5)),
    ])
}

pub(crate) fn http(lab: &Lab) -> Result<Vec<Line>> {
    let host = Host::start(lab)?;
    let queue = || host.serve(lab, Queue::new(lab)?);
    let ends = chain::ends(&queue()?, chain::length(lab))?;
    let (steps, span) = (
        intervals(&ends),
        percentile(&ends, 0)..percentile(&ends, 100),
    );
    let [requests, connections] = [Trip::Request, Trip::Connection]
        .map(|kind| host.count(kind, &span) as f64 / steps.len() as f64);
    let rate = throughput::rate(lab, &queue()?, throughput::FLEET)?;

    let trips = Figure::Of(requests + connections, "round trips");
    let (requests, connections) = (number(requests), number(connections));
    let tasks = count(throughput::tasks(lab));
    let fleet = format!("{tasks} tasks, 8 workers of 32 slots, over that HTTP");
    Ok(vec![
        Line::step("A step over HTTP, 50 ms a round trip", &steps),
        Line::new("That step's round trips, on average", trips)
            .note(format!("requests {requests}, connections {connections}")),
        Line::new(fleet, Figure::rate(rate)),
    ])
}

pub(crate) fn hosts(lab: &Lab) -> Result<Vec<Line>> {
    let work = "Accepted from 8 busy workers over ssh";
    let mut lines = vec![match Sshd::start(lab)? {
        Some(sshd) => Line::new(work, push_rate(lab, &sshd.serve(Queue::new(lab)?))?),
        None => Line::absent(work, NOT_INSTALLED),
    }];
    let (work, step) = ("Accepted from 8 busy workers on Gitea", "A step on Gitea");
    lines.extend(match Gitea::start(lab)? {
        Some(gitea) => {
            let steps = chain::steps(&gitea.queue(lab, "chain")?, lab.size(16, 4))?;
            let rate = push_rate(lab, &gitea.queue(lab, "busy")?)?;
            [Line::new(work, rate), Line::step(step, &steps)]
        }
        None => [work, step].map(|work| Line::absent(work, NOT_INSTALLED)),
    });
    Ok(lines)
}
