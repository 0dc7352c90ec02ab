//! Starts a command's process tree, watches it, and ends it.

use std::{convert::Infallible, io, time::Duration};

use drover_platform::processes::{Exit, ProcessTree, TreeSpawner};
use drover_proto::v1::{Outcome, Problem, Report};
use tokio::{
    signal::{unix, unix::SignalKind},
    time::timeout,
};

use super::exec::StartFailure;

/// How long a tree that is cut short has to end by itself, before it is killed.
pub(crate) const TERM_GRACE: Duration = Duration::from_secs(3);
/// A process that outlasts this many kills is stuck in the kernel, or is another user's.
const KILL_ROUNDS: u32 = 50;
const KILL_ROUND: Duration = Duration::from_millis(100);

/// A tree, with the means to learn that one of its processes has ended.
pub(crate) struct WatchedTree {
    pub tree: Box<dyn ProcessTree>,
    child_signals: unix::Signal,
    start_failure: StartFailure,
}

impl WatchedTree {
    /// Runs `become_command` in a new process. The calling process must have one thread.
    pub(crate) fn spawn(
        spawner: &dyn TreeSpawner,
        become_command: impl FnOnce() -> Result<Infallible, Problem>,
    ) -> io::Result<Self> {
        // This comes first, or the end of a short command could be missed.
        let child_signals = unix::signal(SignalKind::child())?;
        let (start_failure, pipe) = StartFailure::pipe()?;
        let tree = spawner.spawn(Box::new(|| StartFailure::tell(pipe, become_command())))?;
        Ok(Self {
            tree,
            child_signals,
            start_failure,
        })
    }

    /// Waits until a process has ended, and collects it. It loses nothing if it is dropped, and
    /// returns false if the runtime is shutting down.
    pub(crate) async fn reap_next(&mut self) -> bool {
        let is_signalled = self.child_signals.recv().await.is_some();
        self.tree.reap();
        is_signalled
    }

    pub(crate) async fn until_exit(&mut self) {
        while self.tree.exit().is_none() && self.reap_next().await {}
    }

    /// The report of a process that never became the command.
    pub(crate) fn start_failure(&self) -> Option<Report> {
        self.start_failure.report()
    }
}

/// Whatever has a tree to end, and may have other work to do while it waits for that.
pub(crate) trait TreeOwner {
    fn tree(&mut self) -> &mut dyn ProcessTree;

    async fn until_gone(&mut self);

    async fn is_gone_within(&mut self, limit: Duration) -> bool {
        timeout(limit, self.until_gone()).await.is_ok()
    }

    /// Asks the tree to end, and after `grace` kills it. It gives up on one that will not go.
    async fn end_tree(&mut self, grace: Duration) {
        self.tree().terminate();
        if self.is_gone_within(grace).await {
            return;
        }
        for _ in 0..KILL_ROUNDS {
            self.tree().kill();
            if self.is_gone_within(KILL_ROUND).await {
                return;
            }
        }
    }
}

impl TreeOwner for WatchedTree {
    fn tree(&mut self) -> &mut dyn ProcessTree {
        &mut *self.tree
    }

    async fn until_gone(&mut self) {
        while !self.tree.is_gone() && self.reap_next().await {}
    }
}

/// The report of a command that has ended by itself.
pub(crate) fn report_exit(exit: Exit) -> Report {
    let outcome = if exit == Exit::Code(0) {
        Outcome::Succeeded
    } else {
        Outcome::Failed
    };
    match exit {
        Exit::Code(code) => Report {
            exit_code: Some(code),
            ..Report::of(outcome)
        },
        Exit::Signal(signal) => Report {
            signal: Some(signal),
            ..Report::of(outcome)
        },
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use tokio::time::Instant;

    use super::*;

    /// A tree that goes once it has been asked to and has been killed so many times.
    struct Stubborn {
        kills_needed: u32,
        kills: u32,
        was_asked: bool,
    }

    impl ProcessTree for Stubborn {
        fn reap(&mut self) {}
        fn exit(&self) -> Option<Exit> {
            None
        }
        fn is_gone(&self) -> bool {
            self.was_asked && self.kills >= self.kills_needed
        }
        fn names(&self) -> BTreeSet<String> {
            BTreeSet::new()
        }
        fn terminate(&mut self) {
            self.was_asked = true;
        }
        fn kill(&mut self) {
            self.kills += 1;
        }
    }

    impl TreeOwner for Stubborn {
        fn tree(&mut self) -> &mut dyn ProcessTree {
            self
        }
        async fn until_gone(&mut self) {
            if !self.is_gone() {
                std::future::pending().await
            }
        }
    }

    /// Returns how often the tree was killed, and how long ending it took.
    async fn end(kills_needed: u32) -> (u32, Duration) {
        let mut tree = Stubborn {
            kills_needed,
            kills: 0,
            was_asked: false,
        };
        let started = Instant::now();
        tree.end_tree(TERM_GRACE).await;
        (tree.kills, started.elapsed())
    }

    #[tokio::test(start_paused = true)]
    async fn a_tree_is_killed_only_after_its_grace_and_not_for_ever() {
        assert_eq!(end(0).await, (0, Duration::ZERO));
        assert_eq!(end(1).await, (1, TERM_GRACE));
        assert_eq!(end(3).await, (3, TERM_GRACE + 2 * KILL_ROUND));
        assert_eq!(
            end(u32::MAX).await,
            (KILL_ROUNDS, TERM_GRACE + KILL_ROUNDS * KILL_ROUND)
        );
    }
}
