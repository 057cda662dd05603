"""From files to one registered RGB + NIR image."""
