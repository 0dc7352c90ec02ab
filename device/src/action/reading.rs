//! The actions that wait for a page or read it, and change nothing.

use drover_proto::ErrorCode;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    ElementProperty, PageFact,
    element::{Element, Query, descend},
};
use crate::{
    error::{Error, Result},
    job::{ElementState, Job, retry_until_usable},
    limits::{DEFAULT_ELEMENT_WAIT, ELEMENT_POLL},
    tab::{FrameReader, Page, Purpose, Target},
};

pub async fn wait_for(job: &Job, query: &Query, state: ElementState) -> Result<Value> {
    let tab = job.shared_tab().await?;
    let look = async || match (query, query.search(job, &tab).await) {
        // A locator must have one match, and the frames that it names may be yet to come.
        (Query::Locator(_), Ok(search)) => {
            Ok(search.page.find(search.target(), Purpose::Read).await)
        }
        (Query::Locator(_), Err(error)) => Ok(Err(error)),
        (_, Ok(search)) => Ok(search.page.find(search.target(), Purpose::Wait).await),
        (_, Err(error)) => Err(error),
    };
    job.await_state(state, || Box::pin(look())).await
}

pub async fn assert(job: &Job, query: &Query, state: ElementState) -> Result<Value> {
    let search = query.search(job, &job.tab().await?).await?;
    wait_within(job, &search.page, search.target(), state).await
}

pub async fn wait_until_ready(
    job: &Job,
    interactive_is_enough: bool,
    selector: Option<&str>,
) -> Result<Value> {
    let page = job.page().await?;
    loop {
        match page.call::<String>("readyState", &[]).await?.as_str() {
            "complete" => break,
            "interactive" if interactive_is_enough => break,
            _ => sleep(ELEMENT_POLL).await,
        }
    }
    match selector {
        Some(selector) => {
            wait_within(
                job,
                &page,
                Target::selector(selector),
                ElementState::Visible,
            )
            .await
        }
        None => Ok(Value::Null),
    }
}

async fn wait_within(
    job: &Job,
    page: &Page,
    target: Target<'_>,
    state: ElementState,
) -> Result<Value> {
    job.await_state(state, || {
        Box::pin(async { Ok(page.find(target, Purpose::Wait).await) })
    })
    .await
}

pub async fn page_fact(job: &Job, fact: PageFact) -> Result<Value> {
    let page = job.page().await?;
    Ok(match fact {
        PageFact::Url => page.url.into(),
        PageFact::Title => page.title().await?.into(),
        PageFact::HttpStatus => page.http_status().await?,
    })
}

pub async fn element_property(
    job: &Job,
    element: &Element,
    property: &ElementProperty,
) -> Result<Value> {
    let arguments = match property {
        ElementProperty::InnerText => ["innerText", ""],
        ElementProperty::TextContent => ["textContent", ""],
        ElementProperty::Attribute(name) => ["getAttribute", name],
        ElementProperty::IsEnabled => ["isEnabled", ""],
    };
    let arguments = arguments.map(Value::from);
    let search = element.search(job).await?;
    let read = || {
        search
            .page
            .find_then(search.target(), Purpose::Read, "readTarget", &arguments)
    };
    let (_, value) = retry_until_usable(element.time_left(job), read).await?;
    Ok(value)
}

pub async fn count(job: &Job, steps: &[Value]) -> Result<Value> {
    match descend(job.page().await?, steps).await {
        Ok(search) => {
            search
                .page
                .call("countLocated", &[json!(search.target())])
                .await
        }
        // Where there is no frame there is no element.
        Err(error) if error.is_element_not_found() => Ok(0.into()),
        Err(error) => Err(error),
    }
}

pub async fn is_visible(job: &Job, query: &Query) -> Result<Value> {
    let tab = job.tab().await?;
    let finding = async {
        let search = query.search(job, &tab).await?;
        search.page.find(search.target(), Purpose::Read).await
    };
    match finding.await {
        Ok(found) => Ok((found.facts.appearance["visible"] == true).into()),
        Err(error) if error.is_element_not_found() => Ok(false.into()),
        Err(error) => Err(error),
    }
}

pub async fn snapshot(job: &Job, max_elements: f64, max_chars: f64) -> Result<Value> {
    let page = job.page().await?;
    let prefix = page.tab.begin_snapshot();
    let params = json!({"prefix": prefix, "maxElements": max_elements, "maxChars": max_chars});
    let reader = FrameReader::new("snapshotEntries", "snapshotJson");
    let (json, answers) = page.read::<String>(reader, &[params]).await?;
    let mut snapshot: Value = json.parse().map_err(|error| {
        Error::failed(
            ErrorCode::BrowserEvalError,
            format!("the snapshot cannot be read: {error}"),
        )
    })?;
    if !answers.unread.is_empty() {
        snapshot["truncated"] = true.into();
    }
    Ok(snapshot)
}

pub async fn extract_fields(job: &Job, params: &Value) -> Result<Value> {
    let page = job.page().await?;
    if !params["fields"].is_array() {
        return Err(Error::invalid("`params` needs a list of `fields`"));
    }
    let scope = Target::selector(params["scope"].as_str().unwrap_or(":root"));
    let root = retry_until_usable(DEFAULT_ELEMENT_WAIT, || page.find(scope, Purpose::Read)).await?;
    root.element
        .call("extractFields", std::slice::from_ref(params))
        .await
}
