//! The bounds that hold for every engine.

use std::time::Duration;

use drover_proto::limits::MAX_RESULT_BYTES;

/// How long a browser may take from its start to its first answer.
pub const LAUNCH_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a browser gets to save its profile before it is killed.
pub const EXIT_GRACE: Duration = Duration::from_secs(5);
/// One message from a browser has room for the largest result in base64, and some to spare.
pub const MAX_MESSAGE_BYTES: usize = MAX_RESULT_BYTES / 2 * 3;
/// How much of a page's own words is quoted in an error, a log or a dialog report.
pub const MAX_EXCERPT_CHARS: usize = 2048;
/// How much of a request's body is reported for the network log.
pub const MAX_LOGGED_POST_BYTES: usize = 64 * 1024;
/// How many lines of a browser's stderr are kept to explain a failed start.
pub const KEPT_LOG_LINES: usize = 5;
