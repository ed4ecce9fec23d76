- id: envcheck
  name: envcheck
  description: Check a GRPO project's requirements for known breakages, before anything is installed.
  entry: envcheck check
  language: python
  require_serial: true
  verbose: true
  exclude: ignore$
  files: (^|/)(requirements[^/]*\.txt|requirements/[^/]*\.txt|pyproject\.toml|setup\.py|environment[^/]*\.ya?ml|uv\.lock|pylock[^/]*\.toml|Dockerfile[^/]*)$

- id: envcheck-repository
  name: envcheck (repository)
  description: Check how the repository installs itself, and the scripts that envcheck.toml names against that.
  entry: envcheck check .
  language: python
  pass_filenames: false
  verbose: true
  files: \.(py|sh|sbatch|ipynb|ya?ml|json|toml|txt|cfg|lock)$|(^|/)Dockerfile
