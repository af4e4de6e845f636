#!/usr/bin/env bash
# Puts the named programs into bin/tools, installing them under bin/ if need be. It needs neither root nor Docker.
#
#   kubernetes       etcd, kube-apiserver and kubectl: from KUBEBUILDER_ASSETS, conda-forge or setup-envtest
#   node             the rest of a one-node cluster: kubelet, kube-proxy, the scheduler and the controller manager, from conda-forge
#   gh, git-lfs      from PATH, conda-forge or their Go modules
#   golangci-lint, buf, helm   at a fixed version, from conda-forge or their Go modules
#   any other name   a tool of hack/tools/go.mod
#
# conda-forge is used only if micromamba is on PATH.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
tools=$root/bin/tools
kubernetes_version=1.34
mkdir -p "$tools"
# A link in bin/tools must not pass for the user's own copy.
PATH=${PATH//"$tools:"/}

say() { echo "==> $*" >&2; }
have() { command -v "$1" >/dev/null; }
link() { ln -sf "$@" "$tools/"; }

# from_conda PACKAGE... prints the folder that has their programs.
from_conda() {
  local prefix=$root/bin/conda/${1//=/-}
  if [ ! -e "$prefix/installed" ]; then
    say "installing $* from conda-forge"
    rm -rf "$prefix"
    micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2 || return
    touch "$prefix/installed"
  fi
  echo "$prefix/bin"
}

# install NAME CONDA_PACKAGE GO_PACKAGE
install() {
  local folder=$root/bin/go/$1-${3##*@}
  if have micromamba; then
    folder=$(from_conda "$2")
  elif [ ! -x "$folder/$1" ]; then
    say "building $1 from its Go module; this takes a few minutes, once"
    GOBIN=$folder go install "$3"
  fi
  link "$folder/$1"
}

on_path_or_install() { if have "$1"; then link "$(command -v "$1")"; else install "$@"; fi; }

go_tool() {
  [ -x "$tools/$1" ] || say "building $1"
  GOBIN=$tools go -C "$root/hack/tools" install "$(go -C "$root/hack/tools" list tool | grep "/$1\$")"
}

conda_kubernetes() { from_conda "kubernetes-server=$kubernetes_version" "kubernetes-client=$kubernetes_version" etcd; }

# link_from FOLDER PROGRAM...
link_from() {
  local program
  for program in "${@:2}"; do
    [ -x "$1/$program" ] || { echo "$1 has no $program" >&2 && exit 1; }
    link "$1/$program"
  done
}

kubernetes() {
  local folder
  if [ -n "${KUBEBUILDER_ASSETS:-}" ]; then
    folder=$(cd "$KUBEBUILDER_ASSETS" && pwd)
  elif have micromamba; then
    folder=$(conda_kubernetes)
  else
    go_tool setup-envtest
    say "getting Kubernetes $kubernetes_version with setup-envtest"
    folder=$("$tools/setup-envtest" use "$kubernetes_version.x" --bin-dir "$root/bin/envtest" --print path)
  fi
  link_from "$folder" etcd kube-apiserver kubectl
}

node() {
  local folder
  have micromamba || { echo "a one-node cluster takes its kubelet from conda-forge: put micromamba on PATH" >&2 && exit 1; }
  folder=$(conda_kubernetes)
  link_from "$folder" kubelet kube-proxy kube-controller-manager kube-scheduler
}

for name; do
  case $name in
  kubernetes) kubernetes ;;
  node) node ;;
  helm) install helm kubernetes-helm=4.2.0 helm.sh/helm/v4/cmd/helm@v4.2.1 ;;
  gh) on_path_or_install gh gh github.com/cli/cli/v2/cmd/gh@v2.96.0 ;;
  git-lfs) on_path_or_install git-lfs git-lfs github.com/git-lfs/git-lfs/v3@v3.7.1 ;;
  golangci-lint) install golangci-lint golangci-lint=2.12.2 github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2 ;;
  buf) install buf buf=1.66.0 github.com/bufbuild/buf/cmd/buf@v1.65.0 ;;
  *) go_tool "$name" ;;
  esac
done
