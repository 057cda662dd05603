"""AIS logs of any supported format to messages and tracks."""
