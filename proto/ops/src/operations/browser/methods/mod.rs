//! Every browser method, one file to a group.
//!
//! To add one, declare its type in its group's file and name it in the list below. The device then
//! fails to compile until its `match` on [`BrowserMethod`] has an arm for it.

mod ai;
mod bookmarks;
mod console;
mod cookies;
mod device;
mod dom;
mod finding;
mod frames;
mod interaction;
mod kelpie_apps;
mod navigation;
mod network;
mod overlays;
mod screenshots;
mod scripts;
mod scrolling;
mod storage;
mod tabs;
mod viewport;

pub use ai::*;
pub use bookmarks::*;
pub use console::*;
pub use cookies::*;
pub use device::*;
pub use dom::*;
pub use finding::*;
pub use frames::*;
pub use interaction::*;
pub use kelpie_apps::*;
pub use navigation::*;
pub use network::*;
pub use overlays::*;
pub use screenshots::*;
pub use scripts::*;
pub use scrolling::*;
pub use storage::*;
pub use tabs::*;
pub use viewport::*;

use super::{Group, GroupEntry, Method};
use crate::operations::{entry, operation_enum};

/// What each file of declarations needs.
mod prelude {
    pub use schemars::JsonSchema;
    pub use serde::Deserialize;

    pub use crate::operations::{
        Effect, Hidden, ModelScope, Params, Revision,
        browser::{Access, MAX_TIMEOUT_MS, Method, common::*},
    };
    pub(crate) use crate::operations::{ParamsExt, browser::method::has_expression, choice};
}

pub(super) const AI_GROUP: &str = "The device's model";

/// Makes the enum and the catalogue's groups from one list, so that neither can lack a method.
macro_rules! methods {
    (
        $(#[$enum_doc:meta])* pub enum $name:ident;
        $(#[$groups_doc:meta])* $visibility:vis static $groups:ident = {
            $($title:expr => [$($method:ident,)*],)*
        }
    ) => {
        operation_enum! {
            $(#[$enum_doc])*
            pub enum $name { $($($method($method),)*)* }
        }

        $(#[$groups_doc])*
        $visibility static $groups: &[&Group] = &[$(&Group {
            title: $title,
            methods: &[$(GroupEntry { operation: entry!($method), answers: $method::ANSWERS },)*],
        },)*];
    };
}

methods! {
    /// A call of a method that a Drover device serves.
    pub enum BrowserMethod;

    /// What a Drover device serves, in the order of the reference page.
    pub static GROUPS = {
        "Navigation" => [
            Navigate, Back, Forward, Reload, GetCurrentUrl, WaitForNavigation, WaitForElement,
        ],
        "Interaction" => [
            Click, Tap, Fill, Type, SelectOption, Check, Uncheck, PressKey, Swipe, SetInputFiles,
            GetTapCalibration, SetTapCalibration, CoordinateDiagnostics,
        ],
        "Scrolling" => [
            Scroll, Scroll2, ScrollToTop, ScrollToBottom, ScrollToY,
        ],
        "DOM and scripts" => [
            GetDom, QuerySelector, QuerySelectorAll, GetElementText, GetAttributes,
            IsElementObscured, Evaluate, QueryShadowDom, GetShadowRoots, WatchMutations,
            GetMutations, StopWatching,
        ],
        "Finding and reading" => [
            FindElement, FindButton, FindLink, FindInput, GetAccessibilityTree, GetVisibleElements,
            GetPageText, GetFormState, GetLinks,
        ],
        "Screenshots" => [
            Screenshot, ScreenshotAnnotated, ClickAnnotation, FillAnnotation,
        ],
        "Tabs and partitions" => [
            GetTabs, NewTab, SwitchTab, CloseTab, GetPartitions, DeletePartition,
        ],
        "Frames and dialogs" => [
            GetIframes, SwitchToIframe, SwitchToMain, GetIframeContext, GetDialog, HandleDialog,
            SetDialogAutoHandler,
        ],
        "Cookies and sign-ins" => [
            GetCookies, SetCookie, SetCookies, DeleteCookies, ClearCookies, CopyCookies,
            SaveSession, LoadSession,
        ],
        "Storage, clipboard and downloads" => [
            GetStorage, SetStorage, ClearStorage, GetClipboard, SetClipboard, Download,
            GetDownloads,
        ],
        "Bookmarks, history and home" => [
            BookmarksList, BookmarksAdd, BookmarksRemove, BookmarksClear, HistoryList, HistoryClear,
            SetHome, GetHome,
        ],
        "Console" => [
            GetConsoleMessages, GetJsErrors, ClearConsole,
        ],
        "Network" => [
            GetNetworkLog, ClearNetworkLog, GetResourceTimeline, NetworkList, NetworkDetail,
            NetworkSelect, NetworkCurrent, NetworkClear, GetWebsockets, GetWebsocketMessages,
            SetRequestInterception, GetInterceptedRequests, ClearRequestInterception,
        ],
        "Viewport and location" => [
            GetViewport, ResizeViewport, ResetViewport, GetViewportPresets, SetViewportPreset,
            GetOrientation, SetOrientation, SetFullscreen, GetFullscreen, SetGeolocation,
            ClearGeolocation,
        ],
        "Overlays and the 3D inspector" => [
            Toast, ShowCommentary, HideCommentary, Highlight, HideHighlight, Snapshot3dEnter,
            Snapshot3dExit, Snapshot3dStatus, Snapshot3dSetMode, Snapshot3dZoom,
            Snapshot3dResetView,
        ],
        "Scripts" => [
            PlayScript, AbortScript, GetScriptStatus, GetScriptArtifact,
        ],
        "The device" => [
            Control, GetDeviceInfo, GetCapabilities, Present, ReportIssue, CloseBrowser,
        ],
        AI_GROUP => [
            AiStatus, AiLoad, AiUnload, AiInfer, AiCancel, Extract, AiCatalog, AiFitness,
            AiEndpoints, AiEndpointSave, AiEndpointRemove, AiEndpointModels, AiEndpointTest,
            AiEndpointHealth,
        ],
    }
}

methods! {
    /// A call of a method that only Kelpie's own apps serve.
    pub enum KelpieAppMethod;

    pub(super) static KELPIE_APP_GROUPS = {
        "Only on Kelpie's apps" => [
            ShowKeyboard, HideKeyboard, GetKeyboardState, GetRenderer, SetRenderer, SafariAuth,
            ShowPanel, GetCookieSyncStatus, DebugScreens, SetDebugOverlay, GetDebugOverlay,
            DebugAttachLocalTv, DebugDetachTv, SetTvSync, GetTvSync,
        ],
    }
}
