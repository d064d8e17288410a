#!/usr/bin/env bash
# Builds Poireau into the current directory. Compiler flags live here and nowhere else.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
read -ra compiler <<<"${CC:-cc}"
read -ra extra_flags <<<"${CFLAGS:-}"
read -ra extra_link_flags <<<"${LDFLAGS:-}"

common_flags=(
    -std=gnu11 -D_GNU_SOURCE -O2 -g -Wall -Wextra -Wshadow
    -Wno-unused-parameter -Wno-missing-field-initializers
)
# -fno-builtin-*: the compiler must not turn our calls into calls to the functions that we define.
# Frame pointers: bpftrace and `perf record -g` walk from our probes by them.
preload_flags=(
    -fPIC -fvisibility=hidden -fasynchronous-unwind-tables -fno-plt -falign-functions=32
    -fno-builtin-malloc -fno-builtin-calloc -fno-builtin-free
    -fno-omit-frame-pointer -momit-leaf-frame-pointer
)
# -z now: lazy binding needs kilobytes of the host's stack.
preload_link_flags=(-shared "-Wl,-z,now,-z,relro,-z,nodelete,--build-id,--as-needed" -ldl)
# The library calls nothing in libc while it starts or samples, so no check may be added that would.
library_flags=(-fno-stack-protector -U_FORTIFY_SOURCE)
# The unwinder is a private copy of libgcc's.
unwinder_link_flags=("-Wl,--wrap=_Unwind_Find_FDE,--wrap=pthread_once,--wrap=__pthread_key_create,--wrap=abort")
# symbol_tables.c needs our symbols to share no page with code.
library_link_flags=(
    -nostartfiles -static-libgcc "-Wl,--exclude-libs,ALL,--hash-style=both,-z,separate-code"
    "${unwinder_link_flags[@]}"
)
# See libpoireau/base/old_glibc.h. Before 2.34, these two libraries had the functions that libc has now.
replayer_link_flags=(
    -pthread "-Wl,--wrap=__libc_start_main,--no-as-needed" -l:libpthread.so.0 -l:libdl.so.2
)

usage() {
    cat <<'TEXT'
usage: ./make.sh [COMMAND]
  (none)   build libpoireau.so, and the helpers for languages, attach, trace and replay, here
  archive  build only libpoireau.a and poireau.h, for linking the sampler in
  setup    install missing system packages and .venv
  demo     find the leak in a small daemon
  test     run the linters and the tests; further arguments go to pytest, and skip the linters
  bench    run the benchmarks; further arguments pick sections
  field    try real programs, daemons and Debian systems; further arguments pick sections
  flags    print the flags that the library is compiled with
TEXT
}

# Overwriting a library in place kills the processes that have it mapped, so rename.
compile() {
    local target=$1 draft=".$1.$$"
    shift
    if ! "${compiler[@]}" "${common_flags[@]}" "${extra_flags[@]}" "$@" "${extra_link_flags[@]}" \
        -o "$draft"; then
        rm -f "$draft"
        echo "make.sh: could not build $target. ./make.sh setup installs a compiler." >&2
        return 1
    fi
    # Probes are bound to the inode, so keep it when nothing changed.
    if cmp -s "$draft" "$target"; then rm "$draft"; else mv -f "$draft" "$target"; fi
}

from=$root/libpoireau
shared_sources=("$from"/{base,libc,sampling,heap,stacks,ledger,core,runtimes}/*.c "$from"/runtimes/{cpython/cpython*,go/go,v8/v8}.c)

# The preloaded, attached and linked-in samplers have these objects in common.
compile_shared() {
    objects=$(mktemp -d) shared=()
    trap 'rm -r "$objects"' EXIT
    for source in "${shared_sources[@]}"; do
        local name=${source#"$from"/}
        shared+=("$objects/${name//\//-}.o")
        printf '%s\0' "$source" -o "${shared[-1]}"
    done >"$objects/jobs"
    xargs -0 -n 3 -P "$(nproc)" "${compiler[@]}" "${common_flags[@]}" "${extra_flags[@]}" \
        "${preload_flags[@]}" "${library_flags[@]}" -fno-lto -c <"$objects/jobs" ||
        { echo "make.sh: could not compile the library. ./make.sh setup installs a compiler." >&2 && return 1; }
}

binutil() { "$("${compiler[@]}" -print-prog-name="$1")" "${@:2}"; }

# The sampler is one object that shows only its poireau_ names, so none can clash with a program's.
build_archive() (
    linked=$from/frontends/linked out=$PWD work=$(mktemp -d)
    trap 'rm -r "$work"' EXIT
    cd "$work"
    extra_link_flags=()
    compile sampler.o "${preload_flags[@]}" "${library_flags[@]}" -fno-lto "${shared[@]}" \
        "$linked"/{sampler,static_libc}.c -r -nostdlib -T "$linked/sampler.ld" -Wl,--build-id=none \
        "${unwinder_link_flags[@]}" -lgcc_eh -lgcc
    binutil objcopy --wildcard -G '!poireau_agent_interface' -G 'poireau_*' -G _.stapsdt.base sampler.o \
        --redefine-sym={sampler_countdown=poireau_countdown,owned_filter=poireau_filter,owned_threshold=poireau_threshold}
    for name in wrap_{malloc,aligned,process}; do
        compile "$name.o" "${preload_flags[@]}" -fno-lto -c "$linked/$name.c"
    done
    compile wrap_new.o "${preload_flags[@]}" -fno-lto -fexceptions -c "$linked/wrap_new.c"
    binutil ar rcsD libpoireau.a ./*.o
    cp libpoireau.a "$linked/poireau.h" "$out"
)

build_all() (
    compile_shared
    build_archive
    compile libpoireau.so "${preload_flags[@]}" "${library_flags[@]}" "${shared[@]}" \
        "$from"/runtimes/cpython/python_objects.c "$from"/frontends/preload/*.c \
        "${preload_link_flags[@]}" "${library_link_flags[@]}"
    # It takes all but the hooks that need a preload, and calls its own functions, not the host's.
    compile libpoireau-attach.so "${preload_flags[@]}" "${library_flags[@]}" "${shared[@]}" \
        "$from"/runtimes/cpython/python_objects.c "$from"/frontends/attach/*.[cS] \
        "$from"/frontends/preload/{allocate,reallocate,lookup,nested,next,stand_ins}.c \
        "$from"/frontends/preload/entry_{c,copies,cxx,extensions,mappings,observed}.c \
        -Wl,-Bsymbolic "${preload_link_flags[@]}" "${library_link_flags[@]}"
    compile libpoireau-trace.so "${preload_flags[@]}" "$from"/replay/recorder/*.c \
        "$from"/base/symbols.c "${preload_link_flags[@]}"
    compile libpoireau-java.so "${preload_flags[@]}" "$from"/runtimes/jvm/*.c \
        "$from"/base/symbols.c -pthread "${preload_link_flags[@]}"
    compile libpoireau_ruby.so "${preload_flags[@]}" "$from"/runtimes/ruby/*.c "${preload_link_flags[@]}"
    compile libpoireau-v8.so "${preload_flags[@]}" "$from"/runtimes/v8/addon/*.c \
        -pthread "${preload_link_flags[@]}"
    compile libpoireau-node.so "${preload_flags[@]}" "$from"/runtimes/v8/log.c \
        "$from"/base/symbols.c "${preload_link_flags[@]}"
    compile poireau-replay -fno-builtin "$from"/replay/replayer/*.c "${replayer_link_flags[@]}"
)

# In the checkout, it does nothing unless a source, a flag, the compiler or a built file has changed.
build() {
    local stamp=.libpoireau-built
    if [ "$PWD" != "$root" ]; then
        build_all
        return
    fi
    state() {
        "${compiler[@]}" --version 2>&1 || true
        echo "${CFLAGS:-} ${LDFLAGS:-}"
        find "$from" make.sh scripts/poireau/runtimes/python/layouts.inc \
            -type f ! -path '*/target/*' -exec cksum {} + | sort
        cksum libpoireau*.* poireau-replay poireau.h 2>&1 || true
    }
    if [ ! -e $stamp ] || [ "$(state)" != "$(cat $stamp)" ]; then
        build_all
        state >$stamp
    fi
}

prepare() {
    "$root/tools/setup.sh" "$1"
    cd "$root"
    build
}

command=${1:-build}
shift || true
case $command in
build) build ;;
archive)
    compile_shared
    build_archive
    ;;
flags) echo "${common_flags[*]} ${preload_flags[*]}" ;;
setup) "$root/tools/setup.sh" "${1:-use}" ;;
demo)
    prepare use
    exec demo/run.sh
    ;;
test)
    prepare test
    [ $# -gt 0 ] || tools/lint.sh
    exec .venv/bin/python -m pytest "$@"
    ;;
bench | field)
    prepare "$command"
    exec .venv/bin/python -m "$command" "$@"
    ;;
-h | --help | help) usage ;;
*)
    usage >&2
    exit 2
    ;;
esac
