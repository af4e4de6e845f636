#!/usr/bin/env bash
# node.sh STATE LOGS COMMAND... is the first process in the namespaces that cluster.sh makes. It starts Kubernetes, and runs the command.
set -euo pipefail

[ $$ = 1 ] || { echo "$0 changes mounts and the network: run it through cluster.sh" >&2 && exit 1; }
here=$(dirname "$0") state=$1 logs=$2
shift 2
trap 'exit 143' TERM

# The files in node/ name these too.
config=/run/node node_ip=10.88.0.1 services=10.96.0.0/24 registry_port=5000
export KUBECONFIG=$config/kubeconfig.yaml KUBECACHEDIR=$config/cache E2E_REGISTRY=localhost:$registry_port E2E_ADDRESS=$node_ip:3128
unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY

daemon() { setsid "$@" </dev/null >"$logs/$1.log" 2>&1 & }

await() {
  local deadline=$((SECONDS + 180))
  until "$@" >"$logs/await.log" 2>&1; do
    if ((SECONDS > deadline)); then
      tail -n 5 "$logs"/*.log >&2
      echo "The cluster did not start: $* kept failing. The logs are in $logs." >&2
      exit 1
    fi
    sleep 0.3
  done
}

# Whatever the daemons write at fixed paths must not reach the machine.
hide_the_machine() {
  local folder setting
  mount --make-rshared /
  for folder in /run /var/lib/cni /var/lib/kubelet /var/log/pods /var/log/containers; do
    mount -t tmpfs -o X-mount.mkdir tmpfs "$folder"
  done
  cp -r "$here/node" $config
  # No namespace covers these, and the kubelet insists on setting them.
  for setting in /proc/sys/{vm/{overcommit_memory,panic_on_oom},kernel/{panic,panic_on_oops,keys/root_max{keys,bytes}}}; do
    if [ -e "$setting" ]; then
      cat "$setting" >"$config/${setting##*/}"
      mount --bind "$config/${setting##*/}" "$setting"
    fi
  done
}

make_the_network() {
  ip -batch - <<END
link set lo up
link add cni0 address 02:00:00:00:00:01 up type bridge
address add $node_ip/16 dev cni0
route add $services dev cni0
END
}

# One self-signed certificate is the authority, the API server and the admin. Its key also signs ServiceAccount tokens.
make_the_certificate() {
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 -subj /O=system:masters/CN=admin \
    -addext "subjectAltName=IP:$node_ip,IP:${services%.*}.1" -keyout $config/key.pem -out $config/cert.pem 2>"$logs/openssl.log"
}

start_the_control_plane() {
  # In memory, so that a busy disk cannot cost a leader its lease.
  daemon etcd --data-dir $config/etcd
  daemon kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address $node_ip --service-cluster-ip-range $services \
    --tls-cert-file $config/cert.pem --tls-private-key-file $config/key.pem --client-ca-file $config/cert.pem \
    --kubelet-client-certificate $config/cert.pem --kubelet-client-key $config/key.pem --kubelet-preferred-address-types InternalIP \
    --service-account-issuer https://kubernetes.default.svc \
    --service-account-key-file $config/cert.pem --service-account-signing-key-file $config/key.pem \
    --authorization-mode RBAC --enable-admission-plugins OwnerReferencesPermissionEnforcement
  await kubectl get --raw /readyz
  daemon kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0 --kube-api-qps 200 \
    --root-ca-file $config/cert.pem --service-account-private-key-file $config/key.pem --flex-volume-plugin-dir $config/volumes
  daemon kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0
}

start_the_runtime() {
  daemon registry -port $registry_port
  daemon containerd --config $config/containerd.toml --root "$state/containerd"
  "$here/rootfs.sh" $config/pause sleep
  await image -entrypoint "/usr/bin/sleep infinity" "$E2E_REGISTRY/pause:1" "$(go env GOHOSTARCH)=$config/pause"
  await test -S /run/containerd/containerd.sock
}

start_the_node() {
  daemon kubelet --config $config/kubelet.yaml --kubeconfig "$KUBECONFIG" --hostname-override node --node-ip $node_ip
  await kubectl wait node/node --for condition=Ready --timeout 5s
  # The zeros leave the machine's connection tracking as it is.
  daemon kube-proxy --kubeconfig "$KUBECONFIG" --hostname-override node --masquerade-all \
    --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0
  await kubectl get serviceaccount default
}

echo "==> starting a one-node cluster" >&2
hide_the_machine
make_the_network
make_the_certificate
start_the_runtime
start_the_control_plane
start_the_node

# This shell stays, to reap the containers' orphans and to end at a signal. env undoes its making background jobs ignore Ctrl-C.
env --default-signal "$@" <&0 &
wait "$!"
