//! Reading the mirror, which any process may do while the daemon appends to it.

use std::fs::File;
use std::io::{self, Read};
use std::ops::ControlFlow;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::record::{HEAD_LEN, MARKER, lengths};
use super::{Context, Damage, End, Fault, LedgerError, Position, Record, Tip, VERSION, scan};

const MAGIC: &[u8; 16] = b"myclaw-ledger 1\n";
const WITHOUT_DETAILS: u32 = 1;
const CHECKPOINT_LEN_MAX: usize = 1 << 16;
const SEARCH_LEN: usize = 1 << 16;

/// What stands before the first frame. A home's own mirror always has the default.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Header {
    /// This is an export from which details were left out.
    pub without_details: bool,
    /// The checkpoint that an export carries.
    pub checkpoint: Option<String>,
}

impl Header {
    /// The length of the default header.
    pub const LIVE_LEN: u64 = 28;

    /// Its bytes.
    pub fn encode(&self) -> Vec<u8> {
        let checkpoint = self.checkpoint.as_deref().unwrap_or_default();
        let mut bytes = MAGIC.to_vec();
        bytes.extend(if self.without_details { WITHOUT_DETAILS } else { 0 }.to_le_bytes());
        bytes.extend((checkpoint.len() as u32).to_le_bytes());
        bytes.extend(checkpoint.as_bytes());
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    /// The header that `bytes` begin with, and its length. The first line can be any version's.
    fn decode(bytes: &[u8]) -> Option<(Self, usize)> {
        let word = |start: usize| Some(u32::from_le_bytes(*bytes.get(start..)?.first_chunk()?));
        let (flags, end) = (word(16)?, 24 + word(20)? as usize);
        (word(end)? == crc32fast::hash(&bytes[..end]) && flags <= WITHOUT_DETAILS).then_some(())?;
        let checkpoint = str::from_utf8(&bytes[24..end]).ok()?;
        let header = Self {
            without_details: flags == WITHOUT_DETAILS,
            checkpoint: (!checkpoint.is_empty()).then(|| checkpoint.to_owned()),
        };
        Some((header, end + 4))
    }
}

/// Fails if the first line of the file at `path`, `myclaw-ledger N`, names a later format.
pub(super) fn refuse_newer(bytes: &[u8], path: &Path) -> Result<(), LedgerError> {
    let number = bytes.strip_prefix(b"myclaw-ledger ").unwrap_or_default();
    let number = number.split(u8::is_ascii_whitespace).next().unwrap_or_default();
    match String::from_utf8_lossy(number).parse() {
        Ok(version) if version > VERSION => Fault::Newer(version).refuse_newer(path),
        _ => Ok(()),
    }
}

/// An open mirror or export. Reading changes nothing, and threads can share one.
#[derive(Debug)]
pub struct Mirror {
    file: File,
    path: PathBuf,
    header: Option<Header>,
    start: u64,
}

impl Mirror {
    /// Opens the file, even if its header is damaged. A newer release's is refused.
    pub fn open(path: &Path) -> Result<Self, LedgerError> {
        Self::from_file(File::open(path).cannot("open", path)?, path)
    }

    /// Like [`open`](Self::open), for a file that is open already. Messages call it `path`.
    pub fn from_file(file: File, path: &Path) -> Result<Self, LedgerError> {
        let mut mirror =
            Self { file, path: path.to_owned(), header: None, start: Header::LIVE_LEN };
        let bytes = mirror.read(0, CHECKPOINT_LEN_MAX)?;
        match Header::decode(&bytes) {
            Some(_) if !bytes.starts_with(MAGIC) => {
                refuse_newer(&bytes, path)?;
            }
            Some((header, length)) => (mirror.header, mirror.start) = (Some(header), length as u64),
            None => {
                let first = memchr::memmem::find(&bytes, &MARKER);
                mirror.start = first.map_or(mirror.start, |offset| offset as u64);
            }
        }
        // No release adds to a ledger that is newer than itself, so the last record tells.
        mirror.find_before(mirror.size()?)?;
        Ok(mirror)
    }

    /// Where it was opened.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its header, unless that is damaged or this is no mirror at all.
    pub fn header(&self) -> Option<&Header> {
        self.header.as_ref()
    }

    /// Its length in bytes, now.
    pub fn size(&self) -> Result<u64, LedgerError> {
        Ok(self.file.metadata().cannot("read", &self.path)?.len())
    }

    /// Whether a repair or a redaction has put another file at its path. Offsets into this one
    /// mean nothing there.
    pub fn is_replaced(&self) -> bool {
        let identity = |file: std::fs::Metadata| (file.dev(), file.ino());
        let named = self.path.metadata().map(identity);
        named.is_ok_and(|named| self.file.metadata().is_ok_and(|open| identity(open) != named))
    }

    /// The place before its first record.
    pub fn start(&self) -> Position {
        Position { offset: self.start, tip: Tip::default() }
    }

    /// Its bytes from `offset` on.
    pub fn bytes_from(&self, offset: u64) -> impl Read + Send {
        Bytes { file: &self.file, offset }
    }

    /// Up to `length` bytes at `offset`.
    pub fn read(&self, offset: u64, length: usize) -> Result<Vec<u8>, LedgerError> {
        let mut bytes = Vec::with_capacity(length.min(SEARCH_LEN));
        let mut source = self.bytes_from(offset).take(length as u64);
        source.read_to_end(&mut bytes).cannot("read", &self.path)?;
        Ok(bytes)
    }

    /// See [`scan`]. To follow appends, scan again from where the last scan ended.
    pub fn scan(
        &self,
        from: Position,
        each: impl FnMut(&Record<'_>) -> ControlFlow<Option<Damage>>,
    ) -> Result<End, LedgerError> {
        let end = scan(self.bytes_from(from.offset), from, each).cannot("read", &self.path)?;
        end.refuse_newer(&self.path)
    }

    /// Like [`scan`](Self::scan), but it reports each stretch of damage to `each` and goes on with
    /// the next sound frame. Nothing links the records after damage to those before it. Damage
    /// with no sound frame after it is only in the result.
    pub fn scan_past_damage(
        &self,
        mut from: Position,
        mut each: impl FnMut(Result<&Record<'_>, Damage>) -> ControlFlow<()>,
    ) -> Result<End, LedgerError> {
        loop {
            let end = self.scan(from, |record| each(Ok(record)).map_break(|()| None))?;
            let Some(damage) = end.damage.filter(|damage| damage.fault != Fault::Cut) else {
                return Ok(end);
            };
            let Some(next) = self.find_from(damage.offset)? else { return Ok(end) };
            // The start of the damaged commit is sound too.
            let mut position = end.position;
            while position.offset < damage.offset
                && let Ok(record) = self.record_at(position.offset)?
            {
                if each(Ok(&record)).is_break() {
                    return Ok(End { position, damage: None });
                }
                position = Position::after(&record);
            }
            from = Position::before(&next);
            if each(Err(damage)).is_break() {
                return Ok(End { position: from, damage: None });
            }
        }
    }

    /// The record whose frame begins at `offset`. Its link to the one before is not checked.
    pub fn record_at(&self, offset: u64) -> Result<Result<Record<'static>, Fault>, LedgerError> {
        let mut bytes = self.read(offset, 1024)?;
        if let Ok((_, frame_len)) = lengths(&bytes)
            && frame_len > bytes.len()
        {
            bytes = self.read(offset, frame_len)?;
        }
        match Record::parse(&bytes, offset) {
            Ok(record) => Ok(Ok(record.into_owned())),
            Err(fault) => fault.refuse_newer(&self.path).map(|()| Err(fault)),
        }
    }

    /// The first sound frame that begins at `offset` or later.
    pub fn find_from(&self, mut offset: u64) -> Result<Option<Record<'static>>, LedgerError> {
        loop {
            let bytes = self.read(offset, SEARCH_LEN)?;
            for index in memchr::memmem::find_iter(&bytes, &MARKER) {
                if let Ok(record) = self.record_at(offset + index as u64)? {
                    return Ok(Some(record));
                }
            }
            if bytes.len() < SEARCH_LEN {
                return Ok(None);
            }
            offset += (SEARCH_LEN - MARKER.len() + 1) as u64;
        }
    }

    /// The last sound frame that ends at `offset` or earlier, for walking backwards. If it ends
    /// earlier, what lies between is damaged.
    pub fn find_before(&self, offset: u64) -> Result<Option<Record<'static>>, LedgerError> {
        if offset < self.start + HEAD_LEN as u64 {
            return Ok(None);
        }
        if let Ok(frame_len) = self.read(offset - 4, 4)?.try_into().map(u32::from_le_bytes)
            && let Some(start) = offset.checked_sub(frame_len.into())
            && let Ok(record) = self.record_at(start)?
            && record.end() == offset
        {
            return Ok(Some(record));
        }
        let mut end = offset;
        while end > self.start {
            let start = end.saturating_sub(SEARCH_LEN as u64).max(self.start);
            let bytes = self.read(start, (end - start) as usize + MARKER.len() - 1)?;
            for index in memchr::memmem::rfind_iter(&bytes, &MARKER) {
                match self.record_at(start + index as u64)? {
                    Ok(record) if record.end() <= offset => return Ok(Some(record)),
                    _ => {}
                }
            }
            end = start;
        }
        Ok(None)
    }

    /// The place after its last whole commit, found from the end of the file with no scan.
    pub fn end(&self) -> Result<Position, LedgerError> {
        let mut offset = self.size()?;
        while let Some(record) = self.find_before(offset)? {
            if record.ends_commit() {
                return Ok(Position::after(&record));
            }
            offset = record.offset();
        }
        Ok(self.start())
    }
}

/// Reads with an offset of its own, so that readers of one file do not move each other.
struct Bytes<'a> {
    file: &'a File,
    offset: u64,
}

impl Read for Bytes<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(buffer, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}
