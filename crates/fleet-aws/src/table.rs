//! [`Table`] and [`AgentTable`] on DynamoDB.

use crate::Aws;
use crate::attributes::{
    Attributes, decode, encode, lease, lease_key, memory_key, worker_item, worker_key, workers,
};
use crate::error::Call;
use aws_sdk_dynamodb::config::http::HttpResponse;
use aws_sdk_dynamodb::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_dynamodb::operation::update_item::builders::UpdateItemFluentBuilder as Update;
use fleet::ports::{AgentTable, CallError, Fault, Table, Write};
use fleet::{InstanceId, Memory, Order, Report, Time, Token, WorkerItem};
use serde::Serialize;
use std::error::Error;

impl Aws {
    fn call(&self, action: &'static str) -> Call<'_> {
        Call::new(action, &self.table)
    }

    async fn get(&self, key: Attributes) -> Result<Option<Attributes>, CallError> {
        let request = self.dynamodb.get_item().table_name(&self.table);
        let reply = request
            .set_key(Some(key))
            .consistent_read(true)
            .send()
            .await;
        let reply = reply.map_err(|error| self.call("dynamodb:GetItem").failed(error))?;
        Ok(reply.item)
    }

    /// Sets one attribute of a worker's item. Conditions know it as `#it`, and its new value as `:it`.
    fn set(&self, group: &str, instance: &InstanceId, name: &str, value: impl Serialize) -> Update {
        self.dynamodb
            .update_item()
            .table_name(&self.table)
            .set_key(Some(worker_key(group, instance)))
            .update_expression("SET #it = :it")
            .expression_attribute_names("#it", name)
            .expression_attribute_values(":it", encode(value))
    }

    async fn update(&self, update: Update) -> Result<Write, CallError> {
        written(self.call("dynamodb:UpdateItem"), update.send().await)
    }
}

fn written<T, E>(
    call: Call,
    reply: Result<T, SdkError<E, HttpResponse>>,
) -> Result<Write, CallError>
where
    E: ProvideErrorMetadata + Error + 'static,
{
    match reply {
        Ok(_) => Ok(Write::Made),
        Err(error) if error.code() == Some("ConditionalCheckFailedException") => Ok(Write::Refused),
        Err(error) => Err(call.failed(error)),
    }
}

impl Table for Aws {
    async fn take_lease(
        &self,
        group: &str,
        holder: Token,
        now: Time,
        until: Time,
    ) -> Result<Write, CallError> {
        let request = self
            .dynamodb
            .put_item()
            .table_name(&self.table)
            .set_item(Some(lease(group, holder, until)))
            .condition_expression("attribute_not_exists(pk) OR holder = :holder OR #until <= :now")
            .expression_attribute_names("#until", "until")
            .expression_attribute_values(":holder", encode(holder))
            .expression_attribute_values(":now", encode(now));
        written(self.call("dynamodb:PutItem"), request.send().await)
    }

    async fn drop_lease(&self, group: &str, holder: Token) -> Result<(), CallError> {
        let request = self
            .dynamodb
            .delete_item()
            .table_name(&self.table)
            .set_key(Some(lease_key(group)))
            .condition_expression("holder = :holder")
            .expression_attribute_values(":holder", encode(holder));
        written(self.call("dynamodb:DeleteItem"), request.send().await).map(drop)
    }

    async fn memory(&self, group: &str) -> Result<Option<Memory>, CallError> {
        let item = self.get(memory_key(group)).await?;
        let json = item
            .as_ref()
            .and_then(|item| item.get("memory")?.as_s().ok());
        Ok(json.and_then(|json| {
            serde_json::from_str(json)
                .inspect_err(|error| {
                    tracing::warn!(group, "ignoring an unreadable memory: {error}")
                })
                .ok()
        }))
    }

    async fn save_memory(&self, group: &str, memory: &Memory) -> Result<(), CallError> {
        let json = serde_json::to_string(memory).expect("a memory has only string keys");
        let request = self
            .dynamodb
            .put_item()
            .table_name(&self.table)
            .set_item(Some(memory_key(group)))
            .item("memory", encode(json));
        written(self.call("dynamodb:PutItem"), request.send().await).map(drop)
    }

    async fn items(&self, group: &str) -> Result<Vec<WorkerItem>, CallError> {
        let request = self
            .dynamodb
            .query()
            .table_name(&self.table)
            .key_condition_expression("pk = :workers")
            .expression_attribute_values(":workers", encode(workers(group)))
            .consistent_read(true);
        let items = request.into_paginator().items().send().try_collect().await;
        let items = items.map_err(|error| self.call("dynamodb:Query").failed(error))?;
        Ok(items.iter().filter_map(worker_item).collect())
    }

    async fn order(
        &self,
        group: &str,
        instance: &InstanceId,
        order: Order,
        replacing: Option<Token>,
    ) -> Result<Write, CallError> {
        let update = self.set(group, instance, "order", order);
        self.update(match replacing {
            Some(id) => update
                .condition_expression("attribute_not_exists(seal) AND #it.id = :replacing")
                .expression_attribute_values(":replacing", encode(id)),
            None => update.condition_expression(
                "attribute_not_exists(seal) AND attribute_not_exists(#it.id)",
            ),
        })
        .await
    }

    async fn claim(
        &self,
        group: &str,
        instance: &InstanceId,
        now: Time,
        until: Time,
    ) -> Result<Write, CallError> {
        let update = self
            .set(group, instance, "claim", until)
            .condition_expression("attribute_not_exists(#it) OR #it <= :now")
            .expression_attribute_values(":now", encode(now));
        self.update(update).await
    }

    async fn begin_drain(
        &self,
        group: &str,
        instance: &InstanceId,
        now: Time,
    ) -> Result<(), CallError> {
        let update = self
            .set(group, instance, "drain_began", now)
            .condition_expression("attribute_not_exists(#it)");
        self.update(update).await.map(drop)
    }

    async fn forget(&self, group: &str, instance: &InstanceId) -> Result<(), CallError> {
        let request = self.dynamodb.delete_item().table_name(&self.table);
        let reply = request
            .set_key(Some(worker_key(group, instance)))
            .send()
            .await;
        written(self.call("dynamodb:DeleteItem"), reply).map(drop)
    }
}

impl AgentTable for Aws {
    async fn item(
        &self,
        group: &str,
        instance: &InstanceId,
    ) -> Result<Option<WorkerItem>, CallError> {
        let Some(item) = self.get(worker_key(group, instance)).await? else {
            return Ok(None);
        };
        // No order means open, so an order that cannot be read must not pass for none.
        decode::<Order>(&item, "order").map_err(|error| {
            let message =
                format!("the order for {instance} is unreadable ({error}): upgrade the agent");
            self.call("dynamodb:GetItem").error(Fault::Other, message)
        })?;
        Ok(worker_item(&item))
    }

    async fn report(
        &self,
        group: &str,
        instance: &InstanceId,
        report: Report,
    ) -> Result<(), CallError> {
        let update = self.set(group, instance, "report", report);
        self.update(update).await.map(drop)
    }

    async fn seal(
        &self,
        group: &str,
        instance: &InstanceId,
        order: Token,
    ) -> Result<Write, CallError> {
        let update = self
            .set(group, instance, "seal", order)
            .condition_expression("#order.id = :it")
            .expression_attribute_names("#order", "order");
        self.update(update).await
    }
}
