//! What all buckets share: credentials, the endpoint and one pool of connections.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_credential_types::Credentials;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use bytes::Bytes;
use object_store::aws::{AmazonS3, AmazonS3Builder, AwsAuthorizer, AwsCredential, Checksum};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpRequestBody,
    HttpResponse, HttpService, ReqwestConnector,
};
use object_store::signer::HeaderValue;
use object_store::{BackoffConfig, ClientOptions, CredentialProvider, RetryConfig};
use tokio::sync::Mutex;
use url::Url;

use super::error::refine;
use crate::storage::condition::Condition;
use crate::{Context, Failure};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// The longest silence. A whole transfer has no limit, since an object may be any size.
const READ_TIMEOUT: Duration = Duration::from_secs(30);
const RETRIES: usize = 5;
const RENEW_BEFORE_EXPIRY: Duration = Duration::from_secs(120);

tokio::task_local! {
    /// The item on whose behalf a request is made.
    pub(super) static CALLER: Context;
    /// The condition of an upload in parts that is being completed. `object_store` takes none.
    pub(super) static COMPLETION: Condition;
}

#[derive(Clone, Debug)]
pub(super) struct Connection {
    builder: AmazonS3Builder,
    client: HttpClient,
    credentials: Arc<Cached>,
    region: String,
    endpoint: String,
}

impl Connection {
    pub(super) fn new(config: &SdkConfig) -> Result<Self, Failure> {
        let region = config.region().map_or("us-east-1", AsRef::as_ref);
        let endpoint = std::env::var("AWS_ENDPOINT_URL_S3").ok();
        let endpoint = endpoint.as_deref().or(config.endpoint_url());
        let endpoint = match endpoint.filter(|url| !url.is_empty()) {
            Some(endpoint) => check_endpoint(endpoint)?.trim_end_matches('/').to_owned(),
            None => regional_endpoint(region),
        };
        let is_plain_http = endpoint.starts_with("http://");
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
            max_retries: RETRIES,
            retry_timeout: 3 * READ_TIMEOUT,
        };
        let provider = config
            .credentials_provider()
            .ok_or("no AWS credentials are configured")?;
        let client = ReqwestConnector::default().connect(&options)?;
        let credentials = Arc::new(Cached {
            provider,
            latest: Mutex::default(),
        });
        let builder = AmazonS3Builder::new()
            .with_http_connector(Watched(client.clone()))
            .with_credentials(credentials.clone())
            .with_retry(retry)
            .with_region(region)
            .with_endpoint(&endpoint)
            // A bucket with Object Lock requires one. Signing computes this digest anyway.
            .with_checksum_algorithm(Checksum::SHA256)
            .with_disable_bulk_delete(true);
        Ok(Self {
            builder,
            client,
            credentials,
            region: region.to_owned(),
            endpoint,
        })
    }

    pub(super) fn bucket(&self, name: &str) -> Result<AmazonS3, Failure> {
        Ok(self.builder.clone().with_bucket_name(name).build()?)
    }

    /// The body of a signed `GET` on a bucket itself. Whatever may pass is tried again.
    pub(super) async fn get_bucket(
        &self,
        name: &str,
        query: &[(&str, &str)],
    ) -> Result<Bytes, Failure> {
        let url = Url::parse_with_params(&format!("{}/{name}", self.endpoint), query)?;
        let mut retries = 0;
        loop {
            let mut request = HttpRequest::new(HttpRequestBody::empty());
            *request.uri_mut() = url.as_str().parse()?;
            let credential = self.credentials.get_credential().await?;
            AwsAuthorizer::new(&credential, "s3", &self.region)
                .try_authorize(&mut request, None)?;
            let reply = async {
                let response = self.client.execute(request).await?;
                Ok::<_, HttpError>((response.status(), response.into_body().bytes().await?))
            };
            let (may_pass, why) = match reply.await {
                Ok((status, body)) if status.is_success() => return Ok(body),
                Ok((status, body)) => (
                    status.is_server_error() || status == 429,
                    refine(format!("{status}: {}", String::from_utf8_lossy(&body)).into()),
                ),
                Err(error) => (true, error.into()),
            };
            if !may_pass || retries == RETRIES {
                return Err(why);
            }
            tokio::time::sleep(Duration::from_millis(100 << retries)).await;
            retries += 1;
        }
    }
}

fn regional_endpoint(region: &str) -> String {
    let domain = match region.split('-').next() {
        Some("cn") => "amazonaws.com.cn",
        Some("eusc") => "amazonaws.eu",
        _ => "amazonaws.com",
    };
    format!("https://s3.{region}.{domain}")
}

fn check_endpoint(endpoint: &str) -> Result<&str, Failure> {
    match Url::parse(endpoint) {
        Ok(url) if url.has_host() => Ok(endpoint),
        _ => Err(format!("the AWS endpoint {endpoint:?} is not a URL such as https://HOST").into()),
    }
}

fn header(condition: &Condition) -> Option<(&'static str, String)> {
    match condition {
        Condition::Always => None,
        Condition::IfAbsent => Some(("if-none-match", "*".to_owned())),
        Condition::IfUnchanged(version) => Some(("if-match", version.to_string())),
    }
}

/// Tells the engine of throttling, which retries would otherwise hide, and adds [`COMPLETION`].
#[derive(Clone, Debug)]
struct Watched(HttpClient);

#[async_trait]
impl HttpService for Watched {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        // Only `x-amz-` headers need to be signed.
        if let Ok(Some((name, value))) = COMPLETION.try_with(header) {
            let value = HeaderValue::try_from(value);
            let value = value.map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?;
            request.headers_mut().insert(name, value);
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_partition_has_its_own_domain() {
        for (region, host) in [
            ("eu-west-1", "s3.eu-west-1.amazonaws.com"),
            ("us-gov-west-1", "s3.us-gov-west-1.amazonaws.com"),
            ("cn-north-1", "s3.cn-north-1.amazonaws.com.cn"),
            ("eusc-de-east-1", "s3.eusc-de-east-1.amazonaws.eu"),
        ] {
            assert_eq!(regional_endpoint(region), format!("https://{host}"));
        }
    }
}
