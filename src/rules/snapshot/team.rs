//! The roles under `agents/`, each with the defaults from `base.yaml` applied.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

use imbl::OrdMap;

use crate::format::document::ParseError;
use crate::format::path;
use crate::format::role::{self, Role, RoleFile};

/// Cheap to clone.
#[derive(Clone, Debug, Default)]
pub(crate) struct Team {
    files: OrdMap<String, Arc<RoleFile>>,
    /// Computed on first use after a change, so that a commit of many roles costs one pass.
    cast: Arc<OnceLock<Cast>>,
}

/// An agent whose role can't be read. It must not run until the file is fixed.
#[derive(Clone, Debug)]
pub(crate) struct Broken {
    pub(crate) name: String,
    /// The file with the mistake: the role's own file, or `base.yaml`.
    file: String,
    flaw: ParseError,
}

/// The roles as resolved from all the files. Keys are in lower case.
#[derive(Debug, Default)]
struct Cast {
    members: BTreeMap<String, Result<Role, Broken>>,
    /// From alias to name.
    aliases: BTreeMap<String, String>,
    /// Conflicts between files, each with the file that it is reported under.
    clashes: Vec<(String, ParseError)>,
    has_away: bool,
}

impl Team {
    /// `content` is `None` if the file is gone.
    pub(super) fn apply(&mut self, path: &str, content: Option<Result<&[u8], ParseError>>) {
        let parse = |bytes| RoleFile::parse(path, bytes).named_by(path);
        match content.map(|content| content.map_or_else(RoleFile::unreadable, parse)) {
            Some(read) => self.files.insert(path.to_owned(), Arc::new(read)),
            None => self.files.remove(path),
        };
        self.cast = Arc::default();
    }

    /// The role of the agent with this name or alias, in any letter case.
    pub(crate) fn role(&self, agent: &str) -> Option<&Role> {
        self.member(agent)?.as_ref().ok()
    }

    /// The roles that are active and can be read, in order of name.
    pub(crate) fn roles(&self) -> impl Iterator<Item = &Role> {
        self.all_roles().filter(|role| !role.is_inactive)
    }

    pub(crate) fn all_roles(&self) -> impl Iterator<Item = &Role> {
        self.cast().members.values().flatten()
    }

    /// Whether the agent has a role that can't be read or isn't active.
    pub(crate) fn is_away(&self, agent: &str) -> bool {
        (self.member(agent)).is_some_and(|member| member.as_ref().map_or(true, |it| it.is_inactive))
    }

    /// Why the agent with this name or alias must not run.
    pub(crate) fn broken(&self, agent: &str) -> Option<&Broken> {
        self.member(agent)?.as_ref().err()
    }

    pub(crate) fn has_away(&self) -> bool {
        self.cast().has_away
    }

    /// The id of the agent with this name or alias, whether or not its role can be read.
    pub(crate) fn name(&self, agent: &str) -> Option<&str> {
        self.member(agent).map(name)
    }

    /// The names of all roles, including inactive and broken ones.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.cast().members.values().map(name)
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = (&str, &RoleFile)> {
        self.files.iter().map(|(file, read)| (&**file, &**read))
    }

    pub(crate) fn clashes(&self) -> &[(String, ParseError)] {
        &self.cast().clashes
    }

    fn member(&self, agent: &str) -> Option<&Result<Role, Broken>> {
        if self.files.is_empty() {
            return None;
        }
        let (cast, key) = (self.cast(), agent.trim().to_lowercase());
        cast.members.get(cast.aliases.get(&key).unwrap_or(&key))
    }

    fn cast(&self) -> &Cast {
        self.cast.get_or_init(|| Cast::of(self))
    }
}

fn name(member: &Result<Role, Broken>) -> &str {
    match member {
        Ok(Role { name, .. }) | Err(Broken { name, .. }) => name,
    }
}

impl Cast {
    fn of(team: &Team) -> Self {
        let mut cast = Self::default();
        let mut by_stem = BTreeMap::<String, Vec<_>>::new();
        for (file, read) in team.files() {
            let stem = path::stem(file).to_lowercase();
            by_stem.entry(stem).or_default().push((file, read));
        }
        let base = by_stem.extract_if(.., |_, files| role::is_base(files[0].0));
        let base = base.map(|(_, files)| cast.usable(&files)).last();
        let mut claimants = BTreeMap::<String, Vec<_>>::new();
        for (key, files) in &by_stem {
            let (file, read) = files[0];
            let stem = path::stem(file);
            let member = cast
                .usable(files)
                .and_then(|own| Ok(own.over(base.clone().transpose()?, stem)));
            cast.has_away |= member.as_ref().map_or(true, |role| role.is_inactive);
            let broken = |(file, flaw): (&str, ParseError)| Broken {
                name: stem.to_owned(),
                file: file.to_owned(),
                flaw,
            };
            cast.members.insert(key.clone(), member.map_err(broken));
            let alias = read.alias.as_ref().map(|alias| alias.to_lowercase());
            if let Some(alias) = alias.filter(|alias| alias != key) {
                claimants.entry(alias).or_default().push((key, file));
            }
        }
        for (alias, claimants) in claimants {
            match claimants[..] {
                [(key, _)] if !by_stem.contains_key(&alias) => {
                    cast.aliases.insert(alias, key.clone());
                }
                _ => claimants
                    .iter()
                    .for_each(|(key, file)| cast.withdraw_alias(key, file, &alias)),
            }
        }
        cast
    }

    /// The only file among `files`, which share a name. The error is the file at fault, and its mistake.
    fn usable<'a>(
        &mut self,
        files: &[(&'a str, &'a RoleFile)],
    ) -> Result<&'a RoleFile, (&'a str, ParseError)> {
        let (file, read) = files[0];
        if let Some((twin, _)) = files.get(1) {
            let flaw = ParseError::new(format!("{file} has the same name; keep one"));
            self.clashes.push(((*twin).to_owned(), flaw.clone()));
            return Err((twin, flaw));
        }
        read.errors
            .first()
            .map_or(Ok(read), |flaw| Err((file, flaw.clone())))
    }

    /// Drops an ambiguous alias, since a guess could give a task to the wrong agent. The role's
    /// name still works.
    fn withdraw_alias(&mut self, key: &str, file: &str, alias: &str) {
        if let Some(Ok(role)) = self.members.get_mut(key) {
            role.alias = None;
        }
        let cause = format!("another role is also called \"{alias}\", so that alias isn't used");
        self.clashes.push((file.to_owned(), ParseError::new(cause)));
    }
}

impl fmt::Display for Broken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, file, flaw } = self;
        write!(f, "{name}'s role can't be read: {file}, {flaw}")
    }
}
