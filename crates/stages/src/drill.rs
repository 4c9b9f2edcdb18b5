//! The `drill` stage.

use std::time::Duration;

use penstock_lcs::{Context, Failure, Stage};

/// Goes wrong as each message tells it to, and touches no data. It shows what a deployed function,
/// its dead-letter queue and its alarms do when a stage fails.
#[derive(Clone, Copy, Debug)]
pub struct Drill;

impl Stage for Drill {
    type Item = String;
    type Loaded = ();
    type Computed = ();

    async fn load(&self, _: &String, _: &Context) -> Result<(), Failure> {
        Ok(())
    }

    fn compute(&self, body: &String, (): (), _: &Context) -> Result<(), Failure> {
        match body.trim() {
            "ok" => Ok(()),
            "fail" => Err("the drill asked for a failure".into()),
            "panic" => panic!("the drill asked for a panic"),
            "hang" => loop {
                std::thread::sleep(Duration::from_secs(60));
            },
            _ => Err("a drill's message must be ok, fail, panic or hang".into()),
        }
    }

    async fn save(&self, _: &String, (): (), _: &Context) -> Result<(), Failure> {
        Ok(())
    }
}
