//! The messages in hand: which items may start, and how each message ends. Pure.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};

use tokio::time::Instant;

use crate::{Failure, Item, Message, Outcome};

/// Names one delivery. A message's own id will not do: a queue can deliver it twice.
pub(super) type Key = u64;

#[derive(Debug)]
pub(super) struct Entry {
    pub(super) message: Message,
    pub(super) received: Instant,
    /// When its lease was last renewed.
    pub(super) extended: Instant,
    pub(super) outcome: Outcome,
    /// Its items that have not ended.
    unfinished: usize,
}

pub(super) struct Ledger<I> {
    next_key: Key,
    open: BTreeMap<Key, Entry>,
    /// For each FIFO group with a message under way, the messages behind that one.
    groups: HashMap<String, VecDeque<Key>>,
    /// Items that may be admitted, oldest first.
    pub(super) backlog: VecDeque<(Key, I)>,
    /// Messages that have ended, for the source to hear of.
    pub(super) ended: Vec<Entry>,
    /// Messages whose items could not be read, for the log.
    pub(super) unreadable: Vec<(Message, Failure)>,
}

impl<I: Item> Ledger<I> {
    pub(super) fn new() -> Self {
        Self {
            next_key: 0,
            open: BTreeMap::new(),
            groups: HashMap::new(),
            backlog: VecDeque::new(),
            ended: Vec::new(),
            unreadable: Vec::new(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.open.len() + self.ended.len()
    }

    pub(super) fn has_open(&self) -> bool {
        !self.open.is_empty()
    }

    pub(super) fn message(&self, key: Key) -> Option<&Message> {
        self.open.get(&key).map(|entry| &entry.message)
    }

    pub(super) fn entries(&mut self) -> impl Iterator<Item = &mut Entry> {
        self.open.values_mut().chain(&mut self.ended)
    }

    /// Takes in the messages of one receive.
    pub(super) fn add(&mut self, messages: Vec<Message>, now: Instant) {
        // All are queued before any begins, so that an unreadable one holds back its group.
        let heads: Vec<_> = messages
            .into_iter()
            .filter_map(|message| self.queue(message, now))
            .collect();
        heads.into_iter().for_each(|head| self.begin(Some(head)));
    }

    /// Returns the message's key unless it must wait behind its group.
    fn queue(&mut self, message: Message, now: Instant) -> Option<Key> {
        let key = self.next_key;
        self.next_key += 1;
        let group = message.group().map(str::to_owned);
        let entry = Entry {
            message,
            received: now,
            extended: now,
            outcome: Outcome::Done,
            unfinished: 0,
        };
        self.open.insert(key, entry);
        let Some(group) = group else { return Some(key) };
        let behind = self
            .groups
            .entry(group)
            .and_modify(|behind| behind.push_back(key))
            .or_default();
        behind.is_empty().then_some(key)
    }

    /// Puts a message's items in the backlog. One with no items ends, and the next in its group begins.
    fn begin(&mut self, mut next: Option<Key>) {
        while let Some(key) = next {
            let Some(entry) = self.open.get_mut(&key) else {
                return;
            };
            let items = catch_unwind(AssertUnwindSafe(|| I::from_message(&entry.message)));
            match items.map_err(Failure::from_panic).flatten() {
                Ok(items) if items.is_empty() => {}
                Ok(items) => {
                    entry.unfinished = items.len();
                    return self
                        .backlog
                        .extend(items.into_iter().map(|item| (key, item)));
                }
                Err(failure) => {
                    if !failure.is_skip() {
                        entry.outcome = Outcome::Failed(failure.clone());
                    }
                    self.unreadable.push((entry.message.clone(), failure));
                }
            }
            next = self.close(key);
        }
    }

    /// Records how one item of a message ended. The first failure is the message's.
    pub(super) fn end_item(&mut self, key: Key, outcome: Outcome) {
        let Some(entry) = self.open.get_mut(&key) else {
            return;
        };
        if !outcome.is_done() && !matches!(entry.outcome, Outcome::Failed(_)) {
            entry.outcome = outcome;
        }
        entry.unfinished -= 1;
        if entry.unfinished == 0 {
            let next = self.close(key);
            self.begin(next);
        }
    }

    /// Ends a message, and returns the next of its group if that may begin.
    fn close(&mut self, key: Key) -> Option<Key> {
        let entry = self.open.remove(&key)?;
        let (message, is_done) = (entry.message.clone(), entry.outcome.is_done());
        self.ended.push(entry);
        let group = message.group()?;
        if is_done && let Some(next) = self.groups.get_mut(group)?.pop_front() {
            return Some(next);
        }
        let behind = self.groups.remove(group)?;
        let behind = behind.iter().filter_map(|key| self.open.remove(key));
        self.ended.extend(behind.map(|entry| Entry {
            outcome: Outcome::Released,
            ..entry
        }));
        None
    }

    /// Hands back every item that has not been admitted.
    pub(super) fn release_backlog(&mut self) {
        while let Some((key, _)) = self.backlog.pop_front() {
            self.end_item(key, Outcome::Released);
        }
    }
}
