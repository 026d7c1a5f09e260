//! Which tool's folder each path of a running command lies in, with one look at each folder.

use std::collections::HashMap;
use std::sync::Arc;

use super::Hasher;
use crate::policy::Generated;
use crate::undo::generated::{ToolFolder, ToolFolders};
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
    pub(super) fn around(project: RawPath) -> Self {
        Self { tools: ToolFolders::around(project), folders: HashMap::default(), moved: None }
    }

    /// The tool's folder that `path` is part of.
    pub(crate) fn holder(&mut self, path: &RawPath) -> Holder {
        let holder = self.at(&path.parent()?)?;
        (holder.kind == Generated::Dependencies || !holder.disowns(path)).then_some(holder)
    }

    /// Reads what git tracks before a change to `path` can hide that.
    pub(super) fn read_index_before(&self, path: &RawPath) {
        if matches!(path.name(), b"index" | b".git") || path.name().starts_with(b"sharedindex.") {
            self.tools.read_indexes(path);
        }
    }

    /// Any other folder is about to move, and takes its marker along.
    pub(crate) fn note_move(&mut self, from: &RawPath, to: &RawPath) {
        self.folders.remove(to);
        self.moved = Some((to.clone(), from.clone()));
    }

    /// Whether `folder` itself is a folder of build output.
    pub(super) fn is_output(&mut self, folder: &RawPath) -> bool {
        self.at(folder).is_some_and(|tool| tool.kind == Generated::Output && tool.path == *folder)
    }

    /// Whether `path` is part of some build output.
    pub(super) fn is_in_output(&mut self, path: &RawPath) -> bool {
        self.holder(path).is_some_and(|tool| tool.kind == Generated::Output)
    }

    /// The folder of output `from` is about to move, and stays output under its new name.
    pub(super) fn carry_output(&mut self, from: &RawPath, to: &RawPath) {
        let renamed = self.at(from).map(|tool| Arc::new(tool.renamed(to)));
        self.folders.insert(to.clone(), renamed);
    }

    fn at(&mut self, folder: &RawPath) -> Holder {
        if let Some(known) = self.folders.get(folder) {
            return known.clone();
        }
        let source = self.moved.take_if(|(to, _)| to == folder).map(|(_, from)| from);
        let found = match folder.parent().and_then(|parent| self.at(&parent)) {
            Some(above) if above.kind == Generated::Dependencies => {
                Some(self.tools.build_cache(&above.path, folder).map_or(above, Arc::new))
            }
            Some(above) if !above.is_foreign(folder) => Some(above),
            _ => self.tools.recognise_as(folder, source.as_ref().unwrap_or(folder)).map(Arc::new),
        };
        self.folders.insert(folder.clone(), found.clone());
        found
    }
}
