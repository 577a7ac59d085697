//! The one writer's loop: wait, fetch, gather, decide and commit.

mod pushing;
mod waiting;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::sync::{mpsc, oneshot, watch};

use super::isolation::Isolation;
use super::pace::Pace;
use super::participant::{CommitParticipant, Contention};
use super::proposal::{Item, Key, Origin, Proposal};
use super::traffic::Traffic;
use super::turns::Turns;
use super::{Error, listener};
use crate::clock::{Clock, Moment};
use crate::format::commit::{self, CommitAction, Transition};
use crate::format::ids::{Instance, Random, Revision};
use crate::format::sabotage::Safeguard;
use crate::format::sync::lock;
use crate::rules::lifecycle::leases::{self, Watch};
use crate::rules::snapshot::Snapshot;
use crate::rules::{Operation, Outcome};
use crate::store::{GitError, GitErrorKind, Store, Update};

/// How many conflicts in a row, with the tip not moving, count as an error. A rival may hold the
/// ref's lock for a moment, but a lock that stays held means that something is broken.
const BLOCKED_PUSHES: u32 = 8;
/// Reading this many changed files takes about as long as a push.
const MANY_FILES: usize = 500;

type Reply<T> = oneshot::Sender<Result<T, Error>>;

pub(super) enum Command {
    Submit(Box<Operation>, Reply<Outcome>),
    Refresh(Reply<Arc<Snapshot>>),
    Attach(Weak<dyn CommitParticipant>),
    Wake,
}

struct Caller {
    operation: Arc<Operation>,
    reply: Reply<Outcome>,
    failures: u32,
    /// Whether a push with this operation got no answer.
    was_in_doubt: bool,
}

/// A proposal that has been made into a commit.
struct Built {
    revision: Revision,
    message: String,
    proposal: Proposal,
    /// Whether a push of this commit had an unknown outcome, so that it may still land until the tip moves.
    in_doubt: bool,
}

enum Next {
    Again,
    Rest(Duration),
    /// Leaves the branch to rivals for a while.
    GiveWay(Duration),
    Idle,
}

pub(super) struct Writer {
    store: Arc<dyn Store>,
    clock: Arc<dyn Clock>,
    random: Random,
    /// The instance that commits name while no participant is attached.
    instance: Instance,
    commands: mpsc::UnboundedReceiver<Command>,
    callers: BTreeMap<u64, Caller>,
    callers_seen: u64,
    refreshes: Vec<Reply<Arc<Snapshot>>>,
    participants: Vec<Weak<dyn CommitParticipant>>,
    pub(super) listener: listener::Slot,
    pub(super) traffic: Arc<Mutex<Traffic>>,
    /// How many races have been lost since our last commit landed.
    lost_races: u32,
    hints: Option<watch::Receiver<()>>,
    snapshot: Arc<Snapshot>,
    published: watch::Sender<Arc<Snapshot>>,
    must_fetch: bool,
    next_poll: Duration,
    /// When the last look at the remote ended, and when the tip was last seen to move.
    looked: Duration,
    moved: Duration,
    /// How many workers hold claims at the published tip.
    fleet: usize,
    /// When automatic archiving resumes, after the host refused a commit that included it.
    archive_from: Duration,
    /// A worker with nothing in hand gives way until then, but goes on reading, to see the queue drain.
    reads_until: Duration,
    turns: Turns,
    /// Commits on the current tip whose push didn't say "accepted". At most one can ever land.
    unconfirmed: Vec<Built>,
    /// Whether to push the last unconfirmed commit again before deciding anything new.
    push_again: bool,
    /// What blocked the last push, and how many pushes were blocked since the tip last moved.
    blocked: Option<(String, u32)>,
    /// Operations that changed nothing before the last fetch. A second such outcome can be trusted.
    rechecked: BTreeSet<Key>,
    trouble: Option<GitError>,
    watch: Watch,
    pace: Pace,
    isolation: Isolation,
}

impl Writer {
    pub(super) fn new(
        store: Arc<dyn Store>,
        first: Update,
        clock: Arc<dyn Clock>,
        mut random: Random,
        commands: mpsc::UnboundedReceiver<Command>,
    ) -> (Self, watch::Receiver<Arc<Snapshot>>) {
        let snapshot = Arc::new(updated(&Snapshot::default(), &first));
        let (published, snapshots) = watch::channel(snapshot.clone());
        let writer = Self {
            instance: Instance(random.id()),
            pace: Pace::new(random.fork()),
            turns: Turns::new(random.fork(), clock.monotonic()),
            looked: Duration::ZERO,
            moved: clock.monotonic(),
            fleet: 0,
            archive_from: Duration::ZERO,
            reads_until: Duration::ZERO,
            store,
            clock,
            random,
            commands,
            callers: BTreeMap::new(),
            callers_seen: 0,
            refreshes: Vec::new(),
            participants: Vec::new(),
            listener: Default::default(),
            traffic: Arc::default(),
            lost_races: 0,
            hints: None,
            snapshot,
            published,
            must_fetch: false,
            next_poll: Duration::ZERO,
            unconfirmed: Vec::new(),
            push_again: false,
            blocked: None,
            rechecked: BTreeSet::new(),
            trouble: None,
            watch: Watch::default(),
            isolation: Isolation::default(),
        };
        (writer, snapshots)
    }

    /// Runs until the last handle to the queue is dropped.
    pub(super) async fn run(mut self) {
        while !self.commands.is_closed() {
            match self.step().await {
                Next::Again | Next::Rest(Duration::ZERO) | Next::GiveWay(Duration::ZERO) => {
                    tokio::task::yield_now().await
                }
                Next::Rest(wait) => tokio::time::sleep(wait).await,
                Next::GiveWay(wait) => self.give_way(wait).await,
                Next::Idle => self.idle().await,
            }
        }
    }

    async fn step(&mut self) -> Next {
        self.take_commands();
        if self.callers.is_empty() && self.refreshes.is_empty() && self.participants.is_empty() {
            return Next::Idle;
        }
        self.gather().await;
        let has_fetched = self.must_fetch || !self.refreshes.is_empty();
        if has_fetched {
            let fetched = match self.fetch().await {
                // A rival has probably pushed while all that was read, and a second look is short.
                Ok(files) if files > MANY_FILES && self.pace.has_rivals() => self.fetch().await,
                fetched => fetched,
            };
            if let Err(fault) = fetched {
                return self.failed(&fault);
            }
            // What arrived during the fetch joins this commit.
            self.take_commands();
        }
        if let Some((obstacle, _)) = self
            .blocked
            .take_if(|(_, pushes)| *pushes >= BLOCKED_PUSHES)
        {
            return self.failed(&GitError::new(
                GitErrorKind::Refused,
                format!("the remote can't update the queue's branch: {obstacle}"),
            ));
        }
        if let Some(built) = self.unconfirmed.pop_if(|_| mem::take(&mut self.push_again)) {
            return self.push(built).await;
        }
        let turn = self.turn();
        if turn > self.clock.monotonic() {
            return Next::Idle;
        }
        // A push would then probably lose, and a fetch costs the host less.
        let is_outdated = self.looked < turn
            || (!has_fetched && self.pace.is_outdated(self.clock.monotonic() - self.looked));
        let operations = self.operations();
        // Results always make a commit, so deciding them on an outdated tip would be wasted.
        let has_results = (operations.iter()).any(|(_, it)| matches!(**it, Operation::Finish(_)));
        let proposal = (!is_outdated || !has_results).then(|| self.propose(operations));
        let mut proposal = match proposal {
            Some(proposal) if proposal.transitions.is_empty() => {
                return self.settle_without_commit(&proposal);
            }
            Some(proposal) if !is_outdated => proposal,
            _ => {
                self.must_fetch = true;
                return Next::Again;
            }
        };
        if self.isolation.limit().is_none()
            && !self.pace.is_starved()
            && self.clock.monotonic() >= self.archive_from
        {
            proposal.add_overflow(self.clock.calendar(), &mut self.random);
        }
        let mut instances: Vec<_> = self
            .participants()
            .map(|participant| participant.instance().clone())
            .collect();
        instances.extend(instances.is_empty().then(|| self.instance.clone()));
        let mut message = commit::compose(&proposal.transitions, &self.random.id(), &instances);
        commit::add_lost_races(&mut message, self.lost_races);
        match self
            .store
            .commit(
                self.snapshot.revision.as_ref(),
                mem::take(&mut proposal.writes),
                message.clone(),
                self.clock.calendar(),
            )
            .await
        {
            Ok(revision) => {
                self.push(Built {
                    revision,
                    message,
                    proposal,
                    in_doubt: false,
                })
                .await
            }
            Err(fault) => self.failed(&fault),
        }
    }

    fn take_commands(&mut self) {
        while let Ok(command) = self.commands.try_recv() {
            self.take(command);
        }
        self.callers.retain(|_, caller| !caller.reply.is_closed());
        self.participants
            .retain(|participant| participant.strong_count() > 0);
    }

    fn take(&mut self, command: Command) {
        match command {
            Command::Submit(operation, reply) => {
                self.callers_seen += 1;
                self.callers.insert(
                    self.callers_seen,
                    Caller {
                        operation: operation.into(),
                        reply,
                        failures: 0,
                        was_in_doubt: false,
                    },
                );
            }
            Command::Refresh(reply) => self.refreshes.push(reply),
            Command::Attach(participant) => {
                if self.participants.is_empty() && !leases::fleet(&self.snapshot).is_empty() {
                    // A worker that has just started must assume that another worker has just pushed.
                    self.turns
                        .heard(1, self.push_interval(), self.clock.monotonic());
                } else if self.participants.is_empty() {
                    self.turns
                        .start(self.quiet(), self.push_interval(), self.clock.monotonic());
                }
                self.participants.push(participant);
                self.hints.get_or_insert_with(|| self.store.hints());
                self.must_fetch = true;
            }
            Command::Wake => {}
        }
    }

    fn participants(&self) -> impl Iterator<Item = Arc<dyn CommitParticipant>> + use<'_> {
        self.participants.iter().filter_map(Weak::upgrade)
    }

    /// Returns how many files had changed.
    async fn fetch(&mut self) -> Result<usize, GitError> {
        let asked = self.clock.moment();
        self.hints
            .iter_mut()
            .for_each(watch::Receiver::mark_unchanged);
        let update = self.store.fetch(self.snapshot.revision.as_ref()).await?;
        let mut heard = Vec::new();
        if update.tip != self.snapshot.revision {
            self.moved = self.clock.monotonic();
            self.pace.fetched(self.moved - asked.monotonic);
            let commits = update.commits.as_deref().unwrap_or_default();
            heard.extend(
                commits
                    .iter()
                    .flat_map(|(_, message)| commit::instances(message)),
            );
            for (_, message) in commits {
                lock(&self.traffic).count(message);
            }
            let pushes = commits
                .iter()
                .filter(|(_, message)| commit::is_by_worker(message))
                .count();
            let has_landed = |built: &Built| {
                update.tip.as_ref() == Some(&built.revision)
                    || commits
                        .iter()
                        .any(|(revision, _)| *revision == built.revision)
            };
            if let Some(built) = mem::take(&mut self.unconfirmed)
                .into_iter()
                .find(has_landed)
                .filter(|_| !Safeguard::LookUp.is_removed())
            {
                self.landed(built);
            }
            if update.commits.is_none() {
                self.watch.restart();
                self.give_up_doubtful();
            }
            (self.push_again, self.blocked) = (false, None);
            self.snapshot = Arc::new(updated(&self.snapshot, &update));
            self.turns
                .heard(pushes as u32, self.push_interval(), self.moved);
        } else if !update.shard_updates.is_empty() || !update.changed.is_empty() {
            self.snapshot = Arc::new(updated(&self.snapshot, &update));
        }
        if self
            .trouble
            .as_ref()
            .is_some_and(|fault| fault.kind == GitErrorKind::Rewound)
        {
            self.recovered();
        }
        self.pace.heard(&heard, self.clock.monotonic());
        self.publish(&heard, asked);
        for reply in self.refreshes.drain(..) {
            let _ = reply.send(Ok(self.snapshot.clone()));
        }
        Ok(update.changed.len())
    }

    /// Shares the snapshot with readers and participants. It was the remote's tip at some time since `asked`.
    fn publish(&mut self, heard: &[Instance], asked: Moment) {
        let now = self.clock.monotonic();
        self.must_fetch = false;
        self.looked = now;
        self.fleet = leases::fleet(&self.snapshot).len();
        let poll = self.poll(now);
        self.next_poll = now + self.pace.jittered(poll);
        self.watch
            .observe(&self.snapshot, heard, asked.monotonic, now);
        self.published.send_replace(self.snapshot.clone());
        self.participants()
            .for_each(|participant| participant.observe(&self.snapshot, asked));
    }

    /// What callers and participants are waiting to commit.
    fn operations(&self) -> Vec<(Origin, Arc<Operation>)> {
        if self.isolation.wants_probe() {
            return Vec::new();
        }
        let mut operations: Vec<_> = self
            .callers
            .iter()
            .map(|(id, caller)| (Origin::Caller(*id), caller.operation.clone()))
            .collect();
        for participant in self.participants() {
            let contention = Contention {
                round: self.pace.round(),
                crowded: self.crowded(),
            };
            let proposed = participant.propose(&self.snapshot, &self.watch, contention);
            operations.extend(proposed.into_iter().map(|operation| {
                (
                    Origin::CommitParticipant(Arc::downgrade(&participant)),
                    Arc::new(operation),
                )
            }));
        }
        // A large commit may take longer to build than the gap between a rival's pushes. A renewal
        // alone is much quicker to build.
        let renews = |(_, it): &(Origin, Arc<Operation>)| matches!(**it, Operation::Renew { .. });
        if self.pace.is_starved() && operations.iter().any(renews) {
            operations.retain(renews);
        }
        operations
    }

    fn propose(&mut self, operations: Vec<(Origin, Arc<Operation>)>) -> Proposal {
        let mut proposal = Proposal::new(&self.snapshot, self.clock.moment());
        if self.isolation.wants_probe() {
            proposal
                .transitions
                .push(Transition::new(CommitAction::Renewed));
            return proposal;
        }
        proposal.decide(
            operations,
            self.isolation.limit(),
            self.clock.calendar(),
            &mut self.random,
        );
        proposal
    }

    /// Settles a proposal that changes nothing. No push will prove that the tip was current, so a caller's
    /// operation or an attempt's result is settled only after a fetch and a second decision.
    fn settle_without_commit(&mut self, proposal: &Proposal) -> Next {
        let keys: BTreeSet<_> = proposal
            .items
            .iter()
            .map(Item::key)
            .filter(|key| !matches!(key, Key::Files(_)))
            .collect();
        let checked = mem::take(&mut self.rechecked);
        for item in &proposal.items {
            let key = item.key();
            if !keys.contains(&key) || checked.contains(&key) {
                self.settle(item, &self.snapshot.clone());
            } else {
                self.rechecked.insert(key);
            }
        }
        if self.rechecked.is_empty() {
            self.recovered();
            return Next::Idle;
        }
        self.must_fetch = true;
        Next::Again
    }
}

fn updated(known: &Snapshot, update: &Update) -> Snapshot {
    let mut snapshot = if update.commits.is_some() {
        known.clone()
    } else {
        Snapshot::with_closed_runs(&update.closed_runs)
    };
    update
        .changed
        .iter()
        .for_each(|changed| snapshot.apply(changed));
    snapshot.apply_shard(&update.shard_updates);
    snapshot.revision.clone_from(&update.tip);
    snapshot
}
