//! Writes the library's log to stderr, with secrets removed and terminal control characters made harmless.

use std::fmt::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Mutex, OnceLock};

use tracing::field::Field;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::layer::{self, Layer, SubscriberExt};

use super::output;
use crate::format::secrets::Secrets;
use crate::format::sync::lock;
use crate::format::text;
use crate::worker::TASK_LOG;

static SECRETS: LazyLock<Mutex<Secrets>> = LazyLock::new(Mutex::default);
static AGENT: OnceLock<String> = OnceLock::new();
static IS_QUIET: AtomicBool = AtomicBool::new(false);
static HIDES_TASKS: AtomicBool = AtomicBool::new(false);

pub(super) fn start() {
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(Stderr));
}

/// Prefixes each later line with the time and `agent`, as suits a log that is read the next day.
pub(super) fn as_agent(agent: &str) {
    let _ = AGENT.set(text::one_line(agent));
}

/// Hides info lines, for a command that reports its worker's progress in its own way.
pub(super) fn only_warnings() {
    IS_QUIET.store(true, Ordering::Relaxed);
}

/// Hides the log lines about tasks, for a command that itself reports why a task has stopped.
pub(super) fn without_tasks() {
    HIDES_TASKS.store(true, Ordering::Relaxed);
}

pub(super) fn hide(secrets: &Secrets) {
    lock(&SECRETS).extend(secrets);
}

pub(super) fn clean(message: &str) -> String {
    text::inert(&lock(&SECRETS).scrub(message))
}

struct Stderr;

impl<S: Subscriber> Layer<S> for Stderr {
    fn enabled(&self, metadata: &Metadata<'_>, _: layer::Context<'_, S>) -> bool {
        metadata.target().starts_with("gitcrew") && *metadata.level() <= Level::INFO
    }

    fn on_event(&self, event: &Event<'_>, _: layer::Context<'_, S>) {
        if (*event.metadata().level() == Level::INFO && IS_QUIET.load(Ordering::Relaxed))
            || (event.metadata().target() == TASK_LOG && HIDES_TASKS.load(Ordering::Relaxed))
        {
            return;
        }
        let mut message = String::new();
        event.record(&mut |field: &Field, value: &dyn std::fmt::Debug| {
            let _ = if field.name() == "message" {
                write!(message, "{value:?}")
            } else {
                write!(message, " {field}={value:?}")
            };
        });
        let prefix = AGENT
            .get()
            .map(|agent| format!("{} {agent}: ", jiff::ZonedDateTime::now().strftime("%F %T")))
            .unwrap_or_default();
        let level = if *event.metadata().level() == Level::INFO {
            ""
        } else {
            "warning: "
        };
        output::note(&format!(
            "{prefix}{}{}",
            console::style(level).yellow().for_stderr(),
            text::one_line(&clean(&message))
        ));
    }
}
