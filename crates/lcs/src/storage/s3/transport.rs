//! Sends `object_store`'s requests, and adds what it has no setting for.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_credential_types::Credentials;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use object_store::aws::{AwsAuthorizer, AwsCredential};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use object_store::signer::HeaderValue;
use object_store::{ClientOptions, CredentialProvider};
use tokio::sync::Mutex;

use crate::Context;
use crate::storage::condition::Condition;

const RENEW_BEFORE_EXPIRY: Duration = Duration::from_secs(120);

tokio::task_local! {
    /// The item on whose behalf a request is made.
    pub(super) static CALLER: Context;
    /// The condition of an upload in parts that is being completed.
    pub(super) static COMPLETION: Condition;
}

#[derive(Clone, Debug)]
pub(super) struct Transport {
    pub(super) client: HttpClient,
    pub(super) credentials: Arc<Cached>,
    pub(super) region: Arc<str>,
}

impl Transport {
    pub(super) async fn sign(
        &self,
        request: &mut HttpRequest,
        sha256: Option<&[u8]>,
    ) -> object_store::Result<()> {
        let credential = self.credentials.get_credential().await?;
        request.headers_mut().remove("authorization");
        AwsAuthorizer::new(&credential, "s3", &self.region).try_authorize(request, sha256)
    }

    async fn add_headers(
        &self,
        request: &mut HttpRequest,
    ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        let headers = request.headers_mut();
        let (name, value) = match COMPLETION.try_with(Condition::clone) {
            Ok(Condition::IfAbsent) => ("if-none-match", "*".to_owned()),
            Ok(Condition::IfUnchanged(version)) => ("if-match", version.0),
            // Object Lock asks for this header beside the checksum itself.
            _ if headers.contains_key("x-amz-checksum-sha256") => {
                ("x-amz-sdk-checksum-algorithm", "SHA256".to_owned())
            }
            _ => return Ok(()),
        };
        headers.insert(name, HeaderValue::try_from(value)?);
        let sha256 = headers
            .get("x-amz-content-sha256")
            .map(hex::decode)
            .transpose()?;
        Ok(self.sign(request, sha256.as_deref()).await?)
    }
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let added = self.add_headers(&mut request).await;
        added.map_err(|why| HttpError::new(HttpErrorKind::Unknown, std::io::Error::other(why)))?;
        let response = self.client.execute(request).await?;
        // Retries would hide throttling from the engine. A listing has no caller to slow down.
        if matches!(response.status().as_u16(), 429 | 503) {
            CALLER.try_with(Context::throttled).ok();
        }
        if !response.status().is_client_error() {
            return Ok(response);
        }
        // Read here, a refusal that breaks off is retried like any other broken call.
        let (head, body) = response.into_parts();
        let broke_off = |why| HttpError::new(HttpErrorKind::Interrupted, why);
        let body = body.bytes().await.map_err(broke_off)?;
        Ok(HttpResponse::from_parts(head, body.into()))
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

/// The SDK's credential chain, so that S3 is reached as the same identity as SQS.
#[derive(Debug)]
pub(super) struct Cached {
    pub(super) provider: SharedCredentialsProvider,
    pub(super) latest: Mutex<Option<Credentials>>,
}

#[async_trait]
impl CredentialProvider for Cached {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let soon = SystemTime::now() + RENEW_BEFORE_EXPIRY;
        let mut latest = self.latest.lock().await;
        let credentials = match latest
            .take()
            .filter(|old| old.expiry().is_none_or(|at| at > soon))
        {
            Some(credentials) => credentials,
            None => self.provider.provide_credentials().await.map_err(|error| {
                object_store::Error::Generic {
                    store: "S3",
                    source: error.into(),
                }
            })?,
        };
        let credentials = latest.insert(credentials);
        Ok(Arc::new(AwsCredential {
            key_id: credentials.access_key_id().to_owned(),
            secret_key: credentials.secret_access_key().to_owned(),
            token: credentials.session_token().map(str::to_owned),
        }))
    }
}
