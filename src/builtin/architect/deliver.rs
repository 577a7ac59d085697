//! Stages the approved agent: its file, its tests, its role, and the record of how it was made.

use serde_json::json;

use super::record::{Delivery, Design, RECORD, Record};
use crate::attempt::{Attempt, Failure};
use crate::format::agenda::AgendaEffect;
use crate::format::checkpoint::Effect;
use crate::format::hire::Candidate;
use crate::format::{document, path, role, text};

/// How many names are tried for the agent (`x`, `x_2`, …). If all are taken, a person must name it.
const NAMESAKES: usize = 20;

pub(super) fn deliver(attempt: &Attempt, record: &Record) -> Result<String, Failure> {
    let approved = record.design().zip(record.builds.last());
    let (design, build) = approved.ok_or_else(|| Failure::permanent("nothing was built"))?;
    let (folder, stem) = (path::file_stem_for(&attempt.task().id), design.stem());
    let write = |name: &str, bytes: Vec<u8>| {
        let file = format!("results/{folder}/{name}");
        attempt.write(&file, bytes).map(|()| file)
    };
    let case = |(case, run): (&_, &_)| {
        let mut both = json!(case);
        both["run"] = json!(run);
        both
    };
    let tests = Vec::from_iter(build.tests.iter().zip(&build.runs).map(case));
    let (agent, role, not_hired) = match hire(attempt, design) {
        Ok(agent) => (
            agent.clone(),
            format!("{}/{agent}.yaml", role::FOLDER),
            None,
        ),
        Err(why) => {
            let agent = stem.to_lowercase();
            let now = attempt.queue.clock().calendar();
            let text = candidate(design, &agent).to_yaml(attempt.agent(), now);
            let file = write(
                &format!("{agent}.yaml"),
                text.map_err(Failure::permanent)?.into(),
            )?;
            (agent, file, Some(why))
        }
    };
    let delivery = Delivery {
        file: write(&format!("{stem}.py"), build.code.clone().into())?,
        tests: write(&format!("{stem}.tests.json"), document::file_bytes(&tests))?,
        record: write(RECORD, document::file_bytes(record))?,
        agent,
        role,
        not_hired,
    };
    Ok(format!("{:#}", json!(delivery)))
}

/// Stages the agent's role under the first free name, and returns that name.
fn hire(attempt: &Attempt, design: &Design) -> Result<String, String> {
    let (own, mut why) = (design.stem().to_lowercase(), String::new());
    for number in 1..=NAMESAKES {
        let name = if number == 1 {
            own.clone()
        } else {
            format!("{own}_{number}")
        };
        let candidate = document::raw(&candidate(design, &name)).to_string();
        match attempt.act(Effect::Do(AgendaEffect::Hire { candidate })) {
            Ok(()) => return Ok(name),
            Err(refusal) => why = refusal,
        }
    }
    Err(why)
}

fn candidate(design: &Design, name: &str) -> Candidate {
    Candidate {
        name: name.to_owned(),
        alias: None,
        role: text::one_line(&design.scope),
        capabilities: vec![name.to_owned()],
        keywords: Vec::new(),
        system_prompt: design.prompt.clone(),
    }
}
