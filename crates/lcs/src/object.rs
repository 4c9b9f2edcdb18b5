//! A file or an S3 object, as an item.

use std::fmt;
use std::path::PathBuf;

/// A file or an S3 object. [`Storage`](crate::Storage) loads it.
///
/// As a stage's item it is read from an S3 notification (direct, or through SNS or EventBridge), or
/// from a body such as `{"bucket":"in","key":"a.csv"}` or `{"url":"s3://in/a.csv"}`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object {
    pub(crate) name: String,
    pub(crate) place: Place,
    pub(crate) size: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    File(PathBuf),
    S3 {
        bucket: String,
        key: String,
        version: Option<String>,
    },
}

impl Object {
    /// The local file at `path`, whose output is to be called after `name`.
    pub fn file(path: impl Into<PathBuf>, name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            place: Place::File(path.into()),
            size: None,
        }
    }

    /// The current version of an S3 object. Its name is its key.
    pub fn s3(bucket: impl Into<String>, key: impl Into<String>) -> Self {
        let key = key.into();
        Self {
            name: key.clone(),
            place: Place::S3 {
                bucket: bucket.into(),
                key,
                version: None,
            },
            size: None,
        }
    }

    /// Its path below the folder or prefix that was listed, or its whole key if a message named it.
    pub fn name(&self) -> &str {
        &self.name
    }
}

/// Its path or URL.
impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Place::File(path) => path.display().fmt(f),
            Place::S3 {
                bucket,
                key,
                version: None,
            } => write!(f, "s3://{bucket}/{key}"),
            Place::S3 {
                bucket,
                key,
                version: Some(version),
            } => {
                write!(f, "s3://{bucket}/{key} (version {version})")
            }
        }
    }
}
