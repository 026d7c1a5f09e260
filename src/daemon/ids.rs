//! Random ids for the requests and traces that come without one.

use std::io;
use std::sync::Mutex;

use uuid::Uuid;

use crate::platform::lock;

/// A stream from one secret seed, so that an id costs no system call and still cannot be guessed.
pub struct Ids(Mutex<blake3::OutputReader>);

impl Ids {
    pub fn new() -> io::Result<Self> {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed).map_err(io::Error::other)?;
        Ok(Self(blake3::Hasher::new_keyed(&seed).finalize_xof().into()))
    }

    pub fn next(&self) -> Uuid {
        let mut bytes = [0; 16];
        lock(&self.0).fill(&mut bytes);
        uuid::Builder::from_random_bytes(bytes).into_uuid()
    }
}
