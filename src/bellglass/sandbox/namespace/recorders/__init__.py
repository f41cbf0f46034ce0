"""The recorders that watch a namespace sandbox."""
