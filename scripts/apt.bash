# shellcheck shell=bash
# For the scripts that fetch Debian packages without installing them.

# Prints the address from which this machine gets Debian.
debian_mirror() {
  # shellcheck disable=SC2016
  apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p | grep . && return
  echo "No Debian mirror is known: run apt-get update first." >&2
  return 1
}

# private_apt FOLDER ARCHITECTURE [SUITE...]
# Sets `apt` to the options for an apt that keeps its state in FOLDER and knows of nothing installed,
# and fetches its lists: those of Debian's SUITEs, or else those of this machine's own sources.
private_apt() {
  local state=$1 architecture=$2 mirror suite
  shift 2
  mkdir -p "$state"/{lists,archives}/partial
  chmod go+rx "$state" # for root, apt downloads as another user
  : >"$state/status"
  apt=(-qq "-oAPT::Architecture=$architecture" "-oAPT::Architectures=$architecture"
    "-oDir::State=$state" "-oDir::State::Status=$state/status" "-oDir::Cache=$state")
  if (($# > 0)); then
    mirror=$(debian_mirror)
    for suite; do
      echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main"
    done >"$state/sources.list"
    apt+=("-oDir::Etc::SourceList=$state/sources.list" -oDir::Etc::SourceParts=/nonexistent)
  fi
  apt-get "${apt[@]}" update
}

# Puts packages, and all that they need, into that FOLDER's archives/.
download_packages() { apt-get "${apt[@]}" --yes --download-only --no-install-recommends install "$@"; }
