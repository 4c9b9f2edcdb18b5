//! Takes the place of S3 in a build without it.

use tokio::sync::mpsc::Sender;

use crate::{Blob, Context, Failure, Message};

const MISSING: &str = "penstock-lcs was built without its `s3` feature";

#[derive(Debug, Default)]
pub(super) struct S3;

impl S3 {
    pub(super) async fn load(
        &self,
        _: &str,
        _: &str,
        _: Option<&str>,
        _: &Context,
    ) -> Result<Blob, Failure> {
        Err(MISSING.into())
    }

    pub(super) async fn save(&self, _: &str, _: &str, _: Blob, _: &Context) -> Result<(), Failure> {
        Err(MISSING.into())
    }

    pub(super) async fn exists(&self, _: &str, _: &str, _: &Context) -> Result<bool, Failure> {
        Err(MISSING.into())
    }

    pub(super) async fn check(&self, _: &str, _: &str) -> Result<(), Failure> {
        Err(MISSING.into())
    }

    pub(super) async fn list(&self, _: &str, _: &str, _: Sender<Message>) -> Result<(), Failure> {
        Err(MISSING.into())
    }
}
