//! Finds out whether a source folder reaches a path through links or mounts. Everything here blocks.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::iter::successors;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use walkdir::WalkDir;

/// As many as Linux follows.
const LONGEST_CHAIN: usize = 40;

/// By device and inode, the files and folders that a source leads to, and the name that leads there.
type Targets = HashMap<(u64, u64), PathBuf>;

/// The targets of each source folder. It is searched once, before its first output is saved.
#[derive(Debug, Default)]
pub(super) struct Links(Mutex<HashMap<PathBuf, Arc<Targets>>>);

impl Links {
    /// The names below `root` that lead to `path`, which need not exist yet.
    pub(super) fn names_of(&self, path: &Path, root: &Path) -> Vec<String> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let targets = known
            .entry(root.to_owned())
            .or_insert_with(|| Arc::new(targets(root)));
        let targets = Arc::clone(targets);
        drop(known);

        // A save replaces the last part itself, even if that is a link.
        let resolve = |folder: &Path| {
            Some(
                folder
                    .canonicalize()
                    .ok()?
                    .join(path.strip_prefix(folder).ok()?),
            )
        };
        let Some(path) = path.ancestors().skip(1).find_map(resolve) else {
            return Vec::new();
        };
        let name_through = |ancestor: &Path| {
            let link = targets.get(&identity(&ancestor.symlink_metadata().ok()?))?;
            let name = PathBuf::from_iter(link.iter().chain(path.strip_prefix(ancestor).ok()?));
            name.into_os_string()
                .into_string()
                .ok()
                .filter(|name| !name.is_empty())
        };
        path.ancestors().filter_map(name_through).collect()
    }
}

fn targets(root: &Path) -> Targets {
    let mut targets = Targets::new();
    let entries = WalkDir::new(root).follow_links(true).into_iter().flatten();
    for entry in entries.filter(|entry| entry.depth() == 0 || entry.path_is_symlink()) {
        let follow = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
        let name = entry.path().strip_prefix(root).unwrap_or(entry.path());
        let chain = successors(Some(entry.path().to_owned()), follow).take(LONGEST_CHAIN);
        for target in chain.filter_map(|step| step.symlink_metadata().ok()) {
            targets
                .entry(identity(&target))
                .or_insert_with(|| name.to_owned());
        }
    }
    targets
}

fn identity(file: &Metadata) -> (u64, u64) {
    (file.dev(), file.ino())
}
