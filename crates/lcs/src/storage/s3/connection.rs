//! What all buckets share: credentials, the endpoint and one pool of connections.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_credential_types::Credentials;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use object_store::aws::{AmazonS3, AmazonS3Builder, AwsCredential};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use object_store::{BackoffConfig, ClientOptions, CredentialProvider, RetryConfig};
use tokio::sync::Mutex;

use crate::{Context, Failure};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// The longest silence. A whole transfer has no limit, since an object may be any size.
const READ_TIMEOUT: Duration = Duration::from_secs(30);
const RENEW_BEFORE_EXPIRY: Duration = Duration::from_secs(120);

tokio::task_local! {
    /// The item on whose behalf a request is made.
    pub(super) static CALLER: Context;
}

#[derive(Debug)]
pub(super) struct Connection(AmazonS3Builder);

impl Connection {
    pub(super) fn new(config: &SdkConfig) -> Result<Self, Failure> {
        let endpoint = std::env::var("AWS_ENDPOINT_URL_S3").ok();
        let endpoint = endpoint
            .as_deref()
            .or(config.endpoint_url())
            .filter(|url| !url.is_empty());
        let is_plain_http = endpoint.is_some_and(|url| url.starts_with("http://"));
        let options = ClientOptions::new()
            .with_allow_http(is_plain_http)
            .with_timeout_disabled()
            .with_connect_timeout(CONNECT_TIMEOUT)
            .with_read_timeout(READ_TIMEOUT);
        let retry = RetryConfig {
            backoff: BackoffConfig {
                max_backoff: Duration::from_secs(2),
                ..BackoffConfig::default()
            },
            max_retries: 5,
            retry_timeout: 3 * READ_TIMEOUT,
        };
        let provider = config
            .credentials_provider()
            .ok_or("no AWS credentials are configured")?;
        let mut builder = AmazonS3Builder::new()
            .with_http_connector(Watched(ReqwestConnector::default().connect(&options)?))
            .with_credentials(Arc::new(Cached {
                provider,
                latest: Mutex::default(),
            }))
            .with_retry(retry);
        if let Some(region) = config.region() {
            builder = builder.with_region(region.as_ref());
        }
        if let Some(endpoint) = endpoint {
            builder = builder.with_endpoint(check_endpoint(endpoint)?);
        }
        Ok(Self(builder))
    }

    pub(super) fn bucket(&self, name: &str) -> Result<AmazonS3, Failure> {
        Ok(self.0.clone().with_bucket_name(name).build()?)
    }
}

fn check_endpoint(endpoint: &str) -> Result<&str, Failure> {
    match url::Url::parse(endpoint) {
        Ok(url) if url.has_host() => Ok(endpoint),
        _ => Err(format!("the AWS endpoint {endpoint:?} is not a URL such as https://HOST").into()),
    }
}

/// Tells the engine of throttling, which retries would otherwise hide.
#[derive(Clone, Debug)]
struct Watched(HttpClient);

#[async_trait]
impl HttpService for Watched {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let response = self.0.execute(request).await?;
        if matches!(response.status().as_u16(), 429 | 503) {
            // A listing has no caller to slow down.
            CALLER.try_with(Context::throttled).ok();
        }
        Ok(response)
    }
}

impl HttpConnector for Watched {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

/// The SDK's credential chain, so that S3 is reached as the same identity as SQS.
#[derive(Debug)]
struct Cached {
    provider: SharedCredentialsProvider,
    latest: Mutex<Option<Credentials>>,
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
