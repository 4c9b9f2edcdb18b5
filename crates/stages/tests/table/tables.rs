//! What each file does to a table's columns.

use std::time::{Duration, Instant};

use futures::future::join_all;
use penstock_lcs::{Config, Context, Stage};
use serde_json::{Value, json};
use stages::table::Task;

use crate::lake::{Lake, assert_has, settings, source};

#[tokio::test]
async fn a_file_that_fits_takes_the_tables_types_order_and_spelling() {
    let lake = Lake::default();
    assert_eq!(lake.add("0.csv", "").await, "");
    lake.add("1.csv", "id,price,zip,note\n1,2.4,00123,\n").await;
    assert_eq!(lake.add("2.csv", "ZIP,Price\n10001,2\n").await, "");
    assert_eq!(
        lake.add("3.jsonl", r#"{"ID":3,"note":"first text"}"#).await,
        ""
    );
    assert_eq!(lake.add("4.jsonl", "{}").await, "");
    assert_eq!(
        lake.rows().await,
        [
            "id=1 note=null price=2.4 zip='00123'",
            "id=3 note='first text' price=null zip=null",
            "id=null note=null price=2.0 zip='10001'",
            "id=null note=null price=null zip=null",
        ]
    );
}

#[tokio::test]
async fn a_new_column_or_a_first_type_rewrites_nothing() {
    let lake = Lake::default();
    lake.add("1.csv", "id,later\n1,\n").await;
    assert_eq!(lake.add("2.csv", "id,later,new\n2,5,true\n").await, "");
    assert_eq!(
        lake.rows().await,
        ["id=1 later=null new=null", "id=2 later=5 new=true"]
    );
    assert_eq!(
        (lake.data_files().await.len(), lake.commits().await.len()),
        (2, 2)
    );
}

#[tokio::test]
async fn the_reader_version_is_raised_only_for_a_timestamp_without_a_zone() {
    let lake = Lake::default();
    lake.add("1.csv", "id,at\n1,2026-01-01T10:00:00Z\n").await;
    lake.add("2.csv", "id,local\n2,2026-01-01 10:00\n").await;
    let lines = lake.commits().await.concat();
    let versions = lines
        .iter()
        .filter_map(|line| line["protocol"]["minReaderVersion"].as_u64());
    assert_eq!(Vec::from_iter(versions), [1, 3]);
    assert_eq!(lake.rows().await.len(), 2);
}

#[tokio::test]
async fn a_writer_makes_integers_floats_unless_it_is_a_function_with_too_little_time() {
    let lake = Lake::default();
    for number in 0..60 {
        lake.add(&format!("{number}.csv"), "n\n2\n").await;
    }
    lake.put("in/float.csv", "n\n2.4\n").await;
    let deadline = Instant::now() + Duration::from_secs(2);
    let function = Context::standalone(&Config::default(), Some(deadline));
    let why = lake
        .process(&[])
        .run(source("float.csv", "float.csv"), &function)
        .await;
    assert_has(
        &why.unwrap_err().to_string(),
        &["held", "60 of the table's files"],
    );
    assert_eq!(lake.rows().await, vec!["n=2"; 60]);

    assert_eq!(lake.process(&[]).why_not("float.csv").await, "");
    assert_eq!(
        lake.rows().await,
        [vec!["n=2.0"; 60], vec!["n=2.4"]].concat()
    );
    assert_eq!(lake.status().await.held, []);
}

#[tokio::test]
async fn a_file_that_needs_text_is_held_and_kept_though_its_source_expires() {
    let lake = Lake::default();
    lake.add("1.csv", "price\n2\n").await;
    let why = lake.add("2.csv", "price,tax\n1,true\nfree,true\n").await;
    let changes = [r#""price" from int64 to text"#, r#"new column "tax""#];
    assert_has(&why, &changes);
    assert_has(
        &why,
        &[r#""free" on line 3"#, "penstock table widen s3://lake/out/"],
    );
    assert!(lake.process(&[]).take("2.csv").await.unwrap_err().is_skip());
    assert_eq!(lake.keys("out/_penstock").await.len(), 2);
    assert_eq!(lake.rows().await, ["price=2"]);
    let status = lake.status().await;
    assert_eq!((status.held.len(), status.changes.len()), (1, 2));
    assert_eq!(status.held[0].source, "s3://lake/in/2.csv");

    lake.delete("in/2.csv").await;
    let widened = lake.widen().await;
    assert_eq!(widened.changes, status.changes);
    assert_eq!((widened.rewritten, widened.taken_in), (1, 1));
    assert_eq!(
        lake.rows().await,
        [
            "price='1' tax=true",
            "price='2' tax=null",
            "price='free' tax=true"
        ]
    );
    assert_eq!(lake.status().await.held, []);
    assert!(lake.keys("out/_penstock").await.is_empty());
    assert_eq!(lake.widen().await.rewritten, 0);
}

#[tokio::test]
async fn held_files_are_counted_until_they_are_corrected_or_dropped() {
    let lake = Lake::default();
    let is_reported = async || {
        let context = Context::default();
        let ended = lake.process(&[]).run(Task::CountHeld, &context).await;
        assert!(ended.unwrap_err().is_skip());
        !context.warnings().is_empty()
    };
    // This worker does not see the file being held.
    let worker = lake.process(&[]);
    lake.put("in/1.csv", "n\n1\n").await;
    worker.take("1.csv").await.unwrap();
    lake.add("corrected.csv", "n\noops\n").await;
    lake.add("dropped.csv", "n\noops\n").await;
    lake.put("in/corrected.csv", "n\n2\n").await;
    worker.take("corrected.csv").await.unwrap();
    assert_eq!(lake.status().await.held.len(), 1);
    assert!(is_reported().await);

    let table = lake.process(&[]).table();
    assert!(table.drop_held("s3://lake/in/1.csv").await.is_err());
    table.drop_held("s3://lake/in/dropped.csv").await.unwrap();
    assert!(!is_reported().await);
    assert_eq!(lake.widen().await.taken_in, 0);
    assert_eq!(lake.rows().await, ["n=1", "n=2"]);
    assert!(lake.keys("out/_penstock").await.is_empty());
}

#[tokio::test]
async fn a_held_file_is_read_with_its_own_settings_or_with_better_ones() {
    let lake = Lake::default();
    lake.add("1.csv", "n,m\n1,2\n").await;
    lake.put("in/2.csv", "n:m\n3:unknown\n").await;
    assert_has(
        &lake.process(&[("delimiter", ":")]).why_not("2.csv").await,
        &["held"],
    );
    let widened = lake.process(&[]).widen(&[("null-values", "unknown")]).await;
    assert!(widened.unwrap().changes.is_empty());
    assert_eq!(lake.rows().await, ["m=2 n=1", "m=null n=3"]);
}

#[tokio::test]
async fn the_run_that_makes_a_table_may_make_text_and_a_later_one_may_not() {
    let lake = Lake::default();
    let run = lake.process(&[]).building();
    for (name, text) in [("1.csv", "n,m\n2.50,1\n"), ("2.csv", "n,m\nfree,2\n")] {
        lake.put(&format!("in/{name}"), text).await;
        run.take(name).await.unwrap();
    }
    assert_eq!(lake.rows().await, ["m=1 n='2.50'", "m=2 n='free'"]);
    let (_, made) = run.stage.take_made().remove(0);
    assert_eq!(made.changes, [r#""n" from float64 to text"#]);

    lake.put("in/3.csv", "m\nunknown\n").await;
    assert_has(
        &lake.process(&[]).building().why_not("3.csv").await,
        &["held"],
    );
}

#[tokio::test]
async fn the_run_that_makes_a_table_converts_for_the_types_that_uncommitted_files_need() {
    let (lake, context) = (Lake::default(), Context::default());
    let run = lake.process(&[]).building();
    lake.put("in/1.csv", "n,m\nfree,1\n").await;
    lake.put("in/2.csv", "n,m\n2.50,2\n").await;
    let first = source("1.csv", "1.csv");
    let loaded = run.stage.load(&first, &context).await.unwrap();
    let computed = run.stage.compute(&first, loaded, &context).unwrap();

    run.take("2.csv").await.unwrap();
    run.stage.save(&first, computed, &context).await.unwrap();
    assert_eq!(lake.rows().await, ["m=1 n='free'", "m=2 n='2.50'"]);
    assert_eq!(run.stage.take_made().remove(0).1.rewritten, 0);
}

#[tokio::test]
async fn a_column_that_became_text_can_get_its_type_back() {
    let lake = Lake::default();
    lake.add("1.csv", "id,n\n1,1.50\n").await;
    lake.add("2.csv", "id,n\n2,unknown\n").await;
    let warnings = lake.widen().await.warnings;
    assert_has(
        &warnings["s3://lake/in/2.csv"].concat(),
        &[r#""n""#, r#""unknown""#],
    );

    let table = lake.process(&[]).table();
    table
        .rebuild(&settings(&[("null-values", "unknown")]))
        .await
        .unwrap();
    assert_eq!(lake.add("3.csv", "id,n\n3,unknown\n").await, "");
    let rows = ["id=1 n=1.5", "id=2 n=null", "id=3 n=null"];
    assert_eq!(lake.rows().await, rows);

    lake.delete("in/1.csv").await;
    assert!(
        table
            .rebuild(&settings(&[("schema", "n: text, ...")]))
            .await
            .is_err()
    );
    assert_eq!(lake.rows().await, rows);
}

#[tokio::test]
async fn what_one_file_leaves_open_another_decides_in_either_order() {
    for (open, deciding, expected) in [
        (
            "01/03/2026",
            "13/03/2026",
            ["id=1 v=2026-03-01", "id=2 v=2026-03-13"],
        ),
        (
            "01/03/2026",
            "03/13/2026",
            ["id=1 v=2026-01-03", "id=2 v=2026-03-13"],
        ),
        ("N/A", "5", ["id=1 v=null", "id=2 v=5"]),
        ("NA", "DE", ["id=1 v='NA'", "id=2 v='DE'"]),
    ] {
        let files = [
            ("1.csv", format!("id,v\n1,{open}\n")),
            ("2.csv", format!("id,v\n2,{deciding}\n")),
        ];
        for order in [[0, 1], [1, 0]] {
            let lake = Lake::default();
            for (name, text) in order.map(|at| &files[at]) {
                assert_eq!(lake.add(name, text).await, "");
            }
            assert_eq!(lake.rows().await, expected);
        }
    }
}

#[tokio::test]
async fn without_its_source_an_undecided_value_is_never_guessed() {
    for (open, deciding, expected) in [
        ("N/A", "5", &["id=1 v=null", "id=2 v=5"][..]),
        ("1,500", "2.5", &["id=1 v='1,500'"]),
        ("12e3", "2.5", &["id=1 v='12e3'"]),
    ] {
        let lake = Lake::default();
        lake.add("1.csv", &format!("id;v\n1;{open}\n")).await;
        lake.delete("in/1.csv").await;
        lake.add("2.csv", &format!("id;v\n2;{deciding}\n")).await;
        assert_eq!(lake.rows().await, expected);
        assert_eq!(lake.status().await.held.len(), 2 - expected.len());
    }
}

#[tokio::test]
async fn a_date_that_nothing_has_decided_turns_no_other_to_text() {
    let lake = Lake::default();
    lake.add("1.csv", "id,v\n1,01/03/2026\n").await;
    assert_has(
        &lake.add("2.csv", "id,v\n2,2026-03-02\n").await,
        &["held", "1.csv", "date-order"],
    );
    lake.add("3.csv", "id,v\n3,13/03/2026\n").await;
    assert!(lake.widen().await.changes.is_empty());
    assert_eq!(
        lake.rows().await,
        [
            "id=1 v=2026-03-01",
            "id=2 v=2026-03-02",
            "id=3 v=2026-03-13"
        ]
    );
}

#[tokio::test]
async fn a_table_reads_later_files_with_the_settings_that_made_it() {
    let lake = Lake::default();
    lake.put("in/1.csv", "id;n\n1;1.234,5\n").await;
    let german = [("decimal-mark", "comma"), ("thousands-mark", "point")];
    lake.process(&german).take("1.csv").await.unwrap();
    lake.add("2.csv", "id;n\n2;2.500\n").await;
    assert_eq!(lake.rows().await, ["id=1 n=1234.5", "id=2 n=2500.0"]);
}

#[tokio::test]
async fn nanoseconds_stay_text_unless_they_are_rounded() {
    for (setting, schema) in [
        (("nanoseconds", "keep"), "ts: text"),
        (("schema", "ts: timestamptz_ns, ..."), "ts: text"),
        (("nanoseconds", "round"), "ts: timestamptz"),
    ] {
        let lake = Lake::default();
        lake.put("in/1.jsonl", r#"{"ts":"2026-01-15T10:00:00.123456789Z"}"#)
            .await;
        lake.process(&[setting]).take("1.jsonl").await.unwrap();
        assert_eq!(lake.status().await.schema.to_string(), schema);
    }
}

#[tokio::test]
async fn twins_partitions_and_odd_names_keep_their_columns_apart() {
    let lake = Lake::default();
    lake.add("day=a b%3Aé/a.csv", "Env,env,day\nA,b,c\n").await;
    assert_eq!(
        lake.add("day=2/x/a.jsonl", r#"{"env":"d","a.b, (c)=`":1}"#)
            .await,
        ""
    );
    assert_eq!(
        lake.rows().await,
        [
            "Env='A' a.b, (c)=`=null day='a b:é' day_2='c' env_2='b'",
            "Env=null a.b, (c)=`=1 day='2' day_2=null env_2='d'"
        ]
    );
}

#[tokio::test]
async fn the_deepest_record_and_an_empty_name_leave_the_table_readable() {
    let lake = Lake::default();
    let deep = format!("{}1{}", r#"{"a":"#.repeat(32), "}".repeat(32));
    assert_eq!(lake.add("1.jsonl", &deep).await, "");
    assert_eq!(
        lake.add("2.jsonl", r#"{"":1,"ß":2,"SS":3,"İ":4,"i̇":5}"#)
            .await,
        ""
    );
    assert_eq!(lake.status().await.files, 2);
}

#[tokio::test]
async fn a_stray_file_fails_alone() {
    let lake = Lake::default();
    lake.put("in/day=1/a.csv", "name,city\nann,Oslo\n").await;
    let why = lake.add("manifest.json", r#"{"files":1}"#).await;
    assert_has(&why, &["no key=value folder", "day=…/"]);
    assert_eq!(lake.process(&[]).why_not("day=1/a.csv").await, "");
    assert_has(
        &lake.add("day=2/a.csv", "bob,Rome\ncy,Pisa\n").await,
        &["header"],
    );
    assert_eq!(lake.rows().await, ["city='Oslo' day='1' name='ann'"]);
}

#[tokio::test]
async fn a_file_that_takes_its_table_past_the_limit_fails_alone() {
    let lake = Lake::default();
    let keys = |start| Value::from_iter((0..9000).map(|n| (format!("{start}{n}"), 1))).to_string();
    assert_eq!(lake.add("a.jsonl", &keys("a")).await, "");
    assert_has(
        &lake.add("b.jsonl", &keys("b")).await,
        &["18000 columns", "json"],
    );
    assert_eq!(lake.add("c.jsonl", r#"{"a1":2}"#).await, "");
    let sizes = join_all(lake.data_files().await.iter().map(|key| lake.get(key))).await;
    assert!(sizes[1].len() < 1000, "a file has only its own columns");
}

#[tokio::test]
async fn bad_rows_are_saved_even_if_the_first_file_has_no_others() {
    let lake = Lake::default();
    lake.put("in/1.jsonl", "{oops}\n{\"a\":}\n").await;
    let worker = lake.process(&[("max-bad-rows", "5")]);
    worker.take("1.jsonl").await.unwrap();
    let [rejects] = &lake.keys("out_rejects").await[..] else {
        panic!("there should be one file of rejects");
    };
    assert_eq!(
        lake.get(rejects)
            .await
            .split_inclusive(|byte| *byte == b'\n')
            .count(),
        2
    );

    lake.put("in/1.jsonl", r#"{"a":1}"#).await;
    worker.take("1.jsonl").await.unwrap();
    assert!(lake.keys("out_rejects").await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn files_that_are_in_hand_together_share_a_commit_and_a_checkpoint_keeps_them() {
    let lake = Lake::default();
    let names = Vec::from_iter((0..120).map(|n| format!("{n}.csv")));
    for name in &names {
        lake.put(&format!("in/{name}"), "n\n1\n").await;
    }
    let worker = lake.process(&[]);
    let taken = join_all(names[..20].iter().map(|name| worker.take(name))).await;
    assert!(taken.iter().all(Result::is_ok));
    assert_eq!(lake.commits().await.len(), 1);

    for name in &names[20..] {
        worker.take(name).await.unwrap();
    }
    for key in lake.keys("out/_delta_log").await {
        if key.as_str() < "out/_delta_log/00000000000000000099" {
            lake.delete(&key).await;
        }
    }
    lake.add("0.csv", "n\n2\n").await;
    assert_eq!(lake.rows().await, [vec!["n=1"; 119], vec!["n=2"]].concat());
}

#[tokio::test]
async fn a_worker_notices_that_its_table_was_deleted() {
    let lake = Lake::default();
    let worker = lake.process(&[]);
    for (name, text) in [("1.csv", "n\n1\n"), ("2.csv", "n\n2\n")] {
        for key in lake.keys("out").await {
            lake.delete(&key).await;
        }
        lake.put(&format!("in/{name}"), text).await;
        worker.take(name).await.unwrap();
    }
    assert_eq!(lake.rows().await, ["n=2"]);
}

/// A change to an id would put each source in its table a second time.
#[tokio::test]
async fn the_stored_format_is_that_of_its_sample() {
    let lake = Lake::default();
    lake.put("in/day=1/a.jsonl", r#"{"id":1,"note":null,"extra":{}}"#)
        .await;
    lake.process(&[("date-order", "dmy")])
        .take("day=1/a.jsonl")
        .await
        .unwrap();
    lake.add("day=2/b.csv", "id\nx\n").await;

    let parse = |text: &str| serde_json::from_str::<Value>(text).unwrap();
    let lines = lake.commits().await.concat();
    let first = |kind: &str| &lines.iter().find(|line| line.get(kind).is_some()).unwrap()[kind];
    let file = to_parquet::Footer::parse(&lake.get(&lake.data_files().await[0]).await).unwrap();
    let held = lake.get(&lake.keys("out/_penstock").await[0]).await;
    let found = json!({
        "table property": parse(first("metaData")["configuration"]["penstock.table"].as_str().unwrap()),
        "tags": first("add")["tags"],
        "transaction": first("txn"),
        "file metadata": parse(file.get("penstock.source").unwrap()),
        "held record": parse(str::from_utf8(&held).unwrap()),
    });
    let sample = include_str!("../../../../docs/formats/table-metadata.json");
    assert_eq!(found, parse(sample), "{found:#}");
}

#[tokio::test]
async fn a_table_of_a_later_format_is_refused() {
    let lake = Lake::default();
    lake.add("1.csv", "n\n1\n").await;
    let key = "out/_delta_log/00000000000000000000.json";
    let text = String::from_utf8(lake.get(key).await.to_vec()).unwrap();
    lake.put(key, text.replace(r#"\"version\":1"#, r#"\"version\":2"#))
        .await;
    assert_has(&lake.add("2.csv", "n\n2\n").await, &["upgrade penstock"]);
}
