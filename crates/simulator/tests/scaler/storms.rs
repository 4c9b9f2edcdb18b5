use simulator::faults::{Record, Tally, Trouble, storm};

fn survive(seeds: std::ops::Range<u64>) {
    let mut tally = Tally::default();
    for seed in seeds {
        let run = storm(seed, Record::Nothing);
        assert!(
            run.violations.is_empty(),
            "{}\nreplay it: cargo run -p simulator --example faults -- --seed {seed}",
            run.violations[0]
        );
        tally += &run.tally;
    }
    for trouble in Trouble::ALL {
        assert!(tally.of(trouble) > 0, "{trouble:?} never struck");
    }
}

#[test]
fn no_promise_is_broken_in_the_first_hundred_storms() {
    survive(0..100);
}

#[test]
fn no_promise_is_broken_in_the_second_hundred_storms() {
    survive(100..200);
}

#[test]
fn no_promise_is_broken_in_the_third_hundred_storms() {
    survive(200..300);
}

#[test]
fn a_seed_replays_exactly_whether_or_not_it_is_recorded() {
    let told = storm(5, Record::Everything);
    assert_eq!(told, storm(5, Record::Everything));
    assert_eq!(told.tally, storm(5, Record::Nothing).tally);
    assert_ne!(told.story, storm(6, Record::Everything).story);
}
