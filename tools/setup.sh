#!/usr/bin/env bash
# usage: setup.sh use | test | bench | field
# Installs the Debian or Ubuntu packages that are missing for that purpose, and .venv.
set -euo pipefail
cd "$(dirname "$0")/.."
purpose=$1

say() { echo "setup: $*" >&2; }

# Each entry is a package, then a command or a file pattern that shows it is there already.
essential=(gcc:cc libc6-dev:/usr/include/stdlib.h binutils:addr2line python3:python3)
wanted=(llvm:llvm-symbolizer elfutils:eu-addr2line)
peers=('libjemalloc2:/usr/lib/*/libjemalloc.so.2' 'libmimalloc-dev:/usr/lib/*/libmimalloc.so'
    'libtcmalloc-minimal4:/usr/lib/*/libtcmalloc_minimal.so.4' g++:g++ perl:/usr/share/perl5
    redis-server:redis-server redis-tools:redis-benchmark sqlite3:sqlite3 valgrind:valgrind)
case $purpose in
use) ;;
bench)
    wanted+=("${peers[@]}" heaptrack:heaptrack 'libgoogle-perftools4:/usr/lib/*/libtcmalloc.so.4'
        nodejs:node 'postgresql:/usr/lib/postgresql/*/bin/postgres' curl:curl
        musl-tools:musl-gcc cargo:cargo 'libjemalloc-dev:/usr/lib/*/libjemalloc.a'
        default-jdk-headless:javac chromium:chromium)
    ;;
field)
    wanted+=("${peers[@]}" debootstrap:/usr/sbin/debootstrap iproute2:ip nodejs:node maven:mvn
        musl-tools:musl-gcc cargo:cargo tcl:tclsh 'libjemalloc-dev:/usr/lib/*/libjemalloc.a'
        systemd-container:systemd-nspawn runsc:runsc
        qemu-system-x86:qemu-system-x86_64 qemu-system-arm:qemu-system-aarch64 cpio:cpio
        gcc-aarch64-linux-gnu:aarch64-linux-gnu-gcc
        libc6-dev-arm64-cross:/usr/aarch64-linux-gnu/include/stdlib.h
        default-jdk-headless:javac 'postgresql:/usr/lib/postgresql/*/bin/postgres'
        llvm:llvm-symbolizer 'clang-tools:/usr/bin/clang-query*'
        ruby:ruby memcached:memcached nginx-light:/usr/sbin/nginx lighttpd:/usr/sbin/lighttpd
        haproxy:/usr/sbin/haproxy 'php-fpm:/usr/sbin/php-fpm*' gunicorn:/usr/bin/gunicorn
        python3-flask:/usr/lib/python3/dist-packages/flask curl:curl
        luajit:luajit libjna-java:/usr/share/java/jna.jar python3-cffi:/usr/lib/python3/dist-packages/cffi
        python3-numpy:/usr/lib/python3/dist-packages/numpy
        python3-lxml:/usr/lib/python3/dist-packages/lxml
        libpython3.11-testsuite:/usr/lib/python3.11/test/test_gc.py
        libtomcat10-embed-java:/usr/share/java/tomcat10-embed-core.jar
        libtomcat10-java:/usr/share/java/tomcat10-annotations-api.jar)
    ;;
test)
    wanted+=("${peers[@]}" clang:clang clang-tidy:clang-tidy clang-format:clang-format lld:ld.lld
        shellcheck:shellcheck sudo:sudo strace:strace git:git procps:pgrep bpftrace:bpftrace
        'python3-dev:/usr/include/python3*/Python.h' php-cli:php
        'php-xml:/usr/lib/php/*/dom.so' nodejs:node golang-go:go
        cargo:cargo rust-clippy:cargo-clippy 'libjemalloc-dev:/usr/lib/*/libjemalloc.a'
        rustc:rustc default-jdk-headless:javac prometheus:prometheus chromium:chromium
        firefox-esr:firefox-esr
        debuginfod:debuginfod-find gcc-aarch64-linux-gnu:aarch64-linux-gnu-gcc
        libc6-dev-arm64-cross:/usr/aarch64-linux-gnu/include/stdlib.h qemu-user:qemu-aarch64
        musl-tools:musl-gcc curl:curl wget:wget gpg:gpg gdb:gdb postgresql-client:psql
        dwz:dwz ruby:ruby 'systemtap-sdt-dev:/usr/include/*/sys/sdt.h')
    ;;
*)
    say "the purpose must be use, test, bench or field."
    exit 2
    ;;
esac

missing_from() {
    for entry in "$@"; do
        local proof=${entry#*:}
        if [[ $proof = /* ]]; then
            compgen -G "$proof" >/dev/null || compgen -G "${proof/\/\*\//\/}" >/dev/null
        else
            command -v "$proof" >/dev/null
        fi || echo "${entry%%:*}"
    done
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Daemons such as Redis and Prometheus are wanted as programs, not as services.
apt_install() {
    local policy=/usr/sbin/policy-rc.d status=0 made=
    if [ ! -e $policy ]; then
        printf '#!/bin/sh\nexit 101\n' | as_root install -m 755 /dev/stdin $policy && made=yes
    fi
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$@" \
        >/dev/null || status=$?
    [ -z "$made" ] || as_root rm $policy
    return $status
}

install_packages() {
    command -v apt-get >/dev/null || return 1
    [ "$(id -u)" = 0 ] || { [ -t 0 ] && sudo -v; } 2>/dev/null || sudo -n true 2>/dev/null || return 1
    say "installing $*"
    as_root apt-get update -qq || true
    apt_install "$@" || for package in "$@"; do apt_install "$package" || true; done
}

mapfile -t missing < <(missing_from "${essential[@]}" "${wanted[@]}")
python3 -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
if ! perf --version >/dev/null 2>&1; then
    if grep -qs '^ID=ubuntu' /etc/os-release; then
        missing+=("linux-tools-$(uname -r)")
    else
        missing+=(linux-perf)
    fi
fi
if [ ${#missing[@]} -gt 0 ] && ! install_packages "${missing[@]}"; then
    say "without root and apt-get, these cannot be installed: ${missing[*]}"
fi
mapfile -t missing < <(missing_from "${essential[@]}")
if [ ${#missing[@]} -gt 0 ]; then
    say "the build needs these packages, or their like: ${missing[*]}"
    exit 1
fi

# Under PYTHONDONTWRITEBYTECODE, each start of the analyzer would compile it again.
python3 -m compileall -qq scripts/poireau || true

# scripts/poireau.py finds .venv by the version of python3, so a change of either renews it.
lists='^dependencies'
[[ $purpose != @(test|bench|field) ]] || lists='^(dependencies|test) '
mapfile -t requirements < <(grep -E "$lists" pyproject.toml | grep -o '"[^"]*"' | tr -d '"')
version=$(python3 -c 'import sys; print("python%d.%d" % sys.version_info[:2])')
stamp=.venv/lib/$version/.has-$(echo "${requirements[*]}" | cksum | cut -d' ' -f1)
if [ ! -e "$stamp" ] || [ ! -x .venv/bin/python ]; then
    say "installing into .venv: ${requirements[*]}"
    [ -d ".venv/lib/$version" ] && [ -x .venv/bin/python ] || python3 -m venv --clear .venv || true
    if .venv/bin/python -m pip install -q --disable-pip-version-check "${requirements[@]}"; then
        touch "$stamp"
    elif [ "$purpose" = use ]; then
        say "going on without them; only top, serve and why need them."
    else
        exit 1
    fi
fi
