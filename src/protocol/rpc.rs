//! The JSON-RPC envelope.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::MESSAGE_VALUES_MAX;
use crate::approval::Refusal;
use crate::text::{escape_lines, mask};

/// An error stays readable even when it quotes a huge value.
const ERROR_CHARS_MAX: usize = 2000;

/// An error as it is sent. Programs go by [`kind`](Self::kind); the message is safe to print.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct RpcError {
    /// The JSON-RPC code.
    pub code: i64,
    /// The cause and the next step.
    pub message: String,
    /// An object with `kind`, and whatever that kind adds.
    #[serde(default)]
    pub data: Box<Value>,
}

impl RpcError {
    /// An error of myclaw's own.
    pub fn new(kind: &str, message: impl std::fmt::Display) -> Self {
        Self::coded(-32000, kind, message)
    }

    /// Parameters that are missing, of the wrong type, or out of range.
    pub fn invalid(message: impl std::fmt::Display) -> Self {
        Self::coded(-32602, "invalid_params", message)
    }

    /// A method that this socket does not have.
    pub fn no_method(message: impl std::fmt::Display) -> Self {
        Self::coded(-32601, "no_method", message)
    }

    /// A failure inside the daemon.
    pub fn internal(message: impl std::fmt::Display) -> Self {
        Self::coded(-32603, "internal", message)
    }

    /// The daemon is going away. Clients take this as a lost connection.
    pub fn stopping() -> Self {
        Self::new("stopping", "the daemon is stopping: try again")
    }

    fn coded(code: i64, kind: &str, message: impl std::fmt::Display) -> Self {
        let message: String = mask(&message.to_string()).chars().take(ERROR_CHARS_MAX).collect();
        let lines: Vec<_> = message.lines().flat_map(escape_lines).collect();
        // Escapes make it up to ten times as long, and a client that does not read holds many.
        let mut message = lines.join("\n");
        message.truncate(message.floor_char_boundary(ERROR_CHARS_MAX));
        Self { code, message, data: Box::new(json!({ "kind": kind })) }
    }

    /// Which error it is, such as `too_early` or `limit`.
    pub fn kind(&self) -> &str {
        self.data["kind"].as_str().unwrap_or_default()
    }
}

impl From<Refusal> for RpcError {
    fn from(refusal: Refusal) -> Self {
        let mut error = Self::new(refusal.kind(), &refusal);
        match refusal {
            Refusal::TooEarly(left) => error.data["wait_ms"] = json!(left),
            Refusal::Decided(approval) => error.data["approval"] = json!(approval),
            _ => {}
        }
        error
    }
}

/// A call from a client. One with no `id` gets no answer.
#[derive(Debug, Clone, PartialEq)]
pub struct Call {
    /// What the answer has to carry.
    pub id: Option<Value>,
    /// The method's name.
    pub method: String,
    /// An object.
    pub params: Value,
}

impl Call {
    /// Reads one line. An error comes with the id to send it under.
    pub fn parse(line: &[u8]) -> Result<Self, (Value, RpcError)> {
        const FORM: &str =
            r#"send one object a line, as {"jsonrpc":"2.0","id":1,"method":"...","params":{...}}"#;
        let malformed = |id: &Option<Value>, what: &str| {
            (
                id.clone().unwrap_or_default(),
                RpcError::coded(-32600, "invalid_request", format!("{what}: {FORM}")),
            )
        };
        if values(line) > MESSAGE_VALUES_MAX {
            let text = format!(
                "the message has more than {MESSAGE_VALUES_MAX} values, which is the limit: send \
                 less, such as a digest in place of content"
            );
            return Err((Value::Null, RpcError::new("limit", text)));
        }
        let mut message = match serde_json::from_slice(
            line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line),
        ) {
            Ok(Value::Object(message)) => message,
            Ok(_) => return Err(malformed(&None, "the message is not a JSON object")),
            Err(cause) => {
                let text = format!("malformed JSON ({cause}): {FORM}");
                return Err((Value::Null, RpcError::coded(-32700, "parse_error", text)));
            }
        };
        let id = message.remove("id");
        match &id {
            None | Some(Value::Null | Value::Number(_)) => {}
            Some(Value::String(text)) if text.len() <= 256 => {}
            Some(_) => {
                return Err(malformed(
                    &None,
                    "`id` must be a number, or a string of at most 256 bytes",
                ));
            }
        }
        if message.get("jsonrpc").and_then(Value::as_str) != Some("2.0") {
            return Err(malformed(&id, r#"`jsonrpc` must be "2.0""#));
        }
        let Some(Value::String(method)) = message.remove("method") else {
            return Err(malformed(&id, "`method` must be a string"));
        };
        match message.remove("params") {
            None | Some(Value::Null) => Ok(Self { id, method, params: json!({}) }),
            Some(params @ Value::Object(_)) => Ok(Self { id, method, params }),
            Some(_) => Err((
                id.unwrap_or_default(),
                RpcError::invalid(format!("`params` must be an object: {FORM}")),
            )),
        }
    }
}

/// About how many values `json` holds, told without parsing it.
fn values(json: &[u8]) -> usize {
    let (mut count, mut is_quoted, mut bytes) = (0, false, json.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_quoted = !is_quoted,
            b'\\' => _ = bytes.next(),
            b',' | b'[' | b'{' if !is_quoted => count += 1,
            _ => {}
        }
    }
    count
}

/// What `json` counts as where memory is shared out. Parsed, it takes at most six times this.
pub fn weight(json: &[u8]) -> usize {
    json.len() + 64 * values(json).min(MESSAGE_VALUES_MAX)
}

/// Reads a call's parameters. An error names the field.
pub fn params<T: DeserializeOwned>(value: Value) -> Result<T, RpcError> {
    serde_path_to_error::deserialize(value).map_err(RpcError::invalid)
}

/// The line that answers the call with this id.
pub fn response(id: &Value, result: &Result<Value, RpcError>) -> String {
    match result {
        Ok(result) => format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"result\":{result}}}\n"),
        Err(error) => format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"error\":{}}}\n", json!(error)),
    }
}

/// The line for a notification.
pub fn notification(method: &str, params: impl Serialize) -> String {
    format!("{}\n", json!({ "jsonrpc": "2.0", "method": method, "params": params }))
}

/// A message from the daemon.
#[derive(Debug, Clone, PartialEq)]
pub enum Incoming {
    /// The answer to a call.
    Response {
        /// The call's id, or `None` where the daemon could not tell which call it was.
        id: Option<u64>,
        /// What came of it.
        result: Result<Value, RpcError>,
    },
    /// Something that the daemon says by itself.
    Notification {
        /// What it is.
        method: String,
        /// The particulars.
        params: Value,
    },
}

impl Incoming {
    /// Reads one line.
    pub fn parse(line: &[u8]) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Message {
            id: Option<u64>,
            method: Option<String>,
            error: Option<RpcError>,
            #[serde(default)]
            params: Value,
            #[serde(default)]
            result: Value,
        }
        let Message { id, method, error, params, result } = serde_json::from_slice(line)?;
        Ok(match method {
            Some(method) => Self::Notification { method, params },
            None => Self::Response { id, result: error.map_or(Ok(result), Err) },
        })
    }
}
