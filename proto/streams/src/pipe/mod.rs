//! A pipe joins a reader to a running command: its input one way, and its output the other.
//!
//! The input resumes as every other stream does, by a window. The output is a log instead. It has
//! any number of readers, each of which says from which byte it wants it, and a slow one skips
//! ahead. Positions must be bytes there, because the relay cuts the output anew as it masks
//! secrets.

mod input;
mod output;

pub use input::{Input, InputSender};
pub use output::{Output, for_history};
