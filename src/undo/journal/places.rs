//! Which tool's folder each path of a running command lies in, with one look at each folder.

use std::collections::HashMap;
use std::sync::Arc;

use super::Hasher;
use crate::policy::Generated;
use crate::undo::generated::{ToolFolder, ToolFolders, build_cache};
use crate::undo::path::RawPath;

type Holder = Option<Arc<ToolFolder>>;

#[derive(Debug)]
pub(super) struct Places {
    tools: ToolFolders,
    /// For each folder that has been looked at, the tool's folder that it is or lies in.
    folders: HashMap<RawPath, Holder, Hasher>,
    /// The last folder that was moved, by its new name and then its old.
    moved: Option<(RawPath, RawPath)>,
}

impl Places {
    pub fn around(project: RawPath) -> Self {
        Self { tools: ToolFolders::around(project), folders: HashMap::default(), moved: None }
    }

    /// The tool's folder that `path` is part of.
    pub fn holder(&mut self, path: &RawPath) -> Holder {
        let holder = self.at(&path.parent()?)?;
        (holder.kind == Generated::Dependencies || !holder.is_older(path)).then_some(holder)
    }

    /// The command is about to put `marker` into a folder that it has made.
    pub fn note_marker(&mut self, folder: &RawPath, marker: &RawPath) {
        if self.is_inside_a_tools(folder) {
            return;
        }
        let find = |name: &str| {
            let path = folder.join(name.as_bytes());
            (path == *marker || path.as_path().is_file()).then_some(path)
        };
        let found = self.tools.recognise(folder, find).map(Arc::new);
        self.folders.retain(|other, _| !other.is_within(folder));
        self.folders.insert(folder.clone(), found);
    }

    /// A folder is about to move, and takes its marker along.
    pub fn note_move(&mut self, from: &RawPath, to: &RawPath) {
        self.folders.remove(to);
        self.moved = Some((to.clone(), from.clone()));
    }

    fn is_inside_a_tools(&self, folder: &RawPath) -> bool {
        folder.parent().and_then(|above| self.folders.get(&above)).is_some_and(Option::is_some)
    }

    fn at(&mut self, folder: &RawPath) -> Holder {
        if let Some(known) = self.folders.get(folder) {
            return known.clone();
        }
        let source = self.moved.take_if(|(to, _)| to == folder).map(|(_, from)| from);
        let found = match folder.parent().and_then(|parent| self.at(&parent)) {
            Some(above) if above.kind == Generated::Dependencies => {
                Some(build_cache(&above.path, folder).map_or(above, Arc::new))
            }
            Some(above) if !above.is_foreign(folder) => Some(above),
            _ => self.tools.recognise_as(folder, source.as_ref().unwrap_or(folder)).map(Arc::new),
        };
        self.folders.insert(folder.clone(), found.clone());
        found
    }
}
