//! `POST /mcp`: Kelpie's compact catalogue of four tools, behind which every method lies.

use drover_kelpie::{
    lan::{ApiError, methods::CONTROL_PATH},
    mcp::{MAX_DESCRIBED, compact, method_of, tool_name},
};
use drover_ops::operations::{
    Operation,
    browser::{control, served},
};
use drover_proto::ErrorCode;
use drover_runtime::Executor;
use http::{Method, header, request::Parts};
use hyper::body::Incoming;
use serde_json::{Value, json};

use super::{
    api::Api,
    requests::{self, HttpResponse, MAX_BODY_BYTES, json_response},
};

const PROTOCOL: &str = "2025-06-18";

/// A JSON-RPC error's code and message.
type RpcError = (i32, &'static str);
const NOT_JSON: RpcError = (-32700, "The body is not JSON.");
const NOT_A_REQUEST: RpcError = (-32600, "That is no JSON-RPC request.");
const UNKNOWN_TOOL: RpcError = (-32601, "There is no such tool.");
const BAD_ARGUMENTS: RpcError = (-32602, "The arguments do not fit the tool's schema.");

fn check_head(head: &Parts) -> Result<(), ApiError> {
    if head.method != Method::POST {
        return Err(ApiError::new(
            405,
            "METHOD_NOT_ALLOWED",
            "this endpoint takes only POST",
        ));
    }
    let version = requests::text(&head.headers, "mcp-protocol-version");
    if version.is_some_and(|version| version != PROTOCOL) {
        return Err(ApiError::new(
            400,
            "BAD_REQUEST",
            format!("this device speaks MCP {PROTOCOL}"),
        ));
    }
    let accept = requests::text(&head.headers, header::ACCEPT).unwrap_or_default();
    if !accept.contains("application/json") || !accept.contains("text/event-stream") {
        return Err(ApiError::new(
            406,
            "NOT_ACCEPTABLE",
            "send Accept: application/json, text/event-stream",
        ));
    }
    Ok(())
}

fn rpc_response(id: &Value, outcome: Result<Value, RpcError>) -> HttpResponse {
    let body = match outcome {
        Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
        Err((code, message)) => {
            json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}})
        }
    };
    json_response(200, &body)
}

fn extensions() -> impl Iterator<Item = &'static Operation> {
    served().filter(|operation| operation.name != "control")
}

/// An image leaves the text for a block of its own.
fn tool_result(mut envelope: Value) -> Value {
    let mut content = Vec::new();
    if let Some(value) = envelope["value"].as_object_mut() {
        let format = value
            .get("format")
            .and_then(Value::as_str)
            .map(|format| format!("image/{format}"));
        let (key, media_type) = match format {
            Some(media_type) => ("image", Some(json!(media_type))),
            None => (
                "data",
                value
                    .get("mimeType")
                    .filter(|_| value.get("type").is_some_and(|it| it == "image"))
                    .cloned(),
            ),
        };
        if let Some(media_type) = media_type
            && let Some(data) = value.shift_remove(key)
        {
            content.push(json!({"type": "image", "data": data, "mimeType": media_type}));
        }
    }
    let failed = envelope["ok"] != true;
    if failed && let Some(fields) = envelope.as_object_mut() {
        fields.shift_remove("value");
    }
    content.push(json!({"type": "text", "text": envelope.to_string()}));
    json!({"content": content, "isError": failed})
}

impl<E: Executor> Api<E> {
    pub async fn mcp(
        &self,
        head: &Parts,
        body: Incoming,
        caller: &str,
    ) -> Result<HttpResponse, ApiError> {
        check_head(head)?;
        let message = match requests::read_json(head, body, MAX_BODY_BYTES).await {
            Ok(message) => message,
            Err(error) if error.code == "INVALID_JSON" => {
                return Ok(rpc_response(&Value::Null, Err(NOT_JSON)));
            }
            Err(error) => return Err(error),
        };
        let method = match message["method"].as_str() {
            Some(method) if message["jsonrpc"] == "2.0" => method,
            _ => return Ok(rpc_response(&message["id"], Err(NOT_A_REQUEST))),
        };
        // A message without an id is a notification, which gets no answer.
        let Some(id) = message.get("id") else {
            return Ok(json_response(202, &Value::Null));
        };
        Ok(rpc_response(
            id,
            self.rpc(method, &message["params"], caller).await,
        ))
    }

    async fn rpc(&self, method: &str, params: &Value, caller: &str) -> Result<Value, RpcError> {
        match method {
            "initialize" => Ok(json!({
                "protocolVersion": PROTOCOL, "capabilities": {"tools": {}}, "serverInfo": {"name": "kelpie", "version": "1"},
            })),
            "ping" => Ok(json!({})),
            "tools/list" => Ok(json!({"tools": compact()})),
            "tools/call" => {
                let arguments = params
                    .get("arguments")
                    .cloned()
                    .unwrap_or_else(|| json!({}));
                self.tool(
                    params["name"].as_str().ok_or(BAD_ARGUMENTS)?,
                    arguments,
                    caller,
                )
                .await
                .map(tool_result)
            }
            _ => Err((-32601, "There is no such method.")),
        }
    }

    async fn tool(
        &self,
        name: &str,
        mut arguments: Value,
        caller: &str,
    ) -> Result<Value, RpcError> {
        let given = arguments.as_object().ok_or(BAD_ARGUMENTS)?.len();
        match name {
            "kelpie_browser_control" if given == 1 => Ok(self
                .call(CONTROL_PATH, arguments["request"].take(), caller)
                .await
                .map_err(|_| BAD_ARGUMENTS)?
                .body),
            "kelpie_extensions" if given == 0 => {
                Ok(control::success(extensions().map(tool_name).collect()))
            }
            "kelpie_extension_tools" if given == 1 => {
                let names = arguments["names"]
                    .as_array()
                    .filter(|names| names.len() <= MAX_DESCRIBED)
                    .ok_or(BAD_ARGUMENTS)?;
                let named =
                    extensions().filter(|operation| names.contains(&tool_name(operation).into()));
                let describe = |it: &Operation| json!({"name": tool_name(it), "description": it.help, "inputSchema": it.schema()});
                Ok(control::success(named.map(describe).collect()))
            }
            "kelpie_extension" if given == 2 => {
                let inner = Some(arguments["arguments"].take())
                    .filter(Value::is_object)
                    .ok_or(BAD_ARGUMENTS)?;
                self.extension(
                    arguments["name"].as_str().ok_or(BAD_ARGUMENTS)?,
                    inner,
                    caller,
                )
                .await
            }
            "kelpie_browser_control"
            | "kelpie_extensions"
            | "kelpie_extension_tools"
            | "kelpie_extension" => Err(BAD_ARGUMENTS),
            _ => self.extension(name, arguments, caller).await,
        }
    }

    async fn extension(
        &self,
        name: &str,
        arguments: Value,
        caller: &str,
    ) -> Result<Value, RpcError> {
        let body = match self
            .call(method_of(name).ok_or(UNKNOWN_TOOL)?.name, arguments, caller)
            .await
        {
            Err(error) if error.status == 404 => return Err(UNKNOWN_TOOL),
            Err(error) => error.body(),
            Ok(reply) => reply.body,
        };
        let error = &body["error"];
        Ok(
            match error["code"].as_str().zip(error["message"].as_str()) {
                Some((code, message)) => control::failure(
                    ErrorCode::from_wire(code),
                    message,
                    error["operationMayHaveCompleted"] == true,
                ),
                None => control::success(body),
            },
        )
    }
}
