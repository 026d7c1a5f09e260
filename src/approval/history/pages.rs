//! Tables that are cut into pages, so that a history can leave most of itself in an archive.
//!
//! A page is fetched when it is first touched. Clones share their pages until one changes them.

use std::hash::Hash;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

const ROWS_PER_PAGE: usize = 512;
const INDEX_PAGES: usize = 256;

/// Names one page of a history: its table, and its position there.
pub type PageId = (u8, usize);

/// Where the pages of a saved history are kept.
pub trait Archive: Send + Sync {
    /// The bytes that [`History::page`](super::History::page) gave when it was saved. The rules
    /// cannot go on without them, so an archive that cannot get them back panics.
    fn page(&self, page: PageId) -> Vec<u8>;
}

/// One table's pages. Serialising it keeps only how many there are.
#[derive(Clone, Serialize, Deserialize)]
#[serde(bound(serialize = "Page: Clone", deserialize = ""), from = "usize", into = "usize")]
pub(super) struct Pages<Page> {
    slots: Vec<OnceLock<Arc<Page>>>,
    archive: Option<(u8, Arc<dyn Archive>)>,
}

impl<Page> From<usize> for Pages<Page> {
    fn from(count: usize) -> Self {
        Self { slots: vec![OnceLock::new(); count], archive: None }
    }
}

impl<Page> From<Pages<Page>> for usize {
    fn from(pages: Pages<Page>) -> Self {
        pages.slots.len()
    }
}

impl<Page: Clone + Default + DeserializeOwned> Pages<Page> {
    fn get(&self, index: usize) -> &Page {
        self.slots[index].get_or_init(|| {
            let Some((table, archive)) = &self.archive else { return Arc::default() };
            let bytes = archive.page((*table, index));
            let decoded = bincode::serde::decode_from_slice(&bytes, bincode::config::legacy());
            Arc::new(decoded.expect("an archive gives back what this program saved").0)
        })
    }

    fn get_mut(&mut self, index: usize) -> &mut Page {
        self.get(index);
        Arc::make_mut(self.slots[index].get_mut().expect("it was just fetched"))
    }
}

/// What saving and attaching need of a table, whatever its pages hold.
pub(super) trait Table {
    fn page_count(&self) -> usize;
    fn page_bytes(&self, index: usize) -> Vec<u8>;
    fn attach(&mut self, table: u8, archive: Arc<dyn Archive>);
}

impl<Page: Clone + Default + Serialize + DeserializeOwned> Table for Pages<Page> {
    fn page_count(&self) -> usize {
        self.slots.len()
    }

    fn page_bytes(&self, index: usize) -> Vec<u8> {
        match (&self.archive, self.slots[index].get()) {
            (Some((table, archive)), None) => archive.page((*table, index)),
            _ => bincode::serde::encode_to_vec(self.get(index), bincode::config::legacy())
                .expect("a page holds only plain values"),
        }
    }

    fn attach(&mut self, table: u8, archive: Arc<dyn Archive>) {
        self.archive = Some((table, archive));
    }
}

/// Rows in the order in which they were added.
#[derive(Clone, Serialize, Deserialize)]
#[serde(bound(serialize = "Row: Clone", deserialize = ""))]
pub(super) struct List<Row> {
    pub pages: Pages<Vec<Row>>,
    len: usize,
}

impl<Row> Default for List<Row> {
    fn default() -> Self {
        Self { pages: 0.into(), len: 0 }
    }
}

impl<Row: Clone + DeserializeOwned> List<Row> {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn get(&self, index: usize) -> &Row {
        &self.pages.get(index / ROWS_PER_PAGE)[index % ROWS_PER_PAGE]
    }

    pub(super) fn get_mut(&mut self, index: usize) -> &mut Row {
        &mut self.pages.get_mut(index / ROWS_PER_PAGE)[index % ROWS_PER_PAGE]
    }

    pub(super) fn push(&mut self, row: Row) {
        if self.len.is_multiple_of(ROWS_PER_PAGE) {
            self.pages.slots.push(Arc::new(Vec::new()).into());
        }
        self.pages.get_mut(self.len / ROWS_PER_PAGE).push(row);
        self.len += 1;
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Row> {
        (0..self.len).map(|index| self.get(index))
    }
}

/// The position in a [`List`] of each id, together with whatever else tells its rows apart.
#[derive(Clone, Serialize, Deserialize)]
#[serde(bound(serialize = "Extra: Clone", deserialize = ""))]
pub(super) struct Index<Extra> {
    pub pages: Pages<HashMap<(Uuid, Extra), u32>>,
}

impl<Extra> Default for Index<Extra> {
    fn default() -> Self {
        Self { pages: INDEX_PAGES.into() }
    }
}

fn page_of(id: Uuid) -> usize {
    usize::from(id.as_bytes().iter().fold(0, |mixed, byte| mixed ^ byte)) % INDEX_PAGES
}

impl<Extra: Copy + Eq + Hash + DeserializeOwned> Index<Extra> {
    pub(super) fn get(&self, id: Uuid, extra: Extra) -> Option<usize> {
        self.pages.get(page_of(id)).get(&(id, extra)).map(|index| *index as usize)
    }

    /// The position that the id has, which is `next` if it had none.
    pub(super) fn get_or_insert(&mut self, id: Uuid, extra: Extra, next: usize) -> usize {
        *self.pages.get_mut(page_of(id)).entry((id, extra)).or_insert(next as u32) as usize
    }
}
