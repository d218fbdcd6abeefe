"""The benchmark and the soak. They need Linux, for /proc and inotify.

Each fleet has a control plane of its own, and 100 Clusters to a namespace. Beside it are 2,000 Helm
Secrets of 100 KB, as many opaque ones, and bootstrap Secrets that carry the cluster-name label. A loop in
the place of the clients reads every token file every 50 s.

A delay runs from sending the provider's write until a watch sees the link, or inotify the token file. CPU
is user and system time, and peak memory is the kernel's VmHWM, summed over the agent's two processes.
Writes are counted in the audit log, Leases and dry runs apart. The p99 of 200 delays is the third slowest,
and is noisy, so a fleet of 10,000 has 2,000 rotations timed. To add a measurement, add a file to `parts/`.
"""
