#!/usr/bin/env bash
# Turns penstock off for $GROUP, and waits until its hook can go without harm: no worker has been
# told to leave, and no instance is terminating. Needs the AWS CLI.
set -euo pipefail

aws autoscaling create-or-update-tags --tags \
    "ResourceId=$GROUP,ResourceType=auto-scaling-group,Key=penstock:mode,Value=off,PropagateAtLaunch=false"

# shellcheck disable=SC2016 # The backticks are JMESPath's.
leaving() {
    aws dynamodb query --table-name "$STACK" --consistent-read --output text \
        --key-condition-expression 'pk = :workers' \
        --expression-attribute-values "$WORKERS_KEY" \
        --query 'Items[?order.M.kind.S == `"leave"` && !seal].sk.S' &&
        aws autoscaling describe-auto-scaling-groups --auto-scaling-group-names "$GROUP" --output text \
            --query 'AutoScalingGroups[].Instances[?starts_with(LifecycleState, `"Terminating"`)].InstanceId[]'
}

# The scaler may have read the old tag a moment ago, and holds a fleet for up to 30 s.
sleep 30
while instances=$(leaving) || exit; [[ -n ${instances//[[:space:]]/} ]]; do
    echo "Waiting for these to reopen or finish their tasks: ${instances//[[:space:]]/ }"
    sleep 10
done
