//! Load, compute and save stages that keep CPUs full, or exactly as full as asked.
//!
//! A job that mixes IO and CPU in one function leaves its core idle whenever it waits. Here a
//! [`Stage`] is three functions, and the [`Engine`] runs each in a loop of its own: loads and saves
//! on the async runtime, as many at once as the measured latencies call for, and compute on one
//! thread per core. A message is acknowledged only after its save, and a failure or a panic fails
//! that message alone.
//!
//! ```
//! use penstock_lcs::{Config, Context, Engine, Failure, Message, Stage};
//!
//! struct CountWords;
//!
//! impl Stage for CountWords {
//!     type Item = String;
//!     type Loaded = String;
//!     type Computed = usize;
//!
//!     async fn load(&self, body: &String, _: &Context) -> Result<String, Failure> {
//!         Ok(format!("the text that {body} names"))
//!     }
//!
//!     fn compute(&self, _: &String, text: String, _: &Context) -> Result<usize, Failure> {
//!         Ok(text.split_whitespace().count())
//!     }
//!
//!     async fn save(&self, body: &String, words: usize, _: &Context) -> Result<(), Failure> {
//!         println!("{body}: {words} words");
//!         Ok(())
//!     }
//! }
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), penstock_lcs::Error> {
//! let mut engine = Engine::new(CountWords, Config::default())?;
//! let settled = engine.run_batch(vec![Message::text("m1", "a.txt")], None).await;
//! assert!(settled[0].outcome.is_done());
//! # Ok(())
//! # }
//! ```
//!
//! [`Engine::run`] works through any [`Source`] instead. The rest is behind features:
//!
//! | feature | adds |
//! |---|---|
//! | `sqs` | `Queue`, a source that long-polls SQS, and `UntilEmpty`, which ends with it |
//! | `s3` | `s3://` objects and locations in [`Storage`] |
//! | `lambda` | `Lambda`, which serves SQS batches as an AWS Lambda function, and with `sqs` a fleet's overflow |

mod blob;
mod budget;
mod buffer;
mod children;
mod config;
mod context;
mod engine;
mod error;
mod failure;
mod figures;
mod gate;
#[cfg(feature = "lambda")]
mod lambda;
mod machine;
mod manager;
mod message;
mod notification;
mod object;
mod origin;
mod source;
#[cfg(feature = "sqs")]
mod sqs;
mod stage;
mod storage;

pub use blob::{Blob, BlobReader, Spool};
pub use children::WatchedChild;
pub use config::Config;
pub use context::Context;
pub use engine::{Engine, Handle, ItemOutcome, ItemReport};
pub use error::Error;
pub use failure::{Failure, FailureKind};
pub use figures::{Figures, Limit, LoopFigures};
pub use gate::Gate;
#[cfg(feature = "lambda")]
pub use lambda::Lambda;
pub use machine::LAMBDA_MB_PER_CORE;
pub use message::{Attribute, Message};
pub use object::Object;
pub use origin::{Origin, Version};
pub use source::{Outcome, Received, Settled, Source};
#[cfg(feature = "sqs")]
pub use sqs::{Queue, UntilEmpty};
pub use stage::{Item, Json, Stage};
pub use storage::{Child, Listing, Location, Mark, Membership, Storage, Writer};

/// No stage's code runs under these locks, so a poisoned one still guards sound data.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}
