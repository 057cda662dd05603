# For `dagster dev` run by hand in the checkout. `quaysight up` uses <home>/dagster/dagster.yaml.
telemetry:
  enabled: false
