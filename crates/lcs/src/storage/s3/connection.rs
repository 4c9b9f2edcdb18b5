//! What all buckets share: credentials, the endpoint and one pool of connections.

use std::sync::Arc;
use std::time::Duration;

use aws_config::SdkConfig;
use bytes::Bytes;
use object_store::aws::{AmazonS3, AmazonS3Builder, Checksum};
use object_store::client::{
    HttpConnector, HttpError, HttpRequest, HttpRequestBody, HttpService, ReqwestConnector,
};
use object_store::{BackoffConfig, ClientOptions, RetryConfig};
use tokio::sync::Mutex;
use url::Url;

use super::error::refine;
use super::transport::{Cached, Transport};
use crate::Failure;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// The longest silence. A whole transfer has no limit, since an object may be any size.
const READ_TIMEOUT: Duration = Duration::from_secs(30);
const RETRIES: usize = 5;

#[derive(Clone, Debug)]
pub(super) struct Connection {
    builder: AmazonS3Builder,
    transport: Transport,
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
        let transport = Transport {
            client,
            credentials: Arc::clone(&credentials),
            region: region.into(),
        };
        let builder = AmazonS3Builder::new()
            .with_http_connector(transport.clone())
            .with_credentials(credentials)
            .with_retry(retry)
            .with_region(region)
            .with_endpoint(&endpoint)
            // A bucket with Object Lock requires one. Signing computes this digest anyway.
            .with_checksum_algorithm(Checksum::SHA256)
            .with_disable_bulk_delete(true);
        Ok(Self {
            builder,
            transport,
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
            self.transport.sign(&mut request, None).await?;
            let reply = async {
                let response = self.transport.call(request).await?;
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
