//! Lists the keys below a prefix.

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::ObjectStore;
use object_store::path::Path;
use serde::Deserialize;

use super::connection::Connection;
use super::error::explain;
use crate::{Failure, notification};

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Entry {
    pub(super) key: String,
    pub(super) size: u64,
}

type Entries = BoxStream<'static, Result<Entry, Failure>>;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Page {
    #[serde(default)]
    contents: Vec<Entry>,
    encoding_type: Option<String>,
    next_continuation_token: Option<String>,
}

/// Lists with the user's own client.
pub(super) fn through(client: &dyn ObjectStore, prefix: &str) -> Result<Entries, Failure> {
    let entries = client
        .list(Some(&Path::parse(prefix)?))
        .map_ok(|meta| Entry {
            key: meta.location.into(),
            size: meta.size,
        });
    Ok(entries.map_err(explain).boxed())
}

/// Calls `ListObjectsV2` itself, because `object_store` fails a whole page for one key like `a//b`.
pub(super) fn directly(connection: Connection, bucket: &str, prefix: &str) -> Entries {
    let (bucket, prefix) = (bucket.to_owned(), prefix.to_owned());
    // The token is empty for the first page, and `None` after the last.
    let pages = stream::try_unfold(Some(String::new()), move |token| {
        let (connection, bucket, prefix) = (connection.clone(), bucket.clone(), prefix.clone());
        async move {
            let Some(token) = token else { return Ok(None) };
            // XML cannot hold every character that a key can.
            let mut query = vec![
                ("list-type", "2"),
                ("encoding-type", "url"),
                ("prefix", &prefix),
            ];
            if !token.is_empty() {
                query.push(("continuation-token", &token));
            }
            let page = parse(&connection.get_bucket(&bucket, &query).await?)?;
            let entries = stream::iter(page.contents).map(Ok);
            Ok::<_, Failure>(Some((entries, page.next_continuation_token)))
        }
    });
    pages.try_flatten().boxed()
}

fn parse(xml: &[u8]) -> Result<Page, Failure> {
    let mut page: Page = quick_xml::de::from_reader(xml)?;
    page.next_continuation_token
        .take_if(|token| token.is_empty());
    if page.encoding_type.is_some() {
        for entry in &mut page.contents {
            entry.key = notification::decode(&entry.key)?;
        }
    }
    Ok(page)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_decoded_only_if_the_reply_says_that_they_are_encoded() {
        for (encoding, key) in [
            ("<EncodingType>url</EncodingType>", "b//x y+\u{1}"),
            ("", "b//x+y%2B%01"),
        ] {
            let xml = format!(
                "<ListBucketResult><Contents><Key>b//x+y%2B%01</Key><Size>3</Size></Contents>\
                 {encoding}<NextContinuationToken>t</NextContinuationToken></ListBucketResult>"
            );
            let page = parse(xml.as_bytes()).unwrap();
            assert_eq!(
                (page.contents[0].key.as_str(), page.contents[0].size),
                (key, 3)
            );
            assert_eq!(page.next_continuation_token.unwrap(), "t");
        }
    }
}
