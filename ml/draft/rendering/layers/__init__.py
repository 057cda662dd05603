"""The layers of a rendered scene."""
