//! The load and save that the built-in stages share.

mod links;
mod naming;
mod pattern;
mod rejects;
mod settings;

use penstock_lcs::{Blob, Context, Failure, FailureKind, Location, Object, Origin, Stage, Storage};

pub(crate) use self::naming::Naming;
pub use self::pattern::Pattern;
pub use self::rejects::Rejects;
pub use self::settings::{BadFileSetting, FileSettings};

/// Why an object is skipped on a resumed run.
pub const ALREADY_SAVED: &str = "its output exists";
/// Why an object is skipped that would otherwise feed the stage its own results for ever.
pub const OWN_OUTPUT: &str = "it is this stage's own output";

/// The compute of a [`FileStage`].
pub trait Transform: Send + Sync + 'static {
    /// What the output of `name` is called, or a skip if this is not a file to transform.
    fn output_name(&self, name: &str) -> Result<String, Failure>;

    /// Makes the output.
    fn apply(&self, name: &str, input: Blob, context: &Context) -> Result<Output, Failure>;
}

/// What a [`Transform`] made of one input.
#[derive(Debug)]
pub struct Output {
    /// The bytes to save.
    pub blob: Blob,
    /// What they leave out.
    pub rejects: Rejects,
}

impl From<Blob> for Output {
    fn from(blob: Blob) -> Self {
        Self {
            blob,
            rejects: Rejects::NotAllowed,
        }
    }
}

/// Loads an object, transforms it, and saves the result under a name fixed by the input's.
#[derive(Debug)]
pub struct FileStage<T> {
    transform: T,
    naming: Naming,
    storage: Storage,
}

/// Where one item of a [`FileStage`] came from, and where it goes.
#[derive(Debug)]
pub struct Route {
    name: String,
    origin: Origin,
    output: Object,
}

impl<T: Transform> FileStage<T> {
    /// A stage that saves below `to`, with the default settings.
    pub fn new(transform: T, to: Location) -> Self {
        Self::with_settings(transform, to, FileSettings::default())
    }

    /// A stage that saves below `to`.
    pub fn with_settings(transform: T, to: Location, settings: FileSettings) -> Self {
        Self {
            transform,
            naming: Naming::new(to, settings),
            storage: Storage::default(),
        }
    }
}

impl<T: Transform> Stage for FileStage<T> {
    type Item = Object;
    type Loaded = (Route, Blob);
    type Computed = (Route, Output);

    async fn load(&self, input: &Object, context: &Context) -> Result<Self::Loaded, Failure> {
        let (settings, storage) = (&self.naming.settings, &self.storage);
        let input = storage.newest(input, context).await?;
        let output_name = |name: &str| self.transform.output_name(name);
        let (name, output) = self.naming.output_of(&input, output_name).await?;
        if settings.skips_existing && storage.exists(&output, context).await? {
            return Err(Failure::skip(ALREADY_SAVED));
        }
        let (origin, blob) = load_input(storage, &input, settings, context).await?;
        Ok((
            Route {
                name,
                origin,
                output,
            },
            blob,
        ))
    }

    fn compute(
        &self,
        _: &Object,
        (route, blob): Self::Loaded,
        context: &Context,
    ) -> Result<Self::Computed, Failure> {
        let computed = self.transform.apply(&route.name, blob, context)?;
        Ok((route, computed))
    }

    async fn save(
        &self,
        _: &Object,
        (route, Output { blob, rejects }): Self::Computed,
        context: &Context,
    ) -> Result<(), Failure> {
        let Route {
            name,
            origin,
            output,
        } = &route;
        if self.naming.settings.is_dry_run {
            let why = format!("a dry run: {} bytes not saved to {output}", blob.len());
            return Err(Failure::skip(why));
        }
        rejects
            .save(&self.storage, &self.naming.to, name, context)
            .await?;
        self.storage.save_from(origin, output, blob, context).await
    }
}

/// Loads the newest version of `input`. One that is missing is a skip or a permanent failure.
pub(crate) async fn load_input(
    storage: &Storage,
    input: &Object,
    settings: &FileSettings,
    context: &Context,
) -> Result<(Origin, Blob), Failure> {
    match storage.load_newest(input, context).await {
        Ok(blob) => Ok((blob.origin().expect("a loaded blob has one").clone(), blob)),
        Err(why) if why.kind() != FailureKind::NotFound => Err(why),
        Err(_) if settings.skips_missing => Err(Failure::skip("it no longer exists")),
        Err(why) => Err(why.permanent()),
    }
}
