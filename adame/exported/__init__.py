"""The parts of an exported model. `adame.model` puts them together."""
