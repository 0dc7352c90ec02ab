//! The stable codes by which programs tell errors apart.

use std::fmt;

macro_rules! error_codes {
    ($($(#[doc = $doc:literal])+ $variant:ident = $text:literal,)+) => {
        /// What kind of error a [`Problem`](crate::v1::Problem) is.
        ///
        /// Each code's text is public: it is in JSON output, in history and on the wire.
        #[derive(Debug, Clone, PartialEq, Eq)]
        pub enum ErrorCode {
            $($(#[doc = $doc])+ $variant,)+
            /// A code that this build does not know: one from a page, a Kelpie app or a newer
            /// Drover.
            Other(String),
        }

        impl ErrorCode {
            /// Each code's text, and its doc comment, which starts with a space.
            pub const MEANINGS: &[(&str, &str)] = &[$(($text, concat!($($doc),+)),)+];

            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$variant => $text,)+
                    Self::Other(text) => text,
                }
            }

            /// Reads a code that has come from another program.
            pub fn from_wire(text: &str) -> Self {
                match text {
                    $($text => Self::$variant,)+
                    _ => Self::Other(text.to_owned()),
                }
            }
        }
    };
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl serde::Serialize for ErrorCode {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> serde::Deserialize<'de> for ErrorCode {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::from_wire(&String::deserialize(deserializer)?))
    }
}

error_codes! {
    /// The request is malformed.
    Invalid = "invalid",
    /// A change has been previewed, and nobody has approved it.
    ApprovalRequired = "approval_required",
    /// No node, or no job, answers to what was asked.
    NoMatch = "no_match",
    /// The caller has no valid sign-in.
    NotSignedIn = "not_signed_in",
    /// The caller is known but may not do this.
    NotAllowed = "not_allowed",
    /// The relay cannot be reached, or cannot serve just now. Trying again is safe.
    Unreachable = "unreachable",
    /// The node does not know the operation or one of its parameters.
    Unsupported = "unsupported",
    /// The sender gave the copy up, so what had arrived was removed.
    Abandoned = "abandoned",
    /// The person turned the sign-in down in the browser.
    AccessDenied = "access_denied",
    /// The agent has a fault of its own. Its log says where.
    AgentFault = "agent_fault",
    /// The node or its agent restarted before it could answer.
    AgentRestarted = "agent_restarted",
    /// The node's agent cannot do this safely, so it was not sent. Run `drover upgrade`.
    AgentTooOld = "agent_too_old",
    /// The assistant is still answering. Wait for it, or stop it.
    Answering = "answering",
    /// The job has been approved already.
    Approved = "approved",
    /// An entry of the audit log was changed or removed.
    AuditBroken = "audit_broken",
    /// The audit log was archived past the entry that you last verified. Give the archive.
    AuditCut = "audit_cut",
    /// Nobody has entered the device code yet.
    AuthorizationPending = "authorization_pending",
    /// A copy, a download or a recording does not have the hash that it should.
    BadChecksum = "bad_checksum",
    /// The command's working folder cannot be entered.
    BadFolder = "bad_folder",
    /// A file in Drover's home is damaged, or cannot be read or written.
    BadHome = "bad_home",
    /// The sender of a copy named a path that does not belong in it. Nothing was written.
    BadName = "bad_name",
    /// A program is not signed by the pinned release key, so it was not run.
    BadSignature = "bad_signature",
    /// The other end of a stream broke its protocol.
    BadStream = "bad_stream",
    /// The join token is unknown, expired, revoked or used up. Get another with `drover invite`.
    BadToken = "bad_token",
    /// There is no room for this just now. Try again later.
    Busy = "busy",
    /// The job was cancelled.
    Cancelled = "cancelled",
    /// The address or the port cannot be listened on.
    CannotListen = "cannot_listen",
    /// The node could not start the process.
    CannotStart = "cannot_start",
    /// The agent cannot become that user. Only one that runs as root can.
    CannotSwitchUser = "cannot_switch_user",
    /// A file changed while it was being read. Try again.
    ChangedMeanwhile = "changed_meanwhile",
    /// Something has changed it since the state that this job started from, so it was left alone.
    ChangedSince = "changed_since",
    /// The change's `--check` command failed.
    CheckFailed = "check_failed",
    /// The command left processes running, and they were ended. `--keep-children` spares them.
    ChildrenEnded = "children_ended",
    /// Some of the command's processes did not end when they were killed.
    ChildrenRemain = "children_remain",
    /// The node's clock is far from the relay's. Jobs are not affected.
    Clock = "clock",
    /// Two machines have the same node's key. Enrol the copy with `--new-identity`.
    Cloned = "cloned",
    /// The relay is shutting down, so nothing was started.
    Closing = "closing",
    /// A `run` step of the change failed.
    CommandFailed = "command_failed",
    /// The node has no such program.
    CommandNotFound = "command_not_found",
    /// One connection through a forward failed.
    ConnectionFailed = "connection_failed",
    /// The conversation does not fit in the model's window.
    ContextTooLong = "context_too_long",
    /// MariaDB or MySQL gave an error.
    DatabaseFailed = "database_failed",
    /// The database step would not be safe, or the agent lacks the rights for it.
    DatabaseRefused = "database_refused",
    /// You answered no, so nothing was done.
    Declined = "declined",
    /// A person denied the job.
    Denied = "denied",
    /// A disk is full.
    DiskFull = "disk_full",
    /// An agent or a model could not be downloaded.
    DownloadFailed = "download_failed",
    /// The shell, the view or the stream has ended.
    Ended = "ended",
    /// Something is at that path already, and was not replaced.
    Exists = "exists",
    /// The device code has expired. Sign in again.
    ExpiredToken = "expired_token",
    /// An error that has no code of its own. Its message gives the cause.
    Failed = "failed",
    /// The system refused to read or write a file.
    FileFailed = "file_failed",
    /// The firewall's rules could not be read or put back.
    FirewallFailed = "firewall_failed",
    /// The lockout guard could not be set up.
    GuardFailed = "guard_failed",
    /// The job halted, with more failures than `--max-failures` allows.
    Halted = "halted",
    /// Another process is using this home.
    HomeInUse = "home_in_use",
    /// The shell's operator hung up.
    HungUp = "hung_up",
    /// The file is immutable or append-only. `chattr` lifts that.
    Immutable = "immutable",
    /// A thing of another kind is at the copy's destination.
    InTheWay = "in_the_way",
    /// It cannot be removed while something else depends on it.
    InUse = "in_use",
    /// Some files of a folder were left out, and the rest were copied.
    Incomplete = "incomplete",
    /// The work was interrupted, as by Ctrl-C or a crash.
    Interrupted = "interrupted",
    /// The change, or a part of it, cannot be undone.
    Irreversible = "irreversible",
    /// The job is damaged in the relay's database, so it is not sent.
    JobDamaged = "job_damaged",
    /// The relay had accepted the job and no longer has it, as after a restore.
    JobLost = "job_lost",
    /// The node cannot write to its journal.
    JournalFailed = "journal_failed",
    /// The node has lost its record of the job, which may have run.
    JournalReplaced = "journal_replaced",
    /// Nobody approved or started it in time. Submit it again.
    Lapsed = "lapsed",
    /// A lease on the device began or ended, so the live view stopped.
    LeaseChanged = "lease_changed",
    /// Somebody else has leased the device.
    Leased = "leased",
    /// After a protected change the node could not reach the relay, so it undid the change.
    LockedOut = "locked_out",
    /// The node holds as many notes or results of jobs from the LAN as it may.
    LogFull = "log_full",
    /// The same call had an uncertain outcome, so the assistant must look before it repeats it.
    LookFirst = "look_first",
    /// A page of the assistant's memory could not be read or stored.
    MemoryFailed = "memory_failed",
    /// The path is a mount point.
    MountPoint = "mount_point",
    /// Another node has that name.
    NameTaken = "name_taken",
    /// A new policy wants a second person for this. Submit it again.
    NeedsApproval = "needs_approval",
    /// This computer is not paired with the node. Run `drover pair`.
    NeedsPairing = "needs_pairing",
    /// The job did not start on the node and never will, so it is safe to run again.
    NeverStarted = "never_started",
    /// A device or a model gave no answer.
    NoAnswer = "no_answer",
    /// The backup is missing or damaged, or the node cannot keep one.
    NoBackup = "no_backup",
    /// Drift kept no copy of this, so it cannot be put back.
    NoCopy = "no_copy",
    /// MariaDB is not installed.
    NoDatabase = "no_database",
    /// The provider has no model set.
    NoModel = "no_model",
    /// The node did not finish its preview, so it was not sent the change.
    NoPreview = "no_preview",
    /// The node did not go down when it was told to reboot.
    NoReboot = "no_reboot",
    /// The relay could not give a server a secret that the job names.
    NoSecret = "no_secret",
    /// The path is in a folder that does not exist.
    NoSuchFolder = "no_such_folder",
    /// The node lacks a label that a placeholder names.
    NoSuchLabel = "no_such_label",
    /// The relay could not give a device a secret that the job names.
    NoSuchSecret = "no_such_secret",
    /// The node has no such service.
    NoSuchService = "no_such_service",
    /// A model called a tool that does not exist.
    NoSuchTool = "no_such_tool",
    /// The node has no such user or group.
    NoSuchUser = "no_such_user",
    /// The node could not start the process that watches a job. Check its memory and its limit of
    /// processes.
    NoSupervisor = "no_supervisor",
    /// The node went offline with the job under way, and has not come back.
    NodeLost = "node_lost",
    /// The node left the fleet before the job had ended there.
    NodeRemoved = "node_removed",
    /// The path is not an ordinary file.
    NotAFile = "not_a_file",
    /// Several files need a folder as their destination.
    NotAFolder = "not_a_folder",
    /// The attachment reached none of the conversation's servers.
    NotAttached = "not_attached",
    /// The folder is not empty, and the step is not `recursive`.
    NotEmpty = "not_empty",
    /// The program cannot be run.
    NotExecutable = "not_executable",
    /// This command lost the job before it ended. `drover job ID` has the outcome.
    NotFollowed = "not_followed",
    /// Nothing is at that path.
    NotFound = "not_found",
    /// The node ended the copy before all of it had arrived. Run it again to resume.
    NotReceived = "not_received",
    /// The file is not text.
    NotText = "not_text",
    /// No change has touched this, so it cannot drift.
    NotWatched = "not_watched",
    /// The node is not linked, or cannot be reached.
    Offline = "offline",
    /// Nodes have come late, and their preview needs an approval of its own.
    OtherRound = "other_round",
    /// The path is Drover's own data, which it neither shows nor changes.
    OwnData = "own_data",
    /// The package manager failed, or left a package in another state than was asked.
    PackageFailed = "package_failed",
    /// Another program has held the package lock for too long.
    PackageLocked = "package_locked",
    /// The package manager would refuse this, as for a held package or an interrupted dpkg.
    PackageRefused = "package_refused",
    /// The node's owner said no, or has revoked this computer.
    PairDenied = "pair_denied",
    /// The request to pair was not answered in time, or a later one replaced it.
    PairExpired = "pair_expired",
    /// Pairing failed for another reason, which the message gives.
    PairFailed = "pair_failed",
    /// The node's owner has paused it. `drover resume` on the node lifts that.
    Paused = "paused",
    /// The job waits for `drover approve` or `drover deny`.
    Pending = "pending",
    /// The user that the agent runs as may not do this.
    PermissionDenied = "permission_denied",
    /// The change's preview is not complete yet.
    Previewing = "previewing",
    /// Only some users of the machine may read this, so it needs the class `look-private`.
    Private = "private",
    /// A program that the node ran for the job failed.
    ProgramFailed = "program_failed",
    /// The change could cut the node off or lose data, so it needs `--allow-protected`.
    Protected = "protected",
    /// The model provider refused the key.
    ProviderAuthFailed = "provider_auth_failed",
    /// The model provider is overloaded or limits the rate. Try again later.
    ProviderBusy = "provider_busy",
    /// The conversation's provider has a new address, so nothing was sent.
    ProviderChanged = "provider_changed",
    /// The model provider gave another error.
    ProviderError = "provider_error",
    /// The provider is still loading the model.
    ProviderLoading = "provider_loading",
    /// The provider's reply cannot be read.
    ProviderMalformedResponse = "provider_malformed_response",
    /// The provider has no such address or model.
    ProviderNotFound = "provider_not_found",
    /// The provider's address redirects. Give the one that it leads to.
    ProviderRedirectRefused = "provider_redirect_refused",
    /// The provider's reply broke off.
    ProviderStreamTruncated = "provider_stream_truncated",
    /// The provider did not answer in time.
    ProviderTimeout = "provider_timeout",
    /// The provider cannot be reached.
    ProviderUnreachable = "provider_unreachable",
    /// Too many jobs are waiting for this node.
    QueueFull = "queue_full",
    /// The node's owner has made it read-only.
    ReadOnly = "read_only",
    /// The path is on a file system that is mounted read-only.
    ReadOnlyMount = "read_only_mount",
    /// Nobody was attached to the shell, the copy or the raw command for too long.
    ReaderLost = "reader_lost",
    /// The node is set up so that it cannot reboot.
    RebootRefused = "reboot_refused",
    /// The shell was ended because its recording is full.
    RecordingFull = "recording_full",
    /// The package lists could not be refreshed, so nobody knows which upgrades are due.
    RefreshFailed = "refresh_failed",
    /// The relay has a fault of its own. Its log says where.
    RelayFault = "relay_fault",
    /// The relay was upgraded while the job was open, and cannot send it again.
    RelayUpgraded = "relay_upgraded",
    /// The relay was restored from a backup in which the job had not ended.
    Restored = "restored",
    /// The node has been revoked. It joins again with `--new-identity`.
    Revoked = "revoked",
    /// The node was changed, but this command lost the rollout, which may yet undo it.
    RolloutUnfinished = "rollout_unfinished",
    /// Two sources of a copy have the same name.
    SameName = "same_name",
    /// The node could not hold the script in memory.
    ScriptFailed = "script_failed",
    /// The file holds secrets, so it is not shown, copied or edited.
    SecretFile = "secret_file",
    /// A secret would cross the LAN in the clear. `drover bridge admit APP --secrets` allows that.
    SecretsNotAllowed = "secrets_not_allowed",
    /// The service did not reach the state that was asked, or did not stay in it.
    ServiceFailed = "service_failed",
    /// The service manager would refuse this action now.
    ServiceRefused = "service_refused",
    /// The service cannot be used as it is, as when it is masked.
    ServiceUnusable = "service_unusable",
    /// The relay could not use its SSH agent to open the vault.
    SshAgent = "ssh_agent",
    /// Somebody has changed it since you read it. Read it again.
    Stale = "stale",
    /// The node has changed since the preview that was approved. Preview it again.
    StalePreview = "stale_preview",
    /// The assistant's answer has taken as many steps as it may.
    StepLimit = "step_limit",
    /// The node's owner has stopped it, or a person has stopped the assistant's answer.
    Stopped = "stopped",
    /// A later copy to the same place has taken over.
    Superseded = "superseded",
    /// The process that watched the job on the node was killed.
    SupervisorLost = "supervisor_lost",
    /// Another terminal or command has taken the stream over.
    Taken = "taken",
    /// The shell's terminal could not be opened, or has failed.
    TerminalFailed = "terminal_failed",
    /// The edit's old text is in the file more than once.
    TextAmbiguous = "text_ambiguous",
    /// The edit's old text is not in the file.
    TextNotFound = "text_not_found",
    /// It took longer than it may, and was ended.
    TimedOut = "timed_out",
    /// It is larger than a limit allows.
    TooLarge = "too_large",
    /// The other end of a forward opened more connections than it may.
    TooManyConnections = "too_many_connections",
    /// You have as many unfinished jobs as one person may.
    TooManyJobs = "too_many_jobs",
    /// The model does not call tools.
    ToolsNotSupported = "tools_not_supported",
    /// The account also needs a code from its authenticator app.
    TotpRequired = "totp_required",
    /// A protected change was interrupted before it was confirmed.
    Unconfirmed = "unconfirmed",
    /// A connection through a forward never took the last of what was sent to it.
    Undrained = "undrained",
    /// The change is not over, so it cannot be undone yet.
    Unfinished = "unfinished",
    /// The command did not end when it was killed, and may still be running.
    Unkillable = "unkillable",
    /// This machine does not trust the relay's certificate.
    UntrustedRelay = "untrusted_relay",
    /// The node answered after the rollout had given it up, so it was neither verified nor rolled
    /// back.
    Unverified = "unverified",
    /// The new agent did not work, so the node keeps its old one.
    UpgradeFailed = "upgrade_failed",
    /// A validator refused the file.
    ValidationFailed = "validation_failed",
    /// The node could not keep the result's value, though it has the outcome.
    ValueLost = "value_lost",
    /// A secret is damaged in the vault. Set it again.
    VaultDamaged = "vault_damaged",
    /// The vault is locked. `drover vault` shows how it opens.
    VaultLocked = "vault_locked",
    /// A browser loaded the changed node's page, and it did not pass.
    VerifyFailed = "verify_failed",
    /// The relay or the node may have been put back to a snapshot, so the job may have run.
    WentBack = "went_back",
    /// The path is another kind of thing than the step needs, such as a folder for a file.
    WrongKind = "wrong_kind",
    /// Another relay than the one that the node enrolled with answers at this address.
    WrongRelay = "wrong_relay",

    // Of browser methods, in the capitals that Kelpie's protocol uses.
    /// The device does not allow that address or that action.
    BrowserAccessDenied = "ACCESS_DENIED",
    /// A Kelpie app does not allow this on a page of its own account.
    BrowserAccountSurfaceForbidden = "ACCOUNT_SURFACE_FORBIDDEN",
    /// The device could not start its local model.
    BrowserAiUnavailable = "AI_UNAVAILABLE",
    /// A Kelpie app was not ready, so nothing was sent.
    BrowserAppUnavailable = "UNAVAILABLE",
    /// The device has no such run of a script, or no such artifact.
    BrowserArtifactNotFound = "ARTIFACT_NOT_FOUND",
    /// The script is still playing.
    BrowserArtifactNotReady = "ARTIFACT_NOT_READY",
    /// The device's models take no speech.
    BrowserAudioNotSupported = "AUDIO_NOT_SUPPORTED",
    /// The device has as many jobs or tabs as it may.
    BrowserBusy = "BUSY",
    /// The request was cancelled.
    BrowserCancelled = "CANCELLED",
    /// The script could not be filmed. That needs ffmpeg on the device.
    BrowserCaptureFailed = "CAPTURE_FAILED",
    /// The browser could not carry out a request of `control`.
    BrowserCommandFailed = "COMMAND_FAILED",
    /// The browser would not store a cookie.
    BrowserCookieError = "COOKIE_ERROR",
    /// The browser exited in the middle of the job.
    BrowserCrashed = "BROWSER_CRASHED",
    /// A Kelpie app denied the request.
    BrowserDenied = "DENIED",
    /// No device has that name.
    BrowserDeviceNotFound = "DEVICE_NOT_FOUND",
    /// The page has a dialog open. Answer it with `handle-dialog`.
    BrowserDialogOpen = "DIALOG_OPEN",
    /// The download did not finish.
    BrowserDownloadFailed = "DOWNLOAD_FAILED",
    /// The element stayed disabled.
    BrowserElementDisabled = "ELEMENT_DISABLED",
    /// No element matches the selector.
    BrowserElementNotFound = "ELEMENT_NOT_FOUND",
    /// The element kept moving.
    BrowserElementNotStill = "ELEMENT_NOT_STILL",
    /// The element is hidden or covered.
    BrowserElementNotVisible = "ELEMENT_NOT_VISIBLE",
    /// The device's model endpoint refused the key.
    BrowserEndpointAuthFailed = "ENDPOINT_AUTH_FAILED",
    /// The device's model endpoint gave another error.
    BrowserEndpointError = "ENDPOINT_ERROR",
    /// The endpoint is still loading the model.
    BrowserEndpointLoading = "ENDPOINT_LOADING",
    /// The endpoint's reply cannot be read.
    BrowserEndpointMalformedResponse = "ENDPOINT_MALFORMED_RESPONSE",
    /// The device has no such endpoint.
    BrowserEndpointNotFound = "ENDPOINT_NOT_FOUND",
    /// The endpoint's address redirects.
    BrowserEndpointRedirectRefused = "ENDPOINT_REDIRECT_REFUSED",
    /// The endpoint's reply broke off.
    BrowserEndpointStreamTruncated = "ENDPOINT_STREAM_TRUNCATED",
    /// The endpoint did not answer in time.
    BrowserEndpointTimeout = "ENDPOINT_TIMEOUT",
    /// The endpoint cannot be reached.
    BrowserEndpointUnreachable = "ENDPOINT_UNREACHABLE",
    /// A script threw an error in the page.
    BrowserEvalError = "EVAL_ERROR",
    /// `extract` could not answer from the page.
    BrowserExtractionFailed = "EXTRACTION_FAILED",
    /// The page kept taking the focus away from the field.
    BrowserFocusLost = "FOCUS_LOST",
    /// A Kelpie app forbids the request.
    BrowserForbidden = "FORBIDDEN",
    /// `ai-cancel` ended it.
    BrowserInferenceCancelled = "INFERENCE_CANCELLED",
    /// A step of the script is wrong, so none was run.
    BrowserInvalidAction = "INVALID_ACTION",
    /// A request of `control` does not fit its protocol.
    BrowserInvalidArguments = "INVALID_ARGUMENTS",
    /// The endpoint's address cannot be used.
    BrowserInvalidEndpointUrl = "INVALID_ENDPOINT_URL",
    /// No request in the network log has that index.
    BrowserInvalidIndex = "INVALID_INDEX",
    /// There is no such viewport preset.
    BrowserInvalidParam = "INVALID_PARAM",
    /// A parameter is wrong.
    BrowserInvalidParams = "INVALID_PARAMS",
    /// The partition's id or its options are wrong.
    BrowserInvalidPartition = "INVALID_PARTITION",
    /// The question is empty or too long.
    BrowserInvalidQuestion = "INVALID_QUESTION",
    /// The address cannot be opened as it is written.
    BrowserInvalidUrl = "INVALID_URL",
    /// The lease under which the job was submitted has ended.
    BrowserLeaseEnded = "LEASE_ENDED",
    /// A parameter is missing.
    BrowserMissingParam = "MISSING_PARAM",
    /// The endpoint does not list its models.
    BrowserModelDiscoveryUnsupported = "MODEL_DISCOVERY_UNSUPPORTED",
    /// The device has no such model.
    BrowserModelNotAvailable = "MODEL_NOT_AVAILABLE",
    /// The model is not ready to answer.
    BrowserModelNotReady = "MODEL_NOT_READY",
    /// The page did not load.
    BrowserNavigationError = "NAVIGATION_ERROR",
    /// The page has no dialog open.
    BrowserNoDialog = "NO_DIALOG",
    /// The device has no model loaded. Use `ai-load`.
    BrowserNoModelSelected = "NO_MODEL_SELECTED",
    /// No script is playing.
    BrowserNoScriptRunning = "NO_SCRIPT_RUNNING",
    /// The browser keeps no cookies or storage for that site. Sign in there first.
    BrowserNoSession = "NO_SESSION",
    /// No request is picked. Use `network-select`.
    BrowserNoneSelected = "NONE_SELECTED",
    /// There is no such request or download.
    BrowserNotFound = "NOT_FOUND",
    /// Ollama stopped answering.
    BrowserOllamaDisconnected = "OLLAMA_DISCONNECTED",
    /// Ollama has no such model.
    BrowserOllamaModelNotFound = "OLLAMA_MODEL_NOT_FOUND",
    /// Ollama cannot be reached.
    BrowserOllamaNotAvailable = "OLLAMA_NOT_AVAILABLE",
    /// The page crashed.
    BrowserPageCrashed = "PAGE_CRASHED",
    /// The partition cannot be removed just now.
    BrowserPartitionInUse = "PARTITION_IN_USE",
    /// The device's system has no model of its own.
    BrowserPlatformAiUnavailable = "PLATFORM_AI_UNAVAILABLE",
    /// This kind of device does not have the method.
    BrowserPlatformNotSupported = "PLATFORM_NOT_SUPPORTED",
    /// A script is playing in this tab.
    BrowserRecordingInProgress = "RECORDING_IN_PROGRESS",
    /// The result is larger than a limit allows. Ask for less at a time.
    BrowserResultTooLarge = "RESULT_TOO_LARGE",
    /// The browser gave no picture.
    BrowserScreenshotFailed = "SCREENSHOT_FAILED",
    /// The script was aborted.
    BrowserScriptAborted = "SCRIPT_ABORTED",
    /// Some steps of the script failed.
    BrowserScriptPartialFailure = "SCRIPT_PARTIAL_FAILURE",
    /// A script with a sensitive step is not filmed.
    BrowserSensitiveCaptureRefused = "SENSITIVE_CAPTURE_REFUSED",
    /// A script cannot name a session. Run `drover session SEL load` first.
    BrowserSessionUnsupported = "SESSION_UNSUPPORTED",
    /// The element's shadow root is closed.
    BrowserShadowRootClosed = "SHADOW_ROOT_CLOSED",
    /// The document to which the job is pinned is gone.
    BrowserStaleDocument = "STALE_DOCUMENT",
    /// The snapshot's ref no longer holds. Take a new snapshot.
    BrowserStaleReference = "STALE_REFERENCE",
    /// The device could not write to its disk.
    BrowserStorageWriteFailed = "STORAGE_WRITE_FAILED",
    /// A Kelpie app can do this only in its active tab.
    BrowserTabNotActive = "TAB_NOT_ACTIVE",
    /// The device has no such tab.
    BrowserTabNotFound = "TAB_NOT_FOUND",
    /// A Kelpie app has pinned the request to another tab.
    BrowserTabPinMismatch = "TAB_PIN_MISMATCH",
    /// The request must name a tab.
    BrowserTabRequired = "TAB_REQUIRED",
    /// The method took longer than its timeout.
    BrowserTimeout = "TIMEOUT",
    /// The device's model does not call tools.
    BrowserToolsNotSupported = "TOOLS_NOT_SUPPORTED",
    /// The device does not take this token. Pair again.
    BrowserUnauthorized = "UNAUTHORIZED",
    /// The browser could not be started.
    BrowserUnavailable = "BROWSER_UNAVAILABLE",
    /// The device cannot serve this request of `control`.
    BrowserUnsupported = "UNSUPPORTED",
    /// The device does not have a step of the script, so none was run.
    BrowserUnsupportedScriptAction = "UNSUPPORTED_SCRIPT_ACTION",
    /// The device does not play scripts of that version.
    BrowserUnsupportedScriptVersion = "UNSUPPORTED_SCRIPT_VERSION",
    /// The device's model takes no pictures.
    BrowserVisionNotSupported = "VISION_NOT_SUPPORTED",
    /// The browser gave another error.
    BrowserWebviewError = "WEBVIEW_ERROR",
}
