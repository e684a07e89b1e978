"""The engine that visits every blob of a store, on every core."""
