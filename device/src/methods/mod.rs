//! Kelpie's methods, in the reply shape of its phones.

mod cookies;
mod device;
mod diagnostics;
mod files;
mod frames;
mod interaction;
mod logs;
mod navigation;
mod presenting;
mod reading;
mod screenshots;
mod scrolling;
mod sessions;
mod tabs;
mod user_data;
mod viewport;
mod waiting;

use std::time::Duration;

use drover_ops::operations::{Call, browser::KELPIE_MATCHING};
use drover_proto::{
    ErrorCode,
    v1::{Outcome, Report},
};
pub use screenshots::{Shot, screenshot};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::{
    error::{Error, Result},
    job::{Change, Job, JobResult, JobTarget, Reply, Work},
    limits::{DEFAULT_ELEMENT_WAIT, DEFAULT_TIMEOUT},
    tab::{Page, Selector, Setting, Target},
};

/// A call, whose parameters fit the catalogue.
#[derive(Clone, Copy)]
pub struct Method<'a> {
    pub call: &'a Call,
    /// The device's name.
    pub node: &'a str,
}

impl<'a> Method<'a> {
    fn name(self) -> &'static str {
        self.call.operation.name
    }

    pub fn text(self, name: &str) -> Option<&'a str> {
        self.call.params.get(name)?.as_str()
    }

    /// A text that is required, or that is empty unless given.
    pub fn words(self, name: &str) -> &'a str {
        self.text(name).unwrap_or_default()
    }

    pub fn count(self, name: &str) -> Option<u64> {
        self.call.params.get(name)?.as_u64()
    }

    fn number(self, name: &str) -> Option<f64> {
        self.call.params.get(name)?.as_f64()
    }

    fn flag(self, name: &str) -> Option<bool> {
        self.call.params.get(name)?.as_bool()
    }

    /// A parameter whose insides the catalogue does not check.
    pub fn parse<T: DeserializeOwned>(self, name: &str) -> Result<T> {
        let given = self.call.params.get(name).unwrap_or(&Value::Null);
        T::deserialize(given)
            .map_err(|error| Error::invalid(format!("`{name}`: {error}; correct it")))
    }

    fn timeout(self) -> Option<Duration> {
        self.count("timeout").map(Duration::from_millis)
    }

    /// How long it waits for its element.
    fn max_wait(self) -> Duration {
        self.timeout().unwrap_or(DEFAULT_ELEMENT_WAIT)
    }

    /// The parameter as a selector, with the others that say how to match it.
    pub fn selector(self, name: &str) -> Selector<'a> {
        let (partial, kelpie) = (self.call.flag("partial"), self.call.flag(KELPIE_MATCHING));
        Selector {
            selector: self.words(name),
            nth: self.count("nth"),
            partial,
            kelpie,
        }
    }

    /// Gives the parameters to a function of `page/*.js`.
    async fn call_in(self, job: &Job, page: &Page, function: &'static str) -> Result<Value> {
        let arguments = [json!(self.call.params)];
        if !self.call.mutates() {
            return page.call(function, &arguments).await;
        }
        page.whole().confirm().await?;
        job.change(Change::Script, page.call(function, &arguments))
            .await
    }

    fn target(self) -> Target<'a> {
        Target::Selector(self.selector("selector"))
    }
}

impl Work for Method<'_> {
    fn address(&self) -> JobTarget {
        JobTarget {
            tab_id: self.text("tabId").map(str::to_owned),
            document: self.text("document").map(str::to_owned),
        }
    }

    fn time_allowed(&self) -> Duration {
        interaction::time_allowed(*self)
            .or(waiting::time_allowed(*self))
            .or(self.timeout())
            .unwrap_or(DEFAULT_TIMEOUT)
    }

    async fn serve(&self, job: &Job) -> Result<Reply> {
        let it = *self;
        let value = match it.name() {
            "navigate" | "back" | "forward" | "reload" => navigation::go(job, it).await?,
            "get-current-url" => navigation::whereabouts(job, &job.shared_tab().await?).await?,
            "wait-for-navigation" => navigation::await_page(job).await?,
            "wait-for-element" => waiting::await_element(job, it).await?,
            "click" | "click-annotation" => interaction::click(job, it).await?,
            "fill" | "fill-annotation" => interaction::fill(job, it).await?,
            "type" => interaction::type_text(job, it).await?,
            "select-option" => interaction::select(job, it).await?,
            "check" | "uncheck" => interaction::tick(job, it).await?,
            "press-key" => interaction::press(job, it).await?,
            "tap" => interaction::tap(job, it).await?,
            "swipe" => interaction::swipe(job, it).await?,
            "evaluate" => json!(
                job.evaluate(&job.frame().await?, it.words("expression"))
                    .await?
            ),
            "scroll2" => scrolling::to_element(job, it).await?,
            "scroll" | "scroll-to-top" | "scroll-to-bottom" | "scroll-to-y" => {
                scrolling::along(job, it).await?
            }
            "highlight" => presenting::highlight(job, it).await?,
            "find-input"
                if ["label", "placeholder", "name"]
                    .iter()
                    .all(|name| it.text(name).is_none()) =>
            {
                return Err(Error::declined(
                    ErrorCode::BrowserMissingParam,
                    "give `label`, `placeholder` or `name`",
                ));
            }
            "query-shadow-dom" => frames::query_shadow(job, it).await?,
            "switch-to-iframe" => frames::enter(job, it).await?,
            "switch-to-main" => frames::leave(job).await?,
            "get-iframe-context" => frames::context(job).await?,
            "get-dialog" => tabs::dialog(job).await?,
            "handle-dialog" => tabs::answer_dialog(job, it).await?,
            "set-dialog-auto-handler" => tabs::answer_dialogs(job, it).await?,
            "get-tabs" => tabs::list(job).await?,
            "new-tab" => tabs::open(job, it).await?,
            "switch-tab" => tabs::switch(job).await?,
            "present" => tabs::switch(job)
                .await
                .map(|_| json!({"presented": true}))?,
            "close-tab" => tabs::close(job, it).await?,
            "get-partitions" => tabs::partitions(job),
            "delete-partition" => tabs::delete_partition(job, it).await?,
            "screenshot" => {
                return screenshot(&job.page().await?, &Shot::of(it)?, "native", "/image").await;
            }
            "screenshot-annotated" => return screenshots::annotated(job, it).await,
            "coordinate-diagnostics" => return diagnostics::run(job, it).await,
            "get-cookies" => cookies::get(job, it).await?,
            "set-cookie" => cookies::set_one(job, it).await?,
            "set-cookies" => cookies::set_many(job, it).await?,
            "delete-cookies" | "clear-cookies" => cookies::delete(job, it).await?,
            "copy-cookies" => cookies::copy(job, it).await?,
            "save-session" => sessions::save(job, it).await?,
            "load-session" => sessions::load(job, it).await?,
            "get-clipboard" | "set-clipboard" => files::clipboard(job, it).await?,
            "set-input-files" => files::upload(job, it).await?,
            "download" => return files::download(job, it).await,
            "get-downloads" => return files::downloads(job, it).await,
            "get-device-info" => device::describe(job, it).await?,
            "get-capabilities" => device::capabilities(),
            "report-issue" => device::report_issue(job, it).await?,
            name if logs::NAMES.contains(&name) => logs::serve(job, it).await?,
            name if user_data::NAMES.contains(&name) => user_data::serve(job, it).await?,
            name if viewport::NAMES.contains(&name) => viewport::serve(job, it).await?,
            name if let Some(function) = presenting::function(name) => {
                it.call_in(job, &job.page().await?, function).await?
            }
            _ => reading::serve(job, it).await?,
        };
        Ok(value.into())
    }
}

/// For the tab that the job names, or else for the whole device.
async fn set(job: &Job, setting: Setting) -> Result<()> {
    let tab = job.shared_tab().await?;
    job.change(Change::Store, async {
        if job.names_tab() || job.is_sandboxed() {
            tab.set(setting)
        } else {
            job.browser.set(&setting)
        }
        Ok(())
    })
    .await?;
    // Commands are taken in order, so the page has the setting once it answers. One that is held up
    // gets it later.
    drop(tokio::time::timeout(crate::limits::HUNG_AFTER, tab.unless_dialog(tab.ping())).await);
    Ok(())
}

/// As ISO 8601 or in Unix milliseconds.
fn parse_time(text: &str) -> std::result::Result<i64, String> {
    let parsed = text.parse().or_else(|_| {
        text.parse::<jiff::Timestamp>()
            .map(jiff::Timestamp::as_millisecond)
    });
    parsed.map_err(|_| {
        format!(
            "{:?} is no time; write it like 2030-01-31T12:00:00Z",
            crate::error::excerpt(text)
        )
    })
}

pub fn report(ending: JobResult) -> Report {
    let mut fields = Map::from_iter([("success".to_owned(), ending.result.is_ok().into())]);
    let report = match ending.result {
        Ok(Reply { value, attachment }) => {
            if let Value::Object(own) = value {
                fields.extend(own);
            }
            Report {
                attachment,
                ..Report::of(Outcome::Succeeded)
            }
        }
        Err(error) => {
            let report = ending.progress.report(&error);
            fields.insert("error".to_owned(), describe_error(&error, report.outcome()));
            report
        }
    };
    if let Some(place) = ending.place {
        fields.extend([
            ("tabId".to_owned(), place.tab_id.into()),
            ("document".to_owned(), place.document.into()),
        ]);
        if !place.new_tabs.is_empty() {
            fields.insert("newTabs".to_owned(), place.new_tabs.into());
        }
        if let Some(dialog) = place.dialog {
            fields.entry("dialog").or_insert(json!(dialog));
        }
    }
    Report {
        value: Value::Object(fields).to_string(),
        ..report
    }
}

fn describe_error(error: &Error, outcome: Outcome) -> Value {
    let mut value = json!({"code": error.code(), "message": error.to_string()});
    if let Error::Failed(reason) = error
        && let Some(diagnostics) = &reason.diagnostics
    {
        value["diagnostics"] = diagnostics.clone();
    }
    if outcome == Outcome::Uncertain {
        value["operationMayHaveCompleted"] = true.into();
    }
    value
}
