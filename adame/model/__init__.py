"""The parts of an exported model."""
