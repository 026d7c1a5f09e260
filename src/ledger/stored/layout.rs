//! What layouts are made of: plain values in bincode's standard encoding, lists, and two macros.

use std::sync::Arc;

use bincode::config::standard;
use smol_str::SmolStr;

use crate::approval::{
    BatchId, EffectClass, Fingerprint, Millis, RequestId, Sender, Timestamp, TraceId,
};

/// A layout whose bytes can be read as a `Live`.
pub(super) trait Read<Live> {
    /// Takes one value from the start of `bytes`.
    fn read(bytes: &mut &[u8]) -> Option<Live>;
}

/// A layout in which a `Live` can be written.
pub(super) trait Write<Live> {
    /// Appends one value.
    fn write(live: &Live, out: &mut Vec<u8>);
}

/// Borrowing from the input keeps a false length from reserving memory.
#[inline]
fn take<'a, T: bincode::BorrowDecode<'a, ()>>(bytes: &mut &'a [u8]) -> Option<T> {
    let (value, used) = bincode::borrow_decode_from_slice(bytes, standard()).ok()?;
    *bytes = &bytes[used..];
    Some(value)
}

#[inline]
fn put(value: impl bincode::Encode, out: &mut Vec<u8>) {
    bincode::encode_into_std_write(value, out, standard()).expect("a Vec takes any plain value");
}

pub(super) enum Byte {}
pub(super) enum Uint {}
pub(super) enum Int {}
pub(super) enum Bool {}
pub(super) enum Text {}
pub(super) enum Uuid {}

/// `layout, live type, bincode's type, how to get the live value, how to get bincode's`.
macro_rules! plain {
    ($($layout:ty, $live:ty, $plain:ty, |$read:ident| $to_live:expr, |$value:ident| $to_plain:expr;)*) => {$(
        impl Read<$live> for $layout {
            #[inline]
            fn read(bytes: &mut &[u8]) -> Option<$live> {
                let $read: $plain = take(bytes)?;
                Some($to_live)
            }
        }

        impl Write<$live> for $layout {
            #[inline]
            fn write($value: &$live, out: &mut Vec<u8>) {
                put($to_plain, out);
            }
        }
    )*};
}

fn id(bytes: &[u8]) -> Option<uuid::Uuid> {
    uuid::Uuid::from_slice(bytes).ok()
}

plain! {
    Byte, u8, u8, |byte| byte, |byte| byte;
    Bool, bool, bool, |flag| flag, |flag| flag;
    Uint, u32, u32, |number| number, |number| number;
    Uint, u64, u64, |number| number, |number| number;
    Uint, Millis, u64, |number| Millis(number), |span| span.0;
    Int, i64, i64, |number| number, |number| number;
    Int, Timestamp, i64, |number| Timestamp(number), |time| time.0;
    Text, String, &str, |text| text.to_owned(), |text| text.as_str();
    Text, SmolStr, &str, |text| text.into(), |text| text.as_str();
    Text, Sender, &str, |text| text.into(), |text| text.as_str();
    Text, EffectClass, &str, |text| text.into(), |text| text.as_str();
    Uuid, uuid::Uuid, &[u8], |bytes| id(bytes)?, |id| &id.as_bytes()[..];
    Uuid, RequestId, &[u8], |bytes| RequestId(id(bytes)?), |id| &id.0.as_bytes()[..];
    Uuid, TraceId, &[u8], |bytes| TraceId(id(bytes)?), |id| &id.0.as_bytes()[..];
    Uuid, BatchId, &[u8], |bytes| BatchId(id(bytes)?), |id| &id.0.as_bytes()[..];
    Uuid, Fingerprint, &[u8], |bytes| Fingerprint(id(bytes)?), |id| &id.0.as_bytes()[..];
}

/// A field that a later version added. It takes no bytes, and reads as its default.
pub(super) enum Absent {}

impl<Live: Default> Read<Live> for Absent {
    fn read(_: &mut &[u8]) -> Option<Live> {
        Some(Live::default())
    }
}

impl<Live, L: Read<Live>> Read<Option<Live>> for Option<L> {
    fn read(bytes: &mut &[u8]) -> Option<Option<Live>> {
        if take(bytes)? { L::read(bytes).map(Some) } else { Some(None) }
    }
}

impl<Live, L: Write<Live>> Write<Option<Live>> for Option<L> {
    fn write(live: &Option<Live>, out: &mut Vec<u8>) {
        put(live.is_some(), out);
        live.iter().for_each(|value| L::write(value, out));
    }
}

impl<Live, L: Read<Live>> Read<Vec<Live>> for Vec<L> {
    fn read(bytes: &mut &[u8]) -> Option<Vec<Live>> {
        (0..take::<u64>(bytes)?).map(|_| L::read(bytes)).collect()
    }
}

impl<Live, L: Write<Live>> Write<Vec<Live>> for Vec<L> {
    fn write(live: &Vec<Live>, out: &mut Vec<u8>) {
        put(live.len() as u64, out);
        live.iter().for_each(|value| L::write(value, out));
    }
}

impl<A, B, First: Read<A>, Second: Read<B>> Read<(A, B)> for (First, Second) {
    fn read(bytes: &mut &[u8]) -> Option<(A, B)> {
        Some((First::read(bytes)?, Second::read(bytes)?))
    }
}

impl<A, B, First: Write<A>, Second: Write<B>> Write<(A, B)> for (First, Second) {
    fn write(live: &(A, B), out: &mut Vec<u8>) {
        First::write(&live.0, out);
        Second::write(&live.1, out);
    }
}

/// A pointer around a live value adds no bytes.
macro_rules! pointers {
    ($($pointer:ident)*) => {$(
        impl<Live, L: Read<Live>> Read<$pointer<Live>> for $pointer<L> {
            fn read(bytes: &mut &[u8]) -> Option<$pointer<Live>> {
                L::read(bytes).map($pointer::new)
            }
        }

        impl<Live, L: Write<Live>> Write<$pointer<Live>> for $pointer<L> {
            fn write(live: &$pointer<Live>, out: &mut Vec<u8>) {
                L::write(live, out);
            }
        }
    )*};
}

pointers!(Box Arc);

/// Declares layouts that can be read. Each stands for the type of the same name in the module
/// `live`. A struct lists its fields in stored order, and an enum gives each variant's tag.
macro_rules! readable {
    ($($kind:ident $name:ident $body:tt)*) => {$(
        pub(super) enum $name {}

        impl Read<live::$name> for $name {
            fn read(bytes: &mut &[u8]) -> Option<live::$name> {
                Some(readable!(@$kind $name, bytes, $body))
            }
        }
    )*};
    (@struct $name:ident, $bytes:ident, { $($field:ident: $layout:ty),* $(,)? }) => {
        live::$name { $($field: <$layout>::read($bytes)?),* }
    };
    (@enum $name:ident, $bytes:ident, { $(
        $tag:literal $variant:ident $(($value:ident: $inner:ty))? $({ $($field:ident: $layout:ty),* $(,)? })?
    ),* $(,)? }) => {
        match Byte::read($bytes)? {
            $($tag => live::$name::$variant
                $((<$inner>::read($bytes)?))?
                $({ $($field: <$layout>::read($bytes)?),* })?,)*
            _ => return None,
        }
    };
}

/// Like [`readable!`], and they can be written too. It does not compile while the live type has a
/// field or a variant that the layout lacks.
macro_rules! writable {
    ($($kind:ident $name:ident $body:tt)*) => {$(
        readable!($kind $name $body);

        impl Write<live::$name> for $name {
            fn write(live: &live::$name, out: &mut Vec<u8>) {
                writable!(@$kind $name, live, out, $body);
            }
        }
    )*};
    (@struct $name:ident, $live:ident, $out:ident, { $($field:ident: $layout:ty),* $(,)? }) => {
        $(<$layout>::write(&$live.$field, $out);)*
    };
    (@enum $name:ident, $live:ident, $out:ident, { $(
        $tag:literal $variant:ident $(($value:ident: $inner:ty))? $({ $($field:ident: $layout:ty),* $(,)? })?
    ),* $(,)? }) => {
        match $live {
            $(live::$name::$variant $(($value))? $({ $($field),* })? => {
                Byte::write(&$tag, $out);
                $(<$inner>::write($value, $out);)?
                $($(<$layout>::write($field, $out);)*)?
            })*
        }
    };
}

/// Every live type that has a layout.
pub(super) mod live {
    pub(crate) use crate::approval::telegram::{BotCommand, TelegramEvent};
    pub(crate) use crate::approval::undo::{ActionEvent, Attempt, Processes};
    pub(crate) use crate::approval::upkeep::{Identity, Replica, UpkeepEvent};
    pub(crate) use crate::approval::*;
}
