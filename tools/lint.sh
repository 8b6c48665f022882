#!/bin/sh
# Every linter, over every source file. Run it from the top, after `make dist`.
set -eu

sources() {
    find "$@" -name '*.c' | sort
}

warnings="-std=gnu23 -Wall -Wextra -Wconversion -Werror -Imm"
in_kernel="$warnings -ffreestanding -mno-red-zone -Ikernel"
on_host="$warnings -DKMEM_DEBUG=0 -D_GNU_SOURCE $(pkg-config --cflags lua5.4)"

# Usage: FILES | check FLAGS
check() {
    xargs -P "$(nproc)" -I FILE sh -c "gcc $1 -fsyntax-only FILE && clang-22 $1 -fsyntax-only FILE &&
        clang-tidy-22 --quiet FILE -- $1 2>/dev/null"
}

find mm kernel tests examples \( -name '*.[ch]' -o -name '*.cpp' \) \
    -exec clang-format-22 --dry-run -Werror {} +

sources mm | grep -v hosted | check "$in_kernel"
echo mm/kmem.c | check "$in_kernel -DKMEM_DEBUG=1"
sources kernel tests/kernel tests/suite tests/reports/kernel.c examples tests/bench/in_kernel*.c |
    check "$in_kernel"
sources mm/hosted/preload.c tests/host tests/fuzz tests/bench tests/sim tests/promises \
    tests/reports/reachability.c tests/reports/wild_pointers.c | grep -v in_kernel | check "$on_host"
clang-tidy-22 --quiet examples/region.cpp -- -std=c++23 -Imm 2>/dev/null

shellcheck tools/*.sh .ci/run
MYPYPATH=tools mypy --strict --ignore-missing-imports --cache-dir build/mypy tools tests/bench/*.py
