//! The load and save that the built-in stages share.

use penstock_lcs::{Blob, Context, Failure, Location, Object, Stage, Storage};

/// Why an object is skipped on a resumed run.
pub const ALREADY_SAVED: &str = "its output exists";
/// Why an object is skipped that would otherwise feed the stage its own results for ever.
pub const OWN_OUTPUT: &str = "it is this stage's own output";

/// The compute of a [`FileStage`].
pub trait Transform: Send + Sync + 'static {
    /// What the output of `name` is called, or a skip if this is not a file to transform.
    fn output_name(&self, name: &str) -> Result<String, Failure>;

    /// Makes the output.
    fn apply(&self, name: &str, input: Blob, context: &Context) -> Result<Blob, Failure>;
}

/// Loads an object, transforms it, and saves the result under a name fixed by the input's.
#[derive(Debug)]
pub struct FileStage<T> {
    transform: T,
    to: Location,
    storage: Storage,
    skips_existing: bool,
    is_dry_run: bool,
}

impl<T: Transform> FileStage<T> {
    /// A stage that saves below `to`.
    pub fn new(transform: T, to: Location) -> Self {
        Self {
            transform,
            to,
            storage: Storage::default(),
            skips_existing: false,
            is_dry_run: false,
        }
    }

    /// Whether to leave out objects whose output is already there.
    #[must_use]
    pub fn skip_existing(self, skips_existing: bool) -> Self {
        Self {
            skips_existing,
            ..self
        }
    }

    /// Whether to do everything but the save.
    #[must_use]
    pub fn dry_run(self, is_dry_run: bool) -> Self {
        Self { is_dry_run, ..self }
    }

    fn output_of(&self, input: &Object) -> Result<Object, Failure> {
        let name = self.transform.output_name(input.name())?;
        match self.to.name_of(input) {
            Some(there) if there == name => {
                Err("its output would replace it: save somewhere else".into())
            }
            // The destination is inside the source, and outputs are named like inputs.
            Some(there) if name == input.name() && there.len() < name.len() => {
                Err(Failure::skip(OWN_OUTPUT))
            }
            _ => self.to.join(&name),
        }
    }
}

impl<T: Transform> Stage for FileStage<T> {
    type Item = Object;
    type Loaded = Blob;
    type Computed = Blob;

    async fn load(&self, input: &Object, context: &Context) -> Result<Blob, Failure> {
        let output = self.output_of(input)?;
        if self.skips_existing && self.storage.exists(&output, context).await? {
            return Err(Failure::skip(ALREADY_SAVED));
        }
        self.storage.load(input, context).await
    }

    fn compute(&self, input: &Object, loaded: Blob, context: &Context) -> Result<Blob, Failure> {
        self.transform.apply(input.name(), loaded, context)
    }

    async fn save(&self, input: &Object, computed: Blob, context: &Context) -> Result<(), Failure> {
        let output = self.output_of(input)?;
        if self.is_dry_run {
            return Err(Failure::skip(format!(
                "a dry run: {} bytes not saved to {output}",
                computed.len()
            )));
        }
        self.storage.save(&output, computed, context).await
    }
}
