//! Every bound that more than one crate relies on. `docs/reference/limits.md` explains each to
//! users.

use std::time::Duration;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// One gRPC message between the relay and a node.
pub const MAX_FRAME_BYTES: usize = 512 * KIB;
/// A job's body: a command with its script, or a browser call with its parameters.
pub const MAX_BODY_BYTES: usize = 256 * KIB;
/// The body of a change, with the files that it writes.
pub const MAX_CHANGE_BYTES: usize = 32 * MIB;
/// A larger body travels on a stream of its own.
pub const MAX_INLINE_BODY_BYTES: usize = MAX_BODY_BYTES;
/// A file that a change writes, edits or removes.
pub const MAX_FILE_BYTES: usize = 20 * MIB;
/// One attempt's result, a screenshot included.
pub const MAX_RESULT_BYTES: usize = 32 * MIB;
/// One message to an operator: a page of results, of which the last may be the largest.
pub const MAX_REPLY_BYTES: usize = MAX_RESULT_BYTES + 8 * MIB;
/// A larger result travels on a stream of its own.
pub const MAX_INLINE_RESULT_BYTES: usize = 16 * KIB;
/// One piece of output, input or a large result.
pub const PIECE_BYTES: usize = 64 * KIB;

/// What history keeps of a command's stdout and stderr together.
pub const KEPT_OUTPUT_BYTES: usize = 256 * KIB;
/// How far a live reader may fall behind on each stream before it misses output
/// or, with `--raw`, holds the command up.
pub const LIVE_OUTPUT_BYTES: usize = 8 * MIB;
/// Unacknowledged bytes in one direction of a pipe.
pub const PIPE_WINDOW_BYTES: usize = 2 * MIB;
/// A `--raw` command is cancelled after this long without its reader.
pub const RAW_READER_GRACE: Duration = Duration::from_secs(30);

/// What may be on its way in one direction of a copy or a forward.
pub const STREAM_WINDOW_BYTES: usize = 4 * MIB;
/// A copy or a forward is cancelled after this long without its operator, and so is a shell that
/// has never had one.
pub const STREAM_GRACE: Duration = Duration::from_secs(300);
pub const DEFAULT_SHELL_LINGER: Duration = Duration::from_secs(900);
pub const MAX_RECORDING_BYTES: usize = 64 * MIB;
/// How many connections one forward carries at once.
pub const MAX_FORWARDED: usize = 128;

/// A saved sign-in, and the cookie values of one job together. Both must fit in a frame beside the
/// body.
pub const MAX_SESSION_BYTES: usize = 192 * KIB;

pub const DEFAULT_COMMAND_TIMEOUT: Duration = Duration::from_secs(3600);
pub const MAX_DURATION: Duration = Duration::from_secs(366 * 86_400);

/// A preview can be approved, and an approved change can start, for this long.
pub const APPROVAL_LIFETIME: Duration = Duration::from_secs(1800);
pub const DEFAULT_REVERT_AFTER: Duration = Duration::from_secs(60);
/// How long a node has to come back after it is told to reboot.
pub const REBOOT_TIMEOUT: Duration = Duration::from_secs(600);

pub const HEARTBEAT: Duration = Duration::from_secs(5);
/// A link that has been silent this long is dead.
pub const LINK_SILENCE: Duration = Duration::from_secs(15);
/// How long a node has from connecting to being welcomed.
pub const ADMISSION_TIMEOUT: Duration = Duration::from_secs(15);

pub const TICKET_LIFETIME: Duration = Duration::from_secs(120);
pub const TICKET_RENEWAL: Duration = Duration::from_secs(60);

pub const MAX_NAME_CHARS: usize = 63;
/// This holds for a node's own labels, and again for those that admins give it.
pub const MAX_LABELS: usize = 64;
/// How many of its addresses a node reports.
pub const MAX_ADDRESSES: usize = 16;
pub const MAX_SELECTOR_BYTES: usize = 64 * KIB;
/// Attempts that one node may run at once. Each can hold a stream, and a connection has 100.
pub const MAX_CAPACITY: u32 = 64;
