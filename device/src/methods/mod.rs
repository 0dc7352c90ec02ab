//! Kelpie's methods, in the reply shape of its phones.

mod dialogs;
mod interaction;
mod navigation;
mod reading;

use std::time::Duration;

use drover_proto::{
    operations::Call,
    v1::{Outcome, Report},
};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::{
    fault::{Fault, Result, code},
    job::{Address, Ending, Job, Reply, Work},
    limits::DEFAULT_TIMEOUT,
};

pub struct Method<'a>(pub &'a Call);

impl Method<'_> {
    fn params<T: DeserializeOwned>(&self) -> Result<T> {
        self.0.parse().map_err(|problem| Fault::declined(code::INVALID_PARAMS, problem))
    }
}

impl Work for Method<'_> {
    fn address(&self) -> Address {
        let text = |name| self.0.params.get(name).and_then(Value::as_str).map(str::to_owned);
        Address { tab_id: text("tabId"), document: text("document") }
    }

    fn time_allowed(&self) -> Duration {
        let allowed = match self.0.operation.name {
            "click" => self.params().ok().map(|click: interaction::Click| click.time_allowed()),
            "fill" => self.params().ok().map(|fill: interaction::Fill| fill.time_allowed()),
            _ => self.0.params.get("timeout").and_then(Value::as_u64).map(Duration::from_millis),
        };
        allowed.unwrap_or(DEFAULT_TIMEOUT)
    }

    async fn serve(&self, job: &Job) -> Result<Reply> {
        match self.0.operation.name {
            "navigate" => navigation::navigate(job, self.params()?).await,
            "click" => interaction::click(job, self.params()?).await,
            "fill" => interaction::fill(job, self.params()?).await,
            "evaluate" => interaction::evaluate(job, self.params()?).await,
            "get-page-text" => reading::page_text(job, self.params()?).await,
            "screenshot" => reading::screenshot(job, self.params()?).await,
            "get-dialog" => dialogs::get(job).await,
            "handle-dialog" => dialogs::handle(job, self.params()?).await,
            other => {
                Err(Fault::declined(code::UNSUPPORTED, format!("a device does not serve `{other}`; ask a server")))
            }
        }
    }
}

pub fn report(ending: Ending) -> Report {
    let mut fields = Map::from_iter([("success".to_owned(), ending.result.is_ok().into())]);
    let report = match ending.result {
        Ok(Reply { value, attachment }) => {
            if let Value::Object(own) = value {
                fields.extend(own);
            }
            Report { attachment, ..Report::of(Outcome::Succeeded) }
        }
        Err(fault) => {
            fields.insert("error".to_owned(), error(&fault));
            ending.progress.report(&fault)
        }
    };
    if let Some(place) = ending.place {
        fields.extend([("tabId".to_owned(), place.tab_id.into()), ("document".to_owned(), place.document.into())]);
        if let Some(dialog) = place.dialog {
            fields.entry("dialog").or_insert(json!(dialog));
        }
    }
    Report { value: Value::Object(fields).to_string(), ..report }
}

fn error(fault: &Fault) -> Value {
    let mut error = json!({"code": fault.code(), "message": fault.to_string()});
    if let Fault::Failed(reason) = fault
        && let Some(diagnostics) = &reason.diagnostics
    {
        error["diagnostics"] = diagnostics.clone();
    }
    error
}
