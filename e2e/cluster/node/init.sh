#!/bin/bash
# Enters the node's cgroups and namespaces, and there becomes its PID 1, which runs every daemon.
. "$(dirname "$0")/settings.sh"

if [ $$ != 1 ]; then
  # Cgroups are made below the caller's, so limits set on the caller still hold. The cgroup
  # namespace then shows ours as the root: kubelet can neither see nor touch any other.
  for c in $CONTROLLERS; do
    d=/sys/fs/cgroup/$c$(sed -nE "s/^[0-9]+:(name=)?$c:(.*)/\2/p" /proc/self/cgroup)/$NAME
    mkdir "$d"; echo "$d" >>"$STATE/cgroups"
    case $c in
      cpuset) for f in cpus mems; do cat "$d/../cpuset.$f" >"$d/cpuset.$f"; done ;;   # starts empty, unusable
      cpu) echo 16384 >"$d/cpu.shares" ;;   # or all its processes together would weigh as one
      memory) echo 6G >"$d/memory.limit_in_bytes" ;;
    esac
    echo $$ >"$d/cgroup.procs"
  done
  # When the first process of a PID namespace ends, the kernel ends every daemon, shim and pod,
  # and all their mounts go with the mount namespace. That is the whole teardown.
  exec nsenter --net="/run/netns/$NAME" unshare --mount --uts --ipc --cgroup --pid --fork --mount-proc "$0" node
fi
[ "${1:-}" = node ] || exit 2   # anywhere else, the mounts below would do harm

hostname "$NAME"
readonly_here() { mount -o remount,bind,ro "$1"; }   # `bind` matters: this mount only, not the filesystem
mount --bind "$STATE" "$STATE"
for d in lib log tmp cache; do mount --bind "$STATE/var/$d" /var/$d; done   # several paths there are hard-coded
mount -t tmpfs tmpfs /run
mount -t sysfs sysfs /sys; mount -t tmpfs tmpfs /sys/fs/cgroup
for c in $CONTROLLERS; do
  mkdir /sys/fs/cgroup/$c; mount -t cgroup -o "${c/systemd/none,name=systemd}" cgroup /sys/fs/cgroup/$c
done
# Only net.* (per namespace) stays writable. kubelet wants six host-wide tunables: it reads private
# files that already hold its values, and protectKernelDefaults makes it fail rather than write.
mount --bind /proc/sys /proc/sys; mount --bind /proc/sys/net /proc/sys/net; readonly_here /proc/sys
for kv in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
          kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  f=$(mktemp -p /run); echo "${kv#*=}" >"$f"; mount --bind "$f" "/proc/sys/${kv%=*}"
done
readonly_here /sys; readonly_here /
mount --make-rshared /   # kubelet needs it; unshare already cut every link to the host's mounts
export TMPDIR=/var/tmp HOME=/var/tmp KUBECONFIG=$CONF/super-admin.conf
start() { "$@" >"$STATE/log/$1.log" 2>&1 & }

start containerd --config "$CONF/containerd.toml"
start etcd --data-dir /var/lib/etcd --unsafe-no-fsync \
  --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379
# InternalIP: the node's name resolves nowhere, and logs/exec would dial it.
start kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address $IP --service-cluster-ip-range $SERVICES \
  --tls-cert-file "$PKI/apiserver.crt" --tls-private-key-file "$PKI/apiserver.key" --client-ca-file "$PKI/ca.crt" \
  --service-account-issuer https://kubernetes.default.svc.cluster.local \
  --service-account-key-file "$PKI/sa.pub" --service-account-signing-key-file "$PKI/sa.key" \
  --kubelet-client-certificate "$PKI/apiserver-kubelet-client.crt" --kubelet-client-key "$PKI/apiserver-kubelet-client.key" \
  --kubelet-preferred-address-types InternalIP --authorization-mode Node,RBAC \
  --enable-admission-plugins NodeRestriction
await kubectl get --raw /readyz
# No leader election: one copy each, and a lease lost on a busy machine would end the process.
start kube-controller-manager --kubeconfig "$CONF/controller-manager.conf" --leader-elect=false --secure-port 0 \
  --use-service-account-credentials --service-account-private-key-file "$PKI/sa.key" --root-ca-file "$PKI/ca.crt" \
  --flex-volume-plugin-dir /var/lib/flexvolume --kube-api-qps 200 --kube-api-burst 400
start kube-scheduler --kubeconfig "$CONF/scheduler.conf" --leader-elect=false --secure-port 0
# conntrack 0: leave the host-wide table size alone.
start kube-proxy --kubeconfig "$KUBECONFIG" --proxy-mode iptables --cluster-cidr $PODS --conntrack-max-per-core 0
await ctr version
ctr -n k8s.io images import "$STATE/pause.tar"
start kubelet --config "$CONF/kubelet.yaml" --kubeconfig "$CONF/kubelet.conf" --node-ip $IP
start coredns -conf "$CONF/Corefile"
while :; do sleep 3600 & wait $!; done   # stay alive, and reap orphans as PID 1 must
