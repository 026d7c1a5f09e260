//! The names that tests and the fixture's generator still use.
#![allow(missing_docs)]

use std::path::PathBuf;

use super::{Account, Copied, FileRow, MayOverwrite, Remainder, Reversible, Rollback, Terms};
use crate::approval::RequestId;
use crate::undo::{Result, Store};

pub type Reversal = Rollback;
pub type Leeway = MayOverwrite;

impl Rollback {
    pub fn undo(store: &Store, owner: RequestId, actions: &[Copied], guess: bool) -> Result<Self> {
        let actions: Vec<_> = actions.iter().cloned().map(Reversible::from).collect();
        let may = MayOverwrite { guessed: guess, unattributed: true, force: false };
        Self::plan(store, &[owner], &actions, may, &[])
    }

    pub fn plan(
        store: &Store,
        owners: &[RequestId],
        actions: &[Reversible],
        may_overwrite: MayOverwrite,
        only: &[PathBuf],
    ) -> Result<Self> {
        let terms = Terms { may_overwrite, only: only.to_vec(), ..Terms::default() };
        Self::new(store, owners, actions, terms)
    }

    pub fn redo(store: &Store, owner: RequestId, _: Vec<RequestId>) -> Result<Option<Self>> {
        let undo = store.past_undos()?.into_iter().find(|undo| undo.owner == owner);
        undo.map(|undo| Self::taking_back(store, &undo, Terms::default())).transpose()
    }

    pub fn preview(&self) -> Account {
        self.account()
    }

    pub fn carry_out(mut self, store: &Store) -> Result<Account> {
        self.apply(store).map(|()| self.account())
    }
}

impl PartialEq<&str> for Remainder {
    fn eq(&self, other: &&str) -> bool {
        format!("{self}") == *other
    }
}

impl PartialEq<String> for FileRow {
    fn eq(&self, other: &String) -> bool {
        self.text(true) == *other
    }
}
