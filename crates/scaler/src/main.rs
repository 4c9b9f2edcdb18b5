//! The Lambda function that sizes fleets.

mod event;
mod figures;
mod invocation;
mod tally;

use event::Event;
use fleet::Schedule;
use fleet_aws::function::{self, SetupError, Stack};
use lambda_runtime::{Diagnostic, LambdaEvent, service_fn};
use serde_json::Value;
use std::time::SystemTime;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), lambda_runtime::Error> {
    function::start_logging();
    // Inline figures need no stack, so a bad setting fails only the events that do.
    let stack = Stack::from_env().await;
    lambda_runtime::run(service_fn(async |event| {
        handle(stack.as_ref(), event)
            .await
            .map_err(|error| Diagnostic {
                error_type: "ScalerError".into(),
                error_message: format!("{error:#}"),
            })
    }))
    .await
}

async fn handle(
    stack: Result<&Stack, &SetupError>,
    LambdaEvent { payload, context }: LambdaEvent<Value>,
) -> anyhow::Result<Value> {
    Ok(match Event::parse(payload)? {
        Event::Figures(figures) => serde_json::to_value(figures.plan(SystemTime::now().into())?)?,
        Event::Looks(looks) => {
            let stack = stack.map_err(Clone::clone)?;
            let left = context.deadline().duration_since(SystemTime::now());
            let schedule = Schedule::new(looks, left.unwrap_or_default());
            serde_json::to_value(invocation::run(stack, schedule).await?)?
        }
    })
}
