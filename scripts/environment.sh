# Sourced by the other scripts: finds uv, and keeps .venv equal to uv.lock.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv

uv=$(command -v uv || echo "$root/.uv/bin/uv")
if [ ! -x "$uv" ]; then
  echo "Installing uv into $root/.uv ..." >&2
  "$(command -v python3.11 || echo python3)" -m venv "$root/.uv"
  "$root/.uv/bin/pip" install --quiet --disable-pip-version-check uv >&2
fi

# prepare run|test|thorough, each of which adds packages to the one before. uv.lock holds versions
# and hashes but no addresses, so the packages come from whichever index or mirror uv is set to use.
prepare() {
  local stamp groups=--no-default-groups
  stamp=$(cat "$root/uv.lock" "$root/pyproject.toml" | cksum)$root
  [ "$(cat "$venv/.ready-$1" 2>/dev/null)" = "$stamp" ] && return
  [ "$1" = test ] && groups=--no-group=thorough
  [ "$1" = thorough ] && groups=--all-groups
  echo "Installing packages into $venv ..." >&2
  [ -x "$venv/bin/python" ] || "$uv" venv --quiet --clear --python '>=3.11' "$venv"
  "$uv" export --quiet --project "$root" --frozen --no-emit-project $groups >"$venv/locked.txt"
  "$uv" pip install --quiet --python "$venv/bin/python" --compile-bytecode --require-hashes -r "$venv/locked.txt"
  "$uv" pip install --quiet --python "$venv/bin/python" --no-deps --editable "$root"
  echo "$stamp" >"$venv/.ready-$1"
}
