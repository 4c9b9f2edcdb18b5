# shellcheck shell=bash
# Source this (bash or zsh) before local work: it puts the tools on PATH and cuts
# the shell off from real AWS. Open a new shell to deploy for real.

penstock_tools=$(cd "$(dirname "${BASH_SOURCE[0]:-$0}")/.." && pwd)/.tools

# A profile, a role or a per-service endpoint could outrank the settings below.
for penstock_name in $(env | sed -n 's/^\(AWS_[A-Z0-9_]*\)=.*/\1/p'); do
    unset "$penstock_name"
done

export AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test
export AWS_REGION=us-east-1 AWS_DEFAULT_REGION=us-east-1
export AWS_CONFIG_FILE=/dev/null AWS_SHARED_CREDENTIALS_FILE=/dev/null
export AWS_ENDPOINT_URL=http://127.0.0.1:4566
export AWS_EC2_METADATA_DISABLED=true AWS_EC2_METADATA_SERVICE_ENDPOINT=http://127.0.0.1:9

# SAM skips its update check until this time, and ignores the value unless it is a float.
export SAM_CLI_TELEMETRY=0 __SAM_CLI_APP_DIR=$penstock_tools/samcfg
mkdir -p "$__SAM_CLI_APP_DIR"
echo '{"lastVersionCheck": 4102444800.0}' >"$__SAM_CLI_APP_DIR/metadata.json"

export PATH=$penstock_tools/sam/bin:$PATH
unset penstock_name penstock_tools
