//! Measurements, their references and targets, and the Markdown table of them.

use std::fmt;

use crate::stats::{mean, median};

/// A figure, or the reason why there is none.
pub(crate) type Maybe<T> = Result<T, &'static str>;

pub(crate) const NOT_INSTALLED: &str = "not installed";
pub(crate) const LEFT_OUT: &str = "left out";

#[derive(Clone, Copy)]
pub(crate) enum Figure {
    Seconds(f64),
    Of(f64, &'static str),
}

/// A bound on the ratio to the reference or, with no reference, on the figure itself.
#[derive(Clone, Copy)]
pub(crate) enum Target {
    AtLeast(f64),
    AtMost(f64),
    Under(f64),
    /// Either met or missed, so it has no margin.
    Exactly(f64),
}

pub(crate) struct Line {
    pub(crate) work: String,
    measured: Maybe<Figure>,
    note: String,
    pub(crate) reference: Option<(String, Maybe<Figure>)>,
    target: Option<Target>,
}

impl Line {
    pub(crate) fn new(work: impl Into<String>, measured: Figure) -> Self {
        Self {
            measured: Ok(measured),
            ..Self::absent(work, "")
        }
    }

    pub(crate) fn absent(work: impl Into<String>, why: &'static str) -> Self {
        Self {
            work: work.into(),
            measured: Err(why),
            note: String::new(),
            reference: None,
            target: None,
        }
    }

    /// The median of a chain's steps, with their mean.
    pub(crate) fn step(work: impl Into<String>, seconds: &[f64]) -> Self {
        Self::new(work, Figure::Seconds(median(seconds)))
            .note(format!("mean {}", Figure::Seconds(mean(seconds))))
    }

    pub(crate) fn note(mut self, note: impl fmt::Display) -> Self {
        self.note = format!(" ({note})");
        self
    }

    pub(crate) fn against(mut self, name: impl Into<String>, figure: Maybe<Figure>) -> Self {
        self.reference = Some((name.into(), figure));
        self
    }

    pub(crate) fn target(mut self, target: Target) -> Self {
        self.target = Some(target);
        self
    }

    /// How many times better the measurement is than its target.
    pub(crate) fn margin(&self) -> Option<f64> {
        match self.target? {
            Target::AtLeast(bound) => Some(self.score()? / bound),
            Target::AtMost(bound) | Target::Under(bound) => Some(bound / self.score()?),
            Target::Exactly(_) => None,
        }
    }

    pub(crate) fn is_met(&self) -> Option<bool> {
        let score = self.score()?;
        Some(match self.target? {
            Target::AtLeast(bound) => score >= bound,
            Target::AtMost(bound) => score <= bound,
            Target::Under(bound) => score < bound,
            Target::Exactly(bound) => score == bound,
        })
    }

    fn score(&self) -> Option<f64> {
        let reference = match &self.reference {
            Some((_, figure)) => figure.ok()?.value(),
            None => 1.0,
        };
        Some(self.measured.ok()?.value() / reference)
    }

    fn cells(&self) -> [String; 6] {
        let shown = |figure: Maybe<Figure>| figure.map_or_else(str::to_owned, |it| it.to_string());
        let (reference, ratio) = match &self.reference {
            Some((name, figure)) => (format!("{name}: {}", shown(*figure)), self.score()),
            None => (String::new(), None),
        };
        let unit = match (&self.reference, self.measured) {
            (None, Ok(Figure::Of(_, unit))) => format!(" {unit}"),
            (None, _) => " s".to_owned(),
            (Some(_), _) => "×".to_owned(),
        };
        let target = self.target.map(|target| match target {
            Target::AtLeast(bound) => format!("≥ {bound}{unit}"),
            Target::AtMost(bound) => format!("≤ {bound}{unit}"),
            Target::Under(bound) => format!("< {bound}{unit}"),
            Target::Exactly(bound) => format!("{bound}{unit}"),
        });
        let verdict = |is_met| if is_met { "met" } else { "**missed**" };
        [
            self.work.clone(),
            shown(self.measured) + &self.note,
            reference,
            ratio.map_or_else(String::new, |ratio| number(ratio) + "×"),
            target.unwrap_or_default(),
            self.is_met().map_or("", verdict).to_owned(),
        ]
    }
}

impl Figure {
    pub(crate) fn rate(tasks_a_second: f64) -> Self {
        Self::Of(tasks_a_second, "tasks/s")
    }

    fn value(self) -> f64 {
        let (Self::Seconds(value) | Self::Of(value, _)) = self;
        value
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Seconds(seconds) if seconds < 1.0 => write!(f, "{} ms", number(seconds * 1e3)),
            Self::Seconds(seconds) => write!(f, "{} s", number(seconds)),
            Self::Of(value, unit) => write!(f, "{} {unit}", number(value)),
        }
    }
}

pub(crate) fn markdown(lines: &[(&str, Line)]) -> String {
    let mut table = "| Row | Work | Measured | Reference | Ratio | Target | Result |\n\
                     |---|---|---|---|---|---|---|\n"
        .to_owned();
    for (row, line) in lines {
        table += &format!("| `{row}` | {} |\n", line.cells().join(" | "));
    }
    table
}

/// Formats `value` to about three significant digits.
pub(crate) fn number(value: f64) -> String {
    let decimals = match value {
        100.0.. => return count(value.round() as usize),
        10.0.. => 1,
        0.1.. => 2,
        _ => 3,
    };
    let digits = format!("{value:.decimals$}");
    digits.trim_end_matches('0').trim_end_matches('.').into()
}

pub(crate) fn count(value: usize) -> String {
    match value {
        1000.. => format!("{},{:03}", count(value / 1000), value % 1000),
        _ => value.to_string(),
    }
}
