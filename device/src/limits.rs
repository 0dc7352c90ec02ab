//! The bounds of a device. The manual's pages on devices explain those that users meet.

use std::time::Duration;

use drover_proto::limits::MAX_RESULT_BYTES;

/// A job that names no timeout.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long `click` and `fill` wait for their element, unless told.
pub const DEFAULT_ELEMENT_WAIT: Duration = Duration::from_secs(2);
/// Between looks for an element that is not usable yet.
pub const ELEMENT_POLL: Duration = Duration::from_millis(40);
/// How long the reply to an input waits for a page load that the input began.
pub const FOLLOW_NAVIGATION: Duration = Duration::from_secs(3);

/// Jobs that run at once, on all tabs together.
pub const MAX_JOBS: u32 = 32;
/// Jobs that wait for one tab. It is low enough that a hung tab leaves room for the others.
pub const MAX_QUEUED_ON_TAB: usize = 8;
pub const MAX_TABS: usize = 64;
/// Persistent partitions in use at once. Each is a Chromium of its own.
pub const MAX_ENGINES: usize = 8;

/// Each of a tab's logs keeps this many entries, within this size.
pub const MAX_LOG_ENTRIES: usize = 5000;
pub const MAX_LOG_BYTES: usize = 1 << 20;
pub const MAX_LOGGED_POST_BYTES: usize = 64 * 1024;
/// Of a response's body, in the inspector.
pub const MAX_SHOWN_BODY_CHARS: usize = 1 << 20;

pub const MAX_HISTORY: usize = 500;
pub const MAX_BOOKMARKS: usize = 1000;
/// Others' changes to an account's bookmarks are also fetched at each bookmark method.
pub const SYNC_EVERY: Duration = Duration::from_secs(300);
pub const SYNC_RETRY: Duration = Duration::from_secs(30);
/// How long a bookmark method waits for the account.
pub const SYNC_PATIENCE: Duration = Duration::from_secs(5);
/// Writes that may lose to another device's in one sync.
pub const MAX_SYNC_TRIES: u32 = 8;
pub const MAX_KEPT_URL_BYTES: usize = 4096;
/// From a change of the history or the tabs to its being written.
pub const SAVE_DELAY: Duration = Duration::from_secs(1);
pub const MAX_DOWNLOADS: usize = 32;
/// So that each fits in a result.
pub const MAX_DOWNLOAD_BYTES: u64 = 30 << 20;
pub const MAX_REPORTS: usize = 20;
/// Runs of scripts whose artifacts are kept.
pub const MAX_RUNS: usize = 8;

/// A tab counts as controlled for this long after a job has worked in it.
pub const CONTROL_LASTS: Duration = Duration::from_secs(120);

/// From starting Chromium to its first tab.
pub const LAUNCH_TIMEOUT: Duration = Duration::from_secs(60);
/// How long Chromium gets to save its profile before it is killed.
pub const EXIT_GRACE: Duration = Duration::from_secs(5);
/// A page or browser that is silent for this long is replaced when it stands in the way.
pub const HUNG_AFTER: Duration = Duration::from_secs(5);
/// After a timeout, a page that is silent for this long has its running script ended.
pub const BUSY_AFTER: Duration = Duration::from_millis(500);
/// How long a job that was cut short may spend on stopping what it began.
pub const STOP_TIMEOUT: Duration = Duration::from_secs(3);

/// One message from Chromium: the largest result in base64, and room to spare.
pub const MAX_MESSAGE_BYTES: usize = MAX_RESULT_BYTES / 2 * 3;
/// A larger picture would take Chromium more than 256 MiB to draw.
pub const MAX_SCREENSHOT_PIXELS: f64 = 64e6;
/// Of a page's own words, as quoted in an error or a dialog report.
pub const MAX_QUOTED_CHARS: usize = 2048;
/// Of what Chromium wrote to stderr, kept to explain a failed start.
pub const KEPT_LOG_LINES: usize = 5;

/// A connection whose host name cannot be checked in this time is blocked.
pub const LOOKUP_TIMEOUT: Duration = Duration::from_secs(15);
pub const LOOKUP_LIFETIME: Duration = Duration::from_secs(30);
pub const MAX_CACHED_LOOKUPS: usize = 1024;
/// Each lookup takes a thread, and a page can ask for any number.
pub const MAX_RUNNING_LOOKUPS: usize = 16;
/// For the lookup and the connection together. Chromium gives a proxy 30 s, and would then name no
/// cause.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(28);
/// Open at once at each of a proxy's ports. Any more are turned away.
pub const MAX_CONNECTIONS: usize = 2048;
/// For a browser to say where it wants to go.
pub const PROXY_GREETING_TIMEOUT: Duration = Duration::from_secs(30);
/// The pause after a connection could not be taken, as when the device has run out of files.
pub const ACCEPT_RETRY: Duration = Duration::from_millis(100);
/// How long a site that has stopped reading may still answer.
pub const LAST_ANSWER_WAIT: Duration = Duration::from_secs(5);
/// A connection that is idle for this long is probed.
pub const KEEP_ALIVE: Duration = Duration::from_secs(45);
/// Failed connections whose cause a proxy remembers.
pub const KEPT_FAILURES: usize = 512;
/// Titles that are being read for the history. Further pages are listed without one.
pub const MAX_TITLE_READS: usize = 4096;

/// How long the browser that verifies changes is kept for the next verification.
pub const VERIFIER_KEPT_FOR: Duration = Duration::from_secs(120);

/// For each step of beginning or ending a lease, such as closing its tabs.
pub const LEASE_STEP_TIMEOUT: Duration = Duration::from_secs(20);
/// The sites whose local storage one lease is given a copy of.
pub const MAX_COPIED_ORIGINS: usize = 1024;
