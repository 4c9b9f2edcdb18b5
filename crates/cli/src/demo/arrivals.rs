//! When the files join the queue: a burst, a trickle, and another burst.

use std::collections::VecDeque;

use penstock_lcs::Message;

use super::plural;
use super::queue::Queue;

// Seconds on the demo's clock.
const FIRST_BURST: u64 = 15;
const TRICKLE: u64 = 130;
const TRICKLE_LASTS: usize = 120;
const SECOND_BURST: u64 = 295;

/// The files not yet sent, each with the second at which it will be.
pub(super) struct Arrivals(VecDeque<(u64, Message)>);

impl Arrivals {
    pub(super) fn of(files: Vec<Message>) -> Self {
        let (burst, trickle) = ((files.len() * 2).div_ceil(5), files.len() / 4);
        let second = |place: usize| match place.checked_sub(burst) {
            None => FIRST_BURST,
            Some(drip) if drip < trickle => TRICKLE + (drip * TRICKLE_LASTS / trickle) as u64,
            Some(_) => SECOND_BURST,
        };
        Self((0..).map(second).zip(files).collect())
    }

    /// Returns what there is to say about it.
    pub(super) fn send_due(&mut self, second: u64, queue: &Queue) -> Option<String> {
        let mut sent = 0;
        while let Some((_, file)) = self.0.pop_front_if(|(at, _)| *at <= second) {
            queue.send(file);
            sent += 1;
        }
        match second {
            _ if sent == 0 => None,
            FIRST_BURST | SECOND_BURST => Some(plural(sent, "new file")),
            TRICKLE => Some("files start to trickle in".to_owned()),
            _ => None,
        }
    }
}
