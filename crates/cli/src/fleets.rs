//! What the commands share: which fleets to read, and each one's state.

use std::collections::HashMap;
use std::iter;
use std::time::Duration;

use anyhow::{Context, Result};
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::{Region, SdkConfig};
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use clap::builder::NonEmptyStringValueParser as Text;
use fleet::ports::{CallError, Clock, FleetTable, Functions, Groups};
use fleet::{
    Control, Group, Instance, InstanceId, Lifecycle, Memory, Mode, OverflowItems, Report,
    STACK_TAG, Settings, SettingsError, Time, Verdict, WorkerItem, WorkerState, verdict,
};
use fleet_aws::Aws;
use futures::{StreamExt, stream};

use crate::words::roughly;

pub(crate) const FLEETS_AT_ONCE: usize = 4;
pub(crate) const MODE_TAG: &str = "penstock:mode";

/// The name that samconfig.toml gives a stack.
pub(crate) const USUAL_STACK: &str = "penstock";

/// The scaler saves its journal once a minute, so this is two missed invocations.
const SCALER_SILENT_AFTER: Duration = Duration::from_mins(3);

/// An invocation has ended within this and its timeout, having waited for its turn and started cold.
const FUNCTION_STARTS_WITHIN: Duration = Duration::from_secs(90);

#[derive(Debug, clap::Args)]
pub(crate) struct Selection {
    /// An Auto Scaling group [default: every fleet in the region]
    #[arg(value_parser = Text::new())]
    pub(crate) group: Option<String>,

    /// Only this stack's fleets
    #[arg(long, env = "PENSTOCK_STACK", value_parser = Text::new())]
    pub(crate) stack: Option<String>,

    /// The stack's DynamoDB table [default: the stack's name]
    #[arg(long, env = "PENSTOCK_TABLE", value_parser = Text::new())]
    table: Option<String>,

    /// The AWS profile [default: AWS_PROFILE]
    #[arg(long, value_parser = Text::new())]
    pub(crate) profile: Option<String>,

    /// The AWS region [default: AWS_REGION, or the profile's]
    #[arg(long, value_parser = Text::new())]
    pub(crate) region: Option<String>,
}

/// The usual settings, under the flags `--profile` and `--region`.
pub(crate) async fn sdk_config(profile: Option<&str>, region: Option<&str>) -> Result<SdkConfig> {
    let mut loader = aws_config::from_env();
    if let Some(profile) = profile {
        loader = loader.profile_name(profile);
    }
    if let Some(region) = region {
        loader = loader.region(Region::new(region.to_owned()));
    }
    let mut config = loader.load().await;
    if let Some(profile) = profile {
        // As in the AWS CLI, the flag outranks keys in the environment. In the SDK it does not.
        let place = ProviderConfig::default().with_region(config.region().cloned());
        let keys = ProfileFileCredentialsProvider::builder()
            .configure(&place)
            .profile_name(profile);
        let keys = SharedCredentialsProvider::new(keys.build());
        keys.provide_credentials().await.with_context(|| {
            format!("the profile {profile} does not exist, or has no usable credentials")
        })?;
        config = config.into_builder().credentials_provider(keys).build();
    }
    Ok(config)
}

impl Selection {
    pub(crate) async fn connect(&self) -> Result<Aws> {
        let config = sdk_config(self.profile.as_deref(), self.region.as_deref()).await?;
        // Each fleet names its own table.
        Aws::new(&config, "").context("--region is needed")
    }

    pub(crate) fn no_such_group(name: &str, aws: &Aws) -> anyhow::Error {
        anyhow::anyhow!(
            "there is no Auto Scaling group named {name} in {}: check the name, --region and --profile",
            aws.region()
        )
    }

    pub(crate) async fn group_named(name: &str, aws: &Aws) -> Result<Group> {
        let group = aws.group(name).await?;
        group.ok_or_else(|| Self::no_such_group(name, aws))
    }

    pub(crate) fn no_fleets(&self, aws: &Aws) -> String {
        let value = self.stack.as_ref().map(|stack| format!("={stack}"));
        format!(
            "No Auto Scaling group in {} has the tag {STACK_TAG}{}. `penstock adopt GROUP` adopts one.",
            aws.region(),
            value.unwrap_or_default(),
        )
    }

    /// The group's table. A group that has lost its tag may have left sealed workers in one.
    pub(crate) fn table_of(&self, aws: &Aws, group: &Group) -> Aws {
        let stack = stack_of(group).or(self.stack.as_deref());
        aws.with_table(self.table.as_deref().or(stack).unwrap_or(USUAL_STACK))
    }

    /// Reads the whole fleet that `group` is the primary or the backup of, if the other is among
    /// `others`.
    pub(crate) async fn read(&self, aws: &Aws, group: &Group, others: &[Group]) -> Fleet {
        let of_its_stack =
            |other: &&Group| stack_of(other).is_some() && stack_of(other) == stack_of(group);
        let groups = Vec::from_iter(others.iter().filter(of_its_stack).cloned());
        let pair = group.fleet_among(&groups);
        let (primary, backup) = pair.clone().unwrap_or((group, None));
        let mut fleet = self.read_group(aws, primary.clone()).await;
        fleet.unlinked = pair.err();
        if let Some(backup) = backup {
            fleet.add_backup(self.read_group(aws, backup.with_queues_of(primary)).await);
        }
        fleet
    }

    /// The same, by a group's name.
    pub(crate) async fn read_named(&self, aws: &Aws, name: &str) -> Result<Fleet> {
        let group = Self::group_named(name, aws).await?;
        Ok(self.read(aws, &group, &beside(aws, &group).await?).await)
    }

    /// Reads each fleet that has any of these groups, once.
    pub(crate) async fn read_each(
        &self,
        aws: &Aws,
        groups: &[Group],
        others: &[Group],
    ) -> Vec<Fleet> {
        let fleets = stream::iter(groups).map(|group| self.read(aws, group, others));
        let mut fleets: Vec<_> = fleets.buffered(FLEETS_AT_ONCE).collect().await;
        fleets.sort_by(|a, b| a.group.name.cmp(&b.group.name));
        fleets.dedup_by(|a, b| a.group.name == b.group.name);
        fleets
    }

    async fn read_group(&self, aws: &Aws, mut group: Group) -> Fleet {
        let table = self.table_of(aws, &group);
        let stored = match Stored::read(&table, &group.name).await {
            // The table of a group with no tag is only a guess.
            Err(_) if stack_of(&group).is_none() => Ok(Stored::default()),
            stored => stored,
        };
        if let Ok(stored) = &stored
            && let Err(error) = group.ask_ec2(aws, stored.items.values(), aws.now()).await
        {
            tracing::warn!("an instance that has powered off may pass for a silent one: {error}");
        }
        Fleet::new(aws.now(), group, stored)
    }
}

/// Every fleet of the group's stack.
pub(crate) async fn beside(aws: &Aws, group: &Group) -> Result<Vec<Group>, CallError> {
    match stack_of(group) {
        Some(stack) => aws.tagged(stack).await,
        None => Ok(Vec::new()),
    }
}

pub(crate) fn stack_of(group: &Group) -> Option<&str> {
    let stack = group.tags.get(STACK_TAG)?;
    (!stack.is_empty()).then_some(stack)
}

/// The mode that a group will have once its other tags are mended.
fn intended_mode(group: &Group) -> Mode {
    stack_of(group).map_or(Mode::Off, |_| Mode::tagged(group))
}

/// What the table holds for a group.
#[derive(Debug, Clone, Default)]
pub(crate) struct Stored {
    pub(crate) items: HashMap<InstanceId, WorkerItem>,
    pub(crate) memory: Option<Memory>,
    pub(crate) controls: Vec<Control>,
    /// The gate, and the report of each function that may be running.
    pub(crate) functions: OverflowItems,
}

impl Stored {
    async fn read(table: &Aws, group: &str) -> Result<Self, CallError> {
        let (items, memory, controls) = tokio::try_join!(
            table.items(group),
            table.memory(group),
            table.controls(group)
        )?;
        // These are read after the memory, so they are no older than the look that it records.
        let overflow = memory.as_ref().and_then(|it| it.journal.figures.overflow);
        let timeout = Duration::from_secs(overflow.map_or(0, |it| it.timeout_s).max(900));
        let since = table.now() - timeout - FUNCTION_STARTS_WITHIN;
        let functions = table.overflow_items(group, since).await?;
        let items = items.into_iter().map(|item| (item.instance.clone(), item));
        Ok(Self {
            items: items.collect(),
            memory,
            controls,
            functions,
        })
    }
}

/// A group, which may be badly tagged or not at all, and what penstock knows of it.
#[derive(Debug, Clone)]
pub(crate) struct Fleet {
    pub(crate) now: Time,
    pub(crate) group: Group,
    /// If a tag is bad, only what draining needs, and the mode that it will have once mended.
    pub(crate) settings: Settings,
    pub(crate) stored: Result<Stored, CallError>,
    /// Why it cannot back up the fleet that it names.
    pub(crate) unlinked: Option<SettingsError>,
    /// Its backup, which has the same queues and memory.
    pub(crate) backup: Option<Box<Self>>,
}

impl Fleet {
    pub(crate) fn new(now: Time, group: Group, stored: Result<Stored, CallError>) -> Self {
        Self {
            now,
            settings: Settings::of(&group).unwrap_or_else(|_| Settings {
                mode: intended_mode(&group),
                ..Settings::for_draining(&group)
            }),
            group,
            stored,
            unlinked: None,
            backup: None,
        }
    }

    pub(crate) fn add_backup(&mut self, mut backup: Self) {
        if let Ok(settings) = Settings::of_fleet(&self.group, Some(&backup.group)) {
            self.settings = settings;
        }
        if let Ok(stored) = &mut backup.stored {
            stored.memory = self.memory().cloned();
        }
        self.backup = Some(backup.into());
    }

    /// The primary, and then any backup.
    pub(crate) fn groups(&self) -> impl Iterator<Item = &Self> + Clone {
        iter::once(self).chain(self.backup.as_deref())
    }

    /// The most capacity that both groups allow.
    pub(crate) fn max(&self) -> u32 {
        (self.groups().map(|it| it.group.max)).fold(0, u32::saturating_add)
    }

    /// Why the scaler refuses its tags, if it does.
    pub(crate) fn refusal(&self) -> Option<SettingsError> {
        self.unlinked.clone().or(Settings::of(&self.group).err())
    }

    /// Whether the scaler would look at it.
    pub(crate) fn is_well_tagged(&self) -> bool {
        stack_of(&self.group).is_some() && self.refusal().is_none()
    }

    pub(crate) fn item(&self, instance: &Instance) -> Option<&WorkerItem> {
        self.stored.as_ref().ok()?.items.get(&instance.id)
    }

    pub(crate) fn in_service(&self) -> impl Iterator<Item = &Instance> {
        let instances = self.group.instances.iter();
        instances.filter(|instance| instance.state == Lifecycle::InService)
    }

    /// The reports of the workers that are running.
    pub(crate) fn running_workers(&self) -> impl Iterator<Item = Report> {
        let reports = (self.group.instances.iter()).filter_map(|each| self.item(each)?.report);
        reports.filter(|report| report.state == WorkerState::Running)
    }

    /// The controls that are stored under this group's name.
    pub(crate) fn own_controls(&self) -> &[Control] {
        (self.stored.as_ref()).map_or(&[], |stored| &stored.controls)
    }

    /// The controls of both groups, each once, and those that have ended too.
    pub(crate) fn controls(&self) -> impl Iterator<Item = &Control> {
        let of_backup = self.backup.iter().flat_map(|backup| backup.own_controls());
        let own = self.own_controls();
        own.iter().chain(of_backup.filter(|it| !own.contains(it)))
    }

    pub(crate) fn standing_controls(&self) -> impl Iterator<Item = &Control> {
        self.controls().filter(|control| self.now < control.until)
    }

    pub(crate) fn functions(&self) -> Option<&OverflowItems> {
        Some(&self.stored.as_ref().ok()?.functions)
    }

    /// How many overflow functions may hold a task, or be about to take one.
    pub(crate) fn running_functions(&self) -> usize {
        let reports = self.functions().into_iter().flat_map(|it| &it.reports);
        reports.filter(|(_, it)| it.is_running(self.now)).count()
    }

    pub(crate) fn memory(&self) -> Option<&Memory> {
        self.stored.as_ref().ok()?.memory.as_ref()
    }

    /// What the hook makes of a terminating instance, if the table could be read.
    pub(crate) fn verdict(&self, instance: &Instance, queues_are_empty: bool) -> Option<Verdict> {
        let blank = WorkerItem::blank(instance.id.clone());
        let item = self.item(instance).unwrap_or(&blank);
        let quiet = queues_are_empty
            && self
                .memory()
                .is_some_and(|memory| memory.is_quiet(self.now));
        (instance.state.is_draining() && self.stored.is_ok())
            .then(|| verdict(&self.group, &self.settings, item, quiet, self.now))
    }

    /// The instances that have sealed, and that no scaler is about to release.
    pub(crate) fn stranded(&self) -> impl Iterator<Item = &Instance> {
        let is_unattended = stack_of(&self.group).is_none()
            || self.group.reuses_instances
            || self.scaler_silence().is_some();
        self.group.instances.iter().filter(move |instance| {
            self.item(instance).is_some_and(|item| item.seal.is_some())
                && (instance.state == Lifecycle::Aside
                    || (instance.state.is_counted() && is_unattended))
        })
    }

    /// Says so if the scaler should be looking at it, and is not.
    pub(crate) fn scaler_silence(&self) -> Option<String> {
        if !self.is_well_tagged() || self.stored.is_err() {
            return None;
        }
        let Some(memory) = self.memory() else {
            return Some(
                "the scaler has not looked at this fleet yet. Its first look shows within two \
                 minutes of tagging"
                    .into(),
            );
        };
        let silence = self.now.since(memory.journal.looked_at);
        (silence > SCALER_SILENT_AFTER).then(|| {
            let silence = roughly(silence);
            format!("the scaler has not looked at this fleet for {silence}, so it neither grows nor shrinks")
        })
    }
}

/// A healthy fleet for tests to break.
#[cfg(test)]
pub(crate) mod sample {
    use fleet::{FunctionReport, Tasks};

    use super::*;

    pub(crate) const NOW: Time = Time::from_unix(1_767_225_600);

    pub(crate) fn instance(id: &str, state: Lifecycle) -> Instance {
        Instance {
            id: id.into(),
            state,
            weight: 1,
            zone: 0,
            protected: false,
        }
    }

    pub(crate) fn reporting(id: &str, held: u32) -> WorkerItem {
        let report = Report {
            version: 1,
            at: NOW - Duration::from_secs(5),
            gate: None,
            state: WorkerState::Running,
            tasks: Some(Tasks {
                slots: 4,
                held,
                ..Tasks::default()
            }),
            last_waits: None,
            healthy_at: Some(NOW),
            spot_notice: false,
            idle: false,
            agent: serde_json::from_str(r#"{"major":0,"minor":2,"patch":0}"#).ok(),
        };
        WorkerItem {
            report: Some(report),
            ..WorkerItem::blank(id.into())
        }
    }

    /// The report of a function whose one task has run for this long.
    pub(crate) fn function(seconds: f64) -> (Time, FunctionReport) {
        let started_at = NOW.unix() as f64 - seconds;
        let report = FunctionReport {
            written_at: NOW.unix() as f64,
            held: 1,
            longest_seconds: seconds,
            ..FunctionReport::new(started_at, started_at + 900.0)
        };
        (Time::from_unix(started_at as u64), report)
    }

    /// One busy worker, which the scaler saw a moment ago, and then `change`.
    pub(crate) fn fleet(change: impl FnOnce(&mut Group, &mut Stored)) -> Fleet {
        let tags = [
            (STACK_TAG, "prod"),
            ("penstock:queues", "jobs"),
            ("penstock:workers", "agent"),
        ];
        let mut group = Group {
            name: "etl".into(),
            max: 20,
            desired: 1,
            instances: vec![instance("i-1", Lifecycle::InService)],
            tags: tags.map(|(key, value)| (key.into(), value.into())).into(),
            ..Group::default()
        };
        let mut memory = Memory::default();
        memory.journal.looked_at = NOW - Duration::from_secs(20);
        let mut stored = Stored {
            items: [("i-1".into(), reporting("i-1", 3))].into(),
            memory: Some(memory),
            ..Stored::default()
        };
        change(&mut group, &mut stored);
        Fleet::new(NOW, group, Ok(stored))
    }
}
