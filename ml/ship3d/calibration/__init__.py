"""Self-calibration: corrects a rough camera file from AIS and the horizon."""
