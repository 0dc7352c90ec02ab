//! The methods that are a function of `page/*.js`, which is given their parameters.

use drover_proto::ErrorCode;
use serde_json::{Value, json};

use super::Method;
use crate::{
    error::{Error, Result},
    job::Job,
    tab::{FrameReader, Page, Purpose, Target},
};

pub async fn serve(job: &Job, method: Method<'_>) -> Result<Value> {
    let name = method.name();
    if let Some(function) = of_document(name) {
        return method.call_in(job, &job.frame().await?, function).await;
    }
    if let Some(reader) = of_page(name, method) {
        let mut reply = job
            .frame()
            .await?
            .reply(reader, &[json!(method.call.params)])
            .await?;
        // Only the frames needed it, to tell whose finding is best.
        reply
            .as_object_mut()
            .and_then(|fields| fields.shift_remove("rank"));
        return Ok(reply);
    }
    if name == "query-selector-all" {
        return job.frame().await?.list(method.selector("selector")).await;
    }
    let Some((in_frames, function)) = of_element(name) else {
        let message = format!("Chromium cannot do `{name}`; ask one of Kelpie's own apps");
        return Err(Error::declined(
            ErrorCode::BrowserPlatformNotSupported,
            message,
        ));
    };
    let (element, matches) = match subject(&job.frame().await?, method).await {
        Err(error)
            if name == "query-selector" && error.code() == ErrorCode::BrowserElementNotFound =>
        {
            return Ok(json!({"found": false}));
        }
        found => found?,
    };
    let mut reply = match in_frames {
        Some(in_frames) => {
            element
                .reply(
                    FrameReader {
                        in_frames,
                        in_page: function,
                    },
                    &[json!(method.call.params)],
                )
                .await?
        }
        None => method.call_in(job, &element, function).await?,
    };
    if let Some(matches) = matches {
        reply["matches"] = matches.into();
    }
    Ok(reply)
}

/// The methods that concern the current document alone.
fn of_document(method: &str) -> Option<&'static str> {
    Some(match method {
        "get-iframes" => "listFrames",
        "get-resource-timeline" => "resourceTimeline",
        "get-storage" => "readStorage",
        "set-storage" => "writeStorage",
        "clear-storage" => "clearStorage",
        "hide-highlight" => "hideHighlight",
        _ => return None,
    })
}

/// Those that read it together with its frames.
fn of_page(name: &str, method: Method<'_>) -> Option<FrameReader> {
    Some(match name {
        "get-page-text" if method.text("selector").is_none() => FrameReader {
            in_frames: "documentText",
            in_page: "pageText",
        },
        "get-visible-elements" => FrameReader {
            in_frames: "visibleEntries",
            in_page: "listVisible",
        },
        "get-links" => FrameReader {
            in_frames: "linkEntries",
            in_page: "listLinks",
        },
        "get-shadow-roots" => FrameReader {
            in_frames: "hostEntries",
            in_page: "listShadowRoots",
        },
        "find-element" => FrameReader::everywhere("findElement"),
        "find-button" => FrameReader::everywhere("findButton"),
        "find-link" => FrameReader::everywhere("findLink"),
        "find-input" => FrameReader::everywhere("findInput"),
        _ => return None,
    })
}

/// Those that concern one element: the function for the frames in it, if they count, and its own.
fn of_element(method: &str) -> Option<(Option<&'static str>, &'static str)> {
    Some(match method {
        "get-page-text" => (Some("documentText"), "partText"),
        "get-element-text" => (Some("fullDocumentText"), "readText"),
        "get-accessibility-tree" => (Some("frameTree"), "readTree"),
        "get-form-state" => (Some("frameForms"), "readForms"),
        "get-dom" => (None, "readDom"),
        "get-attributes" => (None, "readAttributes"),
        "query-selector" => (None, "queryOne"),
        "is-element-obscured" => (None, "readKeyboardOverlap"),
        "watch-mutations" => (None, "startWatch"),
        "get-mutations" => (None, "readWatch"),
        "stop-watching" => (None, "stopWatch"),
        _ => return None,
    })
}

/// The element that the method names, and the count of matches if a selector named it.
async fn subject(page: &Page, method: Method<'_>) -> Result<(Page, Option<u64>)> {
    if let Some(watch) = method.text("watchId") {
        return Ok((
            page.find(Target::Watch(watch), Purpose::Read)
                .await?
                .element,
            None,
        ));
    }
    let Some(name) = ["selector", "root"]
        .into_iter()
        .find(|name| method.text(name).is_some())
    else {
        if method.name() == "get-dom" {
            return Ok((
                page.find(Target::selector(":root"), Purpose::Read)
                    .await?
                    .element,
                None,
            ));
        }
        return Ok((page.body().await?, None));
    };
    let mut selector = method.selector(name);
    if method.name() == "query-selector" {
        selector.nth.get_or_insert(0);
    }
    let found = page.find(Target::Selector(selector), Purpose::Read).await?;
    Ok((found.element, Some(found.facts.matches)))
}
