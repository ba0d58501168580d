# shellcheck shell=bash disable=SC2034
# Shared by the scripts in this folder, which run from the top of the tree.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

step() {
    printf '\n==> %s\n' "$*"
}

die() {
    echo "$0: $*" >&2
    exit 1
}

# Puts nvcc on the PATH.
find_cuda() {
    command -v nvcc >/dev/null || PATH=$PATH:${CUDA_PATH:-/usr/local/cuda}/bin
    command -v nvcc >/dev/null || die "nvcc not found: install CUDA Toolkit 12 or 13, or set CUDA_PATH"
}

# Installs those of the Debian packages that are missing.
install_packages() {
    if ! command -v apt-get >/dev/null; then
        echo "This is not Debian or Ubuntu, so the equivalents of these packages must be installed already: $*"
        return
    fi
    local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    for package; do
        [[ $(dpkg-query --show --showformat='${Status}' "$package" 2>/dev/null) == *"ok installed"* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    step "Installing ${missing[*]}"
    if ((EUID != 0)); then
        command -v sudo >/dev/null || die "ask an administrator to install ${missing[*]}"
        apt=(sudo "${apt[@]}")
    fi
    "${apt[@]}" update || echo "Some package lists could not be updated; going on with the others."
    "${apt[@]}" install --yes --no-install-recommends "${missing[@]}"
}

BUILD_PACKAGES=(
    build-essential cmake ninja-build pkg-config libbsd-dev libdwarf-dev libelf-dev libjson-c-dev liblz4-dev
    libmxml-dev libpcre2-dev libunwind-dev libxxhash-dev libzstd-dev uthash-dev
)

# configure FOLDER [OPTION...]: a folder that exists keeps its generator.
configure() {
    CMAKE_GENERATOR=Ninja cmake -S . -B "$@" --log-level=WARNING
}
