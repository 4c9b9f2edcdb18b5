//! The files that the demo converts: the user's, or samples.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use penstock_lcs::{Item, Location, Message, Object, Received, Source, Storage};
use serde::Serialize;
use stages::{ToParquet, Transform};

const SAMPLE_DAYS: u32 = 32;
const SAMPLE_ROWS: u32 = 2_000;
const MOST_FILES: usize = 100_000;

/// A file that has no output, and why.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Unsaved {
    pub(super) name: String,
    pub(super) why: String,
}

#[derive(Default)]
pub(super) struct Files {
    /// One message for each file to convert. There is at least one.
    pub(super) tasks: Vec<Message>,
    pub(super) skips: Vec<Unsaved>,
}

impl Files {
    pub(super) async fn in_folder(folder: &Path) -> Result<Self> {
        let shown = folder.display();
        ensure!(
            !folder.is_file(),
            "{shown} is a file: name the folder that holds it"
        );
        let root = folder
            .canonicalize()
            .with_context(|| format!("cannot read {shown}"))?;
        let listing = Storage::default().list(&Location::folder(root)).await?;
        let mut files = Self::default();
        while let Ok(Received::Messages(messages)) = listing.receive(listing.batch_size()).await {
            messages.into_iter().for_each(|message| files.add(message));
            ensure!(
                files.tasks.len() + files.skips.len() <= MOST_FILES,
                "{shown} has over {MOST_FILES} files: `penstock run parquet` converts any number"
            );
        }
        ensure!(
            !files.tasks.is_empty(),
            "{shown} has no CSV, TSV or JSON Lines file: name another folder, or none for samples"
        );
        files.tasks.sort_by(|a, b| a.id().cmp(b.id()));
        files.skips.sort();
        Ok(files)
    }

    fn add(&mut self, message: Message) {
        let accepts = |object: &Object| ToParquet::default().output_name(object.name()).map(drop);
        match Object::from_message(&message)
            .and_then(|objects| objects.iter().try_for_each(accepts))
        {
            Err(why) if why.is_skip() => self.skips.push(Unsaved {
                name: message.id().to_owned(),
                why: why.to_string(),
            }),
            _ => self.tasks.push(message),
        }
    }
}

/// Fills `folder` with a shop's orders, page views and sensor readings, one file of each a day.
pub(super) fn generate(folder: &Path) -> io::Result<PathBuf> {
    let mut rng = fastrand::Rng::with_seed(0);
    let create = |kind: &str, date: &str, extension: &str| {
        fs::create_dir_all(folder.join(kind))?;
        File::create(folder.join(format!("{kind}/{date}.{extension}"))).map(BufWriter::new)
    };
    for day in 0..SAMPLE_DAYS {
        let date = format!("2026-{:02}-{:02}", 1 + day / 31, 1 + day % 31);
        let mut orders = create("orders", &date, "csv")?;
        let mut views = create("views", &date, "jsonl")?;
        let mut readings = create("readings", &date, "tsv")?;
        writeln!(orders, "order,placed_at,item,quantity,price,gift")?;
        writeln!(readings, "taken_at\tsensor\tcelsius")?;
        for row in 0..SAMPLE_ROWS {
            let second = row * (86_400 / SAMPLE_ROWS);
            let at = format!(
                "{date}T{:02}:{:02}:{:02}Z",
                second / 3600,
                second / 60 % 60,
                second % 60
            );
            let item = ["valve", "gate", "turbine", "pipe", "gauge"][rng.usize(..5)];
            let (order, price) = (
                day * SAMPLE_ROWS + row,
                f64::from(rng.u32(99..20_000)) / 100.0,
            );
            writeln!(
                orders,
                "{order},{at},{item},{},{price:.2},{}",
                rng.u8(1..9),
                rng.bool()
            )?;
            writeln!(
                views,
                r#"{{"at":"{at}","page":"/shop/{item}","ms":{}}}"#,
                rng.u16(8..900)
            )?;
            writeln!(
                readings,
                "{at}\thall-{}\t{:.1}",
                rng.u8(1..5),
                15.0 + 8.0 * rng.f64()
            )?;
        }
        [orders, views, readings]
            .iter_mut()
            .try_for_each(Write::flush)?;
    }
    Ok(folder.to_owned())
}
