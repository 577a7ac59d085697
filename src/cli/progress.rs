//! Shows the progress of many tasks: as a bar on a terminal, and as an occasional line elsewhere.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::{output, spending};
use crate::format::text;
use crate::format::usage::Usage;
use crate::ops::wait::Tally;

/// The rate is averaged over about this long.
const WINDOW: Duration = Duration::from_secs(120);
const BETWEEN_LINES: Duration = Duration::from_secs(10);

pub(super) struct Progress {
    bar: ProgressBar,
    total: usize,
    /// When each count of ended tasks was first seen.
    samples: VecDeque<(Instant, usize)>,
    latest: Tally,
    /// When the last line was printed, and what it said.
    printed: Option<(Instant, Tally)>,
}

impl Progress {
    pub(super) fn new(total: usize) -> Self {
        let style = ProgressStyle::with_template("{bar:20} {msg}").expect("a valid template");
        Self {
            bar: ProgressBar::new(total as u64)
                .with_style(style)
                .with_finish(ProgressFinish::Abandon),
            total,
            samples: VecDeque::new(),
            latest: Tally::default(),
            printed: None,
        }
    }

    pub(super) fn show(&mut self, tally: Tally) {
        let now = Instant::now();
        // A `retry` lowers the count, which makes the samples with a higher count meaningless.
        self.samples.retain(|(_, ended)| *ended <= tally.ended);
        if self
            .samples
            .back()
            .is_none_or(|(_, ended)| *ended != tally.ended)
        {
            self.samples.push_back((now, tally.ended));
        }
        while self.samples.len() > 2 && now - self.samples[1].0 > WINDOW {
            self.samples.pop_front();
        }
        self.latest = tally;
        self.bar.set_position(tally.ended as u64);
        self.bar.set_message(self.line());
        if self.printed.is_none_or(|(at, _)| now - at >= BETWEEN_LINES) {
            self.print();
        }
    }

    fn print(&mut self) {
        if self.bar.is_hidden() && self.printed.is_none_or(|(_, said)| said != self.latest) {
            output::note(&self.line());
            self.printed = Some((Instant::now(), self.latest));
        }
    }

    fn line(&self) -> String {
        let rate = self.samples.front().map(|(since, ended)| {
            (self.latest.ended - ended) as f64 / since.elapsed().as_secs_f64()
        });
        line(&self.latest, self.total, rate.filter(|rate| *rate > 0.0))
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.print();
    }
}

fn line(tally: &Tally, total: usize, per_second: Option<f64>) -> String {
    let mut parts = vec![
        format!("{}/{total} ended", tally.ended),
        format!("{} failed", tally.failed),
    ];
    if let Some(rate) = per_second {
        let digits = if rate * 60.0 < 10.0 { 1 } else { 0 };
        parts.push(format!("{:.digits$} a minute", rate * 60.0));
        let left = Duration::try_from_secs_f64((total - tally.ended) as f64 / rate).ok();
        parts.extend(
            left.filter(|left| !left.is_zero())
                .map(|left| format!("{} left", text::span(left))),
        );
    }
    if tally.usage != Usage::default() {
        parts.push(format!("{} tokens", tally.usage.tokens()));
        parts.extend(spending::cost(&tally.usage));
    }
    parts.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::usage::Tokens;

    #[test]
    fn the_time_left_follows_from_the_rate() {
        let tokens = Tokens {
            input: 900,
            output: 100,
            ..Tokens::default()
        };
        let tally = Tally {
            total: 500,
            ended: 200,
            failed: 3,
            usage: tokens.costing(Some(1.5.into())),
        };
        assert_eq!(
            line(&tally, 500, Some(2.0)),
            "200/500 ended, 3 failed, 120 a minute, 2m 30s left, 1000 tokens, $1.50"
        );
        assert_eq!(line(&Tally::default(), 500, None), "0/500 ended, 0 failed");
    }
}
