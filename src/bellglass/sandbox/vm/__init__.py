"""MicroVM sandboxes: one guest image and one protocol, driven by QEMU or Firecracker.

The hypervisor runs unprivileged in the run's network namespace. The host never mounts a guest's disk: files come out as
checked messages from the manager, process 1, and limits are counted on the host. Audit's rules are locked before the
subject starts, and root has no capability over audit, modules, mounts, devices or the clock. If the manager falls
behind, the subject is paused.

A snapshot is saved before the guest has seen any file of a run. Each run gets a new seed, time, disk, decoys and CA,
but the kernel's memory layout is the same in all. A kernel with `virtio_blk` built in keeps its disks' sizes, which
Firecracker 1.16 cannot reset, so it needs a snapshot for each set of sizes.

With an image, changed files are collected only from the workspace, the home and the temporary folders. Root can really
change user, so `setuid` succeeds. The host's loopback is reached only by another name that resolves to it.
"""
