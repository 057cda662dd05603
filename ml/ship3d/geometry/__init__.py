"""The camera model, geodesy and 3D boxes."""
