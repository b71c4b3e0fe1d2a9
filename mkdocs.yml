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
exclude_docs: hooks/
nav:
  - Home: index.md
  - The widget: widget.md
  - Guide:
      - fitting.md
      - formulas.md
      - models.md
      - functions.md
      - dynamics.md
      - peaks.md
      - groups.md
      - inference.md
      - loess.md
      - data.md
      - export.md
      - teaching.md
      - switching.md
  - Gallery: gallery.md
  - Reference:
      - api.md
      - limits.md
      - performance.md
      - architecture.md
