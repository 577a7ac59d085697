//! Schedules, waiting signals, and agents' journals, buffers and notes, as a snapshot holds them.

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use serde::de::DeserializeOwned;

use super::memory::Files;
use crate::format::agenda::ambient::Ambient;
use crate::format::agenda::journal::Journal;
use crate::format::agenda::schedule::{Fired, Schedule};
use crate::format::agenda::signal::{Form, Signal};
use crate::format::agenda::{Kind, NOTE_BYTES};
use crate::format::document::{self, ParseError, Source};
use crate::format::{path, text};

/// By file.
pub(crate) type Signals = OrdMap<String, Arc<Signal>>;

/// Cheap to clone.
#[derive(Clone, Debug, Default)]
pub(crate) struct Agenda {
    pub(crate) schedules: Files<Schedule>,
    pub(crate) fired: Files<Fired>,
    pub(crate) events: Signals,
    /// (time, file) of every event in `events`.
    pub(crate) timetable: OrdSet<(Option<jiff::Timestamp>, String)>,
    /// Messages and reminders, by their folder's name in lower case.
    pub(crate) letters: OrdMap<String, Signals>,
    /// The files of events, messages, reminders and notes that can't be read.
    pub(crate) unreadable: OrdMap<String, ParseError>,
    pub(crate) ambient: Files<Ambient>,
    pub(crate) journals: Files<Journal>,
    /// By file.
    pub(crate) notes: OrdMap<String, Arc<str>>,
}

impl Agenda {
    /// `content` is `None` if the file is gone.
    pub(super) fn apply(
        &mut self,
        kind: Kind<'_>,
        file: &str,
        content: Option<Result<&[u8], ParseError>>,
    ) {
        self.unreadable.remove(file);
        match kind {
            Kind::Schedule => {
                let read = content.map(|content| Schedule::parse(file, content?));
                self.schedules.replace(path::stem(file), file, read);
            }
            Kind::Fired(name) => self.fired.replace(name, file, content.map(own)),
            Kind::Ambient(agent) => self.ambient.replace(agent, file, content.map(own)),
            Kind::Journal(agent) => self.journals.replace(agent, file, content.map(own)),
            Kind::Event => {
                if let Some(old) = self.events.remove(file) {
                    self.timetable.remove(&(old.at, file.to_owned()));
                }
                let read = content.map(|content| Signal::parse_event(content?));
                if let Some(event) = self.readable(file, read) {
                    self.timetable.insert((event.at, file.to_owned()));
                    self.events.insert(file.to_owned(), Arc::new(event));
                }
            }
            Kind::Message(agent) => self.replace_message(Form::Message, agent, file, content),
            Kind::Reminder(agent) => self.replace_message(Form::Reminder, agent, file, content),
            Kind::Note => {
                self.notes.remove(file);
                let read = content.map(|content| document::decode(content?));
                if let Some(note) = self.readable(file, read) {
                    self.notes
                        .insert(file.to_owned(), text::head(&note, 4 * NOTE_BYTES).into());
                }
            }
        }
    }

    fn replace_message(
        &mut self,
        form: Form,
        to: &str,
        file: &str,
        content: Option<Result<&[u8], ParseError>>,
    ) {
        let read = content.map(|content| Signal::parse_message(form, to, file, content?));
        let (read, key) = (self.readable(file, read), to.to_lowercase());
        let letters = self.letters.entry(key.clone()).or_default();
        match read {
            Some(letter) => letters.insert(file.to_owned(), Arc::new(letter)),
            None => letters.remove(file),
        };
        if letters.is_empty() {
            self.letters.remove(&key);
        }
    }

    fn readable<T>(&mut self, file: &str, read: Option<Result<T, ParseError>>) -> Option<T> {
        read?
            .map_err(|flaw| self.unreadable.insert(file.to_owned(), flaw))
            .ok()
    }
}

/// Parses a file that only gitcrew writes.
fn own<T: DeserializeOwned>(content: Result<&[u8], ParseError>) -> Result<T, ParseError> {
    let source = Source::from_bytes(content?)?;
    source.object()?;
    serde_json::from_str(source.text())
        .map_err(|error| document::syntax_flaw(source.text(), &error))
}
