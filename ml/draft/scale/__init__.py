"""From marks and a waterline to a draft, or to a refusal."""
