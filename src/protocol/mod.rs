//! What goes over the sockets: JSON-RPC 2.0, one message a line, with named parameters.

mod approver;
mod call;
mod confine;
mod error;
mod interface;
mod method;
mod open_calls;
mod request;
mod rpc;
mod status;
mod telegram;
mod undo;

pub use approver::*;
pub use call::*;
pub use confine::*;
pub use error::{ErrorKind, RpcError};
pub use interface::*;
pub(crate) use method::methods;
pub use method::{Audience, Method, Notification};
pub use open_calls::*;
pub use request::*;
pub use rpc::{Incoming, RpcCall, error_response, notification, params, response, weight};
pub use status::*;
pub use telegram::*;
pub use undo::*;

/// The longest message that the daemon takes, without its newline.
pub(crate) const MESSAGE_BYTES_MAX: usize = 1 << 20;
/// How many commas and opening brackets a message can have outside its strings, which is about how
/// many values. Parsed, each takes up to 400 bytes.
pub(crate) const MESSAGE_VALUES_MAX: usize = 50_000;
/// How many connections agents can have open, on all their sockets together.
pub(crate) const CONNECTIONS_MAX: usize = 1024;
