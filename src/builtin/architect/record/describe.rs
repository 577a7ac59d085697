//! The parts of a record as text, the same for the model and for people.

use std::fmt::{self, Display, Formatter};

use super::{Build, Design, Draft, Exchange, Idea, Rating, Verdict};

impl Display for Exchange {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let answer = self.answer.as_deref().unwrap_or_default();
        write!(f, "Question: {}\nAnswer: {answer}", self.question)
    }
}

impl Display for Idea {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Goal: {}\nInput: {}\nOutput: {}",
            self.goal, self.input, self.output
        )?;
        (self.constraints.iter()).try_for_each(|it| write!(f, "\nConstraint: {it}"))
    }
}

impl Display for Design {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "Name: {}\nScope: {}", self.name, self.scope)?;
        for it in &self.arguments {
            writeln!(f, "Argument {}: {}", it.name, it.description)?;
        }
        write!(
            f,
            "Prompt:\n{}\nSample input:\n{}",
            indented(&self.prompt),
            indented(&self.sample())
        )
    }
}

impl Display for Draft {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.design)?;
        if let Some(result) = &self.result {
            write!(f, "\nResult on that input:\n{}", indented(result))?;
        }
        rejection(f, self.verdict.as_ref())
    }
}

impl Display for Rating {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "Rated {} of 10: {}", self.rating, self.notes)
    }
}

/// Shows the build's test runs, rating and any rejection, but not its code.
impl Display for Build {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut lines = Vec::new();
        for (number, (case, run)) in (1..).zip(self.tests.iter().zip(&self.runs)) {
            lines.push(format!("Test {number}, which expects: {}", case.expect));
            let streams = [
                ("stdin", &case.input),
                ("stdout", &run.stdout),
                ("stderr", &run.stderr),
            ];
            let shown = streams
                .into_iter()
                .filter(|(_, text)| !text.trim().is_empty());
            lines.extend(shown.map(|(name, text)| format!("{name}:\n{}", indented(text))));
            let code = run.exit_code.map_or("none".to_owned(), |it| it.to_string());
            lines.push(format!(
                "Exit code: {code}. Calls to the model: {}.",
                run.model_calls
            ));
            lines.extend(
                run.fault
                    .iter()
                    .map(|fault| format!("It failed: it {fault}.")),
            );
        }
        lines.extend(self.rating.iter().map(ToString::to_string));
        f.write_str(&lines.join("\n"))?;
        rejection(f, self.verdict.as_ref())
    }
}

fn rejection(f: &mut Formatter<'_>, verdict: Option<&Verdict>) -> fmt::Result {
    match verdict {
        Some(Verdict::Rejected(note)) => {
            write!(f, "\nThe person rejected it, saying:\n{}", indented(note))
        }
        _ => Ok(()),
    }
}

/// Indents every line, so that nothing in `text` can be mistaken for a line that gitcrew wrote.
pub(crate) fn indented(text: &str) -> String {
    Vec::from_iter(text.trim_end().lines().map(|line| format!("    {line}"))).join("\n")
}

/// Puts each item under a heading such as "Draft 1", counting from 1.
pub(crate) fn numbered(heading: &str, all: &[impl Display]) -> String {
    let parts = (1..)
        .zip(all)
        .map(|(number, it)| format!("{heading} {number}\n{it}"));
    Vec::from_iter(parts).join("\n\n")
}
