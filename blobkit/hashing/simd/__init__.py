"""Many SHA-256 streams on one core, compiled by llvmlite. It only ever confirms an id that is already known."""
