"""Jobs, sensors and schedules that run unattended."""
