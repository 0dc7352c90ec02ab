//! The bounds of a device. The manual's pages on devices explain those that users meet.

use std::time::Duration;

/// A job that names no timeout has this one.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long `click` and `fill` wait for their element, unless told.
pub const DEFAULT_ELEMENT_WAIT: Duration = Duration::from_secs(2);
/// An element that is not usable yet is looked for again after this long.
pub const ELEMENT_POLL: Duration = Duration::from_millis(40);
/// How long the reply to an input waits for a page load that the input began.
pub const FOLLOW_NAVIGATION: Duration = Duration::from_secs(3);
/// A frame that takes longer over one call, such as an advert that hangs, is left out and named.
pub const FRAME_TIMEOUT: Duration = Duration::from_secs(2);

/// This many jobs run at once, on all tabs together.
pub const MAX_JOBS: u32 = 32;
/// This many jobs may wait for one tab. It is low enough that a hung tab leaves room for the
/// others.
pub const MAX_QUEUED_ON_TAB: usize = 8;
pub const MAX_TABS: usize = 64;
/// Each persistent partition that is in use is a browser process of its own.
pub const MAX_OPEN_PARTITIONS: usize = 8;

/// Each of a tab's logs keeps this many entries, within this size.
pub const MAX_LOG_ENTRIES: usize = 5000;
pub const MAX_LOG_BYTES: usize = 1 << 20;
/// The inspector shows this much of a response's body.
pub const MAX_SHOWN_BODY_CHARS: usize = 1 << 20;

pub const MAX_HISTORY: usize = 500;
pub const MAX_BOOKMARKS: usize = 1000;
/// Others' changes to an account's bookmarks are also fetched at each bookmark method.
pub const SYNC_EVERY: Duration = Duration::from_secs(300);
pub const SYNC_RETRY: Duration = Duration::from_secs(30);
/// How long a bookmark method waits for the account.
pub const SYNC_TIMEOUT: Duration = Duration::from_secs(5);
/// This many writes may lose to another device's in one sync.
pub const MAX_SYNC_TRIES: u32 = 8;
pub const MAX_KEPT_URL_BYTES: usize = 4096;
/// A change of the history or the tabs is written after this long.
pub const SAVE_DELAY: Duration = Duration::from_secs(1);
pub const MAX_DOWNLOADS: usize = 32;
/// With this limit each download fits in a result.
pub const MAX_DOWNLOAD_BYTES: u64 = 30 << 20;
pub const MAX_REPORTS: usize = 20;
/// The artifacts of this many runs of scripts are kept.
pub const MAX_RUNS: usize = 8;

/// A tab counts as controlled for this long after a job has worked in it.
pub const CONTROL_LASTS: Duration = Duration::from_secs(120);

/// A page or browser that is silent for this long is replaced when it stands in the way.
pub const HUNG_AFTER: Duration = Duration::from_secs(5);
/// After a timeout, a page that is silent for this long has its running script ended.
pub const BUSY_AFTER: Duration = Duration::from_millis(500);
/// How long a job that was cut short may spend on stopping what it began.
pub const STOP_TIMEOUT: Duration = Duration::from_secs(3);

/// A larger picture would take the browser more than 256 MiB to draw.
pub const MAX_SCREENSHOT_PIXELS: f64 = 64e6;

/// A connection whose host name cannot be checked in this time is blocked.
pub const LOOKUP_TIMEOUT: Duration = Duration::from_secs(15);
pub const LOOKUP_LIFETIME: Duration = Duration::from_secs(30);
pub const MAX_CACHED_LOOKUPS: usize = 1024;
/// Each lookup takes a thread, and a page can ask for any number.
pub const MAX_RUNNING_LOOKUPS: usize = 16;
/// This covers the lookup and the connection together. Chromium gives a proxy 30 s, and would then
/// name no cause.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(28);
/// This many may be open at once at each of a proxy's ports. Any more are turned away.
pub const MAX_CONNECTIONS: usize = 2048;
/// How long a browser gets to say where it wants to go.
pub const PROXY_GREETING_TIMEOUT: Duration = Duration::from_secs(30);
/// How long the proxy pauses after a connection could not be taken, as when the device has run out
/// of files.
pub const ACCEPT_RETRY: Duration = Duration::from_millis(100);
/// How long a site that has stopped reading may still answer.
pub const LAST_ANSWER_WAIT: Duration = Duration::from_secs(5);
/// A connection that is idle for this long is probed.
pub const KEEP_ALIVE: Duration = Duration::from_secs(45);
/// A proxy remembers the causes of this many failed connections.
pub const KEPT_FAILURES: usize = 512;
/// This many titles are read for the history at once. Further pages are listed without one.
pub const MAX_TITLE_READS: usize = 4096;

/// How long the browser that verifies changes is kept for the next verification.
pub const VERIFIER_KEPT_FOR: Duration = Duration::from_secs(120);

/// Each step of beginning or ending a lease, such as closing its tabs, gets this long.
pub const LEASE_STEP_TIMEOUT: Duration = Duration::from_secs(20);
/// One lease is given a copy of the local storage of this many sites.
pub const MAX_COPIED_ORIGINS: usize = 1024;
