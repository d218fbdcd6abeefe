# What the scripts of the one-node cluster share. They are given:
#   BIN     folders, separated by colons, with etcd, kube* and coredns
#   STATE   a folder for everything else, not under /run or /var, which the node covers with its own
#   NAME    of the node, its network namespace and its cgroups
#   IP      the node's address
#   REGISTRY_CAS  a folder in which containerd finds HOST:PORT/ca.crt
set -euo pipefail
: "${BIN:?}" "${STATE:?}" "${NAME:?}" "${IP:?}" "${REGISTRY_CAS:?}"
export PATH=$BIN:$PATH:/usr/sbin:/sbin
PODS=10.244.0.0/24 SERVICES=10.96.0.0/16 DNS=10.96.0.10 PKI=$STATE/pki CONF=$STATE/conf
CONTROLLERS="cpu cpuacct cpuset memory devices freezer blkio pids systemd"

# Each step takes seconds on an idle machine. Five minutes is for one that is also compiling.
await() {
  local end=$((SECONDS + 300))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < end)) || { echo "timed out: $* (see $STATE/log)" >&2; exit 1; }
    sleep 0.5
  done
}
