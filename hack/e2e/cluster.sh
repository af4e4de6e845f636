#!/usr/bin/env bash
# cluster.sh COMMAND... runs a command on a new one-node Kubernetes cluster, and removes the cluster when the command ends.
#
# The cluster has its own network, mount and PID namespaces, and no route out. It has no DNS, and enforces no NetworkPolicy.
# The command gets KUBECONFIG, E2E_REGISTRY (a registry that the node pulls from) and E2E_ADDRESS (where pods can reach it).
# The daemons' logs stay in bin/e2e/logs.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
root=${here%/hack/e2e}
export PATH=$root/bin/tools:$PATH:/usr/sbin:/sbin
fail() { echo "$*" >&2 && exit 1; }

[ $# -gt 0 ] || fail "usage: $0 COMMAND..."
[ "$(uname)" = Linux ] && [ "$(id -u)" = 0 ] || fail "Starting a cluster needs root on Linux. To use a cluster of yours, set KUBECONFIG."

# It goes by program, since Debian's containerd package would displace Docker's.
install_packages() {
  local pair missing=()
  for pair in containerd:containerd runc:runc /usr/lib/cni/bridge:containernetworking-plugins \
    ip:iproute2 iptables:iptables openssl:openssl pgrep:procps; do
    command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  command -v apt-get >/dev/null || fail "Install what these Debian packages hold, or set KUBECONFIG: ${missing[*]}"
  echo "==> installing ${missing[*]}" >&2
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# The end of a PID namespace's first process ends all the others, and with them the mounts and the network.
remove() {
  trap '' INT TERM HUP
  local first task
  while first=$(pgrep -P "$!"); do
    kill "$first" 2>/dev/null || true
    sleep 0.1
  done
  wait
  # Only cgroups outlive the namespaces.
  for task in "$state"/containerd/io.containerd.runtime.v2.task/k8s.io/*; do
    [ ! -e "$task" ] || rmdir /sys/fs/cgroup/{,*/}k8s.io/"${task##*/}" 2>/dev/null || true
  done
  rm -rf "$state"
}

install_packages
"$root/hack/tools.sh" kubernetes node image registry
logs=$root/bin/e2e/logs
rm -rf "$logs" && mkdir -p "$logs"
state=$(mktemp -d -t sandbox-identity-node.XXXXXX)

# In the background, so that a signal is handled at once. pdeathsig covers the one signal that cannot be handled.
setpriv --pdeathsig KILL unshare --net --mount --pid --fork --kill-child --mount-proc \
  "$here/node.sh" "$state" "$logs" "$@" <&0 &
trap remove EXIT
trap 'exit 130' INT TERM HUP
wait "$!"
