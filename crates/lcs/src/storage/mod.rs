//! Loads, saves and lists files and S3 objects.

mod folder;
mod listing;
mod location;
#[cfg_attr(not(feature = "s3"), path = "no_s3.rs")]
mod s3;

use std::io;
use std::sync::Arc;

pub use listing::Listing;
pub use location::Location;
use location::Root;

use crate::object::Place;
use crate::{Blob, Context, Error, Failure, Object};

/// Loads, saves and lists files and S3 objects.
///
/// S3 is set up on first use, from the usual AWS variables, profiles and roles.
#[derive(Clone, Debug, Default)]
pub struct Storage {
    s3: Arc<s3::S3>,
}

impl Storage {
    /// Fetches an S3 object within the memory budget. A local file stays where it is.
    pub async fn load(&self, object: &Object, context: &Context) -> Result<Blob, Failure> {
        let loaded = match &object.place {
            Place::File(path) => {
                let path = path.clone();
                blocking(move || folder::load(&path)).await
            }
            Place::S3 {
                bucket,
                key,
                version,
            } => self.s3.load(bucket, key, version.as_deref(), context).await,
        };
        loaded.map_err(|failure| failure.during(format_args!("loading {object}")))
    }

    /// Writes `object`, which usually comes from [`Location::join`]. It appears whole or not at all.
    pub async fn save(
        &self,
        object: &Object,
        blob: Blob,
        context: &Context,
    ) -> Result<(), Failure> {
        let saved = match &object.place {
            Place::File(path) => {
                let path = path.clone();
                blocking(move || folder::save(&path, blob)).await
            }
            Place::S3 { bucket, key, .. } => self.s3.save(bucket, key, blob, context).await,
        };
        saved.map_err(|failure| failure.during(format_args!("saving {object}")))
    }

    /// Whether `object` is there.
    pub async fn exists(&self, object: &Object, context: &Context) -> Result<bool, Failure> {
        let exists = match &object.place {
            Place::File(path) => {
                let path = path.clone();
                blocking(move || Ok(path.is_file())).await
            }
            Place::S3 { bucket, key, .. } => self.s3.exists(bucket, key, context).await,
        };
        exists.map_err(|failure| failure.during(format_args!("looking for {object}")))
    }

    /// Fails if `location` is missing or out of reach, so that a run need not fail item by item. It
    /// writes nothing, and so cannot tell whether saving is allowed.
    pub async fn check(&self, location: &Location) -> Result<(), Error> {
        let checked = match &location.0 {
            Root::Folder(root) => tokio::fs::metadata(root)
                .await
                .map(drop)
                .map_err(Failure::from),
            Root::S3 { bucket, prefix } => self.s3.check(bucket, prefix).await,
        };
        checked.map_err(|why| Error::unusable(location, why))
    }

    /// Everything below `location`, as a source. Fails if the location itself cannot be read.
    pub async fn list(&self, location: &Location) -> Result<Listing, Error> {
        let (sender, listing) = Listing::channel();
        let started = match &location.0 {
            Root::Folder(root) => {
                tokio::fs::read_dir(root)
                    .await
                    .map_err(Failure::from)
                    .map(|_| {
                        let root = root.clone();
                        tokio::task::spawn_blocking(move || {
                            folder::walk(&root).all(|message| sender.blocking_send(message).is_ok())
                        });
                    })
            }
            Root::S3 { bucket, prefix } => self.s3.list(bucket, prefix, sender).await,
        };
        started
            .map(|()| listing)
            .map_err(|why| Error::unusable(location, why))
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, Failure> {
    Ok(tokio::task::spawn_blocking(work).await??)
}
