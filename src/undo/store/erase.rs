//! Erasing all that the store holds of some requests.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::path::Path;
use std::time::SystemTime;

use super::index::{Folder, Limit};
use super::{Lookup, Name, Role, Store, Writer, sync_folder};
use crate::approval::RequestId;
use crate::undo::change::{After, Before};
use crate::undo::rollback::step::Step;
use crate::undo::walk::{Extent, Roots};
use crate::undo::{Error, Result, UndoConfig};

/// Erases, durably, all that the store in `folder` holds of these requests: their copies, what an
/// undo of them replaced, and every object that no other snapshot needs. No daemon may be running.
pub fn erase(folder: &Path, requests: &HashSet<RequestId>) -> io::Result<()> {
    unlimited(folder).and_then(|store| store.erase(requests)).map_err(io::Error::other)
}

/// Like [`erase`], for all that was saved before `time`, whether or not the ledger still knows it.
pub fn erase_before(folder: &Path, time: SystemTime) -> io::Result<()> {
    let store = unlimited(folder).map_err(io::Error::other)?;
    store.index()?.trim(time, u64::MAX, time)?;
    let is_old = |journal: &Path| {
        journal.metadata().and_then(|found| found.modified()).is_ok_and(|modified| modified < time)
    };
    let old = store.journals().filter(|(_, journal)| is_old(journal));
    let old = old.map(|(request_id, _)| request_id).collect();
    store.erase(&old).map_err(io::Error::other)
}

fn unlimited(folder: &Path) -> Result<Store> {
    let folder = Folder(folder.to_owned());
    super::has_format(&folder)?;
    let config = UndoConfig { max_total: u64::MAX / 2, ..UndoConfig::default() };
    Ok(Store::new(folder, config, (0, 0), Default::default()))
}

impl Store {
    /// Does what [`erase`] does, in a store that is open.
    pub fn erase(&self, requests: &HashSet<RequestId>) -> Result<()> {
        let holding = self.index()?.holding(requests);
        // Steps come first, since the copies tell which of them are whose.
        let (steps, others): (Vec<_>, Vec<_>) =
            holding.into_iter().partition(|name| name.role.is_steps());
        for name in steps {
            if self.keep_others_steps(name, requests).is_err() {
                self.remove(name)?;
            }
        }
        // A project's last copy holds what the requests wrote.
        let baselines: Vec<_> =
            self.index()?.names().filter(|name| name.role == Role::Baseline).collect();
        others.into_iter().chain(baselines).try_for_each(|name| self.remove(name))?;
        self.projects.forget(true);
        for (_, journal) in self.journals().filter(|(request_id, _)| requests.contains(request_id))
        {
            fs::remove_dir_all(journal)?;
        }
        let folders = [self.folder.snapshots(), self.folder.objects(), self.folder.journals()];
        Ok(folders
            .iter()
            .filter(|folder| folder.exists())
            .try_for_each(|folder| sync_folder(folder))?)
    }

    /// Rewrites the steps of an undo without the paths that the `erased` requests changed.
    fn keep_others_steps(&self, name: Name, erased: &HashSet<RequestId>) -> Result<()> {
        let (gone, kept): (Vec<_>, Vec<_>) =
            self.requests_of(name)?.into_iter().partition(|id| erased.contains(id));
        let mut theirs = Roots::default();
        for request_id in gone {
            self.add_changed(request_id, &mut theirs)?;
        }
        let mut lookup = Lookup::new(self);
        let mut steps: Vec<Step> = lookup.read(name)?;
        steps.retain(|step| !theirs.covers(&step.path));
        if steps.is_empty() || kept.is_empty() {
            return Err(Error::Missing);
        }
        let mut writer = Writer::new(self, Limit::Promised);
        let nodes = steps.iter().flat_map(|step| step.from.iter().chain(&step.to));
        for digest in
            nodes.filter_map(|node| node.file()?.digest).filter(|digest| lookup.has(digest))
        {
            writer.copy_from(&lookup, &digest)?;
        }
        writer.commit(name, kept, &steps).map(drop)
    }

    /// Adds all that a request may have changed. It fails if the store cannot tell.
    fn add_changed(&self, request_id: RequestId, roots: &mut Roots) -> Result<()> {
        let mut lookup = Lookup::new(self);
        let places = match lookup.read::<After>(Name::after(request_id)) {
            Ok(after) => {
                after.changed.into_keys().for_each(|path| roots.add(path, Extent::Itself));
                after.blind
            }
            Err(_) => {
                let names = self.owned_by(request_id)?;
                let copy = names.into_iter().find(|name| name.role == Role::Before);
                lookup.read::<Before>(copy.ok_or(Error::Missing)?)?.roots
            }
        };
        places.iter().for_each(|(path, extent)| roots.add(path.clone(), extent));
        Ok(())
    }
}
