#!/bin/bash
# Starts a one-node cluster that runs real pods, with no Docker, registry or route out. Needs root and cgroup v1.
#   $STATE/in CMD     runs CMD (kubectl, helm, pytest) on the cluster's network, with KUBECONFIG set
#   $STATE/node CMD   runs CMD inside the node (ctr)
here=$(dirname "$(realpath "$0")")
. "$here/settings.sh"

# down.sh deletes STATE, so it must hold nothing else.
[[ $STATE = /* && ! -e $STATE ]] || { echo "STATE must be absolute and new: $STATE" >&2; exit 1; }
ip netns add "$NAME"   # no link ever joins it to the host
mkdir -p "$CONF/cni" "$STATE"/{log,pause,var/{lib,log,tmp,cache}}; echo "$NAME" >"$STATE/netns"
cat >"$STATE/in" <<END
#!/bin/sh
exec nsenter --net="/run/netns/$NAME" env -u http_proxy -u https_proxy -u HTTP_PROXY -u HTTPS_PROXY \\
  PATH="$BIN:\$PATH" KUBECONFIG="$CONF/super-admin.conf" KUBECACHEDIR="$STATE/kube-cache" "\$@"
END
cat >"$STATE/node" <<END
#!/bin/sh
exec nsenter -t "\$(cat "$STATE/pid")" -m -n -p -u -i env -i PATH="$BIN:/usr/sbin:/usr/bin:/sbin:/bin" HOME=/var/tmp "\$@"
END
chmod +x "$STATE/in" "$STATE/node"; in=$STATE/in

"$in" ip -batch - <<END
link set lo up
addr add $IP/32 dev lo
link add cni0 address 02:00:00:00:00:01 type bridge
link set cni0 up
route add $SERVICES dev cni0 src $IP
END
# Above: a fixed MAC, or the bridge's changes as pods come and go; and a route for ClusterIPs, since
# with no default route the apiserver's call to a webhook fails before kube-proxy's DNAT is reached.
"$in" sysctl -qw net.ipv4.ip_forward=1 net.bridge.bridge-nf-call-iptables=1   # both per namespace

"$here/configure.sh"

# env -i: none of the caller's variables (proxies above all) may reach the daemons.
env -i PATH=/usr/bin:/bin BIN="$BIN" STATE="$STATE" NAME="$NAME" IP="$IP" REGISTRY_CAS="$REGISTRY_CAS" \
  setsid "$here/init.sh" </dev/null >"$STATE/log/node.log" 2>&1 &
outer=$!
await test -e "$STATE/log/etcd.log"
pgrep -P $outer >"$STATE/pid"
await "$in" kubectl get node "$NAME"
"$in" kubectl wait --for condition=Ready "node/$NAME" --timeout 300s >/dev/null
await "$in" kubectl get serviceaccount default   # pods are refused until it exists
# Without this, kubelet answers Forbidden to kubectl logs and exec.
"$in" kubectl create clusterrolebinding kubelet-api --clusterrole system:kubelet-api-admin --user kube-apiserver-kubelet-client >/dev/null
# CoreDNS is a plain process on the node, behind the usual Service address.
"$in" kubectl -n kube-system apply -f - >/dev/null <<END
{apiVersion: v1, kind: Service, metadata: {name: kube-dns}, spec: {clusterIP: $DNS, ports: [{name: dns, port: 53, protocol: UDP}]}}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: kube-dns, labels: {kubernetes.io/service-name: kube-dns}},
 addressType: IPv4, ports: [{name: dns, port: 53, protocol: UDP}], endpoints: [{addresses: [$IP]}]}
END
touch "$STATE/ready"
