site_name: nlwidgets
site_description: Nonlinear regression in Jupyter
use_directory_urls: false
theme:
  name: mkdocs
  color_mode: auto
  user_color_mode_toggle: true
markdown_extensions:
  - admonition
  - toc:
      permalink: true
extra_css:
  - manual.css
hooks:
  - docs/hooks/combinations.py
  - docs/hooks/equations.py
  - docs/hooks/gallery.py
  - docs/hooks/reference.py
validation:
  anchors: warn
  omitted_files: warn
exclude_docs: hooks/
nav:
  - Home: index.md
  - Tasks:
      - growth.md
      - dose-response.md
      - plates.md
      - inhibition.md
      - standard-curves.md
      - detection-limits.md
      - errors-in-x.md
      - peaks.md
      - dynamics.md
      - teaching.md
  - Guide:
      - widget.md
      - data.md
      - fitting.md
      - flags.md
      - models.md
      - formulas.md
      - functions.md
      - groups.md
      - inference.md
      - figures.md
      - loess.md
      - export.md
      - switching.md
  - Methods:
      - methods/estimation.md
      - methods/search.md
      - methods/intervals.md
      - methods/tests.md
      - methods/loess.md
      - methods/validation.md
      - methods/references.md
  - Reference:
      - gallery.md
      - api.md
      - limits.md
      - performance.md
      - architecture.md
