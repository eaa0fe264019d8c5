# shellcheck shell=bash
# How ./dev gets what it lacks: Debian packages, Python packages, a model and libraries for AArch64.

say() { echo "dev: $*" >&2; }

fail() {
  say "$@"
  exit 1
}

show() {
  local word line=$
  for word; do
    [[ $word == *' '* ]] && line+=" \"$word\"" || line+=" $word"
  done
  echo "$line" >&2
  "$@"
}

is_debian_12() { grep -qsx 'ID=debian' /etc/os-release && grep -qx 'VERSION_ID="12"' /etc/os-release; }

# Each argument is a Debian package, or PACKAGE:COMMAND if other systems must have that command.
need() {
  local item missing=() sudo=()
  if ! is_debian_12; then
    for item; do
      [[ $item != *:* ]] || command -v "${item#*:}" >/dev/null || missing+=("${item#*:}")
    done
    ((${#missing[@]} == 0)) && return
    say "not found: ${missing[*]}"
    fail "packages are installed only on Debian 12; install your system's counterparts of: ${*%%:*}"
  fi

  for item in "${@%%:*}"; do
    dpkg-query --status "$item" 2>/dev/null | grep -x 'Status: .* installed' >/dev/null || missing+=("$item")
  done
  ((${#missing[@]} == 0)) && return
  if ((EUID != 0)); then
    command -v sudo >/dev/null || fail "as root, run: apt-get update && apt-get install ${missing[*]}"
    sudo=(sudo)
  fi
  say "installing ${missing[*]}"
  local apt=("${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
  # One broken source need not stop an installation from the others.
  "${apt[@]}" update >&2 || say "apt-get update failed; trying the lists at hand"
  "${apt[@]}" install --no-install-recommends "${missing[@]}" >&2 || fail "could not install ${missing[*]}"
}

# prepare_venv FOLDER [REQUIREMENTS]. The copy of the requirements is made last, and marks a finished installation.
prepare_venv() {
  local requirements=${2:-cmake/dev/requirements.txt}
  cmp -s "$requirements" "$1/requirements.txt" && [[ -x $1/bin/python ]] && return
  need python3:python3 python3-venv ca-certificates
  say "installing Python packages into $1"
  python3 -m venv --clear "$1" &&
    "$1/bin/python" -m pip install --quiet --no-compile --requirement "$requirements" >&2 &&
    cp "$requirements" "$1/requirements.txt"
}

# download_model NAME FOLDER [CURL_OPTION...]. The folder appears only once it is whole.
download_model() (
  name=$1 folder=$2
  [[ -d $folder ]] && return
  mkdir -p "${folder%/*}" && partial=$(mktemp -d "$folder.partial-XXXXXX") || return
  trap 'rm -rf "$partial"' EXIT
  endpoint=${HF_ENDPOINT:-https://huggingface.co}
  for file in config.json generation_config.json tokenizer_config.json tokenizer.json model.safetensors; do
    say "downloading $name/$file"
    curl --fail --location --retry 1 --connect-timeout 10 \
      --speed-limit 1000 --speed-time "${HF_HUB_DOWNLOAD_TIMEOUT:-30}" "${@:3}" \
      --output "$partial/$file" "${endpoint%/}/$name/resolve/main/$file" || return
  done
  chmod a+rx "$partial"
  # Another run may have finished first.
  mv -T "$partial" "$folder" || [[ -d $folder ]]
)

# unpack_arm64 FOLDER PACKAGE... With lists of its own, apt changes nothing of this machine, and needs no root.
# The folder appears only once it is whole, and is made again if the packages change.
unpack_arm64() (
  folder=$1
  grep -qsxF "${*:2}" "$folder/packages" && return
  is_debian_12 || return
  mkdir -p "${folder%/*}" && partial=$(mktemp -d "$folder.partial-XXXXXX") || return
  trap 'rm -rf "$partial"' EXIT
  say "unpacking for arm64: ${*:2}"
  cd "$partial" && mkdir -p lists/partial root && touch status || return
  apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Acquire::Languages=none
    -o "APT::Sandbox::User=$(id -un)" -o "Dir::State::Lists=$partial/lists" -o "Dir::State::status=$partial/status"
    -o "Dir::Cache=$partial")
  "${apt[@]}" update >&2 || say "apt-get update failed; trying the lists that came"
  "${apt[@]}" download "${@:2}" >&2 || return
  for package in *.deb; do dpkg-deb --extract "$package" root || return; done
  echo "${*:2}" >root/packages
  grep -qsxF "${*:2}" "$folder/packages" || rm -rf "$folder"
  # Another run may have finished first.
  mv -T root "$folder" || [[ -d $folder ]]
)
