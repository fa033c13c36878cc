"""The parts that docks are built from."""
