//! Finds out whether a source folder reaches a path through links or mounts.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::iter::successors;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::task::JoinError;
use walkdir::WalkDir;

/// As many as Linux follows.
const LONGEST_CHAIN: usize = 40;

/// By device and inode, the files and folders that a source leads to, and the name that leads there.
type Targets = HashMap<(u64, u64), PathBuf>;

#[derive(Debug, Default)]
pub(super) struct Links {
    /// Of each source folder. It is searched once, before its first output is saved.
    targets: Mutex<HashMap<PathBuf, Arc<Targets>>>,
    /// The latest source and output folder such that the one reaches no file in the other. Files
    /// are listed folder by folder, so this answers for most of them.
    apart: Mutex<Option<(PathBuf, PathBuf)>>,
}

impl Links {
    /// The names below `root` that lead to `path`, which need not exist yet.
    pub(super) async fn names_of(
        self: &Arc<Self>,
        path: &Path,
        root: &Path,
    ) -> Result<Vec<String>, JoinError> {
        let is_known =
            |apart: &(PathBuf, PathBuf)| apart.0 == root && path.parent() == Some(&apart.1);
        if lock(&self.apart).as_ref().is_some_and(is_known) {
            return Ok(Vec::new());
        }
        let (links, path, root) = (Arc::clone(self), path.to_owned(), root.to_owned());
        tokio::task::spawn_blocking(move || links.search(&path, &root)).await
    }

    fn search(&self, output: &Path, root: &Path) -> Vec<String> {
        let mut known = lock(&self.targets);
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
                    .join(output.strip_prefix(folder).ok()?),
            )
        };
        let Some(path) = output.ancestors().skip(1).find_map(resolve) else {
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
        let names = Vec::from_iter(path.ancestors().filter_map(name_through));
        // A source with links may lead to any single file.
        let has_links = targets.len() > 1;
        if let Some(folder) = output.parent().filter(|_| names.is_empty() && !has_links) {
            *lock(&self.apart) = Some((root.to_owned(), folder.to_owned()));
        }
        names
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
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

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[tokio::test]
    async fn a_harmless_output_vouches_for_no_other_that_a_link_reaches() {
        let top = tempfile::tempdir().unwrap();
        let [plain, linked, out] = ["plain", "linked", "out"].map(|name| top.path().join(name));
        for folder in [&plain, &linked, &out] {
            fs::create_dir(folder).unwrap();
        }
        fs::write(out.join("taken"), "").unwrap();
        symlink(out.join("taken"), linked.join("input")).unwrap();
        symlink(&plain, out.join("back")).unwrap();

        let links = Arc::<Links>::default();
        for (root, output, names) in [
            (&plain, "free", &[][..]),
            (&plain, "back/a", &["a"]),
            (&plain, "back/b", &["b"]),
            (&linked, "free", &[]),
            (&linked, "taken", &["input"]),
        ] {
            assert_eq!(
                links.names_of(&out.join(output), root).await.unwrap(),
                names
            );
        }
    }
}
