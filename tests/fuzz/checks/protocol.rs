//! Reading a line from a socket.

use myclaw::protocol::{
    ApprovalRequest, AutonomyParams, DecideParams, Incoming, RevokeParams, RpcCall, RpcError,
    ShowParams, UnmuteParams, error_response, params,
};
use myclaw::protocol::{FinishParams, StartedParams, UndoParams};
use myclaw::text::{mask_arguments, mask_unparsed};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::text::assert_visible;

pub fn check(line: &[u8]) {
    let _ = Incoming::parse(line);
    let RpcCall { id, method, params } = match RpcCall::parse(line) {
        Ok(call) => call,
        Err((id, error)) => return check_error(&id, error),
    };
    let read = match &*method {
        "request" => read::<ApprovalRequest>(&params).and_then(|request| request.validate()),
        "decide" => read::<DecideParams>(&params).map(drop),
        "withdraw" => read::<ShowParams>(&params).map(drop),
        "revoke_batch" => read::<RevokeParams>(&params).map(drop),
        "autonomy" => read::<AutonomyParams>(&params).map(drop),
        "tutor_unmute" => read::<UnmuteParams>(&params).map(drop),
        "undo" => read::<UndoParams>(&params).map(drop),
        "finish" => read::<FinishParams>(&params).map(drop),
        "started" => read::<StartedParams>(&params).map(drop),
        _ => Err(RpcError::new(myclaw::protocol::ErrorKind::NoMethod, &method)),
    };
    if let Err(error) = read {
        check_error(&id.unwrap_or_default(), error);
    }
    let Ok(mut value) = serde_json::from_str(params.get()) else { return };
    let before = leaves(&value);
    if let Value::Object(arguments) = &mut value {
        mask_arguments(arguments, &mask_unparsed);
    }
    assert_eq!(leaves(&value), before, "masking hides a whole argument: {value}");
}

/// What is read can be sent again, as a client does after a restart, and reads the same.
fn read<T: DeserializeOwned + Serialize + PartialEq>(text: &RawValue) -> Result<T, RpcError> {
    let read: T = params(text)?;
    let again = to_raw_value(&read).unwrap();
    assert!(params::<T>(&again).unwrap() == read, "it changes when it is sent again");
    Ok(read)
}

fn check_error(id: &Value, error: RpcError) {
    error.message.split('\n').for_each(assert_visible);
    let line = error_response(id, &error);
    assert_eq!(line.find('\n'), Some(line.len() - 1), "an answer is not one line");
    assert!(serde_json::from_str::<Value>(&line).unwrap()["error"]["code"].is_i64());
}

fn leaves(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.iter().map(leaves).sum(),
        Value::Object(fields) => fields.values().map(leaves).sum(),
        _ => 1,
    }
}
