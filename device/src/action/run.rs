//! Carries an action out.

use drover_proto::ErrorCode;
use futures_util::future::BoxFuture;
use serde_json::Value;

use super::{
    Action, Focus, Output,
    element::{Element, Query},
    navigation::navigate,
    reading,
};
use crate::{
    browser::shown_address,
    error::{Error, Result},
    job::{Change, Job, TextEntry, retry_until_usable},
    tab::{CaptureOptions, Click, Key, Purpose},
};

impl Action {
    /// The future is boxed so that its size is not part of every executor's own.
    pub fn run<'a>(&'a self, job: &'a Job) -> BoxFuture<'a, Result<Output>> {
        Box::pin(run(job, self))
    }
}

async fn run(job: &Job, action: &Action) -> Result<Output> {
    let value = match action {
        Action::Constant(value) => value.clone(),
        Action::ListTabs => job.describe_tabs().await?.into(),
        Action::OpenTab { url } => open_tab(job, url.as_deref()).await?,
        Action::SelectTab => job.select_tab().await?.id.clone().into(),
        Action::CloseTab => job.close_tab().await?.id.clone().into(),
        Action::ReadTabUrl => shown_address(job.tab().await?.state().url).into(),
        Action::ReadTabTitle => job.browser.title(&job.tab().await?).await?.into(),
        Action::Navigate {
            to,
            ask_first,
            describe,
        } => navigate(job, to, *ask_first, *describe).await?,
        Action::Click { element, click } => return click_element(job, element, *click).await,
        Action::Tap(point) => job.tap(&job.page().await?, *point).await?.into(),
        Action::EnterText {
            element,
            text,
            entry,
        } => return enter_text(job, element, text, *entry).await,
        Action::SetChecked { element, checked } => {
            return set_checked(job, element, *checked).await;
        }
        Action::Select {
            element,
            choices,
            add,
        } => return select(job, element, choices, *add).await,
        Action::Press { chord, code, focus } => {
            let key = Key::read(chord)?.with_code(code.as_deref());
            press(job, &key, focus).await?.into()
        }
        Action::Wheel(by) => job.scroll(&job.page().await?, *by).await?.into(),
        Action::ShowCommentary(params) => show_commentary(job, params).await?,
        Action::WaitFor { query, state } => reading::wait_for(job, query, *state).await?,
        Action::Assert { query, state } => reading::assert(job, query, *state).await?,
        Action::WaitUntilReady {
            interactive_is_enough,
            selector,
        } => reading::wait_until_ready(job, *interactive_is_enough, selector.as_deref()).await?,
        Action::ReadPage(fact) => reading::page_fact(job, *fact).await?,
        Action::ReadElement { element, property } => {
            reading::element_property(job, element, property).await?
        }
        Action::Count(steps) => reading::count(job, steps).await?,
        Action::IsVisible(query) => reading::is_visible(job, query).await?,
        Action::Snapshot {
            max_elements,
            max_chars,
        } => reading::snapshot(job, *max_elements, *max_chars).await?,
        Action::ExtractFields(params) => reading::extract_fields(job, params).await?,
        Action::Screenshot {
            options,
            remember_scale,
        } => return screenshot(job, options, *remember_scale).await,
    };
    Ok(value.into())
}

async fn open_tab(job: &Job, url: Option<&str>) -> Result<Value> {
    let url = match url {
        Some(url) => Some(job.admit(url).await?),
        None => None,
    };
    job.open_tab(job.default_store().await?, url, None).await
}

async fn click_element(job: &Job, element: &Element, click: Click) -> Result<Output> {
    let search = element.search(job).await?;
    let found = job
        .click(&search.page, search.target(), click, element.time_left(job))
        .await?;
    Ok(found.facts.into())
}

async fn enter_text(job: &Job, element: &Element, text: &str, entry: TextEntry) -> Result<Output> {
    let search = element.search(job).await?;
    match job
        .enter_text(
            &search.page,
            search.target(),
            text,
            entry,
            element.time_left(job),
        )
        .await
    {
        Ok((found, content)) => Ok(Output {
            content,
            ..found.facts.into()
        }),
        // A reference to something that takes no text is refused, and so its snapshot still holds.
        Err(Error::Failed(detail))
            if matches!(element.query, Query::Ref(_))
                && detail.code == ErrorCode::BrowserInvalidParams =>
        {
            Err(Error::Declined(detail))
        }
        Err(error) => Err(error),
    }
}

async fn set_checked(job: &Job, element: &Element, checked: bool) -> Result<Output> {
    let search = element.search(job).await?;
    let found = job
        .set_checked(
            &search.page,
            search.target(),
            checked,
            element.time_left(job),
        )
        .await?;
    Ok(found.facts.into())
}

async fn select(job: &Job, element: &Element, choices: &[Value], add: bool) -> Result<Output> {
    let search = element.search(job).await?;
    let (found, choice) = job
        .select(
            &search.page,
            search.target(),
            choices.into(),
            add,
            element.time_left(job),
        )
        .await?;
    Ok(Output {
        choice,
        ..found.facts.into()
    })
}

async fn press(job: &Job, key: &Key, focus: &Focus) -> Result<()> {
    let page = match focus {
        Focus::TopDocument => job.page().await?,
        Focus::CurrentFrame => job.frame().await?,
        Focus::Element(element) => {
            let search = element.search(job).await?;
            let take_focus = || {
                search
                    .page
                    .find_then::<()>(search.target(), Purpose::Read, "focusTarget", &[])
            };
            retry_until_usable(element.time_left(job), take_focus).await?;
            search.page
        }
    };
    job.press(&page, key).await
}

async fn show_commentary(job: &Job, params: &Value) -> Result<Value> {
    let page = job.page().await?;
    job.change(
        Change::Script,
        page.call("showCommentary", std::slice::from_ref(params)),
    )
    .await
}

async fn screenshot(job: &Job, options: &CaptureOptions, remember_scale: bool) -> Result<Output> {
    let page = job.page().await?;
    let picture = page.capture(options).await?;
    if remember_scale {
        page.tab.remember_scale(&picture);
    }
    Ok(Output {
        picture: Some(picture),
        ..Output::default()
    })
}
