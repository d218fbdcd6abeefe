#!/bin/bash
# Writes the node's certificates, its configuration and its pause image.
. "$(dirname "$0")/settings.sh"
in=$STATE/in

cat >"$CONF/kubeadm.yaml" <<END
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: $IP}
nodeRegistration: {name: $NAME, criSocket: "unix:///run/containerd/containerd.sock"}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: $(kubelet --version | grep -oE 'v[0-9]+\.[0-9]+\.[0-9]+')   # or kubeadm asks the internet
certificatesDir: $PKI
networking: {serviceSubnet: $SERVICES}
END
{ for c in ca apiserver apiserver-kubelet-client; do "$in" kubeadm init phase certs $c --config "$CONF/kubeadm.yaml"; done
  openssl genrsa -out "$PKI/sa.key" 2048; openssl rsa -in "$PKI/sa.key" -pubout -out "$PKI/sa.pub"   # `certs sa` wants a default route
  for c in super-admin kubelet controller-manager scheduler; do
    "$in" kubeadm init phase kubeconfig $c --config "$CONF/kubeadm.yaml" --kubeconfig-dir "$CONF"; done
} >"$STATE/log/kubeadm.log" 2>&1

cat >"$CONF/containerd.toml" <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]   # would write under /opt
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/pause:e2e"
  restrict_oom_score_adj = true   # never ask for a lower OOM score: that takes CAP_SYS_RESOURCE
  disable_apparmor = true         # nothing may load profiles into the host's kernel
  cni = { bin_dir = "/usr/lib/cni", conf_dir = "$CONF/cni" }
  registry = { config_path = "$REGISTRY_CAS" }
END
cat >"$CONF/cni/10-node.conflist" <<END
{"cniVersion": "1.0.0", "name": "node", "plugins": [{"type": "bridge", "bridge": "cni0", "isDefaultGateway": true,
  "hairpinMode": true, "ipam": {"type": "host-local", "subnet": "$PODS"}}]}
END
cat >"$CONF/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {x509: {clientCAFile: $PKI/ca.crt}}
cgroupDriver: cgroupfs              # no systemd here
failCgroupV1: false                 # defaults to true from 1.35
failSwapOn: false
protectKernelDefaults: true
oomScoreAdj: 0                      # the default, -999, takes CAP_SYS_RESOURCE
maxOpenFiles: $(ulimit -Hn)         # so does raising this
imageGCHighThresholdPercent: 100    # image GC off: a removed image cannot be pulled again
evictionHard: {nodefs.available: "0%", nodefs.inodesFree: "0%", imagefs.available: "0%"}   # off: the disk is shared
volumePluginDir: /var/lib/flexvolume
resolvConf: ""                      # keep the host's resolver out of pods
clusterDNS: [$DNS]
clusterDomain: cluster.local
syncFrequency: 10s                  # a changed Secret reaches its volume sooner, so tokens can be short
END
cat >"$CONF/Corefile" <<END
.:53 {
  bind $IP
  kubernetes cluster.local in-addr.arpa {
    kubeconfig $CONF/super-admin.conf kubernetes-super-admin@kubernetes
  }
}
END

# The pause image, in `docker save` form: one static binary that waits and reaps.
( cd "$STATE/pause"
  gcc -Os -static -s -x c -o pause - <<END
#include <signal.h>
#include <unistd.h>
static void quit(int s) { _exit(0); }
int main(void) { signal(SIGTERM, quit); signal(SIGINT, quit); signal(SIGCHLD, SIG_IGN); for (;;) pause(); }
END
  tar -cf layer.tar pause
  printf '{"architecture":"%s","os":"linux","config":{"User":"65535:65535","Entrypoint":["/pause"]},"rootfs":{"type":"layers","diff_ids":["sha256:%s"]}}' \
    "$(dpkg --print-architecture)" "$(sha256sum layer.tar | cut -c-64)" >config.json
  echo '[{"Config":"config.json","RepoTags":["localhost/pause:e2e"],"Layers":["layer.tar"]}]' >manifest.json
  tar -cf ../pause.tar layer.tar config.json manifest.json )
