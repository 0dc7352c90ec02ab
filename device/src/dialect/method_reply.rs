//! The reply to one of Kelpie's methods, in the shape that its phones give.

use drover_proto::v1::{Outcome, Report};
use serde_json::{Map, Value, json};

use crate::{
    error::Error,
    job::{FinalTab, JobResult, Reply},
};

pub fn report(ended: impl Into<JobResult>) -> Report {
    let JobResult {
        result,
        progress,
        final_tab,
    } = ended.into();
    let mut fields = Map::from_iter([("success".to_owned(), result.is_ok().into())]);
    let report = match result {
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
            let report = progress.report(&error);
            fields.insert("error".to_owned(), describe_error(&error, report.outcome()));
            report
        }
    };
    if let Some(tab) = final_tab {
        add_tab(&mut fields, tab);
    }
    Report {
        value: Value::Object(fields).to_string(),
        ..report
    }
}

fn add_tab(fields: &mut Map<String, Value>, tab: FinalTab) {
    fields.insert("tabId".to_owned(), tab.tab_id.into());
    fields.insert("document".to_owned(), tab.document.into());
    if !tab.new_tabs.is_empty() {
        fields.insert("newTabs".to_owned(), tab.new_tabs.into());
    }
    if let Some(dialog) = tab.dialog {
        fields.entry("dialog").or_insert(json!(dialog));
    }
}

fn describe_error(error: &Error, outcome: Outcome) -> Value {
    let mut value = json!({"code": error.code(), "message": error.to_string()});
    if let Error::Failed(detail) = error
        && let Some(diagnostics) = &detail.diagnostics
    {
        value["diagnostics"] = diagnostics.clone();
    }
    if outcome == Outcome::Uncertain {
        value["operationMayHaveCompleted"] = true.into();
    }
    value
}
