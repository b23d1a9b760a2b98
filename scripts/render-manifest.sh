#!/bin/sh
# Prints the plain manifest: the Namespace, then the chart with its default values and without its Helm hooks.
set -eu
cat manifests/namespace.yaml
helm template accelscout manifests/chart --namespace accelscout --no-hooks
