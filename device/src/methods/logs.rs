//! The console, the network log and its inspector, WebSockets and interception.

use std::{ops::RangeInclusive, sync::Arc};

use drover_proto::ErrorCode;
use serde_json::{Map, Value, json};

use super::{Method, parse_time};
use crate::{
    error::{Error, Result},
    job::Job,
    limits::MAX_SHOWN_BODY_CHARS,
    tab::{
        Rule, Setting, Tab,
        logs::{Exchange, Logs},
    },
};

pub const NAMES: &[&str] = &[
    "get-console-messages",
    "get-js-errors",
    "clear-console",
    "get-network-log",
    "clear-network-log",
    "network-list",
    "network-detail",
    "network-select",
    "network-current",
    "network-clear",
    "get-websockets",
    "get-websocket-messages",
    "set-request-interception",
    "get-intercepted-requests",
    "clear-request-interception",
];
const DEFAULT_LIMIT: u64 = 100;
const DEFAULT_NETWORK_LIMIT: u64 = 200;

pub async fn serve(job: &Job, method: Method<'_>) -> Result<Value> {
    let tab = job.shared_tab().await?;
    match method.name() {
        "set-request-interception" => {
            let rules: Vec<Rule> = method.parse("rules")?;
            rules
                .iter()
                .try_for_each(Rule::check)
                .map_err(Error::invalid)?;
            let count = rules.len();
            super::set(job, Setting::Rules(rules.into()))
                .await
                .map(|()| json!({"activeRules": count}))
        }
        "clear-request-interception" => {
            let count = tab.notes().settings.rules.len();
            super::set(job, Setting::Rules(Arc::default()))
                .await
                .map(|()| json!({"cleared": count}))
        }
        "network-detail" | "network-select" | "network-current" => inspect(&tab, method).await,
        _ => read(&mut tab.logs(), method),
    }
}

fn read(logs: &mut Logs, method: Method<'_>) -> Result<Value> {
    let since = method
        .text("since")
        .map(parse_time)
        .transpose()
        .map_err(Error::invalid)?
        .unwrap_or(0)
        .max(0) as u64;
    let limit = method.count("limit").unwrap_or(DEFAULT_LIMIT);
    let having = |name: &'static str| {
        move |entry: &Value| {
            method
                .call
                .params
                .get(name)
                .is_none_or(|it| entry[name] == *it)
        }
    };
    Ok(match method.name() {
        "get-console-messages" => newest(
            "messages",
            logs.console.since(since).filter(having("level")),
            limit,
            logs.console.has_dropped(),
        ),
        "get-js-errors" => newest(
            "errors",
            logs.errors.since(0),
            u64::MAX,
            logs.errors.has_dropped(),
        ),
        "clear-console" => {
            logs.errors.clear();
            json!({"cleared": logs.console.clear()})
        }
        "get-intercepted-requests" => newest(
            "requests",
            logs.intercepted.since(since),
            limit,
            logs.intercepted.has_dropped(),
        ),
        "get-websockets" => {
            let numbered = |(index, socket)| {
                let mut socket = json!(socket);
                socket["index"] = json!(index);
                socket
            };
            newest(
                "connections",
                logs.sockets.iter().map(numbered),
                u64::MAX,
                logs.sockets.has_dropped(),
            )
        }
        "get-websocket-messages" => {
            let messages = logs
                .socket_messages
                .since(0)
                .filter(having("connectionIndex"));
            newest(
                "messages",
                messages,
                limit,
                logs.socket_messages.has_dropped(),
            )
        }
        "get-network-log" => network_log(logs, method, since),
        "network-list" => {
            let statuses = method.text("statusRange").map(status_range).transpose()?;
            let same = |name, own: &str| {
                method
                    .text(name)
                    .is_none_or(|wanted| wanted.eq_ignore_ascii_case(own))
            };
            let listed = logs.requests.iter().filter(|(_, it)| {
                same("method", &it.method)
                    && same("category", it.category())
                    && statuses
                        .as_ref()
                        .is_none_or(|range| range.contains(&it.status.unwrap_or(0)))
                    && it.url.contains(method.words("urlPattern"))
            });
            json!({"entries": listed.map(|(index, it)| it.listed(index)).collect::<Value>(), "total": logs.requests.iter().count()})
        }
        name => {
            logs.picked = None;
            let count = logs.requests.clear();
            json!({"cleared": if name == "network-clear" { json!(true) } else { json!(count) }})
        }
    })
}

fn newest(key: &str, entries: impl Iterator<Item = Value>, limit: u64, dropped: bool) -> Value {
    let mut entries: Vec<Value> = entries.collect();
    let left_out = entries
        .drain(..(entries.len() as u64).saturating_sub(limit) as usize)
        .count();
    json!({"count": entries.len(), key: entries, "hasMore": left_out > 0, "dropped": dropped})
}

fn network_log(logs: &Logs, method: Method<'_>, since: u64) -> Value {
    let fits = |it: &&Exchange| {
        it.started_ms >= since
            && method.text("type").is_none_or(|kind| it.kind == kind)
            && method
                .text("status")
                .is_none_or(|state| it.state() == state)
    };
    let found: Vec<&Exchange> = logs
        .requests
        .iter()
        .map(|(_, it)| it)
        .filter(fits)
        .collect();
    let sockets = logs.sockets.iter().filter(|_| method.text("type") == Some("websocket")).map(|(_, socket)| {
        json!({"url": socket.url, "type": "websocket", "method": "GET", "timing": {"started": socket.created_at}})
    });
    let limit = method.count("limit").unwrap_or(DEFAULT_NETWORK_LIMIT);
    let mut value = newest(
        "entries",
        found.iter().map(|it| it.logged()).chain(sockets),
        limit,
        logs.requests.has_dropped(),
    );
    let mut by_type = Map::new();
    for exchange in &found {
        by_type.insert(
            exchange.kind.to_owned(),
            json!(
                by_type
                    .get(exchange.kind)
                    .and_then(Value::as_u64)
                    .unwrap_or(0)
                    + 1
            ),
        );
    }
    let ends = found
        .iter()
        .map(|it| it.started_ms + it.duration.unwrap_or(0.0) as u64);
    value["summary"] = json!({
        "totalRequests": found.len(),
        "totalSize": found.iter().map(|it| it.size).sum::<u64>(),
        "totalTransferSize": found.iter().map(|it| it.transfer_size).sum::<u64>(),
        "byType": by_type,
        "errors": found.iter().filter(|it| it.state() == "error").count(),
        "loadTime": ends.max().zip(found.first()).map_or(0, |(end, first)| end.saturating_sub(first.started_ms)),
    });
    value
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

async fn inspect(tab: &Tab, method: Method<'_>) -> Result<Value> {
    let (mut detail, source) = {
        let logs = &mut *tab.logs();
        let (index, pattern, (code, why)) = match (
            method.name(),
            method.count("index"),
            method.text("urlPattern"),
        ) {
            ("network-current", ..) => (
                logs.picked,
                None,
                (
                    ErrorCode::BrowserNoneSelected,
                    "no request is picked; use `network-select`",
                ),
            ),
            ("network-detail", index, _) => (
                index,
                None,
                (
                    ErrorCode::BrowserInvalidIndex,
                    "no request has that index; see `network-list`",
                ),
            ),
            (_, None, None) => {
                return Err(Error::declined(
                    ErrorCode::BrowserMissingParam,
                    "give `index` or `urlPattern`",
                ));
            }
            (_, index, pattern) => (
                index,
                pattern,
                (
                    ErrorCode::BrowserNotFound,
                    "no request fits; see `network-list`",
                ),
            ),
        };
        let fits = |(number, it): &(u64, &Exchange)| {
            index.map_or(pattern.is_some_and(|part| it.url.contains(part)), |index| {
                index == *number
            })
        };
        let (index, exchange) = logs
            .requests
            .iter()
            .rfind(fits)
            .ok_or_else(|| Error::failed(code, why))?;
        let has_body = exchange.duration.is_some() && !exchange.redirected;
        let found = (
            exchange.detail(index),
            has_body.then(|| (exchange.body_key.clone(), exchange.id.clone())),
        );
        if method.name() == "network-select" {
            logs.picked = Some(index);
        }
        found
    };
    detail["responseBody"] = Value::Null;
    // Chromium keeps a body only for so long.
    if let Some((key, id)) = source
        && let Ok(body) = tab.ask(|| tab.driver.response_body(&id, &key)).await
    {
        let text = &body.text;
        detail["responseBody"] = text
            .chars()
            .take(MAX_SHOWN_BODY_CHARS)
            .collect::<String>()
            .into();
        detail["responseBodyIsBase64"] = body.is_base64.into();
        detail["responseBodyTruncated"] = text.chars().nth(MAX_SHOWN_BODY_CHARS).is_some().into();
    }
    Ok(detail)
}
