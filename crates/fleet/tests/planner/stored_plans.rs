//! Each file of `tests/plans` has a memory, a snapshot, and the plan that follows from them.
//!
//! After a change that is meant, `UPDATE_PLANS=1 cargo test -p fleet stored` rewrites the plans.

use fleet::{Settings, Snapshot, plan};
use serde_json::{Value, json};
use std::fs;

#[test]
fn stored_snapshots_give_their_stored_plans() {
    let files: Vec<_> = fs::read_dir("tests/plans").unwrap().collect();
    assert!(!files.is_empty());
    for file in files {
        let path = file.unwrap().path();
        let text = fs::read_to_string(&path).unwrap();
        let case: Value = serde_json::from_str(&text).unwrap();
        let snapshot: Snapshot = serde_json::from_value(case["snapshot"].clone()).unwrap();
        let memory = serde_json::from_value(case["memory"].clone()).unwrap();
        let (plan, _) = plan(&Settings::of(&snapshot.group).unwrap(), memory, &snapshot);
        let lines = json!(plan.to_string().lines().map(str::trim).collect::<Vec<_>>());
        if std::env::var_os("UPDATE_PLANS").is_some() {
            let inputs = text.split("\"plan\":").next().unwrap();
            fs::write(&path, format!("{inputs}\"plan\": {lines:#}}}\n")).unwrap();
        } else {
            assert_eq!(lines, case["plan"], "{}: {}", path.display(), case["about"]);
        }
    }
}
