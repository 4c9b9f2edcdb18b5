//! Stages whose program does its own load, its own save, or both.

use penstock_lcs::{
    Blob, Context, Failure, Item, Location, Message, Object, Origin, Stage, Storage,
};
use serde_json::json;

use super::Processes;
use super::frame::Call;
use crate::file_stage::load_input;
use crate::{ALREADY_SAVED, FileSettings, Transform};

/// A message as a stage's own functions get it.
#[derive(Debug)]
pub struct Body {
    name: String,
    text: String,
}

impl Body {
    /// A listed object came in no message, so one is written for it.
    fn of(object: &Object, message: &Message) -> Self {
        let describe = |_| json!({ "name": object.name(), "url": object.to_string() }).to_string();
        Self {
            name: object.name().to_owned(),
            text: message.body().map_or_else(describe, str::to_owned),
        }
    }
}

impl Item for Body {
    fn from_message(message: &Message) -> Result<Vec<Self>, Failure> {
        let Ok(text) = message.body() else {
            let objects = Object::from_message(message)?;
            return Ok(objects.iter().map(|each| Self::of(each, message)).collect());
        };
        Ok(vec![Self {
            name: message.id().to_owned(),
            text: text.to_owned(),
        }])
    }

    fn label(&self) -> Option<&str> {
        Some(&self.name)
    }
}

/// An object, with the message that named it.
#[derive(Debug)]
pub struct NamedObject(Object, Body);

impl Item for NamedObject {
    fn from_message(message: &Message) -> Result<Vec<Self>, Failure> {
        let named = |object| {
            let body = Body::of(&object, message);
            Self(object, body)
        };
        Ok(Object::from_message(message)?
            .into_iter()
            .map(named)
            .collect())
    }

    fn label(&self) -> Option<&str> {
        self.0.label()
    }

    fn size_hint(&self) -> Option<u64> {
        self.0.size_hint()
    }
}

/// Where the engine saves for a stage that has its own load.
#[derive(Clone, Debug)]
pub struct Destination {
    /// The folder or prefix.
    pub to: Location,
    /// Added to each output's name.
    pub suffix: String,
    /// Whether to leave out items whose output is already there.
    pub skips_existing: bool,
    /// Whether to do everything but the save.
    pub is_dry_run: bool,
}

/// A stage that loads for itself, from any message.
#[derive(Debug)]
pub struct OwnLoad {
    processes: Processes,
    destination: Option<Destination>,
    storage: Storage,
}

impl OwnLoad {
    /// With no `destination`, the stage saves for itself too.
    pub fn new(processes: Processes, destination: Option<Destination>) -> Self {
        Self {
            processes,
            destination,
            storage: Storage::default(),
        }
    }
}

impl Stage for OwnLoad {
    type Item = Body;
    /// With the output, if the engine is to save it.
    type Loaded = (Blob, Option<Object>);
    type Computed = (Blob, Option<Object>);

    async fn load(&self, body: &Body, context: &Context) -> Result<Self::Loaded, Failure> {
        let answer = (self.processes.io()?)
            .call(Call::Load, &body.name, &body.text, None, context)
            .await
            .map_err(|why| why.during("load"))?;
        let data = answer.data.unwrap_or_else(|| Vec::new().into());
        let Some(destination) = &self.destination else {
            return Ok((data, None));
        };
        let name = answer.name.as_ref().unwrap_or(&body.name);
        let output = destination
            .to
            .join(&format!("{name}{}", destination.suffix))?;
        if destination.skips_existing && self.storage.exists(&output, context).await? {
            return Err(Failure::skip(ALREADY_SAVED));
        }
        Ok((data, Some(output)))
    }

    fn compute(
        &self,
        body: &Body,
        (data, output): Self::Loaded,
        context: &Context,
    ) -> Result<Self::Computed, Failure> {
        Ok((
            self.processes.apply(&body.name, data, context)?.blob,
            output,
        ))
    }

    async fn save(
        &self,
        body: &Body,
        (data, output): Self::Computed,
        context: &Context,
    ) -> Result<(), Failure> {
        match output {
            None => save(&self.processes, body, data, context).await,
            Some(output) if self.destination.as_ref().is_some_and(|to| to.is_dry_run) => Err(
                Failure::skip(format!("a dry run: nothing saved to {output}")),
            ),
            Some(output) => self.storage.save(&output, data, context).await,
        }
    }
}

/// A stage that saves for itself what it makes of the objects that the engine loads.
#[derive(Debug)]
pub struct OwnSave {
    processes: Processes,
    settings: FileSettings,
    storage: Storage,
}

impl OwnSave {
    /// A stage on these processes, which takes the inputs that `settings` choose.
    pub fn new(processes: Processes, settings: FileSettings) -> Self {
        Self {
            processes,
            settings,
            storage: Storage::default(),
        }
    }
}

impl Stage for OwnSave {
    type Item = NamedObject;
    type Loaded = (Origin, Blob);
    type Computed = (Origin, Blob);

    async fn load(&self, item: &NamedObject, context: &Context) -> Result<Self::Loaded, Failure> {
        let input = self.storage.newest(&item.0, context).await?;
        self.settings.choose(&input)?;
        load_input(&self.storage, &input, &self.settings, context).await
    }

    fn compute(
        &self,
        _: &NamedObject,
        (origin, data): Self::Loaded,
        context: &Context,
    ) -> Result<Self::Computed, Failure> {
        let name = self.settings.choose(origin.object())?;
        let computed = self.processes.apply(name, data, context)?.blob;
        Ok((origin, computed))
    }

    async fn save(
        &self,
        item: &NamedObject,
        (origin, data): Self::Computed,
        context: &Context,
    ) -> Result<(), Failure> {
        self.storage.confirm(&origin, context).await?;
        let body = Body {
            name: self.settings.choose(origin.object())?.to_owned(),
            text: item.1.text.clone(),
        };
        save(&self.processes, &body, data, context).await?;
        self.storage.confirm(&origin, context).await
    }
}

async fn save(
    processes: &Processes,
    body: &Body,
    data: Blob,
    context: &Context,
) -> Result<(), Failure> {
    let saved = (processes.io()?).call(Call::Save, &body.name, &body.text, Some(data), context);
    saved.await.map(drop).map_err(|why| why.during("save"))
}
