/*
 * Map, unmap, protect, translate and move.
 *
 * Mapping writes every entry absent, and then makes them all present, so a failure half way is
 * undone without a flush. Unmapping is the mirror: make them absent, flush, and then clear them.
 */
#include "pages.h"

#define ENTRY_ACCESS (ENTRY_WRITE | ENTRY_USER | ENTRY_UNCACHED | ENTRY_NO_EXECUTE)
#define GIVE_STEP    (128 * KMEM_PAGE) /* freeing a frame may touch each level of the bitmap */

static uint64_t access_bits(unsigned flags)
{
    /* Reading EFER is slow, and nobody turns NX off again. */
    static bool has_nx;

    if (!RACY_READ(has_nx))
        RACY_WRITE(has_nx, KMEM_HAS_NX());
    return (flags & KMEM_WRITE ? ENTRY_WRITE : 0) | (flags & KMEM_USER ? ENTRY_USER : 0) |
           (flags & KMEM_UNCACHED ? ENTRY_UNCACHED : 0) |
           (!(flags & KMEM_EXEC) && RACY_READ(has_nx) ? ENTRY_NO_EXECUTE : 0);
}

/* ---- Steps. One that fails leaves `job->virt` at the entry that it could not write. ---- */

static int stage_range(struct page_job *job, uint64_t *entry, size_t count, size_t size)
{
    uint64_t bits = size == KMEM_PAGE ? job->bits & ~ENTRY_LARGE : job->bits;
    uint64_t value = (job->virt + job->offset) | bits;

    for (size_t i = 0; i < count; i++, value += size) {
        if (entry[i]) {
            job->virt += i * size;
            return KMEM_ERR_OVERLAP;
        }
        entry[i] = value;
    }
    return KMEM_OK;
}

static int stage_fresh_frames(struct page_job *job, uint64_t *entry, size_t count, size_t size)
{
    uint64_t bits = job->bits;

    for (size_t i = 0; i < count; i++) {
        uint64_t frame = entry[i] ? KMEM_NO_FRAME : frame_take();

        if (frame == KMEM_NO_FRAME) {
            job->virt += i * size;
            return entry[i] ? KMEM_ERR_OVERLAP : KMEM_ERR_NO_MEMORY;
        }
        entry[i] = frame | bits;
    }
    return KMEM_OK;
}

/* Holds a table open, so that nobody prunes it. */
static int stage_placeholder(struct page_job *job, uint64_t *entry, size_t count, size_t size)
{
    (void)job, (void)count, (void)size;
    *entry = ENTRY_OURS;
    return KMEM_OK;
}

static int make_present(struct page_job *job, uint64_t *entry, size_t count, size_t size)
{
    (void)job, (void)size;
    while (count--)
        *entry++ |= ENTRY_PRESENT;
    return KMEM_OK;
}

/* Clears the bits in `job->offset`, and sets those in `job->bits`. */
static int change_bits(struct page_job *job, uint64_t *entry, size_t count, size_t size)
{
    uint64_t keep = ~job->offset, set = job->bits;

    (void)size;
    for (; count--; entry++)
        if (*entry)
            *entry = (*entry & keep) | set;
    return KMEM_OK;
}

static int clear_entries(struct page_job *job, uint64_t *entry, size_t count, size_t size)
{
    (void)job, (void)size;
    fill_bytes(entry, 0, count * sizeof *entry);
    return KMEM_OK;
}

static int give_frames(struct page_job *job, uint64_t *entry, size_t count, size_t size)
{
    for (size_t i = 0; i < count; i++)
        if (entry[i])
            frame_give(entry[i] & ENTRY_FRAME);
    return clear_entries(job, entry, count, size);
}

/* The source may straddle two tables. */
static int pull_entries(struct page_job *job, uint64_t *entry, size_t count, size_t size)
{
    for (size_t done = 0, part; done < count; done += part) {
        uintptr_t from = job->virt + job->offset + done * KMEM_PAGE;
        uint64_t *source = pages_lookup(job->tables, from, &size);

        part = lesser(count - done, TABLE_ENTRIES - from / KMEM_PAGE % TABLE_ENTRIES);
        for (size_t i = 0; i < part; i++) {
            entry[done + i] = source[i];
            source[i] = 0;
        }
    }
    return KMEM_OK;
}

static int refuse_if_occupied(struct page_job *job, uint64_t *entry, size_t count, size_t size)
{
    (void)job, (void)size;
    while (count--)
        if (*entry++)
            return KMEM_ERR_OVERLAP;
    return KMEM_OK;
}

static int pin_top_entry(struct page_job *job, uint64_t *entry, size_t count, size_t size)
{
    uint64_t frame = *entry ? *entry & ENTRY_FRAME : table_new(job->tables->limit);

    (void)count, (void)size;
    if (frame == KMEM_NO_FRAME)
        return KMEM_ERR_NO_MEMORY;
    *entry = (*entry & ~ENTRY_OURS) | frame | ENTRY_WRITE | ENTRY_PRESENT;
    return KMEM_OK;
}

/* ---- Jobs ---- */

OUT_OF_LINE static int apply(const struct kmem_tables *tables, uintptr_t start, size_t len,
                             page_step *step, uint64_t offset, uint64_t bits)
{
    struct page_job job = page_job_for(tables, offset, bits);

    return pages_visit(&job, start, len, step);
}

OUT_OF_LINE static void clear_and_prune(const struct kmem_tables *tables, uintptr_t start,
                                        size_t len, page_step *clear, size_t pruned)
{
    size_t step = clear == give_frames ? GIVE_STEP : len;

    for (size_t done = 0; done < len; done += step)
        apply(tables, start + done, lesser(step, len - done), clear, 0, 0);
    tables_prune(tables, start, pruned);
}

/* Runs `step` with tables made as needed, and `undo` over what it wrote if it fails. */
OUT_OF_LINE static int stage(struct page_job job, uintptr_t start, size_t len, page_step *step,
                             page_step *undo)
{
    int error;

    job.create = true;
    error = pages_visit(&job, start, len, step);
    if (error)
        clear_and_prune(job.tables, start, job.virt - start, undo, job.virt - start + KMEM_PAGE);
    return error;
}

OUT_OF_LINE static void take_down(const struct kmem_tables *tables, uintptr_t start, size_t len,
                                  page_step *clear)
{
    apply(tables, start, len, change_bits, ENTRY_PRESENT, ENTRY_OURS);
    KMEM_FLUSH(start, len);
    clear_and_prune(tables, start, len, clear, len);
}

OUT_OF_LINE static uint64_t read_entry(const struct kmem_tables *tables, uintptr_t virt,
                                       size_t *size)
{
    lock_token token = KMEM_LOCK();
    uint64_t entry = *pages_lookup(tables, virt, size);

    KMEM_UNLOCK(token);
    return entry;
}

int pages_back(const struct kmem_tables *tables, uintptr_t start, size_t len, unsigned flags)
{
    struct page_job job = page_job_for(tables, 0, access_bits(flags) | ENTRY_OURS);
    int error = stage(job, start, len, stage_fresh_frames, give_frames);
    size_t size;

    if (error)
        return error;
    for (size_t done = 0; (flags & KMEM_ZERO) && done < len; done += KMEM_PAGE)
        fill_bytes(frame_address(read_entry(tables, start + done, &size) & ENTRY_FRAME), 0,
                   KMEM_PAGE);
    return apply(tables, start, len, make_present, 0, 0);
}

void pages_release(const struct kmem_tables *tables, uintptr_t start, size_t len)
{
    take_down(tables, start, len, give_frames);
}

int pages_move(const struct kmem_tables *tables, uintptr_t from, uintptr_t to, size_t len)
{
    int error = stage(page_job_for(tables, 0, 0), to, len, stage_placeholder, clear_entries);

    if (error)
        return error;
    apply(tables, to, len, pull_entries, from - to, 0);
    KMEM_FLUSH(from, len);
    tables_prune(tables, from, len);
    return KMEM_OK;
}

SELDOM int pages_adopt_window(const struct kmem_tables *tables, uintptr_t start, size_t len)
{
    struct page_job job = page_job_for(tables, 0, 0);
    int error = pages_visit(&job, start, len, refuse_if_occupied);

    job.depth = 3;
    return error ? error : pages_visit(&job, start, len, pin_top_entry);
}

/* ---- Public calls ---- */

SELDOM int kmem_tables_create(struct kmem_tables *tables, uint64_t limit)
{
    uint64_t root = kmem_frames_alloc(1, 0, limit);

    if (root == KMEM_NO_FRAME)
        return frames.end ? KMEM_ERR_NO_MEMORY : KMEM_ERR_NOT_READY;
    fill_bytes(frame_address(root), 0, KMEM_PAGE);
    *tables = (struct kmem_tables){root, limit};
    return KMEM_OK;
}

SELDOM int kmem_page_map(const struct kmem_tables *tables, uintptr_t virt, uint64_t phys,
                         size_t len, unsigned flags)
{
    uint64_t bits = access_bits(flags) | ENTRY_OURS | (flags & KMEM_LARGE ? ENTRY_LARGE : 0);
    int error = phys % KMEM_PAGE ? KMEM_ERR_UNALIGNED : check_page_range(virt, len);

    if (error)
        return error;
    if (phys > ENTRY_FRAME || len - KMEM_PAGE > ENTRY_FRAME - phys)
        return KMEM_ERR_BAD_ADDRESS;
    for (unsigned attempt = 0;; attempt++) {
        error =
            stage(page_job_for(tables, phys - virt, bits), virt, len, stage_range, clear_entries);
        if (!error)
            return apply(tables, virt, len, make_present, 0, 0);
        if (error != KMEM_ERR_NO_MEMORY || !frames.reclaim(KMEM_PAGE, attempt, CALL_SITE))
            return error;
    }
}

SELDOM static bool splits_large_page(const struct kmem_tables *tables, uintptr_t edge)
{
    size_t size;

    return (read_entry(tables, edge, &size) & ENTRY_LARGE) && edge % size;
}

SELDOM static int check_changeable(const struct kmem_tables *tables, uintptr_t virt, size_t len)
{
    int error = check_page_range(virt, len);

    if (error)
        return error;
    if (splits_large_page(tables, virt) || splits_large_page(tables, virt + len))
        return KMEM_ERR_UNALIGNED;
    return may_flush() ? KMEM_OK : KMEM_ERR_CANNOT_FLUSH;
}

SELDOM int kmem_page_unmap(const struct kmem_tables *tables, uintptr_t virt, size_t len)
{
    int error = check_changeable(tables, virt, len);

    if (!error)
        take_down(tables, virt, len, clear_entries);
    return error;
}

SELDOM int kmem_page_protect(const struct kmem_tables *tables, uintptr_t virt, size_t len,
                             unsigned flags)
{
    int error = check_changeable(tables, virt, len);

    if (error)
        return error;
    apply(tables, virt, len, change_bits, ENTRY_ACCESS, access_bits(flags));
    KMEM_FLUSH(virt, len);
    return KMEM_OK;
}

SELDOM int kmem_page_translate(const struct kmem_tables *tables, uintptr_t virt, uint64_t *phys,
                               unsigned *flags)
{
    size_t size;
    uint64_t entry = read_entry(tables, virt, &size);

    if (virt >> 47 != 0 && virt >> 47 != 0x1ffff)
        return KMEM_ERR_BAD_ADDRESS;
    if (!(entry & ENTRY_PRESENT))
        return KMEM_ERR_NOT_MAPPED;
    if (phys)
        *phys = floor_to(entry & ENTRY_FRAME, size) + virt % size;
    if (flags)
        *flags = (entry & ENTRY_WRITE ? KMEM_WRITE : 0U) | (entry & ENTRY_USER ? KMEM_USER : 0U) |
                 (entry & ENTRY_UNCACHED ? KMEM_UNCACHED : 0U) |
                 (entry & ENTRY_NO_EXECUTE ? 0U : KMEM_EXEC) | (size > KMEM_PAGE ? KMEM_LARGE : 0U);
    return KMEM_OK;
}
