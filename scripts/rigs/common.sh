# shellcheck shell=bash
# Helpers for the rigs and for the scripts that use them. Source it.

die() {
  echo "error: $*" >&2
  exit 1
}

# The variables of a build whose guest and monitor have only to work.
# shellcheck disable=SC2034 # Those who source this use it.
quick_guest=(CARGO_PROFILE_GUEST_{LTO=off,OPT_LEVEL=0,CODEGEN_UNITS=16})

# Those of a build that starts no sandbox, from the root of a checkout.
# shellcheck disable=SC2034
no_guest=(STAYBOX_PREBUILT_{GUEST,MONITOR}"=$PWD/Cargo.toml")

# retry SECONDS COMMAND...: runs it quietly until it succeeds.
retry() {
  local end=$((SECONDS + $1))
  shift
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < end)) || { echo "timed out waiting for: $*" >&2; return 1; }
    sleep 0.1
  done
}

# apt_install PACKAGE...: installs those that are missing. Callers may run side by side.
apt_install() {
  local package missing=()
  for package; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || die "install these packages first: ${missing[*]}"
  echo "installing ${missing[*]}" >&2
  (
    flock 9
    export DEBIAN_FRONTEND=noninteractive
    apt-get -qq update || true # One unreachable source need not stop the install.
    apt-get -qqy -o DPkg::Lock::Timeout=300 --no-install-recommends install "${missing[@]}" 9>&- >&2
    # Only its program is wanted, and its package would leave a server listening.
    [[ ${missing[*]} != *docker-registry* ]] || systemctl disable --now docker-registry &>/dev/null || true
  ) 9>/var/lock/staybox-apt
}

# Where downloads and images are kept between runs.
cache_dir() { echo "${STAYBOX_TEST_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/staybox-test}"; }

# The machine's own mirror of Debian, from which other releases are fetched too.
debian_mirror() {
  # shellcheck disable=SC2016 # This is apt's field.
  apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p | grep . ||
    die "this needs Debian, and its package lists: run apt-get update"
}

# unpack DIR PACKAGE/RELEASE...: unpacks packages of other Debian releases into DIR, unless it exists.
unpack() (
  local dir=$1 mirror release apt deb
  shift
  mkdir -p "${dir%/*}"
  exec 9>"$dir.lock"
  flock 9
  [[ ! -d $dir ]] || exit 0
  apt_install debian-archive-keyring
  rm -rf "$dir.tmp"
  mkdir -p "$dir.tmp/lists/partial"
  cd "$dir.tmp" || exit
  mirror=$(debian_mirror)
  # With lists of its own, so that the machine's apt never sees those releases.
  for release in "${@#*/}"; do echo "deb $mirror $release main"; done | sort -u >sources.list
  apt=(apt-get -qq -o "Dir::Etc::sourcelist=$PWD/sources.list" -o Dir::Etc::sourceparts=-
    -o "Dir::State::lists=$PWD/lists" -o "Dir::Cache=$PWD" -o Dir::State::status=/dev/null
    -o APT::Sandbox::User=root)
  "${apt[@]}" update >&2 && "${apt[@]}" download "$@" >&2 || exit
  for deb in *.deb; do dpkg -x "$deb" root || exit; done
  mv root "$dir"
  rm -rf "$dir.tmp"
)

# load_images URL [IMAGE...]: gives test images, all by default, to a Docker or Podman.
load_images() {
  local archives
  archives=$("$(dirname "${BASH_SOURCE[0]}")/images" "${@:2}")
  xargs -d '\n' -n 1 docker --host "$1" load --quiet --input <<<"$archives" >/dev/null
}

# A rig lives in DIR. Its processes have namespaces of their own, and end when their PID 1 does.

cgroup_of() { echo "staybox-rig-$(cksum <<<"$1" | cut -d' ' -f1)"; }

is_up() { [[ -s $1/pid ]] && grep -qzxF "$1" "/proc/$(<"$1/pid")/cmdline" 2>/dev/null; }

# launch DIR NAMESPACES: runs `THIS-SCRIPT inside DIR` as PID 1 of new namespaces.
launch() {
  local script
  # Not within the job, or `realpath` could be taken for its only child.
  script=$(realpath "$0")
  env -i PATH="$PATH" HOME="$1" setsid unshare "$2" --fork --mount-proc \
    bash "$script" inside "$1" &>>"$1/log" </dev/null &
  retry 30 pgrep -P $!
  pgrep -P $! >"$1/pid"
}

# halt DIR: ends all of the rig's processes at once, as a power cut would.
halt() {
  local cgroup dir
  cgroup=$(cgroup_of "$1")
  if is_up "$1"; then
    # A paused container cannot die until it is thawed.
    find "/sys/fs/cgroup/freezer/$cgroup" -name freezer.state \
      -exec sh -c 'echo THAWED >"$1"' _ {} \; 2>/dev/null || true
    kill -KILL "$(<"$1/pid")"
    retry 30 has_ended "$(<"$1/pid")"
  fi
  for dir in /sys/fs/cgroup/{*/,}"$cgroup"; do
    [[ ! -d $dir ]] || retry 30 find "$dir" -depth -type d -delete
  done
}

has_ended() { ! grep -q '^State:[[:space:]]*[^Z[:space:]]' "/proc/$1/status" 2>/dev/null; }

# claim DIR: makes the directory, which `discard` will delete.
claim() {
  [[ -z $(ls -A "$1" 2>/dev/null) ]] || die "$1 is not empty"
  mkdir -p "$1"
  chmod 711 "$1"
  touch "$1/.rig"
}

discard() {
  [[ -e $1/.rig ]] || return 0
  halt "$1"
  rm -rf --one-file-system "$1"
}

# configure_registry DIR: for a registry that wants a password, which the rig starts inside itself.
configure_registry() {
  local dir=$1 password
  apt_install docker-registry apache2-utils
  password=$(head -c 12 /dev/urandom | base32 | tr -d =)
  htpasswd -Bin test <<<"$password" >"$dir/htpasswd"
  cat >"$dir/registry.yml" <<END
version: 0.1
storage: {filesystem: {rootdirectory: "$dir/registry"}}
http: {addr: "127.0.0.1:5000"}
auth: {htpasswd: {realm: test, path: "$dir/htpasswd"}}
END
  cat >>"$dir/env" <<END
export STAYBOX_TEST_REGISTRY=127.0.0.1:5000 STAYBOX_TEST_REGISTRY_LOGIN='test:$password'
END
}
