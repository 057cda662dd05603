"""The review page, where people check and correct labels and readings."""
