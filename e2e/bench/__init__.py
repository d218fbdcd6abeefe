"""The benchmark and the soak. They need Linux, for /proc and inotify."""
