//! The network log and its inspector, WebSockets and interception.

use std::{ops::RangeInclusive, sync::Arc};

use drover_ops::operations::{Call, browser, browser::ResourceType};
use drover_proto::ErrorCode;
use serde_json::{Map, Value, json};

use super::{
    executor::JobMethod,
    log_listing::{newest, since_ms},
    page_calls::call_in_frame,
};
use crate::{
    dialect::parse_list,
    error::{Error, Result},
    job::{Job, Reply},
    limits::MAX_SHOWN_BODY_CHARS,
    tab::{
        Rule, Setting, Tab,
        logs::{Exchange, Logs},
    },
};

impl JobMethod for browser::GetNetworkLog {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let tab = job.shared_tab().await?;
        let since = since_ms(self.since.as_deref())?;
        let logs = tab.logs();
        let fits = |request: &&Exchange| {
            request.started_ms >= since
                && self
                    .resource_type
                    .is_none_or(|kind| request.kind == kind.name())
                && self
                    .status
                    .is_none_or(|status| request.state() == status.name())
        };
        let requests: Vec<&Exchange> = logs
            .requests
            .iter()
            .map(|(_, request)| request)
            .filter(fits)
            .collect();
        let mut entries: Vec<Value> = requests.iter().map(|request| request.logged()).collect();
        if self.resource_type == Some(ResourceType::Websocket) {
            for (_, socket) in logs.sockets.iter() {
                entries.push(json!({
                    "url": socket.url, "type": "websocket", "method": "GET",
                    "timing": {"started": socket.created_at},
                }));
            }
        }
        let mut value = newest("entries", &logs.requests, entries.into_iter(), self.limit);
        value["summary"] = summarise(&requests);
        Ok(value.into())
    }
}

fn summarise(requests: &[&Exchange]) -> Value {
    let mut by_type = Map::new();
    for request in requests {
        let count = by_type.entry(request.kind).or_insert(0.into());
        *count = (count.as_u64().unwrap_or(0) + 1).into();
    }
    let last_end = requests
        .iter()
        .map(|request| request.started_ms + request.duration.unwrap_or(0.0) as u64)
        .max();
    let load_time = match (requests.first(), last_end) {
        (Some(first), Some(end)) => end.saturating_sub(first.started_ms),
        _ => 0,
    };
    json!({
        "totalRequests": requests.len(),
        "totalSize": requests.iter().map(|request| request.size).sum::<u64>(),
        "totalTransferSize": requests.iter().map(|request| request.transfer_size).sum::<u64>(),
        "byType": by_type,
        "errors": requests.iter().filter(|request| request.state() == "error").count(),
        "loadTime": load_time,
    })
}

impl JobMethod for browser::ClearNetworkLog {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let count = job.shared_tab().await?.logs().clear_requests();
        Ok(json!({"cleared": count}).into())
    }
}

impl JobMethod for browser::NetworkClear {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        job.shared_tab().await?.logs().clear_requests();
        Ok(json!({"cleared": true}).into())
    }
}

impl JobMethod for browser::GetResourceTimeline {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        call_in_frame(job, call, "resourceTimeline").await
    }
}

impl JobMethod for browser::NetworkList {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let tab = job.shared_tab().await?;
        let statuses = self.status_range.as_deref().map(status_range).transpose()?;
        let is_wanted = |wanted: &Option<String>, own: &str| {
            wanted
                .as_ref()
                .is_none_or(|wanted| wanted.eq_ignore_ascii_case(own))
        };
        let fits = |request: &Exchange| {
            is_wanted(&self.method, &request.method)
                && is_wanted(&self.category, request.category())
                && statuses
                    .as_ref()
                    .is_none_or(|range| range.contains(&request.status.unwrap_or(0)))
                && self
                    .url_pattern
                    .as_ref()
                    .is_none_or(|part| request.url.contains(part))
        };
        let log = &tab.logs().requests;
        let entries: Value = log
            .iter()
            .filter(|(_, request)| fits(request))
            .map(|(index, request)| request.listed(index))
            .collect();
        Ok(json!({"entries": entries, "total": log.iter().count()}).into())
    }
}

fn status_range(text: &str) -> Result<RangeInclusive<u64>> {
    let (from, to) = text.split_once('-').unwrap_or((text, text));
    let range = from
        .trim()
        .parse()
        .and_then(|from| Ok(from..=to.trim().parse()?));
    range.map_err(|_| {
        Error::invalid("`statusRange` is not a status or two; write it like 404 or 200-299")
    })
}

impl JobMethod for browser::NetworkDetail {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let tab = job.shared_tab().await?;
        let missing = Error::failed(
            ErrorCode::BrowserInvalidIndex,
            "no request has that index; see `network-list`",
        );
        inspect(&tab, self.index).await.ok_or(missing)
    }
}

impl JobMethod for browser::NetworkCurrent {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let tab = job.shared_tab().await?;
        let missing = Error::failed(
            ErrorCode::BrowserNoneSelected,
            "no request is picked; use `network-select`",
        );
        let Some(index) = tab.logs().picked else {
            return Err(missing);
        };
        inspect(&tab, index).await.ok_or(missing)
    }
}

impl JobMethod for browser::NetworkSelect {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let tab = job.shared_tab().await?;
        if self.index.is_none() && self.url_pattern.is_none() {
            return Err(Error::declined(
                ErrorCode::BrowserMissingParam,
                "give `index` or `urlPattern`",
            ));
        }
        let missing = Error::failed(
            ErrorCode::BrowserNotFound,
            "no request fits; see `network-list`",
        );
        let Some(index) = pick(&mut tab.logs(), self) else {
            return Err(missing);
        };
        inspect(&tab, index).await.ok_or(missing)
    }
}

/// Picks the newest request that fits, and returns its index.
fn pick(logs: &mut Logs, select: &browser::NetworkSelect) -> Option<u64> {
    let (index, _) = logs.requests.iter().rfind(|(index, request)| {
        match (select.index, &select.url_pattern) {
            (Some(wanted), _) => wanted == *index,
            (None, Some(part)) => request.url.contains(part),
            (None, None) => false,
        }
    })?;
    logs.picked = Some(index);
    Some(index)
}

/// Describes a request in full, if the log has one with this index.
async fn inspect(tab: &Tab, index: u64) -> Option<Reply> {
    let (mut detail, body_source) = {
        let logs = tab.logs();
        let (_, request) = logs.requests.iter().rfind(|(number, _)| *number == index)?;
        let has_body = request.duration.is_some() && !request.redirected;
        let body_source = has_body.then(|| (request.id.clone(), request.body_key.clone()));
        (request.detail(index), body_source)
    };
    detail["responseBody"] = Value::Null;
    // A browser keeps a body only for so long.
    if let Some((id, key)) = body_source
        && let Ok(body) = tab.ask(|| tab.driver.response_body(&id, &key)).await
    {
        let shown: String = body.text.chars().take(MAX_SHOWN_BODY_CHARS).collect();
        let is_truncated = shown.len() < body.text.len();
        detail["responseBody"] = shown.into();
        detail["responseBodyIsBase64"] = body.is_base64.into();
        detail["responseBodyTruncated"] = is_truncated.into();
    }
    Some(detail.into())
}

impl JobMethod for browser::GetWebsockets {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let tab = job.shared_tab().await?;
        let log = &tab.logs().sockets;
        let connections = log.iter().map(|(index, socket)| {
            let mut socket = json!(socket);
            socket["index"] = index.into();
            socket
        });
        Ok(newest("connections", log, connections, u64::MAX).into())
    }
}

impl JobMethod for browser::GetWebsocketMessages {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let tab = job.shared_tab().await?;
        let log = &tab.logs().socket_messages;
        let messages = log.since(0).filter(|message| {
            self.connection_index
                .is_none_or(|index| message["connectionIndex"] == index)
        });
        Ok(newest("messages", log, messages, self.limit).into())
    }
}

impl JobMethod for browser::SetRequestInterception {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        // A tab that is not there is reported before a rule that is wrong.
        job.shared_tab().await?;
        let rules: Vec<Rule> = parse_list("rules", &self.rules)?;
        for rule in &rules {
            rule.check().map_err(Error::invalid)?;
        }
        job.apply_setting(Setting::Rules(rules.into())).await?;
        Ok(json!({"activeRules": self.rules.len()}).into())
    }
}

impl JobMethod for browser::GetInterceptedRequests {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let tab = job.shared_tab().await?;
        let since = since_ms(self.since.as_deref())?;
        let log = &tab.logs().intercepted;
        Ok(newest("requests", log, log.since(since), self.limit).into())
    }
}

impl JobMethod for browser::ClearRequestInterception {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let count = job.shared_tab().await?.notes().settings.rules.len();
        job.apply_setting(Setting::Rules(Arc::default())).await?;
        Ok(json!({"cleared": count}).into())
    }
}
