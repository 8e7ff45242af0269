site_name: Veritune
site_description: An auto-tuning tensor compiler that checks every kernel before it trusts it
site_dir: build/site
use_directory_urls: false  # so that the pages also open from a folder
strict: true

# The site loads nothing from other hosts: this theme carries its fonts, and Pygments highlights.
theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 2
extra_css:
  - style.css

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - toc:
      permalink: true
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences
  - pymdownx.snippets:
      check_paths: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            allow_inspection: false  # reads the source, and so needs no build
            heading_level: 3
            members_order: source
            filters: ["!^_"]
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            docstring_section_style: list

nav:
  - index.md
  - Tutorial:
      - installing.md
      - tutorial.md
  - How-to:
      - usage.md
      - inputs.md
      - decoding.md
      - frameworks.md
      - onnxruntime.md
      - tvm.md
      - accelerators.md
      - devices.md
      - deploying.md
      - diagnose.md
      - kernels.md
  - Reference:
      - cli.md
      - python-api.md
      - c-api.md
      - models.md
      - operators.md
      - semantics.md
      - opencl.md
      - cuda.md
      - vulkan.md
      - formats.md
      - conformance.md
      - performance.md
      - glossary.md
  - Explanation:
      - matmul.md
      - architecture.md
      - checking.md
  - Contributing:
      - contributing.md
