//! A folder or a prefix as a source.

use tokio::sync::{Mutex, mpsc};

use crate::message::Content;
use crate::{Failure, Message, Object, Received, Settled, Source};

const READ_AHEAD: usize = 1024;

/// The objects of a [`Location`](crate::Location), read as they are needed. Each is tried once.
#[derive(Debug)]
pub struct Listing(Mutex<mpsc::Receiver<Message>>);

impl Listing {
    /// Whatever feeds the sender ends when the listing is dropped.
    pub(super) fn channel() -> (mpsc::Sender<Message>, Self) {
        let (sender, receiver) = mpsc::channel(READ_AHEAD);
        (sender, Self(Mutex::new(receiver)))
    }

    /// The next object, for use outside an engine. An entry that is no regular file is a skip.
    pub async fn next(&self) -> Option<Result<Object, Failure>> {
        let message = self.0.lock().await.recv().await?;
        Some(match message.content() {
            Content::Object(object) => Ok(object.clone()),
            Content::Unreadable(why) => Err(why.clone().during(message.id())),
            Content::Text(_) => unreachable!("a listing sends no text"),
        })
    }
}

impl Source for Listing {
    async fn receive(&self, most: usize) -> Result<Received, Failure> {
        let mut messages = Vec::new();
        Ok(
            match self
                .0
                .lock()
                .await
                .recv_many(&mut messages, most.max(1))
                .await
            {
                0 => Received::End,
                _ => Received::Messages(messages),
            },
        )
    }

    async fn settle(&self, _settled: &[Settled]) -> Result<(), Failure> {
        Ok(())
    }

    fn batch_size(&self) -> usize {
        256
    }

    fn is_shared(&self) -> bool {
        false
    }
}
