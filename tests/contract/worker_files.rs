//! The samples of the files that an agent and its worker share.

use fleet::{Gate, Status, Time};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// Reads a sample with a field from some later version, and checks that it is written as it was.
fn read<T: Serialize + DeserializeOwned>(sample: &str) -> T {
    let sample: Value = serde_json::from_str(sample).unwrap();
    let mut later = sample.clone();
    later["new"] = json!(true);
    let read: T = serde_json::from_value(later).unwrap();
    assert_eq!(json!(read), sample);
    read
}

#[test]
fn the_sample_gate_is_a_pause_that_lapses() {
    let gate: Gate = read(include_str!("../../docs/formats/gate.json"));
    let is_open = [1_767_225_599, 1_767_225_600].map(|now| gate.is_open(Time::from_unix(now)));
    assert_eq!(is_open, [false, true]);
}

#[test]
fn the_sample_status_holds_two_tasks() {
    let status: Status = read(include_str!("../../docs/formats/status.json"));
    assert_eq!((status.held, status.receiving), (2, 1));
}
