"""Draft surveys: from six drafts and a ship's hydrostatics to tonnes of cargo."""
