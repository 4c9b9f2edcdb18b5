//! Local files. Everything here blocks.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use walkdir::{DirEntry, WalkDir};

use crate::message::Content;
use crate::{Blob, Failure, Message, Object};

/// Starts the name of an output that is still being written.
const DRAFT_PREFIX: &str = ".penstock-draft-";

pub(super) fn load(path: &Path) -> io::Result<Blob> {
    Ok(Blob::in_place(path.to_owned(), fs::metadata(path)?.len()))
}

/// Replaces `path` in one step, and durably: its message is about to be deleted.
pub(super) fn save(path: &Path, blob: Blob) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    fs::create_dir_all(folder)?;
    let as_umask_allows = Permissions::from_mode(0o666);
    let mut draft = tempfile::Builder::new()
        .prefix(DRAFT_PREFIX)
        .permissions(as_umask_allows)
        .tempfile_in(folder)?;
    blob.into_reader()?.copy_to(draft.as_file_mut())?;
    draft.as_file().sync_data()?;
    draft.persist(path)?;
    File::open(folder)?.sync_all()
}

/// A message for each file below `root`, following links. What cannot be read fails alone.
pub(super) fn walk(root: &Path) -> impl Iterator<Item = Message> {
    WalkDir::new(root)
        .follow_links(true)
        .min_depth(1)
        .into_iter()
        .filter_map(move |entry| {
            let (path, content) = match &entry {
                Ok(entry) => (entry.path(), content_of(entry, root)?),
                Err(error) => (
                    error.path().unwrap_or(root),
                    Content::Unreadable(error.to_string().into()),
                ),
            };
            let name = path.strip_prefix(root).unwrap_or(path);
            Some(Message::new(name.to_string_lossy().into_owned(), content))
        })
}

fn content_of(entry: &DirEntry, root: &Path) -> Option<Content> {
    let is_draft = entry
        .file_name()
        .as_encoded_bytes()
        .starts_with(DRAFT_PREFIX.as_bytes());
    if entry.file_type().is_dir() || is_draft {
        return None;
    }
    Some(match entry.path().strip_prefix(root).ok()?.to_str() {
        _ if !entry.file_type().is_file() => {
            Content::Unreadable(Failure::skip_with_warning("not a regular file"))
        }
        Some(name) => Content::Object(Object::file(entry.path(), name)),
        None => Content::Unreadable("its name is not UTF-8: rename it".into()),
    })
}
