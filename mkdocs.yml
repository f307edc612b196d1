site_name: bayes_rrnade
site_description: Honest predictive distributions for data streams that drift
strict: true
use_directory_urls: false
exclude_docs: "*.py*"

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/fence_doctests.py]
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Quick start: index.md
  - Guides:
      - RRNADE and other networks: rrnade.md
      - Your own model: own-model.md
      - Comparing forgetting: comparing.md
      - Densities and anomalies: densities.md
      - Incidents and changes: incidents.md
      - Forecasts and regression: forecasts.md
      - Backtests: backtests.md
      - Classification: classification.md
      - Time: time.md
      - Running in production: production.md
      - Running as a service: serve.md
      - Many streams: many-streams.md
      - Frames, River and scikit-learn: ecosystem.md
      - When not to use this: limits.md
  - Reference:
      - The command line: cli.md
      - API: api.md
      - The maths: maths.md
      - Architecture: architecture.md
  - Evidence:
      - Benchmarks: benchmarks.md
      - Classification benchmarks: benchmarks-classification.md
      - Forecast benchmarks: benchmarks-forecasts.md
      - Incident benchmarks: benchmarks-incidents.md
      - Change benchmarks: benchmarks-changes.md
      - Posterior benchmarks: benchmarks-posteriors.md
      - Update benchmarks: benchmarks-updates.md
      - Network benchmarks: benchmarks-networks.md
      - Bandit benchmarks: benchmarks-bandits.md
      - The RRNADE paper: rrnade-paper.md
      - Power priors: power-priors.md
      - Data: data.md
