#!/bin/sh
# Installs into .tools the real servers that the end-to-end tests start, unless they are all at hand.
set -eu
PATH="${KUBEBUILDER_ASSETS:-.tools/bin}:$PWD/.tools/bin:$PATH"

missing=""
need() { command -v "$1" > /dev/null || missing="${missing%" $2"} $2"; }
need etcd etcd
need kube-apiserver "kubernetes-server=1.34"
need kube-scheduler "kubernetes-server=1.34"
need kubectl "kubernetes-client=1.34"
need helm kubernetes-helm
need prometheus prometheus
need openssl openssl
[ -n "$missing" ] || exit 0

conda=$(command -v micromamba || command -v mamba || command -v conda || true)
if [ -z "$conda" ]; then
    echo "No micromamba or conda to install$missing: the tests that need them will be skipped."
    exit 0
fi
[ -d .tools/conda-meta ] && action=install || action=create
# shellcheck disable=SC2086
"$conda" "$action" --yes --quiet --prefix "$PWD/.tools" --override-channels --channel conda-forge $missing
