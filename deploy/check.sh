#!/usr/bin/env bash
# Checks that need no Docker engine and no cluster. They need docker-compose, kustomize and promtool,
# dockerfile-utils from npm, and kubernetes-validate from PyPI.
set -euo pipefail
cd "$(dirname "$0")/.."

docker-compose config --quiet
dockerfile-utils lint deploy/Dockerfile
promtool check rules deploy/alerts.yml

manifests=$(mktemp --suffix .yaml)
trap 'rm "$manifests"' EXIT
kustomize build deploy/kubernetes >"$manifests"
kubernetes-validate --strict "$manifests"
