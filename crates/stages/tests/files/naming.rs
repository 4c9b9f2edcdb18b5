use std::os::unix::fs::symlink;

use penstock_lcs::{Context, Object, Stage};
use stages::OWN_OUTPUT;

use crate::Scratch;

#[tokio::test]
async fn an_output_never_replaces_another_input_when_the_source_is_inside_the_destination() {
    for suffix in [None, Some(".out")] {
        let victim = format!("in/x{}", suffix.unwrap_or_default());
        let scratch = Scratch::with(&[(&victim, "only copy"), ("in/in/x", "other")]);
        let stage = scratch.capitals("", |settings| settings.suffix = suffix.map(str::to_owned));
        let lines = scratch.run(stage).await;
        assert!(
            lines.len() == 1 && lines[0].starts_with("failed in/x: its output, "),
            "{lines:?}"
        );
        assert_eq!(scratch.read(&victim).unwrap(), "only copy");
    }
}

#[tokio::test]
async fn an_output_never_replaces_an_input_through_a_link() {
    // Each case has a file, links as (link, target), and the input whose output would replace it.
    for (victim, links, culprit) in [
        ("out/x", &[("in/x", "../out/x")][..], "x"),
        ("out/a/y", &[("in/z", "../out/a/y")], "a/y"),
        ("out/a/y", &[("in/z", "../out/a")], "a/y"),
        ("in/keep/y", &[("out/a", "../in/keep")], "a/y"),
        ("far/y", &[("in/z", "../far"), ("out/a", "../far")], "a/y"),
        (
            "far/y",
            &[("in/z", "../out/a/y"), ("out/a/y", "../../far/y")],
            "a/y",
        ),
    ] {
        let scratch = Scratch::with(&[(victim, "only copy"), ("in/a/y", "other")]);
        for (link, target) in links {
            std::fs::create_dir_all(scratch.path(link).parent().unwrap()).unwrap();
            symlink(target, scratch.path(link)).unwrap();
        }
        let lines = scratch.run(scratch.capitals("out", |_| {})).await;
        let expected = format!("failed {culprit}: its output, ");
        assert!(
            lines.len() == 1 && lines[0].starts_with(&expected),
            "{links:?}: {lines:?}"
        );
        assert_eq!(scratch.read(victim).unwrap(), "only copy", "{links:?}");
    }
}

#[tokio::test]
async fn an_output_may_replace_a_link_to_an_input() {
    let scratch = Scratch::with(&[("in/x", "text"), ("out/other", "")]);
    symlink("../in/x", scratch.path("out/x")).unwrap();
    assert!(
        scratch
            .run(scratch.capitals("out", |_| {}))
            .await
            .is_empty()
    );
    assert_eq!(
        ["in/x", "out/x"].map(|name| scratch.read(name).unwrap()),
        ["text", "TEXT"]
    );
}

#[tokio::test]
async fn with_a_suffix_outputs_can_lie_beside_their_inputs() {
    let scratch = Scratch::with(&[("in/a/b.txt", "text")]);
    let run =
        || scratch.run(scratch.capitals("in", |settings| settings.suffix = Some(".up".into())));
    run().await;
    assert_eq!(run().await, [format!("skipped a/b.txt.up: {OWN_OUTPUT}")]);
    assert_eq!(scratch.read("in/a/b.txt.up").unwrap(), "TEXT");
}

#[tokio::test]
async fn patterns_choose_the_inputs_and_exclude_wins() {
    let names = ["in/d/clicks-1", "in/d/clicks-1.manifest", "in/d/_SUCCESS"];
    let scratch = Scratch::with(&names.map(|name| (name, "text")));
    let stage = scratch.capitals("out", |settings| {
        settings.include = vec!["clicks-*".parse().unwrap()];
        settings.exclude = vec!["*.manifest".parse().unwrap()];
    });
    assert_eq!(
        scratch.run(stage).await,
        [
            "skipped d/_SUCCESS: not matched by an include pattern",
            "skipped d/clicks-1.manifest: excluded by *.manifest"
        ]
    );
    assert_eq!(scratch.read("out/d/clicks-1").unwrap(), "TEXT");
}

#[tokio::test]
async fn names_can_be_relative_to_a_folder_above_or_below_the_one_listed() {
    let scratch = Scratch::with(&[("in/a/x", "text"), ("in/y", "text")]);
    let run =
        |base| scratch.run(scratch.capitals("out", |settings| settings.relative_to = Some(base)));
    assert!(run(scratch.location("")).await.is_empty());
    assert_eq!(scratch.read("out/in/a/x").unwrap(), "TEXT");

    let lines = run(scratch.location("in/a")).await;
    assert!(
        lines.len() == 1 && lines[0].starts_with("failed y: it is not below"),
        "{lines:?}"
    );
    assert_eq!(scratch.read("out/x").unwrap(), "TEXT");
}

#[tokio::test]
async fn a_missing_input_is_a_permanent_failure_unless_it_is_to_be_skipped() {
    let scratch = Scratch::with(&[("in/other", "")]);
    let gone = Object::file(scratch.path("in/gone"), "gone");
    for skips in [false, true] {
        let stage = scratch.capitals("out", |settings| settings.skips_missing = skips);
        let why = stage.load(&gone, &Context::default()).await.unwrap_err();
        assert_eq!((why.is_skip(), why.is_permanent()), (skips, !skips));
    }
}
