//! The JSON-RPC envelope.

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{ErrorKind, MESSAGE_VALUES_MAX, Notification, RpcError};

/// A call from a client. One with no `id` gets no answer.
#[derive(Debug, Clone)]
pub struct RpcCall {
    /// What the answer has to carry.
    pub id: Option<Value>,
    /// The method's name.
    pub method: String,
    /// An object, which is left as text until its method's type is known.
    pub params: Box<RawValue>,
}

/// A call whose fields are not checked yet.
#[derive(Deserialize)]
struct Envelope {
    jsonrpc: Option<Value>,
    #[serde(default, deserialize_with = "even_null")]
    id: Option<Value>,
    method: Option<Value>,
    params: Option<Box<RawValue>>,
}

fn even_null<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(from).map(Some)
}

impl RpcCall {
    /// Reads one line. An error comes with the id to send it under.
    pub fn parse(line: &[u8]) -> Result<Self, (Value, RpcError)> {
        const FORM: &str =
            r#"send one object a line, as {"jsonrpc":"2.0","id":1,"method":"...","params":{...}}"#;
        let malformed = |id: &Option<Value>, what: &str| {
            (
                id.clone().unwrap_or_default(),
                RpcError::new(ErrorKind::InvalidRequest, format!("{what}: {FORM}")),
            )
        };
        if line.len() > MESSAGE_VALUES_MAX && values(line) > MESSAGE_VALUES_MAX {
            let text = format!(
                "the message has more than {MESSAGE_VALUES_MAX} values, which is the limit: send \
                 less, such as a digest in place of content"
            );
            return Err((Value::Null, RpcError::new(ErrorKind::Limit, text)));
        }
        let unreadable = |cause: serde_json::Error| {
            let text = format!("malformed JSON ({cause}): {FORM}");
            (Value::Null, RpcError::new(ErrorKind::ParseError, text))
        };
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        if !line.trim_ascii_start().starts_with(b"{") {
            serde_json::from_slice::<IgnoredAny>(line).map_err(unreadable)?;
            return Err(malformed(&None, "the message is not a JSON object"));
        }
        let Envelope { jsonrpc, id, method, params } =
            serde_json::from_slice(line).map_err(unreadable)?;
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
        if jsonrpc.is_none_or(|version| version != "2.0") {
            return Err(malformed(&id, r#"`jsonrpc` must be "2.0""#));
        }
        let Some(Value::String(method)) = method else {
            return Err(malformed(&id, "`method` must be a string"));
        };
        match params {
            None => {
                let params = RawValue::from_string("{}".to_owned()).map_err(unreadable)?;
                Ok(Self { id, method, params })
            }
            Some(params) if params.get().starts_with('{') => Ok(Self { id, method, params }),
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
pub fn params<T: DeserializeOwned>(params: &RawValue) -> Result<T, RpcError> {
    // Keeping track of the field takes as long as reading, so only a second reading does it.
    if let Ok(params) = serde_json::from_str(params.get()) {
        return Ok(params);
    }
    let mut reader = serde_json::Deserializer::from_str(params.get());
    serde_path_to_error::deserialize(&mut reader).map_err(|error| {
        // The place would count from the start of the parameters, not of the line.
        let text = error.to_string();
        RpcError::invalid(text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause))
    })
}

/// The line that answers the call with this id.
pub fn response<T: Serialize>(id: &Value, result: &Result<T, RpcError>) -> String {
    #[derive(Serialize)]
    struct Response<'a, T> {
        jsonrpc: &'a str,
        id: &'a Value,
        result: T,
    }
    let encode = |result| serde_json::to_string(&Response { jsonrpc: "2.0", id, result });
    match result.as_ref().map(encode) {
        Ok(Ok(line)) => line + "\n",
        Ok(Err(cause)) => error_response(id, &RpcError::internal(cause)),
        Err(error) => error_response(id, error),
    }
}

/// The line that answers the call with this id, if it has failed.
pub fn error_response(id: &Value, error: &RpcError) -> String {
    format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"error\":{}}}\n", json!(error))
}

/// The line for a notification.
pub fn notification<N: Notification>(params: &N) -> String {
    format!("{}\n", json!({ "jsonrpc": "2.0", "method": N::NAME, "params": params }))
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
    /// Whether it is this notification.
    pub fn is<N: Notification>(&self) -> bool {
        matches!(self, Self::Notification { method, .. } if method == N::NAME)
    }

    /// Its parameters, if it is this notification.
    pub fn read<N: Notification>(self) -> Option<serde_json::Result<N>> {
        match self {
            Self::Notification { method, params } if method == N::NAME => {
                Some(serde_json::from_value(params))
            }
            _ => None,
        }
    }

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
