//! Reads a JSON object as it is written: in order, with repeated keys, and with nothing decoded.

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

/// The keys and values of the object in `json`.
pub(super) fn fields(json: &str) -> serde_json::Result<Vec<(&RawValue, &RawValue)>> {
    let mut reader = serde_json::Deserializer::from_str(json);
    let fields = reader.deserialize_map(Fields)?;
    reader.end().map(|()| fields)
}

struct Fields;

impl<'de> Visitor<'de> for Fields {
    type Value = Vec<(&'de RawValue, &'de RawValue)>;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}
