//! What a device needs of a browser engine, and Chromium as one such engine.
//!
//! This crate only drives a browser. It knows nothing of jobs, leases or rights, and it may use no
//! Drover crate but `drover-proto` and `drover-host`. What a tab is doing, what a page may reach
//! and when to give up are all decided by `drover-device`, so that they hold for every engine.
//!
//! Start at [`Engine`], which launches a [`Browser`]. That reports [`Event`]s to a [`Listener`],
//! among them each [`Tab`] as it opens and each [`Realm`] in which scripts can run. These traits
//! use the words of the web platform and of WebDriver BiDi. An engine's own protocol stays in its
//! private module, of which only the constructor is public: [`chromium()`].
//!
//! Every engine keeps two promises, on which the device's bookkeeping rests:
//!
//! 1. A command is sent when its method is called, and commands to one tab are sent in that order.
//!    The [`Pending`] that it returns only waits for the answer.
//! 2. The listener has handled every event that came before an answer by the time that the answer
//!    is delivered.

mod browser;
mod chromium;
mod engine;
mod error;
mod event;
mod input;
pub mod limits;
mod logs;
mod network;
mod pending;
mod script;
mod tab;
mod text;

pub use browser::{Browser, Cookie, CookieJar, FrontTab, Permission, StoreId, Version};
pub use chromium::{ChromiumOptions, chromium};
pub use engine::{Engine, LaunchOptions, Panel, PanelPage, Process};
pub use error::{Error, Result};
pub use event::{
    Dialog, DownloadProgress, DownloadStart, DownloadState, Event, FileChooser, FrameEvent,
    Listener, OpenedTab, PageEvent, ScreencastFrame, TabEvent,
};
pub use input::{Input, KeyPress, MouseAction, MouseButton, MouseEvent, Point, modifiers};
pub use logs::{
    BodyKey, ConsoleMessage, LogEvent, RequestEvent, RequestStart, Response, ResponseBody,
    ScriptError, SocketEvent, SourceLocation,
};
pub use network::{
    ConnectError, HeldRequest, Initiator, InitiatorKind, LoadError, LoadErrorKind, MockResponse,
    ProxyPorts, RequestInfo, ScriptHost, Source, UpstreamProxies, host_of,
};
pub use pending::Pending;
pub use script::{Evaluated, FunctionCall, Handle, Realm, World};
pub use tab::{
    BLANK, Clip, History, HistoryEntry, NavigationStart, Position, ScreenshotOptions, Tab,
};
pub use text::excerpt;
