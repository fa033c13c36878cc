site_name: napari-bayes-us
strict: true
exclude_docs: "*.py"
validation:
  anchors: warn
  omitted_files: warn
theme:
  name: readthedocs
markdown_extensions: [tables]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/spell_out_options.py]
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
nav:
  - index.md
  - Tutorials: [tutorial-annotate.md, tutorial-rf.md, tutorial-live.md]
  - Guides:
      - annotating.md
      - outlining.md
      - measuring.md
      - studies.md
      - learning.md
      - comparing.md
      - segmenting.md
      - reconstruction.md
      - maps.md
      - laws.md
      - files.md
      - large-volumes.md
  - Evidence: [accuracy.md, speed.md, limits.md]
  - Methods:
      - method-outlining.md
      - model-card.md
      - model.md
      - method-reconstruction.md
      - method-measuring.md
  - Reference: [formats.md, api.md, code-map.md, credits.md]
