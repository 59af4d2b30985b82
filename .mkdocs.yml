site_name: ordformula
theme: {name: readthedocs, highlightjs: false}  # that would need the network
use_directory_urls: false  # so that the links work without a server
exclude_docs: |
  __pycache__/
  /hooks/
  /figures/*.py
validation:
  anchors: warn
  unrecognized_links: warn
markdown_extensions:
  - tables
  - pymdownx.superfences
  - pymdownx.highlight: {noclasses: true, pygments_lang_class: true}
  - pymdownx.arithmatex: {generic: true, inline_syntax: [dollar], block_syntax: [dollar]}
hooks: [docs/hooks/mathml.py, docs/hooks/pipes.py]
extra_css: [site.css]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            show_bases: false
            docstring_options: {returns_multiple_items: false, returns_named_value: false}
nav:
  - index.md
  - tutorial.md
  - translation.md
  - Case studies: [studies/latent.md, studies/survey.md, studies/trial.md, studies/prediction.md, studies/raters.md]
  - Fitting: [data.md, response.md, ranges.md, missing-data.md, formulas.md, smooths.md, families.md, models.md, penalties.md, wls.md, repeated.md, surveys.md, random-effects.md, large-data.md]
  - Using a fit: [inference.md, checking.md, prediction.md, prediction-models.md, comparisons.md, reporting.md, planning.md, saving.md]
  - Evidence: [paper.md, speed.md, validation.md, calibration.md]
  - Reference: [api.md, plugins.md, datasets.md, limits.md, file-format.md, mathematics.md, architecture.md]
