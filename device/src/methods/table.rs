//! Gives each method its executor.
//!
//! The match has no arm for "any other", so a method that is added to the catalogue does not
//! compile until it is listed here, and that does not compile until its type implements one of the
//! traits.

use drover_ops::operations::browser::BrowserMethod;

use super::executor::{DeviceMethod, DynDeviceMethod, DynJobMethod, JobMethod};

pub enum Executor {
    Job(Box<dyn DynJobMethod>),
    Device(Box<dyn DynDeviceMethod>),
    /// Browser-control is a dialect of its own, which is carried as one method.
    Control,
}

fn as_job(method: impl JobMethod + 'static) -> Executor {
    Executor::Job(Box::new(method))
}

fn on_device(method: impl DeviceMethod + 'static) -> Executor {
    Executor::Device(Box::new(method))
}

pub fn executor_for(method: BrowserMethod) -> Executor {
    match method {
        BrowserMethod::Navigate(method) => as_job(method),
        BrowserMethod::Back(method) => as_job(method),
        BrowserMethod::Forward(method) => as_job(method),
        BrowserMethod::Reload(method) => as_job(method),
        BrowserMethod::GetCurrentUrl(method) => as_job(method),
        BrowserMethod::WaitForNavigation(method) => as_job(method),
        BrowserMethod::WaitForElement(method) => as_job(method),

        BrowserMethod::Click(method) => as_job(method),
        BrowserMethod::Tap(method) => as_job(method),
        BrowserMethod::Fill(method) => as_job(method),
        BrowserMethod::Type(method) => as_job(method),
        BrowserMethod::SelectOption(method) => as_job(method),
        BrowserMethod::Check(method) => as_job(method),
        BrowserMethod::Uncheck(method) => as_job(method),
        BrowserMethod::PressKey(method) => as_job(method),
        BrowserMethod::Swipe(method) => as_job(method),
        BrowserMethod::SetInputFiles(method) => as_job(method),
        BrowserMethod::GetTapCalibration(method) => as_job(method),
        BrowserMethod::SetTapCalibration(method) => as_job(method),
        BrowserMethod::CoordinateDiagnostics(method) => as_job(method),

        BrowserMethod::Scroll(method) => as_job(method),
        BrowserMethod::Scroll2(method) => as_job(method),
        BrowserMethod::ScrollToTop(method) => as_job(method),
        BrowserMethod::ScrollToBottom(method) => as_job(method),
        BrowserMethod::ScrollToY(method) => as_job(method),

        BrowserMethod::GetDom(method) => as_job(method),
        BrowserMethod::QuerySelector(method) => as_job(method),
        BrowserMethod::QuerySelectorAll(method) => as_job(method),
        BrowserMethod::GetElementText(method) => as_job(method),
        BrowserMethod::GetAttributes(method) => as_job(method),
        BrowserMethod::IsElementObscured(method) => as_job(method),
        BrowserMethod::Evaluate(method) => as_job(method),
        BrowserMethod::QueryShadowDom(method) => as_job(method),
        BrowserMethod::GetShadowRoots(method) => as_job(method),
        BrowserMethod::WatchMutations(method) => as_job(method),
        BrowserMethod::GetMutations(method) => as_job(method),
        BrowserMethod::StopWatching(method) => as_job(method),

        BrowserMethod::FindElement(method) => as_job(method),
        BrowserMethod::FindButton(method) => as_job(method),
        BrowserMethod::FindLink(method) => as_job(method),
        BrowserMethod::FindInput(method) => as_job(method),
        BrowserMethod::GetAccessibilityTree(method) => as_job(method),
        BrowserMethod::GetVisibleElements(method) => as_job(method),
        BrowserMethod::GetPageText(method) => as_job(method),
        BrowserMethod::GetFormState(method) => as_job(method),
        BrowserMethod::GetLinks(method) => as_job(method),

        BrowserMethod::Screenshot(method) => as_job(method),
        BrowserMethod::ScreenshotAnnotated(method) => as_job(method),
        BrowserMethod::ClickAnnotation(method) => as_job(method),
        BrowserMethod::FillAnnotation(method) => as_job(method),

        BrowserMethod::GetTabs(method) => as_job(method),
        BrowserMethod::NewTab(method) => as_job(method),
        BrowserMethod::SwitchTab(method) => as_job(method),
        BrowserMethod::CloseTab(method) => as_job(method),
        BrowserMethod::GetPartitions(method) => as_job(method),
        BrowserMethod::DeletePartition(method) => as_job(method),

        BrowserMethod::GetIframes(method) => as_job(method),
        BrowserMethod::SwitchToIframe(method) => as_job(method),
        BrowserMethod::SwitchToMain(method) => as_job(method),
        BrowserMethod::GetIframeContext(method) => as_job(method),
        BrowserMethod::GetDialog(method) => as_job(method),
        BrowserMethod::HandleDialog(method) => as_job(method),
        BrowserMethod::SetDialogAutoHandler(method) => as_job(method),

        BrowserMethod::GetCookies(method) => as_job(method),
        BrowserMethod::SetCookie(method) => as_job(method),
        BrowserMethod::SetCookies(method) => as_job(method),
        BrowserMethod::DeleteCookies(method) => as_job(method),
        BrowserMethod::ClearCookies(method) => as_job(method),
        BrowserMethod::CopyCookies(method) => as_job(method),
        BrowserMethod::SaveSession(method) => as_job(method),
        BrowserMethod::LoadSession(method) => as_job(method),

        BrowserMethod::GetStorage(method) => as_job(method),
        BrowserMethod::SetStorage(method) => as_job(method),
        BrowserMethod::ClearStorage(method) => as_job(method),
        BrowserMethod::GetClipboard(method) => as_job(method),
        BrowserMethod::SetClipboard(method) => as_job(method),
        BrowserMethod::Download(method) => as_job(method),
        BrowserMethod::GetDownloads(method) => as_job(method),

        BrowserMethod::BookmarksList(method) => as_job(method),
        BrowserMethod::BookmarksAdd(method) => as_job(method),
        BrowserMethod::BookmarksRemove(method) => as_job(method),
        BrowserMethod::BookmarksClear(method) => as_job(method),
        BrowserMethod::HistoryList(method) => as_job(method),
        BrowserMethod::HistoryClear(method) => as_job(method),
        BrowserMethod::SetHome(method) => as_job(method),
        BrowserMethod::GetHome(method) => as_job(method),

        BrowserMethod::GetConsoleMessages(method) => as_job(method),
        BrowserMethod::GetJsErrors(method) => as_job(method),
        BrowserMethod::ClearConsole(method) => as_job(method),

        BrowserMethod::GetNetworkLog(method) => as_job(method),
        BrowserMethod::ClearNetworkLog(method) => as_job(method),
        BrowserMethod::GetResourceTimeline(method) => as_job(method),
        BrowserMethod::NetworkList(method) => as_job(method),
        BrowserMethod::NetworkDetail(method) => as_job(method),
        BrowserMethod::NetworkSelect(method) => as_job(method),
        BrowserMethod::NetworkCurrent(method) => as_job(method),
        BrowserMethod::NetworkClear(method) => as_job(method),
        BrowserMethod::GetWebsockets(method) => as_job(method),
        BrowserMethod::GetWebsocketMessages(method) => as_job(method),
        BrowserMethod::SetRequestInterception(method) => as_job(method),
        BrowserMethod::GetInterceptedRequests(method) => as_job(method),
        BrowserMethod::ClearRequestInterception(method) => as_job(method),

        BrowserMethod::GetViewport(method) => as_job(method),
        BrowserMethod::ResizeViewport(method) => as_job(method),
        BrowserMethod::ResetViewport(method) => as_job(method),
        BrowserMethod::GetViewportPresets(method) => as_job(method),
        BrowserMethod::SetViewportPreset(method) => as_job(method),
        BrowserMethod::GetOrientation(method) => as_job(method),
        BrowserMethod::SetOrientation(method) => as_job(method),
        BrowserMethod::SetFullscreen(method) => as_job(method),
        BrowserMethod::GetFullscreen(method) => as_job(method),
        BrowserMethod::SetGeolocation(method) => as_job(method),
        BrowserMethod::ClearGeolocation(method) => as_job(method),

        BrowserMethod::Toast(method) => as_job(method),
        BrowserMethod::ShowCommentary(method) => as_job(method),
        BrowserMethod::HideCommentary(method) => as_job(method),
        BrowserMethod::Highlight(method) => as_job(method),
        BrowserMethod::HideHighlight(method) => as_job(method),
        BrowserMethod::Snapshot3dEnter(method) => as_job(method),
        BrowserMethod::Snapshot3dExit(method) => as_job(method),
        BrowserMethod::Snapshot3dStatus(method) => as_job(method),
        BrowserMethod::Snapshot3dSetMode(method) => as_job(method),
        BrowserMethod::Snapshot3dZoom(method) => as_job(method),
        BrowserMethod::Snapshot3dResetView(method) => as_job(method),

        BrowserMethod::PlayScript(method) => on_device(method),
        BrowserMethod::AbortScript(method) => on_device(method),
        BrowserMethod::GetScriptStatus(method) => on_device(method),
        BrowserMethod::GetScriptArtifact(method) => on_device(method),

        BrowserMethod::Control(_) => Executor::Control,
        BrowserMethod::GetDeviceInfo(method) => as_job(method),
        BrowserMethod::GetCapabilities(method) => as_job(method),
        BrowserMethod::Present(method) => as_job(method),
        BrowserMethod::ReportIssue(method) => as_job(method),
        BrowserMethod::CloseBrowser(method) => on_device(method),

        BrowserMethod::AiStatus(method) => on_device(method),
        BrowserMethod::AiLoad(method) => on_device(method),
        BrowserMethod::AiUnload(method) => on_device(method),
        BrowserMethod::AiInfer(method) => on_device(method),
        BrowserMethod::AiCancel(method) => on_device(method),
        BrowserMethod::Extract(method) => on_device(method),
        BrowserMethod::AiCatalog(method) => on_device(method),
        BrowserMethod::AiFitness(method) => on_device(method),
        BrowserMethod::AiEndpoints(method) => on_device(method),
        BrowserMethod::AiEndpointSave(method) => on_device(method),
        BrowserMethod::AiEndpointRemove(method) => on_device(method),
        BrowserMethod::AiEndpointModels(method) => on_device(method),
        BrowserMethod::AiEndpointTest(method) => on_device(method),
        BrowserMethod::AiEndpointHealth(method) => on_device(method),
    }
}
