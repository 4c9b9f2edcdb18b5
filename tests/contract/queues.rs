//! [`Queues`].

use std::time::Duration;

use anyhow::Result;
use fleet::ports::{ErrorKind, Queues};
use fleet::{QueueCounts, QueueMinute, Time};

use crate::error_kind;

const MINUTE: Duration = Duration::from_mins(1);

/// `latest` is the start of the latest minute that has metrics.
pub(crate) async fn counting(cloud: &impl Queues, latest: Time) -> Result<()> {
    let earliest = latest - MINUTE * 2;
    let minutes = [
        QueueMinute {
            start: earliest,
            empty_receives: Some(0.0),
            deleted: Some(5.0),
        },
        QueueMinute {
            start: latest,
            empty_receives: Some(3.0),
            deleted: None,
        },
    ];
    // A URL is a parameter of the call, and is never itself called.
    for queue in ["jobs", "http://127.0.0.1:9/123456789012/jobs"] {
        assert_eq!(
            cloud.counts(queue).await?,
            QueueCounts {
                waiting: 2,
                in_flight: 1
            }
        );
        let mut read = cloud.minutes(queue, earliest, latest + MINUTE).await?;
        read.sort_by_key(|minute| minute.start);
        assert_eq!(read, minutes, "a gap is absent, and a zero is not");
    }
    assert_eq!(
        cloud.minutes("jobs", earliest, latest).await?,
        minutes[..1],
        "the end is left out"
    );

    assert_eq!(
        error_kind(cloud.counts("absent").await),
        Some(ErrorKind::Missing)
    );
    assert_eq!(cloud.minutes("absent", earliest, latest).await?, []);
    Ok(())
}
