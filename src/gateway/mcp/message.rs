//! Reads what the client sends. A line that the server could read differently is never passed on.

use std::collections::HashSet;

use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::fields::fields;
use crate::text::mask;

/// The key by which a request shows that it follows the revision of 2026 or a later one.
const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";

/// One message, with the line to pass on for it.
#[derive(Debug)]
pub(super) enum Message {
    Call(Box<McpCall>),
    List { id: Value, line: String },
    Cancel { id: Value, line: String },
    Other(String),
}

/// A `tools/call`.
#[derive(Debug)]
pub(super) struct McpCall {
    pub id: Value,
    pub line: String,
    pub tool: String,
    pub arguments: Map<String, Value>,
    /// The answers with which a client repeats a call that the server had questions about.
    pub responses: Option<Value>,
    pub progress_token: Option<Value>,
    /// The client has asked for a task in place of the tool's result.
    pub wants_task: bool,
    /// What a request of the proxy's own has to carry, in the newer revisions.
    pub meta: Option<Value>,
}

/// Why a line is refused.
#[derive(Debug)]
pub(super) struct Fault {
    id: Value,
    code: i64,
    why: String,
}

impl Fault {
    pub(super) fn invalid(id: Option<&Value>, why: impl ToString) -> Self {
        Self { id: id.cloned().unwrap_or_default(), code: -32600, why: why.to_string() }
    }

    fn unreadable(why: impl ToString) -> Self {
        Self { code: -32700, ..Self::invalid(None, why) }
    }

    pub(super) fn response(&self) -> Value {
        let message = format!("myclaw did not pass this message on: {}", mask(&self.why));
        error_response(&self.id, self.code, &message)
    }
}

/// MCP leaves out an id that is not known, where JSON-RPC has `null`.
fn error_response(id: &Value, code: i64, message: &str) -> Value {
    let mut response = json!({ "jsonrpc": "2.0", "error": { "code": code, "message": message } });
    if id.is_string() || id.is_number() {
        response["id"] = id.clone();
    }
    response
}

impl McpCall {
    /// The answer to a call that did not run. It is a result, since a model may never see an error.
    pub(super) fn refusal(&self, text: &str) -> Value {
        // The only result that such a client takes is a task.
        if self.wants_task {
            return error_response(&self.id, -32600, &mask(text));
        }
        let mut result =
            json!({ "isError": true, "content": [{ "type": "text", "text": mask(text) }] });
        if self.meta.is_some() {
            result["resultType"] = json!("complete");
        }
        json!({ "jsonrpc": "2.0", "id": self.id, "result": result })
    }
}

/// The messages in a line. A batch is split, so that no call can ride along in one.
pub(super) fn read(line: &[u8]) -> Vec<Result<Message, Fault>> {
    let text = match str::from_utf8(line) {
        Ok(text) => text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']),
        Err(cause) => return vec![Err(Fault::unreadable(cause))],
    };
    match text.trim_start().chars().next() {
        None => Vec::new(),
        Some('[') => match serde_json::from_str::<Vec<&RawValue>>(text) {
            Ok(items) if items.is_empty() => vec![Err(Fault::invalid(None, "the batch is empty"))],
            Ok(items) => items.iter().map(|item| read_one(item.get())).collect(),
            Err(cause) => vec![Err(Fault::unreadable(cause))],
        },
        Some(_) => vec![read_one(text)],
    }
}

/// Some parsers match keys in any letter case.
fn fold(key: &str) -> String {
    key.to_uppercase().to_lowercase()
}

fn read_one(text: &str) -> Result<Message, Fault> {
    const KEYS: [&str; 3] = ["id", "method", "params"];
    let mut found = [None; 3];
    for (key, value) in fields(text).map_err(Fault::unreadable)? {
        let key: String = serde_json::from_str(key.get()).map_err(Fault::unreadable)?;
        if let Some(index) = KEYS.iter().position(|known| *known == fold(&key))
            && (found[index].replace(value.get()).is_some() || key != KEYS[index])
        {
            return Err(Fault::invalid(None, format!("the key {key:?} is ambiguous")));
        }
    }
    let [id, method, params] = found;
    let parse = |json: Option<&str>| {
        serde_json::from_str::<Value>(json.unwrap_or("null")).map_err(Fault::unreadable)
    };
    let id = parse(id)?;
    // Some servers end a line at a carriage return, which JSON allows between any two values.
    let line = text.replace('\r', " ");
    match parse(method)? {
        Value::Null => Ok(Message::Other(line)),
        Value::String(method) => Ok(match fold(method.trim()).as_str() {
            "tools/call" => Message::Call(Box::new(read_call(id, params, line)?)),
            "tools/list" => Message::List { id, line },
            "notifications/cancelled" => {
                Message::Cancel { id: parse(params)?["requestId"].clone(), line }
            }
            _ => Message::Other(line),
        }),
        _ => Err(Fault::invalid(Some(&id), "`method` must be a string")),
    }
}

fn read_call(id: Value, params: Option<&str>, line: String) -> Result<McpCall, Fault> {
    if !(id.is_string() || id.is_i64() || id.is_u64()) {
        return Err(Fault::invalid(None, "a tools/call needs a string or an integer as its id"));
    }
    let fault =
        |why: &dyn ToString| Fault { code: -32602, ..Fault::invalid(Some(&id), why.to_string()) };
    let text = params.unwrap_or("{}");
    let params: Value = serde_json::from_str(text).map_err(|cause| fault(&cause))?;
    let is_misspelled = |key: &String| {
        ["name", "arguments"].iter().any(|known| *known == fold(key) && known != key)
    };
    let mut keys = params["arguments"].as_object().into_iter().flat_map(Map::keys);
    let mut folded = HashSet::new();
    if written_keys(text) != count_keys(&params)
        || params.as_object().is_some_and(|fields| fields.keys().any(is_misspelled))
        || !keys.all(|key| folded.insert(fold(key)))
    {
        return Err(fault(&"a key comes twice, so the server might not run what was approved"));
    }
    let Value::Object(mut params) = params else { return Err(fault(&"`params` is no object")) };
    let Some(Value::String(tool)) = params.remove("name") else {
        return Err(fault(&"`params.name` must be a string"));
    };
    let arguments = match params.remove("arguments") {
        None | Some(Value::Null) => Map::new(),
        Some(Value::Object(arguments)) => arguments,
        Some(_) => return Err(fault(&"`params.arguments` must be an object")),
    };
    let mut meta = params.remove("_meta").unwrap_or_default();
    let progress_token = meta.as_object_mut().and_then(|meta| meta.remove("progressToken"));
    Ok(McpCall {
        id,
        line,
        tool,
        arguments,
        wants_task: params.get("task").is_some_and(Value::is_object),
        responses: params.remove("inputResponses"),
        progress_token: progress_token.filter(|token| token.is_string() || token.is_number()),
        meta: meta.get(VERSION_KEY).is_some().then_some(meta),
    })
}

/// How many keys stand in valid JSON text: one for each colon outside a string.
fn written_keys(json: &str) -> usize {
    let (mut count, mut in_string, mut bytes) = (0, false, json.bytes());
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'"' => in_string = !in_string,
            b':' if !in_string => count += 1,
            _ => {}
        }
    }
    count
}

fn count_keys(value: &Value) -> usize {
    match value {
        Value::Object(fields) => fields.len() + fields.values().map(count_keys).sum::<usize>(),
        Value::Array(items) => items.iter().map(count_keys).sum(),
        _ => 0,
    }
}
