//! The reference job: load 0.2 s, compute 0.08 s of real CPU, save 0.1 s.

use std::hint::black_box;
use std::str::FromStr;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context as _, bail};
use penstock_lcs::{Context, Failure, Stage};
use rustix::time::{ClockId, clock_gettime};
use stages::{Exec, Transform};
use tokio::time::sleep;

const LOAD: Duration = Duration::from_millis(200);
pub(crate) const COMPUTE: Duration = Duration::from_millis(80);
const SAVE: Duration = Duration::from_millis(100);
const STRAGGLER: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Network {
    Normal,
    /// Ten times slower.
    Slow,
    /// One load in 20 takes 5 s.
    Straggling,
}

/// The network over time, such as `normal:15,slow:20`.
#[derive(Clone, Default)]
pub(crate) struct Weather(Vec<(Network, Duration)>);

impl Weather {
    pub(crate) fn length(&self) -> Duration {
        self.0.last().map_or(Duration::ZERO, |&(_, end)| end)
    }

    fn at(&self, time: Duration) -> Network {
        let spell = self.0.iter().find(|&&(_, end)| time < end);
        spell.map_or(Network::Normal, |&(network, _)| network)
    }
}

impl FromStr for Weather {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let mut weather = Self::default();
        for spell in text.split(',') {
            let (name, seconds) = spell.split_once(':').context("expected NAME:SECONDS")?;
            let network = match name {
                "normal" => Network::Normal,
                "slow" => Network::Slow,
                "straggling" => Network::Straggling,
                _ => bail!("expected normal, slow or straggling"),
            };
            weather.0.push((
                network,
                weather.length() + Duration::from_secs(seconds.parse()?),
            ));
        }
        Ok(weather)
    }
}

pub(crate) struct Reference {
    weather: Weather,
    began: Instant,
    random: Mutex<fastrand::Rng>,
    child: Option<Exec>,
}

impl Reference {
    pub(crate) fn new(weather: Weather) -> Self {
        Self {
            weather,
            began: Instant::now(),
            random: Mutex::new(fastrand::Rng::with_seed(1)),
            child: None,
        }
    }

    pub(crate) fn in_child(weather: Weather) -> anyhow::Result<Self> {
        let child = Exec::new([std::env::current_exe()?, "burn".into()], Duration::MAX)?;
        Ok(Self {
            child: Some(child),
            ..Self::new(weather)
        })
    }

    pub(crate) fn load_time(&self) -> Duration {
        let is_unlucky = || {
            self.random
                .lock()
                .is_ok_and(|mut random| random.u8(..20) == 0)
        };
        match self.weather.at(self.began.elapsed()) {
            Network::Slow => LOAD * 10,
            Network::Straggling if is_unlucky() => STRAGGLER,
            Network::Normal | Network::Straggling => LOAD,
        }
    }

    pub(crate) fn save_time(&self) -> Duration {
        if self.weather.at(self.began.elapsed()) == Network::Slow {
            SAVE * 10
        } else {
            SAVE
        }
    }
}

fn thread_cpu() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default()
}

/// Spins until this thread has used `total` CPU time in its life.
pub(crate) fn burn_until(total: Duration) {
    while thread_cpu() < total {
        (0..10_000).for_each(|number| _ = black_box(number));
    }
}

pub(crate) fn compute() {
    burn_until(thread_cpu() + COMPUTE);
}

impl Stage for Reference {
    type Item = String;
    type Loaded = ();
    type Computed = ();

    async fn load(&self, _: &String, _: &Context) -> Result<(), Failure> {
        sleep(self.load_time()).await;
        Ok(())
    }

    fn compute(&self, name: &String, (): (), context: &Context) -> Result<(), Failure> {
        match &self.child {
            Some(child) => drop(child.apply(name, Vec::new().into(), context)?),
            None => compute(),
        }
        Ok(())
    }

    async fn save(&self, _: &String, (): (), _: &Context) -> Result<(), Failure> {
        sleep(self.save_time()).await;
        Ok(())
    }
}
