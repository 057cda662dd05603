"""The paper's three labelling stages: boxes from AIS, corrections by a person, and dx and dy."""
