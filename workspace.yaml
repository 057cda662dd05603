load_from:
  - python_module: quaysight.pipelines.definitions
