//! Starts a queue. This only creates what is missing: a repository, a branch, a remote or files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::open::{self, Location, OWN_BRANCH};
use super::{Error, Queue};
use crate::clock::Clock;
use crate::format::path;
use crate::format::task_file::TaskFile;
use crate::git::objects;
use crate::git::remote::{Branches, Remote};
use crate::git::user_repo::{self, Checkout};
use crate::rules::{Operation, Outcome};

/// Makes `location` a queue that holds `game`, skipping whatever exists already.
pub(crate) async fn init(location: &Location, game: TaskFile) -> Result<(Queue, Outcome), Error> {
    let local = location.remote.local_path();
    if let Some(dir) = local.as_deref().filter(|dir| is_vacant(dir)) {
        user_repo::create_bare(dir, location.branch.as_deref().unwrap_or("main")).await?;
    }
    // A path can be canonicalized only once it exists.
    let mut location = Location {
        remote: location.remote.clone().canonical(),
        ..location.clone()
    };
    let branches = location.remote.branches().await?;
    let existing = match open::usual_branch(&location, &branches)
        .filter(|branch| branches.tips.contains_key(branch))
    {
        Some(branch) => {
            let queue = open::connect(&location, &branch, &branches).await?;
            (location.branch.is_some()
                || branch == OWN_BRANCH
                || holds_queue(queue.snapshot().paths_from("")))
            .then_some(queue)
        }
        None => None,
    };
    let queue = match existing {
        Some(queue) => queue,
        None => {
            let default = match local {
                _ if !branches.tips.is_empty() || location.branch.is_some() => None,
                Some(dir) => user_repo::head_of_bare(&dir).await,
                // A hosted repository may get code later, so its default branch is left free.
                None if game.tasks.is_empty() => None,
                // Players join a game with a plain clone. Hosts make the first branch the default.
                None => (location.remote.unborn_branch().await).or(Some("main".to_owned())),
            };
            let branch = location
                .branch
                .clone()
                .or(default)
                .unwrap_or_else(|| OWN_BRANCH.to_owned());
            if location.branch.as_deref() == Some(OWN_BRANCH) {
                warn_of_displacing(&location, &branches).await;
            }
            // A new queue at an old address must not be paused because the old queue's commits are gone.
            location.accept_rewind = true;
            open::connect(&location, &branch, &branches).await?
        }
    };
    let outcome = queue
        .submit(Operation::Init {
            game,
            by: queue.user().await,
        })
        .await?;
    Ok((queue, outcome))
}

/// Creates a scratch queue on `clock`, with a new remote at `hub` and one commit of the files of `queue`.
pub(crate) async fn copy(
    queue: &Queue,
    hub: &Path,
    state_dir: PathBuf,
    clock: Arc<dyn Clock>,
) -> Result<Queue, Error> {
    let (Some(store), Some(tip)) = (queue.git(), queue.snapshot().revision.clone()) else {
        return Err(Error::invalid("the queue has no commit"));
    };
    user_repo::create_bare(hub, &store.branch).await?;
    let (to, branch, time) = (hub.to_owned(), store.branch.clone(), clock.calendar());
    let copied =
        (store.objects).with(move |from| objects::copy_tree(from, &tip, &to, &branch, time));
    copied.await?;
    let remote = Remote::new(&hub.to_string_lossy(), Path::new(".")).canonical();
    let location = Location {
        accept_rewind: true,
        ..Location::of(remote, state_dir)
    };
    let branches = location.remote.branches().await?;
    open::connect_on(&location, &store.branch, &branches, clock).await
}

/// Warns if another branch holds a queue. Commands prefer the branch `gitcrew` to the default
/// branch, so creating it redirects them all.
async fn warn_of_displacing(location: &Location, branches: &Branches) {
    let unnamed = Location {
        branch: None,
        ..location.clone()
    };
    if let Some(usual) = open::usual_branch(&unnamed, branches)
        && let Ok(queue) = open::connect(&unnamed, &usual, branches).await
        && holds_queue(queue.snapshot().paths_from(""))
    {
        tracing::warn!("from now on, the queue on the branch {usual} needs `--branch {usual}`");
    }
}

/// A folder on this machine from which people use a queue.
pub(crate) struct UserCheckout {
    checkout: Checkout,
    /// The remote to check the queue out from, in a checkout that has nothing in it yet.
    fill_from: Option<&'static str>,
    pub(crate) remote: Remote,
    /// The branch that the queue must be on, because the checkout holds code.
    pub(crate) branch: Option<String>,
}

impl UserCheckout {
    /// Makes `dir` a checkout with a remote: `remote` if given, else the checkout's own, else a new bare
    /// repository inside `.git`. With `nested`, a checkout that contains `dir` is used if there is one.
    pub(crate) async fn prepare(
        dir: &Path,
        nested: bool,
        remote: Option<Remote>,
    ) -> Result<Self, Error> {
        let around = Checkout::around(dir)
            .await?
            .filter(|checkout| nested || dir.canonicalize().is_ok_and(|dir| dir == checkout.root));
        let checkout = match around {
            Some(checkout) => checkout,
            None => Checkout::create(dir).await?,
        };
        let committed = checkout.committed_paths().await;
        let holds_code = committed
            .as_ref()
            .is_some_and(|paths| !holds_queue(paths.iter().map(String::as_str)));
        if let Some(own) = checkout.remote().await? {
            let remote = remote.unwrap_or(own);
            // The code may be pushed to this empty remote later, so the queue must not
            // take the code's branch.
            let is_empty = holds_code
                && remote
                    .branches()
                    .await
                    .is_ok_and(|branches| branches.tips.is_empty());
            let branch = is_empty.then(|| OWN_BRANCH.to_owned());
            return Ok(Self {
                checkout,
                fill_from: None,
                remote,
                branch,
            });
        }
        let name = if holds_code { OWN_BRANCH } else { "origin" };
        let remote = match remote {
            Some(remote) => {
                checkout.add_remote(name, &remote).await?;
                remote
            }
            None => {
                let hub = checkout.git_dir().await?.join("hub.git");
                let own_branch = checkout.branch().await.filter(|_| committed.is_some());
                let branch = if holds_code {
                    OWN_BRANCH
                } else {
                    own_branch.as_deref().unwrap_or("main")
                };
                user_repo::create_bare(&hub, branch).await?;
                let remote = Remote::new(&hub.to_string_lossy(), dir);
                checkout.add_remote(name, &remote).await?;
                if committed.is_some() && !holds_code {
                    checkout.publish(name, branch).await?;
                }
                remote
            }
        };
        Ok(Self {
            checkout,
            fill_from: committed.is_none().then_some(name),
            remote,
            branch: None,
        })
    }

    /// Checks the queue out, if the checkout is still empty. Returns its folder if it did.
    pub(crate) async fn fill(&self, queue: &Queue) -> Result<Option<PathBuf>, Error> {
        let Some((name, store)) = self.fill_from.zip(queue.git()) else {
            return Ok(None);
        };
        self.checkout.follow(name, &store.branch).await?;
        Ok(Some(self.checkout.root.clone()))
    }

    /// Brings a checkout that we filled up to date, and returns its `git log --oneline`.
    pub(crate) async fn catch_up(&self) -> Result<String, Error> {
        self.checkout.pull().await?;
        Ok(self.checkout.one_line_log().await?)
    }
}

pub(crate) fn is_vacant(dir: &Path) -> bool {
    !dir.exists()
        || dir
            .read_dir()
            .is_ok_and(|mut entries| entries.next().is_none())
}

/// Stricter than the rule for opening a queue: plenty of code has a `tasks/` folder of its own,
/// and `init` must not commit to that branch.
fn holds_queue<'a>(paths: impl Iterator<Item = &'a str>) -> bool {
    let (mut placeholder, mut foreign) = (false, false);
    for file in paths {
        if file == path::REGISTRY
            || file == path::SETTINGS
            || (file.starts_with("tasks/") && path::is_task_file(file))
        {
            return true;
        }
        placeholder |= file.starts_with("tasks/.");
        foreign |= file.starts_with("tasks/") && !file.starts_with("tasks/.");
    }
    placeholder && !foreign
}

/// Checks that a queue would accept `game`, before anything is created for it.
pub(crate) fn rehearse(game: &TaskFile) -> Result<(), Error> {
    let operation = Operation::Init {
        game: game.clone(),
        by: String::new(),
    };
    crate::rules::decide(
        &Default::default(),
        &operation,
        jiff::Timestamp::UNIX_EPOCH,
        &mut crate::format::ids::Random::seeded(0),
    )?;
    Ok(())
}
