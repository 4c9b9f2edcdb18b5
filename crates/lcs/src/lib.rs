//! Load, compute and save stages that hold CPUs at a chosen level.
