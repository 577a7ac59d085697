//! What the architect does next, what passes, and when it stops. No model has a say in these.

use super::record::describe::indented;
use super::record::{Build, Case, Design, Draft, Limits, Record, Trial, Verdict};
use crate::format::{gate, text};
use crate::rules::policy::gate::SEEKING;

/// The lowest rating that passes, out of 10.
const PASS_MARK: f64 = 6.0;
const MOST_TESTS: usize = 5;
const LAST: &str = " It is the last within the limit, so a no stops the run.";
const AGREEMENT: [&str; 12] = [
    "y", "yes", "ok", "okay", "approve", "approved", "lgtm", "是", "好", "好的", "可以", "同意",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum NextStep {
    Clarify {
        may_ask: bool,
    },
    Draft,
    Try,
    Generate,
    Run,
    Rate,
    Deliver,
    Ask(Gate),
    /// Give up. Holds the name of the limit that was reached, such as "drafts".
    Stop(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Gate {
    Question,
    Design,
    Build,
}

pub(crate) fn next(record: &Record, limits: Limits) -> NextStep {
    if record.idea.is_none() {
        return match record.interview.last() {
            Some(last) if last.answer.is_none() => NextStep::Ask(Gate::Question),
            _ => NextStep::Clarify {
                may_ask: record.interview.len() < limits.questions,
            },
        };
    }
    let Some(draft) = record.drafts.last() else {
        return NextStep::Draft;
    };
    let (is_first, is_last) = (
        record.drafts.len() == 1,
        record.drafts.len() >= limits.drafts,
    );
    match draft.verdict {
        _ if draft.result.is_none() => NextStep::Try,
        Some(Verdict::Approved) => next_for_code(record, limits),
        Some(Verdict::Awaited) => NextStep::Ask(Gate::Design),
        // The first draft is never final, even if marked `finished`: the model had seen no result yet.
        None if !is_first && (draft.design.finished || is_last) => NextStep::Ask(Gate::Design),
        _ if is_last => NextStep::Stop("drafts"),
        _ => NextStep::Draft,
    }
}

fn next_for_code(record: &Record, limits: Limits) -> NextStep {
    let Some(build) = record.builds.last() else {
        return NextStep::Generate;
    };
    match build.verdict {
        _ if build.fault().is_none() && build.runs.len() < build.tests.len() => NextStep::Run,
        _ if build.rating.is_none() => NextStep::Rate,
        Some(Verdict::Approved) if passes(build) => NextStep::Deliver,
        None | Some(Verdict::Awaited) if passes(build) => NextStep::Ask(Gate::Build),
        _ if record.builds.len() >= limits.builds => NextStep::Stop("builds"),
        _ => NextStep::Generate,
    }
}

/// Fails the last run of a build whose code has had no reply from its model in any test. Its answers
/// are then written into the code, however well they are rated.
pub(crate) fn refuse_canned(build: &Build, last: &mut Trial) {
    let is_last = build.runs.len() + 1 == build.tests.len();
    let is_canned = |run: &Trial| run.model_calls == 0 && run.fault.is_none();
    if is_last && is_canned(last) && build.runs.iter().all(is_canned) {
        last.fault = Some("answered without its model, as in every test".to_owned());
    }
}

pub(crate) fn passes(build: &Build) -> bool {
    let rating = build.rating.as_ref();
    build.fault().is_none()
        && rating.is_some_and(|it| !it.remake && it.follows_instructions && it.rating >= PASS_MARK)
}

/// A build's tests: the approved sample, then the tests that earlier builds failed, then those that the model
/// proposed. So a new build can't pass by dropping a test that the last one failed.
pub(crate) fn tests(record: &Record, design: &Design, proposed: Vec<Case>) -> Vec<Case> {
    let sample = Case {
        input: design.sample(),
        expect: (record.idea.as_ref())
            .map_or(&design.scope, |idea| &idea.output)
            .clone(),
    };
    let broke = |build: &Build| build.tests.get(build.fault()?.0 - 1).cloned();
    let earlier = record.builds.iter().rev().filter_map(broke);
    let mut tests: Vec<Case> = Vec::new();
    for case in [sample].into_iter().chain(earlier).chain(proposed) {
        if tests.len() < MOST_TESTS && tests.iter().all(|it| it.input.trim() != case.input.trim()) {
            tests.push(case);
        }
    }
    tests
}

/// Records that the gate awaits a decision, and returns the question for the person: one line, followed by
/// all that they need to decide.
pub(crate) fn open(record: &mut Record, gate: Gate, limits: Limits) -> String {
    let name = record.design().map(Design::stem).unwrap_or_default();
    let (drafts, builds) = (record.drafts.len(), record.builds.len());
    match (gate, record.drafts.last_mut(), record.builds.last_mut()) {
        (Gate::Design, Some(draft), _) => {
            draft.verdict = Some(Verdict::Awaited);
            let doubt = match draft.design.finished {
                true if drafts >= limits.drafts => LAST,
                true => "",
                false => " The model would go on, but has reached the limit on drafts.",
            };
            format!("{SEEKING}draft {drafts} of {name}?{doubt}\n{draft}")
        }
        (Gate::Build, _, Some(build)) => {
            build.verdict = Some(Verdict::Awaited);
            let code = indented(&build.code);
            let last = if builds >= limits.builds { LAST } else { "" };
            format!("{SEEKING}build {builds} of {name}.py?{last}\nCode:\n{code}\n{build}")
        }
        _ => (record.interview.last()).map_or(String::new(), |it| it.question.clone()),
    }
}

/// Records a person's reply at the open gate. For a draft or a build, anything but a plain yes is a
/// rejection, with the reply as its note.
pub(crate) fn hear(record: &mut Record, said: &str) {
    let said = said.trim();
    let drafts = record.drafts.last_mut().map(|it| &mut it.verdict);
    let builds = record.builds.last_mut().map(|it| &mut it.verdict);
    let mut verdicts = drafts.into_iter().chain(builds);
    if let Some(verdict) = verdicts.find(|it| **it == Some(Verdict::Awaited)) {
        *verdict = Some(match is_agreement(said) {
            true => Verdict::Approved,
            false => Verdict::Rejected(said.strip_prefix(gate::NO).unwrap_or(said).to_owned()),
        });
    } else if let Some(last) = record.interview.last_mut() {
        last.answer.get_or_insert_with(|| said.to_owned());
    }
}

pub(crate) fn is_agreement(said: &str) -> bool {
    let word = said
        .trim()
        .trim_end_matches(['.', '!', '。', '！'])
        .to_lowercase();
    said == gate::YES || AGREEMENT.contains(&word.as_str())
}

/// The build that got furthest, with its number. Of two equal builds, the later wins.
pub(crate) fn best(record: &Record) -> Option<(usize, &Build)> {
    let merit = |(_, build): &(usize, &Build)| {
        let clean = build.runs.iter().filter(|run| run.fault.is_none()).count();
        let rating = build.rating.as_ref().map_or(0.0, |it| it.rating);
        let is_whole = clean == build.tests.len();
        (
            passes(build),
            is_whole,
            if is_whole { 0 } else { clean },
            rating as u32,
        )
    };
    (1..).zip(&record.builds).max_by_key(merit)
}

/// Why the build isn't delivered, worded to follow "it", as in "hasn't been rated".
pub(crate) fn shortcoming(build: &Build) -> String {
    match (build.fault(), &build.rating, &build.verdict) {
        (Some((test, fault)), ..) => format!("failed test {test}, where it {fault}"),
        (_, None, _) => "hasn't been rated".to_owned(),
        (_, _, Some(Verdict::Rejected(_))) => "passed, and was rejected".to_owned(),
        (_, Some(it), _) if passes(build) => format!("passed, rated {} of 10", it.rating),
        (_, Some(it), _) => format!("ran, but was sent back, rated {} of 10", it.rating),
    }
}

/// The error message for a run that ends with no agent: why it stopped, and how far it got.
pub(crate) fn obituary(record: &Record, because: &str) -> String {
    let is_tried = |(_, draft): &(usize, &Draft)| draft.result.is_some();
    let left = match (
        best(record),
        (1..).zip(&record.drafts).filter(is_tried).last(),
    ) {
        (Some((number, build)), _) => {
            format!(
                "The best attempt is build {number}, which {}",
                shortcoming(build)
            )
        }
        (_, Some((number, _))) => {
            format!("No code was written, and the best attempt is draft {number}")
        }
        _ => format!(
            "It got as far as {}",
            text::count(record.interview.len(), "question")
        ),
    };
    format!("no agent was delivered, because {because}. {left}")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn draft(finished: bool, verdict: Value) -> Value {
        let arguments = [json!({"name": "a", "description": "b", "sample": "sample"})];
        let design = json!({"name": "n", "scope": "s", "prompt": "p", "arguments": arguments, "finished": finished});
        json!({"design": design, "result": "r", "verdict": verdict})
    }

    fn build(fault: Option<&str>, rating: u32, remake: bool) -> Value {
        let run = json!({"stdout": "", "stderr": "", "model_calls": 0, "fault": fault});
        let rating =
            json!({"rating": rating, "follows_instructions": true, "notes": "", "remake": remake});
        json!({"code": "c", "notes": "", "tests": [{"input": "hard", "expect": ""}], "runs": [run], "rating": rating})
    }

    fn record(drafts: &[Value], builds: &[Value]) -> Record {
        let idea = json!({"goal": "g", "input": "i", "output": "o"});
        let all = json!({"version": 1, "interview": [], "idea": idea, "drafts": drafts, "builds": builds});
        Record::parse(all.to_string().as_bytes()).unwrap()
    }

    fn built(builds: &[Value]) -> Record {
        record(&[draft(true, json!("approved"))], builds)
    }

    const LIMITS: Limits = Limits {
        questions: 0,
        drafts: 3,
        builds: 2,
        seconds: 1,
    };

    #[test]
    fn the_first_draft_is_never_final_and_the_last_always_goes_to_a_person() {
        let step = |drafts: &[Value]| next(&record(drafts, &[]), LIMITS);
        let (done, open) = (draft(true, Value::Null), draft(false, Value::Null));
        assert_eq!(step(std::slice::from_ref(&done)), NextStep::Draft);
        assert_eq!(step(&[open.clone(), done]), NextStep::Ask(Gate::Design));
        assert_eq!(step(&vec![open.clone(); 2]), NextStep::Draft);
        assert_eq!(step(&vec![open; 3]), NextStep::Ask(Gate::Design));
        let rejected = draft(true, json!({"rejected": "no"}));
        assert_eq!(step(&vec![rejected.clone(); 2]), NextStep::Draft);
        assert_eq!(step(&vec![rejected; 3]), NextStep::Stop("drafts"));
    }

    #[test]
    fn a_fault_is_no_pass_whatever_the_rating() {
        let step = |builds: &[Value]| next(&built(builds), LIMITS);
        let crashed = build(Some("crashed"), 10, false);
        assert_eq!(step(&[build(None, 6, false)]), NextStep::Ask(Gate::Build));
        for failed in [crashed.clone(), build(None, 5, false), build(None, 9, true)] {
            assert_eq!(step(std::slice::from_ref(&failed)), NextStep::Generate);
            assert_eq!(step(&[failed.clone(), failed]), NextStep::Stop("builds"));
        }
        let record = built(&[build(None, 2, true), crashed]);
        assert_eq!(best(&record).unwrap().0, 1);
        let easy = Case {
            input: "easy".to_owned(),
            expect: String::new(),
        };
        let kept = tests(&record, record.design().unwrap(), vec![easy]);
        let inputs = Vec::from_iter(kept.iter().map(|case| case.input.as_str()));
        assert_eq!(inputs, ["sample", "hard", "easy"]);
    }

    #[test]
    fn code_that_never_gets_a_reply_from_its_model_fails_its_last_test() {
        let fault = |calls: [u32; 2]| {
            let mut build = built(&[build(None, 10, false)]).builds.remove(0);
            (build.tests, build.runs) = (vec![build.tests[0].clone(); 2], Vec::new());
            for model_calls in calls {
                let mut trial = Trial {
                    model_calls,
                    ..Trial::default()
                };
                refuse_canned(&build, &mut trial);
                build.runs.push(trial);
            }
            assert_eq!(passes(&build), build.fault().is_none());
            build.fault().map(|(test, _)| test)
        };
        assert_eq!([[0, 0], [1, 0], [0, 1]].map(fault), [Some(2), None, None]);
    }

    #[test]
    fn only_a_plain_yes_approves() {
        let rejected = |note: &str| Verdict::Rejected(note.to_owned());
        for (said, verdict) in [
            (gate::YES, Verdict::Approved),
            (" Yes! ", Verdict::Approved),
            ("好的。", Verdict::Approved),
            ("yes, but shorter", rejected("yes, but shorter")),
            ("No, rejected: ok", rejected("ok")),
        ] {
            let mut record = built(&[build(None, 9, false)]);
            open(&mut record, Gate::Build, LIMITS);
            hear(&mut record, said);
            assert_eq!(record.builds[0].verdict, Some(verdict), "{said}");
        }
    }
}
