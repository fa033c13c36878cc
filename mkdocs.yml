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
      - segmenting.md
      - learning.md
      - outlining.md
      - annotating.md
      - measuring.md
      - comparing.md
      - maps.md
      - reconstruction.md
      - laws.md
      - formats.md
      - large-volumes.md
  - Background: [model.md, model-card.md, accuracy.md, speed.md, limits.md]
  - Reference: [api.md, code-map.md, credits.md]
