//! Preferences and patterns, as a snapshot holds them.

use std::sync::Arc;

use imbl::OrdMap;

use crate::format::document::ParseError;
use crate::format::memory::Kind;
use crate::format::memory::pattern::Pattern;
use crate::format::memory::preference::Preferences;

/// Cheap to clone.
#[derive(Clone, Debug, Default)]
pub(crate) struct Memory {
    /// By the agent's folder.
    pub(crate) preferences: Files<Preferences>,
    pub(crate) patterns: Files<Pattern>,
}

/// Parsed files, by (name in lower case, path). If several files have the same name, only the first is used.
#[derive(Clone, Debug)]
pub(crate) struct Files<T>(OrdMap<(String, String), Result<Arc<T>, ParseError>>);

pub(crate) struct File<'a, T> {
    /// In lower case.
    pub(crate) name: &'a str,
    pub(crate) path: &'a str,
    pub(crate) read: Result<&'a T, &'a ParseError>,
}

impl Memory {
    /// `content` is `None` if the file is gone.
    pub(super) fn apply(
        &mut self,
        kind: Kind<'_>,
        path: &str,
        content: Option<Result<&[u8], ParseError>>,
    ) {
        match kind {
            Kind::Preferences(agent) => {
                let read = content.map(|content| content.and_then(Preferences::parse));
                self.preferences.replace(agent, path, read);
            }
            Kind::Pattern(name) => {
                let read = content.map(|content| content.and_then(Pattern::parse));
                self.patterns.replace(name, path, read);
            }
        }
    }
}

impl<'a, T> File<'a, T> {
    fn of(((name, path), read): (&'a (String, String), &'a Result<Arc<T>, ParseError>)) -> Self {
        Self {
            name,
            path,
            read: read.as_deref(),
        }
    }
}

impl<T> Files<T> {
    pub(crate) fn get(&self, name: &str) -> Option<File<'_, T>> {
        self.named(name).next()
    }

    pub(crate) fn has_twin(&self, name: &str) -> bool {
        self.named(name).nth(1).is_some()
    }

    fn named(&self, name: &str) -> impl Iterator<Item = File<'_, T>> + use<'_, T> {
        let name = if self.0.is_empty() {
            String::new()
        } else {
            name.trim().to_lowercase()
        };
        let from = self.0.range((name.clone(), String::new())..);
        from.map(File::of).take_while(move |file| file.name == name)
    }

    /// The first file of each name, in order of name.
    pub(crate) fn each(&self) -> impl Iterator<Item = File<'_, T>> {
        let mut last = None;
        self.all()
            .filter(move |file| last.replace(file.name) != Some(file.name))
    }

    /// Each file that isn't used, and why.
    pub(crate) fn flaws(&self) -> impl Iterator<Item = (&str, ParseError)> {
        self.all().filter_map(|file| {
            let first = self.get(file.name)?.path;
            let twin = || {
                ParseError::new(format!(
                    "its name differs only in case or ending from {first}; keep one"
                ))
            };
            let flaw = (first != file.path).then(twin);
            Some((file.path, flaw.or(file.read.err().cloned())?))
        })
    }

    fn all(&self) -> impl Iterator<Item = File<'_, T>> {
        self.0.iter().map(File::of)
    }

    pub(super) fn replace(&mut self, name: &str, path: &str, read: Option<Result<T, ParseError>>) {
        let key = (name.to_lowercase(), path.to_owned());
        match read {
            Some(read) => self.0.insert(key, read.map(Arc::new)),
            None => self.0.remove(&key),
        };
    }
}

impl<T> Default for Files<T> {
    fn default() -> Self {
        Self(OrdMap::new())
    }
}
