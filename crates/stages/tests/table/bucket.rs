//! One client's view of a shared bucket.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use async_trait::async_trait;
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::*;

/// Runs before a client's call of that number. The call fails unless it gives true.
pub(crate) type BeforeCall = dyn Fn(usize) -> BoxFuture<'static, bool> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Client {
    bucket: Arc<InMemory>,
    calls: Arc<AtomicUsize>,
    before: Arc<BeforeCall>,
}

impl Client {
    pub(crate) fn new(bucket: Arc<InMemory>, before: Arc<BeforeCall>) -> Self {
        Self {
            bucket,
            calls: Arc::default(),
            before,
        }
    }

    async fn call(&self) -> Result<&InMemory> {
        if (self.before)(self.calls.fetch_add(1, Relaxed)).await {
            return Ok(&self.bucket);
        }
        Err(Error::Generic {
            store: "test",
            source: "the client has crashed".into(),
        })
    }
}

#[async_trait]
impl ObjectStore for Client {
    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        self.call().await?.put_opts(path, payload, options).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.call().await?.put_multipart_opts(path, options).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.call().await?.get_opts(path, options).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let client = self.clone();
        let delete = async move {
            client
                .call()
                .await
                .map(|bucket| bucket.delete_stream(paths))
        };
        stream::once(delete).try_flatten().boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (client, prefix) = (self.clone(), prefix.cloned());
        let list = async move {
            client
                .call()
                .await
                .map(|bucket| bucket.list(prefix.as_ref()))
        };
        stream::once(list).try_flatten().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.call().await?.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.call().await?.copy_opts(from, to, options).await
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a test's client")
    }
}
