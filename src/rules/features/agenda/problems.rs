//! What is wrong with schedules, messages and the files that go with them.

use jiff::{SignedDuration, Timestamp};

use super::shifts::{self, Duty};
use super::{messages, schedules};
use crate::format::agenda::schedule::{FOLDER, Schedule, Starts};
use crate::format::agenda::signal::{Form, Signal};
use crate::format::agenda::{Kind, zone};
use crate::format::document::ParseError;
use crate::format::yaml::{self, Shape};
use crate::rules::report::problems::{Problem, Severity};
use crate::rules::snapshot::Snapshot;

pub(in crate::rules) fn problems(snapshot: &Snapshot, now: Timestamp) -> Vec<Problem> {
    let agenda = &snapshot.agenda;
    let unreadable = (agenda.unreadable.iter()).map(|(file, flaw)| (file.as_str(), flaw.clone()));
    let broken = unreadable
        .chain(agenda.schedules.flaws())
        .chain(agenda.fired.flaws());
    let broken = broken
        .chain(agenda.ambient.flaws())
        .chain(agenda.journals.flaws());
    let mut found =
        Vec::from_iter(broken.map(|(file, flaw)| Problem::new(Severity::Error, file, &flaw)));
    let mut say = |severity, file: &str, cause: &str| {
        found.push(Problem::new(severity, file, &ParseError::new(cause)))
    };

    for schedule in schedules::all(snapshot) {
        let file = agenda
            .schedules
            .get(&schedule.name)
            .map_or("", |file| file.path);
        if let Some(why) = schedules::hindrance(snapshot, schedule, now) {
            say(
                Severity::Error,
                file,
                &format!("it can't start its run: {why}"),
            );
        }
        if let Starts::Task(task) = &schedule.starts
            && let Some(agent) = task["agent"].as_str().filter(|_| schedule.is_enabled)
            && let Some(why) = absence(snapshot, agent, now)
        {
            say(
                Severity::Warning,
                file,
                &format!("nobody takes its tasks, because {why}"),
            );
        }
        let is_ahead =
            |through: &Timestamp| now.duration_until(*through) > SignedDuration::from_hours(24);
        if let Some(through) = schedules::record(snapshot, schedule)
            .map(|it| it.through)
            .filter(is_ahead)
        {
            let name = &schedule.name;
            say(
                Severity::Warning,
                file,
                &format!(
                    "nothing fires before {through}, since a machine's clock said so; if that was wrong, delete {FOLDER}/fired/{name}.json"
                ),
            );
        }
    }
    for (folder, waiting) in &agenda.letters {
        let Some(why) = absence(snapshot, folder, now) else {
            continue;
        };
        let first = waiting.keys().next().map_or("", String::as_str);
        say(
            Severity::Warning,
            first,
            &format!("nothing in its folder is delivered, because {why}"),
        );
    }
    for (file, _) in snapshot.team.files() {
        let role = snapshot.team.role(crate::format::path::stem(file));
        if role.is_some_and(|role| role.hours.are_kept() && role.hours.zone.is_none()) {
            say(Severity::Warning, file, zone::UNSET);
        }
    }
    let is_stray = |file: &&str| Kind::of(file).is_none() && !file.contains("/.");
    for file in snapshot.paths_from("inbox/").filter(is_stray) {
        say(
            Severity::Warning,
            file,
            "not read: a message is a file right in inbox/AGENT/, and no README or backup",
        );
    }
    let seems_meant = |file: &&str| {
        let name = file.to_lowercase();
        [".yaml", ".yml", ".json"]
            .iter()
            .any(|it| name.contains(it))
            || (file.matches('/').count() == 1 && !name.contains("readme"))
    };
    for file in snapshot
        .paths_from("schedules/")
        .filter(is_stray)
        .filter(seems_meant)
    {
        say(
            Severity::Warning,
            file,
            "not read: a schedule is a file right in schedules/ whose name ends in .yaml",
        );
    }
    for file in agenda.schedules.each() {
        let warnings = file.read.iter().flat_map(|schedule| &schedule.warnings);
        found.extend(warnings.map(|flaw| Problem::new(Severity::Warning, file.path, flaw)));
    }
    found
}

fn absence(snapshot: &Snapshot, name: &str, now: Timestamp) -> Option<String> {
    match messages::addressee(snapshot, name) {
        Err(unknown) => Some(unknown.message),
        Ok(agent) => (shifts::duty(snapshot, agent, now) == Duty::Away)
            .then(|| format!("{agent} is {}", Duty::Away.describe(snapshot, agent))),
    }
}

/// The problems in a schedule, message, reminder or event file, checked without a queue. `None` if
/// the file isn't meant as any of those.
pub(in crate::rules) fn of_local_file(file: &str, bytes: &[u8]) -> Option<Vec<Problem>> {
    let error = |flaw: ParseError| vec![Problem::new(Severity::Error, file, &flaw)];
    let has_cron = || match yaml::parse(bytes).map(|node| node.shape) {
        Ok(Shape::Map(entries)) => ["cron", "task flow event"].iter().all(|keys| {
            entries
                .iter()
                .any(|entry| keys.split(' ').any(|key| key == entry.key))
        }),
        _ => false,
    };
    let read = match Vec::from_iter(file.rsplit('/').skip(1).take(3))[..] {
        [agent, "inbox", ..] => Signal::parse_message(Form::Message, agent, file, bytes),
        [agent, "reminders", FOLDER] => Signal::parse_message(Form::Reminder, agent, file, bytes),
        ["events", FOLDER, ..] => Signal::parse_event(bytes),
        ref folders if yaml::is_file(file) && (folders.first() == Some(&FOLDER) || has_cron()) => {
            let warning = |flaw| Problem::new(Severity::Warning, file, flaw);
            return Some(match Schedule::parse(file, bytes) {
                Ok(schedule) => schedule.warnings.iter().map(warning).collect(),
                Err(flaw) => error(flaw),
            });
        }
        _ => return None,
    };
    Some(read.err().map(error).unwrap_or_default())
}
