"""Root file systems from folders, archives, registries and Dockerfiles, with no daemon.

A build reaches the host's registries through the package proxy, and the hosts that the user allows. buildah's own
mounts blur the paths in its record, so a rule on paths may miss there. Calls that change an owner or user succeed and
do nothing, so `USER` changes only `HOME`. `COPY --link` is a plain `COPY`. Device files are dropped. An image's `ENV`
always applies, and only a task also takes its `WORKDIR`, `USER` and `ENTRYPOINT`.

A cached image is made again when its content, digest or package list changes, and a Dockerfile's also with its bases,
the network policy or Bellglass's version. If a registry does not answer, the last pull is used, with a note.
"""
