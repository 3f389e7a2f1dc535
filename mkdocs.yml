site_name: nexting
site_description: Learn, online, to predict what a stream of signals will do next.

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true

exclude_docs: "*.py"

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            filters: ["!^_", "^__call__$"]
            extensions: [docs/signatures.py]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            docstring_options:
              warn_unknown_params: false
              warn_missing_types: false
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - index.md
  - For engineers:
      - predicting.md
      - plans.md
      - controls.md
      - alarms.md
      - live.md
      - scheduled.md
      - export.md
      - files.md
      - recordings.md
      - models.md
      - accuracy.md
      - questions.md
  - For researchers:
      - learners.md
      - off-policy.md
      - networks.md
      - discovery.md
      - sweeps.md
      - true-online-paper.md
  - Reference:
      - api.md
      - outputs.md
      - checkpoints.md
      - benchmarks.md
      - architecture.md
      - glossary.md
