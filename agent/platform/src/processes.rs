//! The processes that a command starts, other processes, and the agent's own.

use std::{collections::BTreeSet, io};

pub use crate::linux::{
    memory::TrimOnDrop,
    own_process::{
        die_with_parent, diskless_address, own_program, own_program_file, own_program_for_others,
        set_own_name,
    },
    ports::listeners_named,
    proc::{children_of, name_of, named_in},
};

/// How a tree's first process ended.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

/// A process and everything that it starts, even a daemon that tries to leave it.
///
/// A process can hold only one tree, and must have no other children.
pub trait ProcessTree {
    /// Collects whichever processes have ended. Call it when the system says that a child has.
    fn reap(&mut self);

    /// How the first process ended, as of the last [`reap`](Self::reap).
    fn exit(&self) -> Option<Exit>;

    /// Whether no process was left at the last [`reap`](Self::reap).
    fn is_gone(&self) -> bool;

    /// The names of its processes, as `ps` shows them.
    fn names(&self) -> BTreeSet<String>;

    /// Asks every process to end.
    fn terminate(&mut self);

    /// Ends every process by force. One that is started meanwhile may need another call.
    fn kill(&mut self);
}

pub trait TreeSpawner {
    /// Runs `child` in a new process, which exits with the code that it returns. The calling
    /// process must have one thread.
    fn spawn(&self, child: Box<dyn FnOnce() -> i32 + '_>) -> io::Result<Box<dyn ProcessTree>>;
}
