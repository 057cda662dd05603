"""The draft task: from a photo of a hull's marks to a draft."""
