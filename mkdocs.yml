site_name: lmsel
strict: true
use_directory_urls: false  # so that the built site also works from the file system
exclude_docs: |
  hooks.py
  templates/
  __pycache__/
hooks: [docs/hooks.py]
watch: [README.md, lmsel, vignettes]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # the site loads nothing from other hosts
  features: [content.code.copy, navigation.sections, navigation.footer]
extra_css: [style.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      custom_templates: docs/templates
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            # Docstrings give no types, and describe keywords that a function passes on.
            docstring_options: { warnings: false }
            filters:  # what serves the package's own layers, and not its users
              - "!^_"
              - "!_function$"
              - "!^(as_refit|beta|best_position|by_column|chosen_by|covariance_(from|root)|estimator)$"
              - "!^(heading|is_glm|kept|needs_estimable_rows|origin|procedure|rows|search)$"
              - "!^(chosen_(design|columns)|needs_adjusting|is_adjusted|(adjusted_)?uncertainty)$"
              - "!^(baseline|clusters|following|regained_rows)$"
            heading_level: 3
            line_length: 96
            members_order: source
            show_bases: false
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
            separate_signature: true

nav:
  - Home: index.md
  - Vignettes:
      - vignettes/tour.md
      - vignettes/overfitting.md
      - vignettes/criteria.md
      - vignettes/selection.md
      - vignettes/classification.md
      - vignettes/factors.md
  - Fitting: [formulas.md, models.md, families.md, inference.md, plots.md]
  - Choosing: [prediction-error.md, study-design.md, stepwise.md, subsets.md, penalties.md, after-selection.md]
  - Other tools: [from-r.md, scikit-learn.md, dask.md]
  - Reference: [reference-functions.md, reference-results.md]
  - Project: [limits.md, benchmarks.md, architecture.md]
