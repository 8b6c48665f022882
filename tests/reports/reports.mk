# What test_reports.py runs: kernels with the default port, the model of the leak scan, and
# wild frees.

REPORTS_plain :=
REPORTS_single := -DKMEM_SINGLE_CPU=1
REPORTS_traced := -DKMEM_FRAME_POINTERS=1
REPORTS_debug := -DKMEM_FRAME_POINTERS=1 -DKMEM_DEBUG=1
REPORTS_CFLAGS := $(COMMON) $(FREESTANDING) -fno-pic -fno-omit-frame-pointer

build/reports/kmem-%.o: mm/kmem.c
	@mkdir -p $(@D)
	$(CC) $(REPORTS_CFLAGS) -O1 $(REPORTS_$*) -c $< -o $@

build/reports/kernel.o: tests/reports/kernel.c
	@mkdir -p $(@D)
	$(CC) $(REPORTS_CFLAGS) -fno-optimize-sibling-calls -c $< -o $@

build/reports/%.elf: $(addprefix build/objects/,examples/common/boot.asm.o tests/reports/traps.asm.o) \
		build/reports/kernel.o build/reports/kmem-%.o
	ld -T examples/common/link.ld -z max-page-size=4096 --no-warn-rwx-segments $^ -o $@

HOST_REPORTS := $(addprefix build/reports/,reachability wild_pointers)

$(HOST_REPORTS): build/reports/%: tests/reports/%.c
	@mkdir -p $(@D)
	$(CC) $(HOST_CFLAGS) -O1 -fno-omit-frame-pointer $< -o $@

report-programs: $(HOST_REPORTS) $(patsubst %,build/reports/%.elf,plain single traced debug)

test-programs: report-programs
