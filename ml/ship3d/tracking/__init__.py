"""From detections to ships with identities, tracks and MMSIs."""
