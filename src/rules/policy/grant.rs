//! What a worker's operator has granted, as far as that decides which tasks it takes.

use std::collections::{BTreeMap, BTreeSet};

use super::budget::Metering;
use super::route::{Menu, Service};
use crate::format::builtin::Builtin;
use crate::format::code::{self, Code};
use crate::rules::snapshot::Lane;

#[derive(Clone, Debug)]
pub(crate) struct WorkerGrant {
    /// The default executor, for the types among the worker's capabilities and for tasks with no type.
    pub(crate) usual: Option<ExecutorTraits>,
    /// Types that have an executor of their own. The worker takes these whatever its capabilities.
    pub(crate) by_type: BTreeMap<String, ExecutorTraits>,
    pub(crate) checks: BTreeSet<String>,
    pub(crate) repos: BTreeMap<String, RepoGrant>,
    pub(crate) queue_branch: String,
    /// Whether the claimant is a person or an outside agent, with no worker to do gitcrew's own tasks.
    pub(crate) is_by_hand: bool,
}

/// The properties of an executor that decide which tasks it can take.
#[derive(Clone, Debug, Default)]
pub(crate) struct ExecutorTraits {
    pub(crate) metering: Metering,
    /// `None` for an executor with no model.
    pub(crate) menu: Option<Menu<Service>>,
    /// Whether it can work in a checkout.
    pub(crate) edits_code: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct RepoGrant {
    /// Branches to merge into. A trailing `*` matches any branch with that prefix, as in `night/*`.
    pub(crate) merge: Vec<String>,
    pub(crate) has_hook: bool,
}

impl WorkerGrant {
    /// One executor, with no checks and no repositories.
    pub(crate) fn plain(metering: Metering) -> Self {
        Self {
            usual: Some(ExecutorTraits {
                metering,
                ..ExecutorTraits::default()
            }),
            by_type: BTreeMap::new(),
            checks: BTreeSet::new(),
            repos: BTreeMap::new(),
            queue_branch: String::new(),
            is_by_hand: false,
        }
    }

    pub(crate) fn traits(&self, kind: Option<&str>) -> Option<&ExecutorTraits> {
        static NO_MODEL: ExecutorTraits = ExecutorTraits {
            metering: Metering::Free,
            menu: None,
            edits_code: false,
        };
        static MERGER: ExecutorTraits = ExecutorTraits {
            metering: Metering::Free,
            menu: None,
            edits_code: true,
        };
        match kind.and_then(Builtin::of) {
            Some(Builtin::Merge | Builtin::Hook) => Some(&MERGER),
            Some(Builtin::Each) => (!self.is_by_hand).then_some(&NO_MODEL),
            Some(Builtin::Container) => None,
            // The architect runs code that a model wrote, so the operator must have granted this
            // type by name.
            Some(Builtin::Architect) => self.by_type.get(kind?),
            Some(Builtin::Ask | Builtin::Hire | Builtin::Summary) | None => kind
                .and_then(|kind| self.by_type.get(kind))
                .or(self.usual.as_ref()),
        }
    }

    /// What keeps this worker from the lane's tasks even if they are of a type that it takes.
    pub(crate) fn lack(&self, lane: &Lane) -> Option<String> {
        let kind = lane.kind.as_deref();
        let Some(traits) = self.traits(kind) else {
            return Some("it has no executor for that type".to_owned());
        };
        let is_hook = lane.builtin() == Some(Builtin::Hook);
        if let Some(check) = lane
            .check
            .as_ref()
            .filter(|check| !is_hook && !self.checks.contains(*check))
        {
            return Some(format!("its worker.toml has no \"{check}\" under [checks]"));
        }
        let Some(Code { repo, merge, .. }) = &lane.code else {
            return lane
                .builtin()
                .is_some_and(Builtin::is_merge_or_hook)
                .then(|| "the task has no `code`".to_owned());
        };
        // Whoever reviews by hand reads the diff with `show --diff`.
        if lane.is_review && self.is_by_hand {
            return None;
        }
        let Some(grant) = self.repos.get(repo) else {
            return Some(format!("its worker.toml has no [repos.{repo}]"));
        };
        Some(match merge {
            _ if is_hook => {
                return (!grant.has_hook).then(|| format!("its [repos.{repo}] has no `hook`"));
            }
            _ if !traits.edits_code && !lane.is_review => {
                "a model with no --tools can't work on code".to_owned()
            }
            Some(branch) if repo == code::THIS_REPO && *branch == self.queue_branch => {
                format!("nothing is ever merged into {branch}, the queue's branch")
            }
            Some(branch) if !code::is_granted(&grant.merge, branch) => {
                format!("`merge` in its [repos.{repo}] doesn't grant the branch {branch}")
            }
            _ => return None,
        })
    }
}

/// What a worker's `worker.toml` must have for it to take the lane's tasks, if anything.
pub(in crate::rules) fn needs(lane: &Lane) -> Option<String> {
    if lane.builtin() == Some(Builtin::Architect) {
        return Some(format!(
            "it needs `gitcrew architect --resume ID --model M`, or a worker with `--can {}`",
            Builtin::Architect
        ));
    }
    let repo = lane
        .code
        .as_ref()
        .map(|code| match (&code.merge, lane.builtin()) {
            (_, Some(Builtin::Hook)) => format!("[repos.{}] with a `hook`", code.repo),
            (Some(branch), _) => format!("[repos.{}] with {branch} in `merge`", code.repo),
            (None, _) => format!("[repos.{}]", code.repo),
        });
    let check = lane
        .check
        .as_ref()
        .map(|check| format!("\"{check}\" under [checks]"));
    let needs: Vec<_> = repo.into_iter().chain(check).collect();
    (!needs.is_empty()).then(|| {
        format!(
            "it needs a worker whose worker.toml has {}",
            needs.join(", and ")
        )
    })
}
