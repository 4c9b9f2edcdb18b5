//! Decides what to deploy, and refuses what could not work. Pure.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use fleet::{Group, OVERFLOW_TAG, STACK_TAG, Settings};
use penstock_lcs::{LAMBDA_MB_PER_CORE, Location};

use super::args::{self, Args, Source};
use super::binary::Architecture;
use super::code::{Code, Entry};
use super::requirements::python_for;
use crate::fleets::USUAL_STACK;

/// As in the template.
pub(super) const FUNCTION_TIMEOUT: Duration = Duration::from_mins(15);
/// The timeout, less a minute for a slow start and the reply.
const TIME_FOR_ITEMS: Duration = Duration::from_mins(14);
/// How long an item is assumed to take, with no `--timeout`.
const SLOW_ITEM: Duration = Duration::from_mins(5);
/// More would save little, and put more at risk from one crash.
const LARGEST_BATCH: u64 = 100;
const LARGEST_FIFO_BATCH: u64 = 10;
/// A new account may run only ten functions at once, and the scaler needs some of those.
const FUNCTIONS_AT_ONCE: u32 = 5;
/// Lambda allows 4 KB, which must also hold the queue's URL.
const VARIABLE_BYTES: usize = 3900;

#[derive(Debug)]
pub(super) struct Plan {
    pub(super) args: Args,
    pub(super) code: Code,
    /// Of its own stack.
    pub(super) name: String,
    /// The penstock stack that sizes its fleet.
    pub(super) stack: String,
    /// The minor version.
    pub(super) python: u32,
    pub(super) architecture: Architecture,
    pub(super) max: u32,
    pub(super) function: Option<Function>,
    pub(super) fleet: Option<Fleet>,
}

#[derive(Debug)]
pub(super) struct Function {
    pub(super) handler: String,
    pub(super) megabytes: u64,
    pub(super) variables: BTreeMap<String, String>,
    /// The messages in one invocation. An overflow function has no event source, and so none.
    pub(super) batch_size: Option<u64>,
}

#[derive(Debug)]
pub(super) struct Fleet {
    pub(super) instance_type: String,
    /// For `penstock run python`, or for `celery`.
    pub(super) arguments: Vec<String>,
}

impl Plan {
    pub(super) fn new(mut args: Args, code: Code) -> Result<Self> {
        check_flags(&args, &code)?;
        if !code.is_celery() {
            check_places(&args, &code)?;
        }
        // Outputs then have the names that `run` gives them. A stage's own load names nothing.
        if let Some(Source::Uploads(from)) = &args.from
            && !code.defines("load")
        {
            let base = args.stage.0.entry("relative-to".to_owned());
            base.or_insert(Some(from.to_string()));
        }
        let architecture = match &args.fleet {
            Some(instance_type) => Architecture::of_instance_type(instance_type)?,
            None => args.arch.unwrap_or_else(Architecture::of_this_machine),
        };
        let name = match &args.name {
            Some(name) => name.clone(),
            None => args::stack_name(&code.module().replace(['_', ' '], "-"))
                .context("give it a --name")?,
        };
        let has_function = args.fleet.is_none() || args.overflow;
        Ok(Self {
            name,
            stack: args.stack.as_deref().unwrap_or(USUAL_STACK).to_owned(),
            python: args.python.map_or_else(|| python_for(&code), Ok)?,
            architecture,
            max: args.max.unwrap_or(FUNCTIONS_AT_ONCE),
            function: has_function.then(|| function(&args, &code)).transpose()?,
            fleet: args
                .fleet
                .clone()
                .map(|it| fleet(&args, &code, it))
                .transpose()?,
            args,
            code,
        })
    }

    /// The place whose new objects it takes.
    pub(super) fn uploads(&self) -> Option<&Location> {
        match &self.args.from {
            Some(Source::Uploads(from)) => Some(from),
            _ => None,
        }
    }

    pub(super) fn source(&self) -> String {
        match &self.args.from {
            Some(Source::Uploads(from)) => from.to_string(),
            Some(Source::Queue(queue)) => queue.url.clone(),
            None => "its own queue".to_owned(),
        }
    }

    /// The places that it may load from.
    pub(super) fn readable(&self) -> Vec<Location> {
        let base = self
            .args
            .stage
            .get("relative-to")
            .and_then(|it| it.parse().ok());
        let inputs = self.uploads().cloned().or(base);
        inputs.into_iter().chain(self.args.read.clone()).collect()
    }
}

pub(super) fn bucket_and_prefix(place: &Location) -> (String, String) {
    let url = place.to_string();
    let parts = url.trim_start_matches("s3://").split_once('/');
    let (bucket, prefix) = parts.unwrap_or_default();
    (bucket.to_owned(), prefix.to_owned())
}

fn check_flags(args: &Args, code: &Code) -> Result<()> {
    ensure!(
        !format!("{args:?} {}", code.title()).contains("{{resolve:"),
        "CloudFormation would replace `{{{{resolve:...}}}}` with a secret's value: use --secret"
    );
    let mut names = HashSet::from([code.queue_variable(), "CELERY_APP"]);
    for (name, _) in args.variables.iter().chain(&args.secrets) {
        ensure!(names.insert(name), "the variable {name} is already set");
    }
    if code.is_celery() {
        ensure!(
            args.fleet.is_some(),
            "--celery needs --fleet INSTANCE_TYPE --max N. For functions alone, give --max 0 \
             --overflow"
        );
        ensure!(
            !matches!(args.from, Some(Source::Uploads(_))),
            "a Celery app takes tasks and not uploads: give --from its queue's URL"
        );
        if let Some(flag) = args.stage.0.keys().next() {
            bail!("--{flag} is for a stage. Put the arguments of `celery worker` last, after --");
        }
    }
    if args.fleet.is_some() {
        ensure!(
            args.overflow || args.max != Some(0),
            "with --max 0 nothing would run: raise it, or add --overflow"
        );
        ensure!(
            args.overflow || args.memory.is_none(),
            "--memory is a function's: choose a larger instance type, or add --overflow"
        );
        return Ok(());
    }
    if let Some(flag) = args.stage.only_for_workers() {
        bail!("--{flag} is for a fleet's workers: a function's share follows from --memory");
    }
    ensure!(
        args.max.is_none_or(|max| (2..=1000).contains(&max)),
        "Lambda takes a --max of 2 to 1000"
    );
    ensure!(
        args.subnets.is_empty() || !args.security_groups.is_empty(),
        "a function in --subnets needs --security-groups too"
    );
    Ok(())
}

fn check_places(args: &Args, code: &Code) -> Result<()> {
    let file = code.title();
    ensure!(
        code.mentions("compute") || code.mentions("compute_batch"),
        "{file} defines no `compute`, such as `def compute(data: bytes) -> bytes`"
    );
    ensure!(
        args.to.is_some() || code.mentions("save"),
        "--to is required, unless the stage has its own save"
    );
    ensure!(
        args.to.is_none() || !code.defines("save"),
        "{file} has its own save: leave out --to, and grant what it needs with --allow"
    );
    let base = args.stage.get("relative-to").map(args::prefix).transpose();
    let base = base.context("--relative-to cannot be used")?;
    let Some(Source::Uploads(from)) = &args.from else {
        return Ok(());
    };
    if let Some(base) = base {
        ensure!(
            from.lies_in(&base),
            "--relative-to {base} must be --from {from}, or lie above it"
        );
    }
    // A rule can take a prefix or leave one out, but not both.
    if let Some(to) = args.to.as_ref().filter(|to| to.lies_in(from)) {
        ensure!(
            to != from && bucket_and_prefix(from).1.is_empty(),
            "each output would land in {from}, and start the stage again: choose a --to outside it"
        );
    }
    Ok(())
}

fn function(args: &Args, code: &Code) -> Result<Function> {
    let mut variables = BTreeMap::from_iter(args.stage.variables());
    let mut set = |name: &str, value: &str| variables.insert(name.to_owned(), value.to_owned());
    // Libraries keep their downloads below it, and nothing else can be written.
    set("HOME", "/tmp");
    let mut module = match &code.entry {
        Entry::Celery(app) => {
            set("CELERY_APP", app);
            "penstock_celery.aws_lambda"
        }
        Entry::Stage(file) => {
            set("PENSTOCK_STAGE_FILE", file);
            // `sam local` passes on only the variables that the template declares.
            set("PENSTOCK_APPLY", "");
            "penstock.aws_lambda"
        }
    };
    if let Some(to) = &args.to {
        set("PENSTOCK_OUTPUT", &to.to_string());
    }
    if !args.secrets.is_empty() {
        let secrets = BTreeMap::from_iter(args.secrets.iter().cloned());
        set("PENSTOCK_SECRETS", &serde_json::to_string(&secrets)?);
        set("PENSTOCK_HANDLER_MODULE", module);
        module = "penstock_secrets";
    }
    variables.extend(args.variables.iter().cloned());
    ensure!(
        serde_json::to_string(&variables)?.len() <= VARIABLE_BYTES,
        "Lambda allows 4 KB of variables: put long values in a --secret, or in a file with --add"
    );

    let timeout = args.stage.get("timeout").map(humantime::parse_duration);
    let item = timeout.transpose()?.unwrap_or(SLOW_ITEM);
    ensure!(
        item <= TIME_FOR_ITEMS,
        "a function has 14 minutes for an item: lower --timeout, or use --fleet with no --overflow"
    );
    let megabytes = args.memory.unwrap_or(LAMBDA_MB_PER_CORE);
    Ok(Function {
        handler: format!("{module}.handler"),
        megabytes,
        variables,
        batch_size: (!args.overflow).then(|| batch_size(args, item, megabytes)),
    })
}

/// As many messages as are sure to be done in time. Each that was not would use up a receive.
fn batch_size(args: &Args, item: Duration, megabytes: u64) -> u64 {
    let in_turn = TIME_FOR_ITEMS.div_duration_f64(item) as u64;
    if matches!(&args.from, Some(Source::Queue(queue)) if queue.is_fifo()) {
        // They may all be of one group, which is worked in order.
        return in_turn.min(LARGEST_FIFO_BATCH);
    }
    let cores = (megabytes / LAMBDA_MB_PER_CORE).max(1);
    let in_one_call = args.stage.get("batch-size").and_then(|it| it.parse().ok());
    let fitting = in_turn.saturating_mul(cores).min(LARGEST_BATCH);
    fitting.max(in_one_call.unwrap_or(1))
}

fn fleet(args: &Args, code: &Code, instance_type: String) -> Result<Fleet> {
    let required = [
        (STACK_TAG, "a"),
        ("penstock:queues", "a"),
        ("penstock:workers", "agent"),
    ];
    let overflow = args.overflow.then_some((OVERFLOW_TAG, "a"));
    let required = required.into_iter().chain(overflow);
    let required = required.map(|(key, value)| (key.to_owned(), value.to_owned()));
    let mut group = Group::default();
    group.tags.extend(required.chain(args.tags.iter().cloned()));
    Settings::of(&group).context("a --tag cannot be used")?;

    let arguments = match &code.entry {
        Entry::Celery(app) => {
            let own = ["--app", app, "worker", "--loglevel", "info"].map(str::to_owned);
            [&own[..], &args.worker_arguments].concat()
        }
        Entry::Stage(file) => {
            let to = args.to.iter().map(|to| format!("--to={to}"));
            let flags = to.chain(args.stage.words());
            flags.chain([format!("./{file}")]).collect()
        }
    };
    let texts = (args.variables.iter()).flat_map(|(name, value)| [name, value]);
    ensure!(
        texts
            .chain(&arguments)
            .map(|it| it.len() + 8)
            .sum::<usize>()
            <= 2 * VARIABLE_BYTES,
        "a boot script has room for 8 KB of variables: put long values in a --secret"
    );
    Ok(Fleet {
        instance_type,
        arguments,
    })
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    const PLACES: &str = "--from s3://raw/in --to s3://lake/out";
    const QUEUE: &str = "https://sqs.eu-west-1.amazonaws.com/123456789012/jobs";

    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        args: Args,
    }

    fn plan_of(text: &str, flags: &str) -> Result<Plan> {
        let line = Line::try_parse_from(format!("deploy stage.py {flags}").split_whitespace())?;
        let code = Code {
            folder: "/nowhere".into(),
            entry: Entry::Stage("stage.py".into()),
            text: text.to_owned(),
        };
        Plan::new(line.args, code)
    }

    fn plan(flags: &str) -> Result<Plan> {
        plan_of("def compute(data): ...", flags)
    }

    #[test]
    fn a_batch_is_as_many_messages_as_are_sure_to_fit() {
        for (flags, expected) in [
            (PLACES.to_owned(), 2),
            (format!("{PLACES} --memory 2GB"), 2),
            (format!("{PLACES} --memory 10240"), 10),
            (format!("{PLACES} --timeout 14m"), 1),
            (format!("{PLACES} --timeout 1m"), 14),
            (format!("{PLACES} --timeout 1ns --memory 10GiB"), 100),
            (format!("--from {QUEUE}.fifo --to s3://a --memory 10240"), 2),
            (format!("--from {QUEUE}.fifo --to s3://a --timeout 1s"), 10),
        ] {
            let function = plan(&flags).unwrap().function.unwrap();
            assert_eq!(function.batch_size, Some(expected), "{flags}");
        }
    }

    #[test]
    fn a_flag_of_run_reaches_both_the_function_and_the_workers() {
        let flags = "--include *.a,*.b --skip-missing --cpu-target 70 --fleet c7g.large --max 2";
        let plan = plan(&format!("{PLACES} {flags} --overflow")).unwrap();
        let expected = "--to=s3://lake/out/ --cpu-target=70 --include=*.a,*.b \
                        --relative-to=s3://raw/in/ --skip-missing ./stage.py";
        assert_eq!(plan.fleet.unwrap().arguments.join(" "), expected);
        let variables = plan.function.unwrap().variables;
        assert_eq!(variables["PENSTOCK_INCLUDE"], "*.a,*.b");
        assert_eq!(variables["PENSTOCK_SKIP_MISSING"], "true");
        assert!(!variables.contains_key("PENSTOCK_OVERWRITE"));
    }

    #[test]
    fn a_stage_with_its_own_load_is_given_no_base_for_names() {
        let plan = plan_of("async def load(m): ...\ndef compute(x): ...", PLACES).unwrap();
        assert_eq!(plan.args.stage.get("relative-to"), None);
        assert_eq!(plan.readable(), ["s3://raw/in".parse().unwrap()]);
    }

    #[test]
    fn what_could_not_work_is_refused_with_its_cause() {
        let fleet = format!("{PLACES} --fleet c7i.large");
        for (flags, cause) in [
            ("--from s3://a/in".to_owned(), "--to is required"),
            ("--from texts --to s3://a".to_owned(), "expected s3://"),
            (
                "--from s3://a --to s3://a/".to_owned(),
                "start the stage again",
            ),
            (
                "--from s3://a/in --to s3://a/in/out".to_owned(),
                "start the stage again",
            ),
            (
                format!("{PLACES} --relative-to s3://raw/else"),
                "lie above it",
            ),
            (format!("{PLACES} --timeout 15m"), "use --fleet"),
            (format!("{PLACES} --memory 12GiB"), "use --fleet"),
            (format!("{PLACES} --cpu-target 50"), "for a fleet's workers"),
            (
                format!("{PLACES} --secret DB=postgres://a:b@c"),
                "not its value",
            ),
            (
                format!("{PLACES} --env DB={{{{resolve:ssm:a}}}}"),
                "use --secret",
            ),
            (format!("{PLACES} --env DB=1 --secret DB=a"), "already set"),
            (
                format!("{PLACES} --env AWS_SECRET_ACCESS_KEY=a"),
                "set for you",
            ),
            (format!("{PLACES} --env DB={}", "a".repeat(4000)), "4 KB"),
            (format!("{PLACES} --subnets subnet-1"), "--security-groups"),
            (format!("{fleet} --max 0"), "nothing would run"),
            (format!("{fleet} --max 1 --memory 512"), "is a function's"),
            (
                format!("{fleet} --max 1 --tag penstock:wait-targt=1m"),
                "wait-targt",
            ),
        ] {
            let error = format!("{:#}", plan(&flags).unwrap_err());
            assert!(error.contains(cause), "{flags}: {error}");
        }
    }
}
