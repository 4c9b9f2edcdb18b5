//! Objects in S3.

mod connection;
mod upload;

use std::io::Write;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use object_store::aws::AmazonS3;
use object_store::path::Path;
use object_store::{GetOptions, GetResult, ObjectMeta, ObjectStore, ObjectStoreExt};
use tokio::sync::mpsc::Sender;
use tokio::sync::{OnceCell, Semaphore};

use self::connection::{CALLER, Connection};
use super::blocking;
use super::location::{check_bucket, check_name};
use crate::message::Content;
use crate::{Blob, Context, Failure, Message, Object};

#[derive(Debug)]
pub(super) struct S3 {
    connection: OnceCell<Connection>,
    buffers: Arc<Semaphore>,
}

impl Default for S3 {
    fn default() -> Self {
        Self {
            connection: OnceCell::new(),
            buffers: Arc::new(Semaphore::new(upload::BUFFERS)),
        }
    }
}

impl S3 {
    async fn bucket(&self, name: &str) -> Result<AmazonS3, Failure> {
        check_bucket(name)?;
        // Boxed, or the SDK's large future would be part of every item's.
        let connect = || Box::pin(async { Connection::new(&aws_config::load_from_env().await) });
        self.connection.get_or_try_init(connect).await?.bucket(name)
    }

    pub(super) async fn load(
        &self,
        bucket: &str,
        key: &str,
        version: Option<&str>,
        context: &Context,
    ) -> Result<Blob, Failure> {
        let (store, path) = (self.bucket(bucket).await?, path(key)?);
        let options = GetOptions {
            version: version.map(str::to_owned),
            ..GetOptions::default()
        };
        let load = async {
            download(
                store.get_opts(&path, options).await.map_err(explain)?,
                context,
            )
            .await
        };
        CALLER.scope(context.clone(), load).await
    }

    pub(super) async fn save(
        &self,
        bucket: &str,
        key: &str,
        blob: Blob,
        context: &Context,
    ) -> Result<(), Failure> {
        let (store, path) = (self.bucket(bucket).await?, path(key)?);
        CALLER
            .scope(
                context.clone(),
                upload::upload(&store, &path, blob, Arc::clone(&self.buffers)),
            )
            .await
    }

    pub(super) async fn exists(
        &self,
        bucket: &str,
        key: &str,
        context: &Context,
    ) -> Result<bool, Failure> {
        let (store, path) = (self.bucket(bucket).await?, path(key)?);
        CALLER.scope(context.clone(), exists(&store, &path)).await
    }

    /// Asks for a key that is not there. A refusal will do too: a writer need not be a reader.
    pub(super) async fn check(&self, bucket: &str, prefix: &str) -> Result<(), Failure> {
        let (store, path) = (
            self.bucket(bucket).await?,
            path(&format!("{prefix}.penstock-check"))?,
        );
        let is_harmless =
            |why: &str| why.starts_with("NoSuchKey") || why.starts_with("AccessDenied");
        match store.get(&path).await.map_err(explain) {
            Err(why) if !is_harmless(&why.to_string()) => Err(why),
            _ => Ok(()),
        }
    }

    /// Reads the first page, then feeds `sender` in the background.
    pub(super) async fn list(
        &self,
        bucket: &str,
        prefix: &str,
        sender: Sender<Message>,
    ) -> Result<(), Failure> {
        let store = self.bucket(bucket).await?;
        let mut rest = store.list(Some(&Path::parse(prefix)?));
        let first = rest.try_next().await.map_err(explain)?;
        let (bucket, prefix) = (bucket.to_owned(), prefix.to_owned());
        tokio::spawn(async move {
            let mut entries = stream::iter(first.map(Ok)).chain(rest);
            while let Some(entry) = entries.next().await {
                let message = match entry {
                    Ok(meta) if is_folder_marker(&store, &meta).await => continue,
                    Ok(meta) => listed(&bucket, &prefix, &meta),
                    Err(error) => {
                        let why = explain(error).during("the listing ended early");
                        Message::new(format!("s3://{bucket}/{prefix}"), Content::Unreadable(why))
                    }
                };
                if sender.send(message).await.is_err() {
                    break;
                }
            }
        });
        Ok(())
    }
}

/// `Path` drops a leading or trailing slash, which would name another object.
fn path(key: &str) -> Result<Path, Failure> {
    check_name(key)?;
    Ok(Path::parse(key)?)
}

fn listed(bucket: &str, prefix: &str, meta: &ObjectMeta) -> Message {
    let key = meta.location.as_ref();
    let name = key.strip_prefix(prefix).unwrap_or(key);
    Message::object(
        name,
        Object {
            name: name.to_owned(),
            size: Some(meta.size),
            ..Object::s3(bucket, key)
        },
    )
}

/// The console's "folder" `a/` is listed as an empty `a`, which does not exist.
async fn is_folder_marker(store: &AmazonS3, meta: &ObjectMeta) -> bool {
    meta.size == 0 && matches!(exists(store, &meta.location).await, Ok(false))
}

async fn exists(store: &AmazonS3, path: &Path) -> Result<bool, Failure> {
    match store.head(path).await {
        Ok(_) => Ok(true),
        Err(object_store::Error::NotFound { .. }) => Ok(false),
        Err(error) => Err(explain(error)),
    }
}

async fn download(response: GetResult, context: &Context) -> Result<Blob, Failure> {
    let mut spool = context.spool();
    let fits_in_memory = usize::try_from(response.meta.size).is_ok_and(|size| spool.reserve(size));
    let mut chunks = response.into_stream();
    while let Some(chunk) = chunks.try_next().await? {
        if fits_in_memory {
            spool.write_all(&chunk)?;
        } else {
            spool = blocking(move || spool.write_all(&chunk).map(|()| spool)).await?;
        }
    }
    Ok(spool.finish()?)
}

/// Puts S3's own code and message in place of the request's whole story, when there are some.
fn explain(error: object_store::Error) -> Failure {
    let failure = Failure::from(error);
    let text = failure.to_string();
    let element = |name: &str| Some(text.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
    match element("Code").zip(element("Message")) {
        Some((code, message)) => format!("{code}: {message}").into(),
        None => failure,
    }
}
