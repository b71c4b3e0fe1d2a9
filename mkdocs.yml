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
hooks:
  - docs/hooks/gallery.py
exclude_docs: hooks/
