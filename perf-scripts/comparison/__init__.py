"""The parts of compare-peers."""
