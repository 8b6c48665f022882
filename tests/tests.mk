# Tests, benchmarks and linters.

.PHONY: test test-programs test-bochs test-cpython bench bench-wide bench-programs plots soak fuzz \
	coverage covered-suites covered-kernel lint

# ---- Kernels that differ only in how kmem is built ----

$(BUILD)/dist-default-port.o: $(BUILD)/dist/kmem.c
	$(COMPILE_KMEM) -fomit-frame-pointer

$(BUILD)/dist-our-port.o: $(BUILD)/dist/kmem.c
	$(COMPILE_KMEM) -DKMEM_PORT='"port.h"'

$(BUILD)/watched.o: mm/kmem.c
	@mkdir -p $(@D)
	$(COMPILE_KMEM) -DKMEM_PORT='"../tests/bench/watch_port.h"'

# ---- Kernels with some of their files built for the sanitizer ----

SANITIZED := tests/kernel/sanitized.c tests/bench/trace.c \
	$(addprefix tests/suite/,contents.c model.c random.c arenas.c)
SANITIZE_gcc := --param asan-instrumentation-with-call-threshold=0 --param asan-stack=0 \
	--param asan-globals=0
SANITIZE_clang := -mllvm -asan-instrumentation-with-call-threshold=0 -mllvm -asan-stack=0 \
	-mllvm -asan-globals=0

define sanitized_kernel
build/sanitized-$1/%.o: %
	@mkdir -p $$(@D)
	$2 $(KERNEL_CFLAGS) -fsanitize=kernel-address $(SANITIZE_$1) -c $$< -o $$@

build/debug/sanitized-$1.elf: $(filter-out $(SANITIZED:%=build/objects/%.o),$(KERNEL_OBJECTS)) \
		$(SANITIZED:%=build/sanitized-$1/%.o) build/debug/kmem.o linker.ld
	$$(link_kernel)
endef
$(eval $(call sanitized_kernel,gcc,$(CC)))
$(eval $(call sanitized_kernel,clang,$(CLANG)))

# ---- The suite on the host ----

SUITE := $(filter-out %/set_aside.c,$(wildcard tests/suite/*.c)) tests/bench/experiments.c \
	tests/host/process.c
HOSTED_SUITE := $(SUITE) $(addprefix tests/host/,client_lua.c client_sqlite.c)
MACHINE_SUITE := $(SUITE) tests/suite/set_aside.c \
	$(addprefix tests/host/,machine.c regions.c hooks.c logging.c maps.c multiboot.c \
	flush_order.c address_spaces.c rivals.c cpu_kinds.c cached_frames.c)
CLIENT_FLAGS = $(shell pkg-config --cflags lua5.4 sqlite3)
CLIENT_LIBRARIES = $(shell pkg-config --libs lua5.4 sqlite3)

CHECKED_asan := -O1 -fsanitize=address,undefined -fno-sanitize-recover=all
CHECKED_tsan := -O1 -fsanitize=thread
CHECKED_gcov := -O0 --coverage -fprofile-update=atomic

# The tests are built once for both builds of kmem, which hosted.c and audit.c include.
define host_suites
build/$1/%.o: %
	@mkdir -p $$(@D)
	$(CC) $(HOST_CFLAGS) $(CHECKED_$1) $$(CLIENT_FLAGS) -c $$< -o $$@

$(BUILD)/$1-%.o: tests/host/%.c
	@mkdir -p $$(@D)
	$(CC) $(HOST_CFLAGS) $(CHECKED_$1) -c $$< -o $$@

$(BUILD)/hosted-$1: $(HOSTED_SUITE:%=build/$1/%.o) $(BUILD)/$1-hosted.o
	$(CC) -pthread $(CHECKED_$1) $$^ $$(CLIENT_LIBRARIES) -o $$@

$(BUILD)/machine-$1: $(MACHINE_SUITE:%=build/$1/%.o) $(BUILD)/$1-audit.o
	$(CC) -pthread $(CHECKED_$1) $$^ -o $$@
endef
$(foreach kind,asan tsan gcov,$(eval $(call host_suites,$(kind))))

build/libc-user: tests/host/libc_user.c
	$(CC) $(HOST_CFLAGS) -O0 -rdynamic $< -o $@

build/libc-%: tests/host/libc_%.c
	$(CC) $(HOST_CFLAGS) -O1 -fno-builtin $(filter %.c %.so,$^) -Wl,-rpath,'$$ORIGIN' -o $@

build/libc-forks: build/libearly.so

build/libearly.so: tests/host/early_library.c
	$(CC) $(HOST_CFLAGS) -fno-builtin -fPIC -shared -Wl,-soname,$(@F) $< -o $@

test-programs: $(addprefix $(BUILD)/,kmem.elf libkmem_preload.so hosted-asan machine-asan \
	hosted-tsan dist-our-port.elf simulate) \
	$(if $(filter 1,$(DEBUGGING)),build/debug/sanitized-gcc.elf build/debug/sanitized-clang.elf, \
	$(addprefix build/,kmem.iso dist-default-port.elf watched.elf bench-host libkmem.a \
	libc-user libc-memory libc-forks))

test: need-build-kernel-qemu-iso-gdb-bochs-clang-test ## every test; K=WORD picks some
	@$(MAKE) $(IN_PARALLEL) DEBUG=0 test-programs
	@$(MAKE) $(IN_PARALLEL) DEBUG=1 test-programs
	PYTHONPATH=tools /usr/bin/pytest -n auto -k "$$K" tests

test-bochs: need-build-kernel-bochs $(BUILD)/kmem.iso ## the self-tests on Bochs, with two CPUs
	@tools/boot.py --bochs --timeout 3000 $(BUILD)/kmem.iso

PYTHON ?= python3

test-cpython: need-build $(BUILD)/libkmem_preload.so ## CPython's tests on glibc and on the preload; ONLY=MODULES
	$(PYTHON) tests/host/cpython.py $(BUILD)/libkmem_preload.so build/cpython $$ONLY

# ---- Coverage ----

# The kernel is there for what needs ring 0: faults, unwinding and the sanitizer.
IN_RING_0 := unwinding,sanitizer,fault,guard,lazy,report,roots,global,combining
ON_THE_HOST := -million,-survivors
COVERAGE_ROUNDS ?= 5
COVERAGE = gcov --stdout build/gcov-*.gcda build/debug/gcov-*.gcda | awk -f tools/coverage.awk

$(BUILD)/gcov-kernel.o: mm/kmem.c
	$(COMPILE_KMEM) $(CHECKED_gcov) -fprofile-info-section=gcov_info \
		-DKMEM_PORT='"../tests/kernel/counted_port.h"'

# libgcov names these three, and calls none of them for plain counts.
$(BUILD)/gcov-kernel.elf: KERNEL_LIBS = $(patsubst %,--defsym=%=trap_panic,abort mmap __gcov_merge_add) \
	--wrap=power_off $(shell $(CC) -print-file-name=libgcov.a)
$(BUILD)/gcov-kernel.elf: build/objects/tests/kernel/counted.c.o \
	build/sanitized-gcc/tests/kernel/sanitized.c.o

# The simulator takes longest, so it runs in rounds, and only until nothing is missing.
coverage: need-build-kernel-qemu-test ## the lines of mm/ that tests run; all of them, in the core
	@find build -name '*.gcda' -delete 2>/dev/null || true
	@for debug in 0 1; do $(MAKE) $(IN_PARALLEL) DEBUG=$$debug covered-suites || exit; done
	@$(MAKE) $(IN_PARALLEL) DEBUG=1 covered-kernel
	@for round in $$(seq $(COVERAGE_ROUNDS)); do \
		build/simulate-gcov $${round}000 150 && build/debug/simulate-gcov $${round}000 30 || exit; \
		if $(COVERAGE) > /dev/null; then break; fi; \
	done
	@$(COVERAGE)

covered-suites: $(BUILD)/hosted-gcov $(BUILD)/machine-gcov | $(BUILD)/simulate-gcov
	for suite in $^; do $$suite $(ON_THE_HOST) > $$suite.log || { grep -v ^ok $$suite.log; exit 1; }; done

covered-kernel: $(BUILD)/gcov-kernel.elf
	tools/boot.py --append=test=$(IN_RING_0) $< -m $(MEMORY) -debugcon file:$(<:.elf=.gcda) \
		> $<.log || { grep -v ^ok $<.log; exit 1; }

include tests/sim/sim.mk

# ---- Fuzzing ----

FUZZ_SECONDS ?= 600
FUZZERS := calls multiboot trace

$(BUILD)/fuzz-calls: tests/suite/model.c tests/suite/contents.c
$(BUILD)/fuzz-trace: tests/bench/trace.c
$(BUILD)/fuzz-%: tests/fuzz/%.c $(LIBRARY) | need-clang
	@mkdir -p $@-corpus
	$(CLANG) $(filter-out -M%,$(HOST_CFLAGS)) -fsanitize=fuzzer,address,undefined \
		-fno-sanitize-recover=all $(filter tests/%,$^) -o $@

fuzz: $(FUZZERS:%=fuzz-%) ## libFuzzer on calls and on both parsers, for FUZZ_SECONDS each

fuzz-%: $(BUILD)/fuzz-%
	$< -max_total_time=$(FUZZ_SECONDS) -timeout=20 -verbosity=0 -print_funcs=0 -print_final_stats=1 \
		-artifact_prefix=$<- $<-corpus

include tests/bench/bench.mk

# ---- Linters ----

lint: need-clang-lint dist ## clang-format, clang-tidy, both compilers' warnings, shellcheck, mypy
	@tools/lint.sh
