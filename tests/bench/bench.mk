# The benchmarks.

# ---- On the host ----

BENCH_SOURCES := $(addprefix tests/bench/,host.c host_traces.c host_space.c host_patterns.c \
	host_threads.c host_memory.c trace.c experiments.c common_calls.c own_calls.c)
BENCH_OBJECTS := $(BENCH_SOURCES:%=$(BUILD)/bench-objects/%.o)

$(BUILD)/bench-objects/%.o: %
	@mkdir -p $(@D)
	$(CC) $(HOST_CFLAGS) -fno-builtin-malloc -fno-builtin-free -c $< -o $@

$(BUILD)/bench-host: $(BUILD)/bench-objects/mm/hosted/hosted.c.o $(BENCH_OBJECTS)
	$(CC) -pthread $^ -o $@

# The same program around the dist files, for each kind of port.
PORT_KINDS := none one-cpu per-cpu
HOST_PORT_one-cpu := -DKMEM_SINGLE_CPU=1
HOST_PORT_per-cpu := -DPORT_PER_CPU

$(PORT_KINDS:%=build/bench-host-%): build/bench-host-%: build/dist/kmem.c tests/bench/host_port.c \
		tests/bench/host_port.h $(BENCH_OBJECTS)
	$(CC) -O2 -g $(FREESTANDING) $(HOST_PORT_$*) -Ibuild/dist -Itests/bench \
		-DKMEM_PORT='"host_port.h"' -c $< -o $@-kmem.o
	$(CC) $(filter-out -M%,$(HOST_CFLAGS)) $(HOST_PORT_$*) tests/bench/host_port.c $@-kmem.o \
		$(BENCH_OBJECTS) -o $@

# ---- In the kernel ----

KERNEL_PORT_one-cpu := -DKMEM_SINGLE_CPU=1
KERNEL_PORT_per-cpu := -DKMEM_PORT='"port.h"'
KERNEL_PORT_many-cpus := $(KERNEL_PORT_per-cpu) -include tests/bench/many_cpus_port.h
BENCH_KERNELS := $(patsubst %,build/port-%.elf,$(PORT_KINDS) many-cpus)

$(BENCH_KERNELS:.elf=.o): build/port-%.o: build/dist/kmem.c
	$(COMPILE_KMEM) -fomit-frame-pointer $(KERNEL_PORT_$*)

$(BENCH_KERNELS): build/objects/tests/bench/in_kernel_frees.c.o
build/port-many-cpus.elf: build/objects/tests/bench/in_kernel_cpus.c.o

# What is left of the dist build for a kernel that only adds a region, allocates and frees.
build/height-1.o: build/dist/kmem.c
	$(COMPILE_KMEM) -fomit-frame-pointer -ffunction-sections -fdata-sections
	ld -r --gc-sections $(addprefix -u,kmem_add_region kmalloc kzalloc krealloc kfree) $@ -o $@.kept
	mv $@.kept $@

# ---- The targets ----

bench-programs: need-build-kernel-qemu-bench
	@$(MAKE) $(IN_PARALLEL) DEBUG=0 preload $(BENCH_KERNELS) $(PORT_KINDS:%=build/bench-host-%) \
		$(addprefix build/,kmem.elf watched.elf height-1.o bench-host)
	@$(MAKE) $(IN_PARALLEL) DEBUG=1 $(addprefix build/debug/,kmem.elf sanitized-gcc.elf bench-host)

export TRACE ONLY KVM K EACH NOISY WRITE

bench: bench-programs ## replay traces and measure; TRACE=FILE, ONLY=PARTS, EACH=1, NOISY=1, KVM=1, WRITE=1
	@tests/bench/bench.py

bench-wide: bench-programs ## every call, from 1 byte to 256 MiB and up to ten million blocks
	@ONLY=wide tests/bench/bench.py

plots: need-plots bench-programs ## draw speed against utilisation, and memory over time
	@ONLY=plots tests/bench/bench.py
	gnuplot tests/bench/plots.gp
	$(if $(filter-out 0,$(WRITE)),cp build/bench/*.svg docs)

soak: need-build $(BUILD)/bench-host ## a billion operations, which fail unless the footprint and the break level off
	$(BUILD)/bench-host soak 1000000000
