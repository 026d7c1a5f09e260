//! What has to hold for any input at all. Each check panics if it does not.

mod daemon;
pub mod database;
mod policy;
mod protocol;
pub mod record;
mod text;

pub use daemon::Session;

/// Runs the check of one target that needs no daemon.
pub fn check(target: &str, input: &[u8]) {
    let as_text = |check: fn(&str)| str::from_utf8(input).into_iter().for_each(check);
    match target {
        "record" => record::check(input),
        "protocol" => protocol::check(input),
        "postgres" => database::check_postgres(input),
        "redis" => database::check_redis(input),
        "text" => as_text(text::check),
        "patch" => as_text(policy::check_patch),
        "shell" => as_text(policy::check_shell),
        _ => panic!("there is no target called {target}"),
    }
}

/// Asserts that no string in `value` holds a character that acts on a display or hides.
fn assert_visible(value: &serde_json::Value) {
    use serde_json::Value;
    match value {
        Value::String(text) => text::assert_visible(text),
        Value::Array(items) => items.iter().for_each(assert_visible),
        Value::Object(fields) => fields.values().for_each(assert_visible),
        _ => {}
    }
}
