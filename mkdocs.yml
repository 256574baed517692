# `make docs`. tools/site_hooks.py adds the README, the changelog and the generated references.
site_name: hsiforge
use_directory_urls: false  # so that site/index.html works without a server
strict: true
validation: { omitted_files: warn, unrecognized_links: warn, anchors: warn }
not_in_nav: /source/
hooks: [tools/site_hooks.py]

theme:
  name: material
  font: false
  palette: { primary: teal, accent: teal }
  features: [navigation.sections, navigation.footer, content.code.copy]
extra: { generator: false }
extra_css: [site.css]
markdown_extensions:
  - pymdownx.highlight: { pygments_lang_class: true }
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            extensions: ["tools/api_pages.py:Markdown"]
            docstring_style: null
            merge_init_into_class: true
            separate_signature: true
            show_attribute_values: false
            show_bases: false
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            show_symbol_type_heading: true
            line_length: 88

nav:
  - Overview: index.md
  - Installing: installing.md
  - Tutorials:
      - tutorials/first-scenes.md
      - tutorials/own-file.md
      - tutorials/training.md
      - tutorials/minerals.md
  - Making scenes:
      - conventions.md
      - recipes.md
      - settings.md
      - stages.md
      - archives.md
      - realism.md
  - Minerals and terrain:
      - hapke.md
      - hapke-jobs.md
      - hapke-model.md
      - terrain.md
  - Using it:
      - python.md
      - gpu.md
      - command-line.md
      - options.md
      - files.md
      - unmixing.md
      - benchmarking.md
  - The project:
      - performance.md
      - reproducing.md
      - architecture.md
      - Bundled data: data.md
      - changelog.md
