# shellcheck shell=bash
# Python environments that are kept between runs. Source it after common.sh.

uv() { "$(cache_dir)/uv/bin/uv" --quiet --system-certs "$@"; }

# Prints the environment that has uv and pip.
python_tools() (
  set -e
  tools=$(cache_dir)/uv
  mkdir -p "${tools%/*}"
  exec 9>"$tools.lock"
  flock 9
  if [[ ! -x $tools/bin/uv ]]; then
    python3 -m venv --clear "$tools"
    "$tools/bin/pip" install --quiet uv >&2
  fi
  echo "$tools"
)

# Harbor needs 3.12, and Hermes less than 3.14.
recent_python() {
  local python made
  made=$(cache_dir)/python
  for python in python3{,.12,.13} "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.1[23]*/bin/python "$made/bin/python"; do
    "$python" -c 'import sys; assert 12 <= sys.version_info[1] <= 13; print(sys.executable)' 2>/dev/null && return
  done
  command -v micromamba >/dev/null || die "the frameworks need Python 3.12 or 3.13: install one, or micromamba"
  micromamba create --quiet --yes --prefix "$made" --channel conda-forge python=3.12 >&2
  echo "$made/bin/python"
}

# python_environment GROUP: prints the environment of that dependency group of the package.
python_environment() (
  set -e
  project=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../../python/pyproject.toml")
  python_tools >/dev/null
  venv=$(cache_dir)/$1-$(sed -n '/^\[dependency-groups/,/^\[tool/p' "$project" | cksum | cut -d' ' -f1)
  exec 9>"$venv.lock"
  flock 9
  if [[ ! -e $venv/ready ]]; then
    python=$(recent_python)
    uv venv --clear --python "$python" "$venv"
    uv pip install --python "$venv" --group "$project:$1"
    touch "$venv/ready"
  fi
  echo "$venv"
)
