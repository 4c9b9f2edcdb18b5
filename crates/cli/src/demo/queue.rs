//! A queue in memory, which real workers poll as they would SQS.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use fleet::InstanceId;
use penstock_lcs::{Failure, Message, Outcome, Received, Settled, Source};
use tokio::sync::Notify;

use super::SPEED;
use super::files::Unsaved;

/// On the demo's clock.
pub(super) const LONG_POLL: Duration = Duration::from_secs(20);

#[derive(Debug, Default)]
pub(super) struct Queue {
    messages: Mutex<Messages>,
    arrived: Notify,
}

#[derive(Debug, Default)]
pub(super) struct Messages {
    pub(super) waiting: VecDeque<Message>,
    /// With the instance that holds each, in the order that they were received.
    pub(super) in_flight: Vec<(Message, InstanceId)>,
    pub(super) done: usize,
    /// A file that fails would fail again, so it is not sent twice.
    pub(super) failures: Vec<Unsaved>,
    pub(super) empty_receives: u32,
}

impl Messages {
    pub(super) fn settled(&self) -> usize {
        self.done + self.failures.len()
    }

    pub(super) fn held_by(&self, instance: &InstanceId) -> usize {
        self.in_flight
            .iter()
            .filter(|(_, holder)| holder == instance)
            .count()
    }
}

impl Queue {
    pub(super) fn messages(&self) -> MutexGuard<'_, Messages> {
        self.messages.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn send(&self, message: Message) {
        self.messages().waiting.push_back(message);
        self.arrived.notify_one();
    }

    /// Delivers again whatever an instance held when it was powered off, and says how much that was.
    pub(super) fn take_back_from(&self, instance: &InstanceId) -> usize {
        let lost: Vec<_> = (self.messages().in_flight)
            .extract_if(.., |(_, holder)| holder == instance)
            .collect();
        lost.iter()
            .for_each(|(message, _)| self.send(message.clone()));
        lost.len()
    }
}

/// The queue, from one instance.
pub(super) struct Client {
    pub(super) queue: Arc<Queue>,
    pub(super) instance: InstanceId,
}

impl Client {
    fn take(&self, most: usize) -> Vec<Message> {
        let mut messages = self.queue.messages();
        let count = most.min(messages.waiting.len());
        let taken: Vec<_> = messages.waiting.drain(..count).collect();
        let held = taken
            .iter()
            .map(|message| (message.clone(), self.instance.clone()));
        messages.in_flight.extend(held);
        taken
    }
}

impl Source for Client {
    async fn receive(&self, most: usize) -> Result<Received, Failure> {
        let deadline = tokio::time::Instant::now() + LONG_POLL / SPEED;
        loop {
            let taken = self.take(most);
            if !taken.is_empty() {
                return Ok(Received::Messages(taken));
            }
            if tokio::time::timeout_at(deadline, self.queue.arrived.notified())
                .await
                .is_err()
            {
                self.queue.messages().empty_receives += 1;
                return Ok(Received::Messages(Vec::new()));
            }
        }
    }

    async fn settle(&self, settled: &[Settled]) -> Result<(), Failure> {
        for Settled {
            message, outcome, ..
        } in settled
        {
            let mut messages = self.queue.messages();
            messages
                .in_flight
                .retain(|(held, _)| held.id() != message.id());
            match outcome {
                Outcome::Done => messages.done += 1,
                Outcome::Failed(why) => messages.failures.push(Unsaved {
                    name: message.id().to_owned(),
                    why: why.to_string(),
                }),
                _ => {
                    messages.waiting.push_front(message.clone());
                    self.queue.arrived.notify_one();
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn what_an_instance_holds_when_it_goes_is_counted_and_sent_again() {
        let queue = Arc::new(Queue::default());
        let client = |instance: &str| Client {
            queue: Arc::clone(&queue),
            instance: instance.into(),
        };
        for id in ["a", "b", "c"] {
            queue.send(Message::text(id, ""));
        }
        client("i-1").receive(2).await.unwrap();
        client("i-2").receive(2).await.unwrap();

        assert_eq!(queue.take_back_from(&"i-1".into()), 2);
        let messages = queue.messages();
        assert_eq!((messages.waiting.len(), messages.in_flight.len()), (2, 1));
    }
}
