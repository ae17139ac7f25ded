# Set-up shared by ops/demo, ops/test and .ci/run, which set $root and source this file.
# Each step does nothing when its work is already done, and reports on stderr only.

venv=$root/.venv

fail() {
    echo "error: $*" >&2
    exit 1
}

has() {
    command -v "$1" >/dev/null 2>&1
}

as_root() {
    if [ "$(id -u)" = 0 ]; then
        "$@"
    elif has sudo; then
        sudo "$@"
    else
        fail "there is no sudo here; as root, run: $*"
    fi
}

# need_program PROGRAM APT_PACKAGE DNF_PACKAGE BREW_PACKAGE
need_program() {
    has "$1" && return
    echo "Installing $1 with the system's package manager" >&2
    if has apt-get; then
        apt_install "$2"
    elif has dnf; then
        as_root dnf install -y "$3" >&2
    elif has brew; then
        brew install "$4" >&2
    fi
    has "$1" || fail "could not install $1 with apt-get, dnf or brew; put it on PATH and try again"
}

apt_install() {
    # One unreachable source fails the update, though the package may well come from another.
    as_root apt-get update -qq >&2 || true
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >&2
}

find_python() {
    for candidate in ${PYTHON:-python3 python3.14 python3.13 python3.12 python3.11 python}; do
        if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$candidate"
            return
        fi
    done
    fail "Interlock needs Python 3.11 or newer; install it, or name it in PYTHON"
}

make_venv() {
    # A virtual environment holds absolute paths, so a checkout that has moved needs a new one.
    [ -x "$venv/bin/python" ] && [ "$(cat "$venv/.root" 2>/dev/null)" = "$root" ] && return
    python=$(find_python)
    # Debian and Ubuntu ship this part of Python separately.
    if ! "$python" -c 'import ensurepip' 2>/dev/null && has apt-get; then
        apt_install "$("$python" -c 'import sys; print("python3.%d-venv" % sys.version_info[1])')"
    fi
    echo "Creating $venv" >&2
    "$python" -m venv "$venv" >&2
    rm -f "$venv"/.installed-*
    echo "$root" >"$venv/.root"
}

pip_install() {
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check -c constraints.txt "$@" >&2
}

# when_changed NAME STATE COMMAND...: run the command unless it last succeeded in this same state.
when_changed() {
    stamp=$venv/.installed-$1 state=$2
    shift 2
    [ "$(cat "$stamp" 2>/dev/null)" = "$state" ] && return
    "$@"
    echo "$state" >"$stamp"
}

install_package() {
    echo "Installing Interlock into $venv" >&2
    pip_install --config-settings editable_mode=strict --editable '.[all]'
}

install_dev_tools() {
    echo "Installing the test tools into $venv" >&2
    "$venv/bin/python" -c 'import tomllib
print(*tomllib.load(open("pyproject.toml", "rb"))["dependency-groups"]["dev"], sep="\n")' >"$venv/dev-tools.txt"
    pip_install -r "$venv/dev-tools.txt"
}

need_package() (
    cd "$root"
    make_venv
    # A strict editable install is a tree of links in build/, one for each file, so a new file needs a reinstall.
    ls -d build/__editable__.* >/dev/null 2>&1 || rm -f "$venv/.installed-package"
    sources=$(find actors agents broker channels client gateway schemas sdk -type f ! -name '*.pyc' ! -name '.*' | LC_ALL=C sort)
    when_changed package "$(echo "$sources" | cat - pyproject.toml constraints.txt | cksum)" install_package
)

need_dev_tools() (
    cd "$root"
    when_changed dev-tools "$(cat pyproject.toml constraints.txt | cksum)" install_dev_tools
)

# An OpenID provider for the tests. It is only unpacked, since installing it would start a service on every address.
need_glewlwyd() (
    "$venv/glewlwyd/usr/bin/glewlwyd" --version >/dev/null 2>&1 && return
    has apt-get || { echo "Without apt-get there is no Glewlwyd, so its sign-in test will be skipped" >&2 && return; }
    echo "Unpacking Glewlwyd into $venv" >&2
    as_root apt-get update -qq >&2 || true
    apt_install --no-upgrade $(apt-cache depends glewlwyd | awk '$1 == "Depends:" && $2 ~ /^lib/ { print $2 }')
    cd "$(mktemp -d)"
    apt-get download -qq glewlwyd glewlwyd-common libjs-jquery >&2
    for package in *.deb; do dpkg -x "$package" "$venv/glewlwyd"; done
    rm -r "$PWD"
)

# An S3 server for the tests. Debian has none but Ceph, so it is conda-forge's or Homebrew's.
need_minio() (
    has minio || [ -x "$venv/minio/bin/minio" ] && return
    for conda in micromamba mamba conda; do
        has "$conda" || continue
        echo "Installing MinIO into $venv" >&2
        "$conda" create -q -y -p "$venv/minio" --override-channels -c conda-forge minio-server=2025.01.20 >&2
        return
    done
    has brew && brew install minio >&2 && return
    echo "Without conda or brew there is no MinIO, so the cold store is tested only on a folder" >&2
)
