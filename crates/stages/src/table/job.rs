//! Puts one source into its table, or holds it.

use std::sync::Arc;

use penstock_lcs::{Blob, Context, Failure, FailureKind, Object, Origin};
use tokio::time::timeout;

use super::change::{DataFile, name_of};
use super::commit::half_the_time_left;
use super::definition::Definition;
use super::held::Record;
use super::layout::{self, Id};
use super::log::{Table, compute, now};
use super::rewrite::{Aim, Widened};
use super::source::{Given, Source, overridden};
use super::step::{Draft, Offer, Reason, Rules, Step};
use crate::{Output, parquet};

/// A step is repeated only when the table has changed meanwhile, so this many means a fault.
const MOST_STEPS: usize = 200;
/// How many of the changes that a held file needs are named in its message.
const MOST_CHANGES: usize = 5;
/// A cautious guess at how fast a function rewrites, in bytes and in files a second.
const REWRITE_SPEED: (f64, f64) = (20e6, 50.0);

/// One source on its way into a table.
#[derive(Clone, Debug)]
pub struct Job {
    pub(super) table: Arc<Table>,
    /// Where its bytes are: the source, or the table's copy of it.
    pub(super) input: Object,
    /// What the input is a copy of.
    pub(super) original: Option<Source>,
    /// Its path below the folder that names its table.
    pub(super) name: String,
    pub(super) settings: Given,
    /// The partitions that it gives a table that it makes.
    pub(super) partitions: Vec<String>,
    pub(super) rules: Rules,
    /// Makes commits wait a moment for this job.
    pub(super) _expected: Arc<()>,
}

/// A source as a Parquet file.
#[derive(Debug)]
pub struct Conversion {
    pub(super) offer: Offer,
    output: Option<Output>,
    origin: Origin,
    pub(super) source: Source,
    folders: Vec<String>,
    pub(super) notes: Vec<String>,
    row_counts: Vec<(&'static str, u64)>,
}

/// How a job ended, and what it changed in the table's other files.
#[derive(Debug, Default)]
pub(super) struct Finished {
    /// Why the source is held, if it is.
    pub(super) held: Option<String>,
    pub(super) rewrites: Widened,
}

impl Job {
    /// The table as it was last seen, or as this job would make it.
    pub(super) fn definition(&self) -> Arc<Definition> {
        let new = || Definition::new(self.partitions.clone(), self.settings.clone());
        let table = self.table.state().definition.clone();
        table.unwrap_or_else(|| Arc::new(new()))
    }

    pub(super) fn convert(
        &self,
        input: Blob,
        table: &Definition,
        context: &Context,
    ) -> Result<Conversion, Failure> {
        let origin = input.origin().expect("a loaded blob has an origin").clone();
        let mut source =
            (self.original.clone()).unwrap_or_else(|| Source::new(&origin, Given::new()));
        source.settings = overridden(&table.settings, &self.settings);

        let (converted, settings) = source.convert(input, table, context)?;
        let folders = layout::folders_for(&self.name, &source.url, &table.partitions)
            .map_err(|why| Failure::from(why).permanent())?;
        if converted.rows > 0 && converted.columns.is_empty() {
            return Err(Failure::skip_with_warning(
                "its records are empty, and its table has no columns yet",
            ));
        }
        Ok(Conversion {
            row_counts: parquet::row_counts(&converted, &settings),
            offer: Offer {
                tag: source.tag(converted.stored.have_untyped()),
                content: layout::content_id(&source.url, &folders, converted.digest),
                old_name: Id::of(&format!("{}.parquet", self.name)),
                rows: converted.rows,
                columns: converted.columns,
                stored: converted.stored,
                proofs: converted.proofs,
                assumed: Definition::new(table.partitions.clone(), table.settings.clone()),
                saw_columns: !table.columns.is_empty(),
                rules: self.rules,
                gone: None,
                obstacle: None,
                file: None,
                record: None,
            },
            output: Some(parquet::finish(
                converted.output,
                converted.rejects,
                &settings,
            )?),
            notes: converted.notes,
            origin,
            source,
            folders,
        })
    }

    pub(super) async fn load_and_convert(&self, context: &Context) -> Result<Conversion, Failure> {
        let input = self.table.storage.load(&self.input, context).await?;
        let (job, context) = (self.clone(), context.clone());
        compute(move || job.convert(input, &job.definition(), &context)).await
    }

    /// Takes steps until a commit has the source's rows, or marks it as held.
    pub(super) async fn commit(
        &self,
        mut conversion: Conversion,
        context: &Context,
    ) -> Result<Finished, Failure> {
        let table = &self.table;
        let mut finished = Finished::default();
        for _ in 0..MOST_STEPS {
            let offer = &conversion.offer;
            // The state in hand says what to save. Only a commit says whether that was right.
            let step = match Draft::new(&table.state()).take(offer, now()) {
                Ok(step) if !offer.is_ready_for(&step) => Some(step),
                _ => None,
            };
            let step = match step {
                Some(step) => step,
                None => table.offer(offer).await?,
            };
            let is_committed = offer.is_ready_for(&step);
            match step {
                Step::Hold(_) if is_committed => {
                    return self.end(conversion, finished, context).await;
                }
                _ if is_committed => {
                    finished.held = None;
                    return self.end(conversion, finished, context).await;
                }
                Step::Add(_) => self.save(&mut conversion, context).await?,
                Step::Hold(reason) => {
                    finished.held = Some(self.hold(&mut conversion, reason, context).await?)
                }
                Step::Rewrite(wider) => match self.rewrite(*wider, context).await? {
                    Ok(rewrites) => finished.rewrites.add(rewrites),
                    Err(obstacle) => conversion.offer.obstacle = Some(obstacle),
                },
                Step::ConvertAgain => {
                    self.discard(&conversion.offer).await;
                    conversion = self.load_and_convert(context).await?;
                }
                Step::FindSourceOf(file) => {
                    conversion.offer.gone = self.check_gone(&file, context).await?
                }
                Step::Keep | Step::Wait => {}
            }
        }
        Err(Failure::new(
            FailureKind::Conflict,
            "the table kept changing",
        ))
    }

    async fn end(
        &self,
        conversion: Conversion,
        finished: Finished,
        context: &Context,
    ) -> Result<Finished, Failure> {
        let (table, offer, source) = (&self.table, &conversion.offer, &conversion.source);
        self.discard(offer).await;
        // A newer version may have been committed meanwhile, and just been replaced by this one. The
        // failure brings the message back, and the next attempt restores it.
        table.storage.confirm(&conversion.origin, context).await?;
        if finished.held.is_none() {
            if let Some(Output { rejects, .. }) = conversion.output.filter(|_| offer.rows == 0) {
                table.save_rejects(rejects, source, context).await?;
            }
            conversion.notes.iter().for_each(|note| context.warn(note));
            for (name, rows) in conversion.row_counts {
                context.count(name, rows);
            }
        }
        table.keep_up(context).await;
        Ok(finished)
    }

    async fn save(&self, conversion: &mut Conversion, context: &Context) -> Result<(), Failure> {
        let Output { blob, rejects, .. } = conversion.output.take().expect("a file is saved once");
        let (table, source) = (&self.table, &conversion.source);
        table.save_rejects(rejects, source, context).await?;
        let name = layout::new_data_name(&conversion.folders, &source.url);
        let offer = &mut conversion.offer;
        offer.file = Some(
            table
                .save_file(&name, blob, Some(offer.tag), context)
                .await?,
        );
        Ok(())
    }

    /// Saves a copy of the source, and returns why.
    async fn hold(
        &self,
        conversion: &mut Conversion,
        reason: Reason,
        context: &Context,
    ) -> Result<String, Failure> {
        let table = &self.table;
        let widen = table.command("widen");
        let why = match reason {
            Reason::Text(mut changes) => {
                if changes.len() > MOST_CHANGES {
                    let more = changes.drain(MOST_CHANGES..).count();
                    changes.push(format!("{more} more changes"));
                }
                let notes = conversion.notes.iter().take(MOST_CHANGES);
                let notes = String::from_iter(notes.map(|note| format!(" ({note})")));
                format!(
                    "it needs {}{notes}; {widen} takes it in",
                    changes.join(", ")
                )
            }
            Reason::Obstacle(why) => format!("{why}; {widen} takes it in"),
            Reason::OldRowsLost => format!(
                "it has changed, and another engine has compacted or deleted its earlier rows; see that they are deleted, then {} takes it in",
                table.command("widen --duplicates add")
            ),
        };
        let record = Record {
            source: conversion.source.clone(),
            name: self.name.clone(),
            needs: conversion.offer.columns.to_string(),
            why,
        };
        let copy = table.storage.load(&self.input, context).await?;
        conversion.offer.record = Some(table.save_held(&record, Some(copy), context).await?);
        Ok(record.why)
    }

    /// The inner error says why the source must be held instead.
    async fn rewrite(
        &self,
        wider: Definition,
        context: &Context,
    ) -> Result<Result<Widened, String>, Failure> {
        let (files, bytes) = {
            let state = self.table.state();
            let files = state.files_to_check(&wider);
            (files.len(), files.iter().map(|file| file.size).sum::<u64>())
        };
        let too_large = format!(
            "its types need {files} of the table's files rewritten, which takes longer than a function has"
        );
        let aim = Aim::Widen {
            may_make_text: self.rules.may_make_text,
        };
        // The other half is for holding the file, if the rewrite does not end in time.
        let time = half_the_time_left(context);
        let guess = (bytes as f64 / REWRITE_SPEED.0).max(files as f64 / REWRITE_SPEED.1);
        if guess > time.as_secs_f64() {
            return Ok(Err(too_large));
        }
        let Ok(rewritten) = timeout(time, self.table.rewrite(wider, &aim)).await else {
            return Ok(Err(too_large));
        };
        match rewritten {
            Err(why) if why.is_permanent() && self.rules.held_as.is_none() => {
                Ok(Err(why.to_string()))
            }
            rewritten => rewritten.map(Ok),
        }
    }

    /// `a.csv` and `a.csv.gz` are one source, unless both are there and differ.
    async fn check_gone(&self, file: &DataFile, context: &Context) -> Result<Option<Id>, Failure> {
        let (footer, _) = self.table.read_footer(&name_of(&file.path)).await?;
        let other = Source::of_file(&footer)?.object();
        if self.table.storage.exists(&other, context).await? {
            let why = format!(
                "it differs from {other}, whose rows it would replace; rename, exclude or delete one of them"
            );
            return Err(Failure::from(why).permanent());
        }
        Ok(file.tag.map(|tag| tag.url))
    }

    /// Deletes what was saved for the offer and is not committed.
    async fn discard(&self, offer: &Offer) {
        if let Some(file) = &offer.file {
            self.table.discard(file).await;
        }
        if let Some(record) = offer.record {
            self.table.delete_held(record).await;
        }
    }
}
