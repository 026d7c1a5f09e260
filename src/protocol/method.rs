//! What ties a type to its name on the sockets.

use serde::Serialize;
use serde::de::DeserializeOwned;

/// The sockets that have a method.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    /// `agent.sock` and the guests' sockets.
    Agents,
    /// `approver.sock`.
    Approvers,
    /// All of them.
    Both,
}

/// The parameters of one method, which stand for the method.
pub trait Method: Serialize + DeserializeOwned + Send + 'static {
    /// Its name on the socket.
    const NAME: &'static str;
    /// Who may call it.
    const AUDIENCE: Audience;
    /// Its result.
    type Output: Serialize + DeserializeOwned + Send + 'static;
}

/// The parameters of a message that the daemon sends by itself.
pub trait Notification: Serialize + DeserializeOwned {
    /// Its name on the socket.
    const NAME: &'static str;
}

/// Declares methods, each as `Audience "name": Parameters => Result;`.
macro_rules! methods {
    ($($audience:ident $name:literal: $params:ty => $output:ty;)+) => {$(
        impl $crate::protocol::Method for $params {
            const NAME: &'static str = $name;
            const AUDIENCE: $crate::protocol::Audience = $crate::protocol::Audience::$audience;
            type Output = $output;
        }
    )+};
}
pub(crate) use methods;
