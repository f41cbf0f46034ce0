#!/bin/sh
# All that Bellglass needs on Debian 13. The image and the Lima guest both run this, as root.
set -eu
export DEBIAN_FRONTEND=noninteractive
apt-get update
apt-get install --yes --no-install-recommends \
    bubblewrap strace iproute2 util-linux procps curl git jq ca-certificates ripgrep python3-venv python3-pip npm
apt-get clean
python3 -m venv /opt/venv
/opt/venv/bin/pip install --no-cache-dir --requirement "$(dirname "$0")/requirements.txt"
npm install --no-audit --no-fund --prefix /opt/venv/agents --cache /tmp/npm \
    @openai/codex@0.146.0 @anthropic-ai/claude-code@2.1.358 @google/gemini-cli@0.72.0 opencode-ai@1.19.5
rm -rf /tmp/npm
