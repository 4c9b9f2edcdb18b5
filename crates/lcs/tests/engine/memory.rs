use std::io::{self, Read};
use std::path::Path;

use penstock_lcs::{Blob, Config, Context, Engine, Failure, Item, Message, Outcome, Stage};

use crate::fakes::returned;

const MIB: u64 = 1 << 20;
const BUDGET: u64 = 64 * MIB;

/// A body of `IN OUT`, in MiB.
struct Sizes(u64, u64);

impl Item for Sizes {
    fn from_message(message: &Message) -> Result<Vec<Self>, Failure> {
        let (input, output) = message.body()?.split_once(' ').ok_or("two sizes")?;
        Ok(vec![Self(
            input.parse::<u64>()? * MIB,
            output.parse::<u64>()? * MIB,
        )])
    }

    fn size_hint(&self) -> Option<u64> {
        Some(self.0)
    }
}

/// Writes and checks objects whose every MiB is filled with its own number.
struct Resize;

fn make(bytes: u64, context: &Context) -> io::Result<Blob> {
    let mut spool = context.spool();
    (0..bytes / MIB)
        .try_for_each(|index| io::Write::write_all(&mut spool, &vec![index as u8; MIB as usize]))?;
    spool.finish()
}

fn check(blob: Blob, bytes: u64) -> io::Result<()> {
    assert_eq!(blob.len(), bytes);
    let (mut reader, mut buffer) = (blob.into_reader()?, vec![0; MIB as usize]);
    for index in 0..bytes / MIB {
        reader.read_exact(&mut buffer)?;
        assert!(buffer == vec![index as u8; MIB as usize]);
    }
    Ok(())
}

impl Stage for Resize {
    type Item = Sizes;
    type Loaded = Blob;
    type Computed = Blob;

    async fn load(&self, sizes: &Sizes, context: &Context) -> Result<Blob, Failure> {
        Ok(make(sizes.0, context)?)
    }

    fn compute(&self, sizes: &Sizes, input: Blob, context: &Context) -> Result<Blob, Failure> {
        check(input, sizes.0)?;
        Ok(make(sizes.1, context)?)
    }

    async fn save(&self, sizes: &Sizes, output: Blob, _: &Context) -> Result<(), Failure> {
        Ok(check(output, sizes.1)?)
    }
}

fn config(spill_dir: &Path) -> Config {
    let mut config = Config::default();
    (config.compute_workers, config.memory_budget) = (1, BUDGET);
    config.spill_dir = spill_dir.to_owned();
    config
}

fn batch(oversized: &[&str]) -> Vec<Message> {
    let mut messages: Vec<_> = (0..20)
        .map(|index| Message::text(index.to_string(), "16 1"))
        .collect();
    messages.splice(
        7..7,
        oversized.iter().map(|&sizes| Message::text(sizes, sizes)),
    );
    messages
}

#[tokio::test]
async fn the_budget_holds_and_oversized_items_pass_through_disk() {
    let folder = tempfile::tempdir().unwrap();
    let mut engine = Engine::new(Resize, config(folder.path())).unwrap();
    let settled = engine.run_batch(batch(&["200 1", "1 1024"]), None).await;

    assert_eq!((settled.len(), returned(&settled)), (22, vec![]));
    let figures = engine.handle().figures();
    assert!(
        (BUDGET / 2..=BUDGET).contains(&figures.peak_bytes),
        "{figures:?}"
    );
    assert!(
        figures.load.peak_depth <= 4,
        "intake waits, rather than spill what could fit"
    );
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn with_nowhere_to_spill_an_oversized_item_fails_alone_naming_the_limit() {
    let mut engine = Engine::new(Resize, config(Path::new("/no/such/folder"))).unwrap();
    let batch = vec![
        Message::text("large", "200 1"),
        Message::text("small", "1 1"),
    ];
    let settled = engine.run_batch(batch, None).await;
    assert_eq!(returned(&settled), ["large"]);
    let names_it = |outcome: &Outcome| matches!(outcome, Outcome::Failed(why) if why.to_string().contains("memory budget"));
    assert!(settled.iter().any(|settled| names_it(&settled.outcome)));
}
