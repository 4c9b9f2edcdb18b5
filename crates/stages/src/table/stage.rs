//! The `parquet` stage, when its outputs are tables.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use penstock_lcs::{
    Blob, Config, Context, Failure, Item, Location, Message, Object, Stage, Storage,
};
use to_parquet::{Columns, Settings};

use super::change::Mark;
use super::job::{Conversion, Job};
use super::layout::{self, HELD_FOLDER};
use super::log::{Table, lock};
use super::rewrite::Widened;
use super::source;
use super::step::{Duplicates, Rules};
use crate::file_stage::{Naming, load_input};
use crate::{ALREADY_SAVED, FileSettings, ToParquet, Transform};

/// The count, and the metric, of held files.
pub const FILES_HELD: &str = "FilesHeld";
/// The body of the message that asks for [`Task::CountHeld`].
const COUNT_HELD: &str = "penstock:count-held";
/// How many of its neighbours have a say in the partitions of the table that a file makes.
const NEIGHBOURS: usize = 1000;

/// What a message asks of [`ToTable`].
#[derive(Debug)]
pub enum Task {
    /// Add this file.
    File(Object),
    /// Count the files that are held in all the tables, so that their alarm stays on.
    CountHeld,
}

/// Converts each object to a file of a table. Clones share their tables.
#[derive(Clone, Debug)]
pub struct ToTable {
    settings: Settings,
    naming: Arc<Naming>,
    storage: Storage,
    config: Config,
    depth: usize,
    duplicates: Duplicates,
    is_building: bool,
    tables: Arc<Mutex<BTreeMap<String, Arc<Entry>>>>,
}

#[derive(Debug)]
struct Entry {
    table: Arc<Table>,
    /// What this run has changed in it, if this run is making it.
    made: Mutex<Option<Widened>>,
    /// The columns that the files converted for it need, and their proofs, if this run is making it.
    needed: Mutex<(Columns, BTreeSet<String>)>,
    /// The partitions that its sources mostly have, while it does not exist.
    partitions: tokio::sync::Mutex<Option<Vec<String>>>,
}

impl ToTable {
    /// A stage that makes `to` one table.
    pub fn new(settings: Settings, to: Location, files: FileSettings, storage: Storage) -> Self {
        let files = FileSettings {
            suffix: None,
            ..files
        };
        Self {
            settings,
            naming: Arc::new(Naming::new(to, files)),
            storage,
            config: Config::default(),
            depth: 0,
            duplicates: Duplicates::default(),
            is_building: false,
            tables: Arc::default(),
        }
    }

    /// Makes each folder this many levels below the destination a table of its own.
    #[must_use]
    pub fn depth(self, depth: usize) -> Self {
        Self { depth, ..self }
    }

    /// Says what becomes of a file that a table has already, from another place.
    #[must_use]
    pub fn duplicates(self, duplicates: Duplicates) -> Self {
        Self { duplicates, ..self }
    }

    /// Gives rewrites the cores, the memory and the spill folder of the engine.
    #[must_use]
    pub fn config(self, config: Config) -> Self {
        Self { config, ..self }
    }

    /// Lets files turn a column to text in a table that this stage makes, since nobody reads it yet.
    #[must_use]
    pub fn building(self) -> Self {
        Self {
            is_building: true,
            ..self
        }
    }

    /// The tables that it has made while [building](ToTable::building), and how they changed on the way.
    pub fn take_made(&self) -> Vec<(Location, Widened)> {
        let made = |entry: &Arc<Entry>| {
            let exists = entry.table.state().definition.is_some();
            Some((
                entry.table.root.clone(),
                lock(&entry.made).take().filter(|_| exists)?,
            ))
        };
        lock(&self.tables).values().filter_map(made).collect()
    }

    fn entry(&self, root: Location) -> Arc<Entry> {
        let mut tables = lock(&self.tables);
        let entry = tables.entry(root.to_string()).or_insert_with(|| {
            Arc::new(Entry {
                table: Table::new(root, self.storage.clone(), self.config.clone()),
                made: Mutex::default(),
                needed: Mutex::default(),
                partitions: tokio::sync::Mutex::default(),
            })
        });
        Arc::clone(entry)
    }

    /// The name that the stage knows `input` by, or a skip.
    async fn name_of(&self, input: &Object) -> Result<String, Failure> {
        let converter = ToParquet::new(self.settings.clone());
        let output_name = |name: &str| match layout::is_hidden(name) {
            true => Err(Failure::skip("it is hidden, or lies in a hidden folder")),
            false => converter.output_name(name),
        };
        Ok(self.naming.output_of(input, output_name).await?.0)
    }

    async fn job(&self, input: &Object) -> Result<Job, Failure> {
        let whole_name = self.name_of(input).await?;
        let (folder, name) = layout::split_table(&whole_name, self.depth)?;
        let entry = self.entry(layout::subfolder(&self.naming.to, folder)?);
        let table = Arc::clone(&entry.table);
        let _expected = Arc::clone(&table.offers.jobs);
        table.refresh().await?;

        let mut partitions = layout::keys(&layout::partition_folders(name));
        if table.state().definition.is_none() {
            if self.is_building {
                lock(&entry.made).get_or_insert_default();
            }
            let mut usual = entry.partitions.lock().await;
            if usual.as_ref() != Some(&partitions) {
                *usual = self.usual_partitions(input, name).await;
            }
            partitions = usual.clone().unwrap_or(partitions);
        }
        let rules = Rules {
            may_make_text: lock(&entry.made).is_some(),
            duplicates: self.duplicates,
            held_as: None,
        };
        Ok(Job {
            table,
            input: match input.as_path() {
                Some(_) => Object::file(layout::real_url(&input.url()).await, input.name()),
                None => input.clone(),
            },
            original: None,
            name: name.to_owned(),
            settings: self.settings.given().clone(),
            partitions,
            rules,
            _expected,
        })
    }

    /// Looks at the files around `input`, so that a stray one does not decide. None if it cannot.
    async fn usual_partitions(&self, input: &Object, name: &str) -> Option<Vec<String>> {
        let url = input.url();
        let mut top = url.strip_suffix(name)?;
        // A whole bucket holds other things too, so only the file's own folders are searched.
        if top.starts_with("s3://")
            && top.matches('/').count() == "s3://bucket/".matches('/').count()
        {
            let plain = name
                .split_inclusive('/')
                .take_while(|part| part.ends_with('/') && !part.contains('='));
            top = &url[..top.len() + plain.map(str::len).sum::<usize>()];
        }
        let listing = self.storage.list(&top.parse().ok()?).await.ok()?;
        let (mut names, whole_name) = (Vec::new(), input.name());
        let below = url.strip_suffix(whole_name)?;
        for _ in 0..NEIGHBOURS {
            let Some(listed) = listing.next().await else {
                break;
            };
            let Ok(listed) = listed else { continue };
            let url = listed.url();
            let as_input = Object::from_url(&url, url.strip_prefix(below).unwrap_or(listed.name()));
            if listed.size_hint() != Some(0) && self.name_of(&as_input).await.is_ok() {
                names.push(listed.name().to_owned());
            }
        }
        (!names.is_empty()).then(|| layout::usual_keys(names.iter().map(String::as_str)))
    }

    /// Whether the table has the version that the source has now.
    async fn is_saved(&self, job: &Job, context: &Context) -> Result<bool, Failure> {
        let Some(version) = self.storage.version(&job.input, context).await? else {
            return Ok(false);
        };
        let url = job.input.url();
        let (source, version) = (
            layout::source_id(&url),
            source::version_id(&url, &version.to_string()),
        );
        let state = job.table.state();
        let mut tags = state.files_of(source).filter_map(|file| file.tag);
        Ok(tags.any(|tag| tag.version == version) && state.mark(Mark::Held(source)).is_none())
    }

    async fn count_held(&self, context: &Context) -> Result<(), Failure> {
        let mut roots = vec![self.naming.to.clone()];
        for _ in 0..self.depth {
            for root in std::mem::take(&mut roots) {
                let children = self.storage.children(&root, "").await?;
                let folders = children.iter().filter(|child| child.name.ends_with('/'));
                roots.extend(
                    folders.filter_map(|folder| layout::subfolder(&root, &folder.name).ok()),
                );
            }
        }
        for root in roots {
            let table = &self.entry(root).table;
            if table.children(HELD_FOLDER).await?.is_empty() {
                continue;
            }
            // One table that cannot be read must not hide what the others hold.
            match table.status().await {
                Ok(status) if status.held.is_empty() => {}
                Ok(status) => {
                    context.count(FILES_HELD, status.held.len() as u64);
                    context.warn(format_args!(
                        "files are held; {} lists them",
                        table.command("status")
                    ));
                }
                Err(why) => context.warn(why),
            }
        }
        Ok(())
    }
}

impl Item for Task {
    fn from_message(message: &Message) -> Result<Vec<Self>, Failure> {
        if message.body().is_ok_and(|body| body == COUNT_HELD) {
            return Ok(vec![Self::CountHeld]);
        }
        Ok(Object::from_message(message)?
            .into_iter()
            .map(Self::File)
            .collect())
    }

    fn label(&self) -> Option<&str> {
        match self {
            Self::File(object) => object.label(),
            Self::CountHeld => None,
        }
    }

    fn size_hint(&self) -> Option<u64> {
        match self {
            Self::File(object) => object.size_hint(),
            Self::CountHeld => None,
        }
    }
}

impl Stage for ToTable {
    type Item = Task;
    type Loaded = (Job, Blob);
    type Computed = (Job, Conversion);

    async fn load(&self, task: &Task, context: &Context) -> Result<(Job, Blob), Failure> {
        let Task::File(input) = task else {
            self.count_held(context).await?;
            return Err(Failure::skip("it only asks how many files are held"));
        };
        let files = &self.naming.settings;
        let job = self
            .job(&self.storage.newest(input, context).await?)
            .await?;
        if files.skips_existing && self.is_saved(&job, context).await? {
            return Err(Failure::skip(ALREADY_SAVED));
        }
        let input = load_input(&self.storage, &job.input, files, context).await?;
        Ok((job, input))
    }

    fn compute(
        &self,
        _: &Task,
        (job, input): (Job, Blob),
        context: &Context,
    ) -> Result<(Job, Conversion), Failure> {
        let table = job.definition();
        if !job.rules.may_make_text {
            let conversion = job.convert(input, &table, context)?;
            return Ok((job, conversion));
        }
        // Commits lag far behind. A file converted for the table as it is would soon be rewritten.
        let entry = self.entry(job.table.root.clone());
        let (columns, proofs) = lock(&entry.needed).clone();
        let expected = table.widened_by(&columns, &proofs).map_or(table, Arc::new);
        let conversion = job.convert(input, &expected, context)?;
        let (columns, proofs) = &mut *lock(&entry.needed);
        let wider = columns.widened_by(&conversion.offer.columns);
        // The table will refuse a file that takes it past its limits.
        if wider.check_limits().is_ok() {
            *columns = wider;
        }
        proofs.extend(conversion.offer.proofs.iter().cloned());
        Ok((job, conversion))
    }

    /// Saves share a commit, so fewer of them at once would only mean more commits.
    fn max_saves(&self) -> Option<usize> {
        Some(usize::MAX)
    }

    async fn save(
        &self,
        _: &Task,
        (job, conversion): (Job, Conversion),
        context: &Context,
    ) -> Result<(), Failure> {
        let root = &job.table.root;
        if self.naming.settings.is_dry_run {
            return Err(Failure::skip(format!(
                "a dry run: not saved to the table {root}"
            )));
        }
        let finished = job.commit(conversion, context).await?;
        let rewrites = finished.rewrites;
        if !rewrites.changes.is_empty() {
            tracing::info!(table = %root, "changed {}", rewrites.changes.join(", "));
        }
        match &mut *lock(&self.entry(root.clone()).made) {
            Some(made) => made.add(rewrites),
            None => rewrites
                .warnings
                .into_values()
                .flatten()
                .for_each(|text| context.warn(text)),
        }
        let Some(why) = finished.held else {
            return Ok(());
        };
        context.count(FILES_HELD, 1);
        Err(Failure::skip_with_warning(format!(
            "held outside the table, because {why}"
        )))
    }
}
