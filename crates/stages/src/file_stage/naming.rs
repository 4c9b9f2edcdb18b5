//! Finds each input's output, and makes sure that no output is an input.

use std::sync::Arc;

use penstock_lcs::{Failure, Location, Object};

use super::links::Links;
use super::{FileSettings, OWN_OUTPUT};

#[derive(Debug)]
pub(crate) struct Naming {
    pub(crate) to: Location,
    pub(crate) settings: FileSettings,
    links: Arc<Links>,
}

impl Naming {
    pub(crate) fn new(to: Location, settings: FileSettings) -> Self {
        Self {
            to,
            settings,
            links: Arc::default(),
        }
    }

    /// The name of `input` and its output, or why it has none. `stage_name` is what the stage would
    /// call an input's output, as in [`Transform::output_name`](super::Transform::output_name).
    pub(crate) async fn output_of(
        &self,
        input: &Object,
        stage_name: impl Fn(&str) -> Result<String, Failure>,
    ) -> Result<(String, Object), Failure> {
        let name = match self.settings.choose(input) {
            Err(why) if !why.is_skip() && self.is_own_output(input, input.name(), "") => {
                return Err(Failure::skip(OWN_OUTPUT));
            }
            chosen => chosen?,
        };
        let output = self.to.join(&self.output_name(input, name, &stage_name)?)?;
        let refuse = |why: String| Err(Failure::from(why + ": save somewhere else").permanent());
        if output.url() == input.url() {
            return refuse("its output would replace it".to_owned());
        }
        // Whether such an input exists does not matter: if not, the output would become one.
        if let Some(source) = self.settings.relative_to.clone().or(Location::of(input)) {
            for other in self.names_in(&source, &output).await? {
                if self
                    .output_name(&source.join(&other)?, &other, &stage_name)
                    .is_ok()
                {
                    return refuse(format!("its output, {output}, would be the input {other}"));
                }
            }
        }
        Ok((name.to_owned(), output))
    }

    /// Fails for what is no input of this stage, whatever the patterns say.
    fn output_name(
        &self,
        input: &Object,
        name: &str,
        stage_name: impl Fn(&str) -> Result<String, Failure>,
    ) -> Result<String, Failure> {
        let by_stage = stage_name(name);
        let suffix = match (&self.settings.suffix, &by_stage) {
            (Some(suffix), _) => suffix,
            (None, Ok(output)) => output.strip_prefix(name).unwrap_or_default(),
            (None, Err(_)) => return by_stage,
        };
        if self.is_own_output(input, name, suffix) {
            return Err(Failure::skip(OWN_OUTPUT));
        }
        let with_suffix = self
            .settings
            .suffix
            .as_ref()
            .map(|suffix| format!("{name}{suffix}"));
        by_stage.map(|by_stage| with_suffix.unwrap_or(by_stage))
    }

    /// Outputs lie among the inputs when the destination is inside the source. When the two are the
    /// same, only a suffix tells them apart.
    fn is_own_output(&self, object: &Object, name: &str, suffix: &str) -> bool {
        self.to.name_of(object).is_some_and(|there| {
            let is_deeper = there.len() < name.len();
            there.ends_with(suffix) && (is_deeper || there == name && !suffix.is_empty())
        })
    }

    /// Every name under which a listing of `source` would find `output`.
    async fn names_in(&self, source: &Location, output: &Object) -> Result<Vec<String>, Failure> {
        let mut names = Vec::from_iter(source.name_of(output).map(str::to_owned));
        if let Some((root, path)) = source.as_folder().zip(output.as_path()) {
            names.extend(self.links.names_of(path, root).await?);
        }
        Ok(names)
    }
}
