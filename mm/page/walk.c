#include "walk.h"

#define TOP_LEVEL    3
#define TICKET_SHIFT 52
#define ENTRY_TICKET ((uint64_t)0x7ff << TICKET_SHIFT)

static size_t level_size(unsigned level)
{
    return KMEM_PAGE << (9 * level);
}

static uint64_t *table_at(uint64_t entry)
{
    return frame_address(entry & ENTRY_FRAME);
}

static bool leads_to_table(uint64_t entry)
{
    return entry && !(entry & ENTRY_LARGE);
}

OUT_OF_LINE uint64_t table_new(uint64_t limit)
{
    uint64_t frame = frame_take_below(limit);

    if (frame != KMEM_NO_FRAME)
        fill_bytes(frame_address(frame), 0, KMEM_PAGE);
    return frame;
}

static bool wants_large_page(const struct page_job *job, unsigned level, uintptr_t end)
{
    return level == 1 && (job->bits & ENTRY_LARGE) && end - job->virt >= KMEM_LARGE_PAGE &&
           (job->virt | job->offset) % KMEM_LARGE_PAGE == 0;
}

/* Goes down as far as the job wants or the tables reach. NULL if frames ran out. */
OUT_OF_LINE static uint64_t *descend(const struct page_job *job, uintptr_t end, unsigned *level)
{
    uint64_t *table = table_at(job->tables->root);

    for (*level = TOP_LEVEL;; --*level) {
        uint64_t *entry = &table[job->virt >> (12 + 9 * *level) & (TABLE_ENTRIES - 1)];

        if (*level == job->depth || (*entry & ENTRY_LARGE))
            return entry;
        if (!(*entry & ENTRY_PRESENT)) {
            uint64_t frame = *entry & ENTRY_FRAME; /* a table that awaits its flush is put back */

            if (!job->create || (!*entry && wants_large_page(job, *level, end)))
                return entry;
            if (!*entry && (frame = table_new(job->tables->limit)) == KMEM_NO_FRAME)
                return NULL;
            __atomic_store_n(entry, frame | ENTRY_OURS | ENTRY_WRITE | ENTRY_PRESENT,
                             __ATOMIC_RELEASE);
        }
        if (job->create && (job->bits & ENTRY_USER))
            __atomic_fetch_or(entry, ENTRY_USER, __ATOMIC_RELAXED);
        table = table_at(*entry);
    }
}

uint64_t *pages_lookup(const struct kmem_tables *tables, uintptr_t virt, size_t *size)
{
    struct page_job job = page_job_for(tables, 0, 0);
    unsigned level;
    uint64_t *entry;

    job.virt = virt;
    entry = descend(&job, virt, &level);
    *size = level_size(level);
    return entry;
}

/* How many entries from this one on a step can take together: all alike, and in the range. */
static size_t run_length(const struct page_job *job, const uint64_t *entry, unsigned level,
                         uintptr_t end)
{
    size_t left_in_table = TABLE_ENTRIES - (uintptr_t)entry / 8 % TABLE_ENTRIES;
    size_t most = lesser(left_in_table, (end - job->virt) >> (12 + 9 * level)), count = 1;

    if (level == 0)
        return most;
    if (level == job->depth || leads_to_table(*entry))
        return 1;
    while (count < most && !((entry[count] ^ *entry) & ENTRY_LARGE) &&
           !leads_to_table(entry[count]))
        count++;
    return count;
}

OUT_OF_LINE int pages_visit(struct page_job *job, uintptr_t start, size_t len, page_step *step)
{
    int error = KMEM_OK;

    for (job->virt = start; !error && job->virt - start < len;) {
        lock_token token = KMEM_LOCK();
        unsigned level;
        uint64_t *entry = descend(job, start + len, &level);
        size_t size = level_size(level), count = 0;

        if (!entry) {
            error = KMEM_ERR_NO_MEMORY;
        } else {
            count = run_length(job, entry, level, start + len);
            if (job->create || level == job->depth || (*entry & ENTRY_LARGE))
                error = step(job, entry, count, size);
        }
        KMEM_UNLOCK(token);
        if (!error)
            job->virt = floor_to(job->virt, size) + count * size;
    }
    return error;
}

static bool table_is_empty(const uint64_t *table)
{
    for (size_t i = 0; i < TABLE_ENTRIES; i++)
        if (table[i])
            return false;
    return true;
}

/* Counts in `job->offset`. The ticket says whose flush the table waits for. */
static int retire_if_empty(struct page_job *job, uint64_t *entry, size_t count, size_t size)
{
    uint64_t kind = *entry & (ENTRY_PRESENT | ENTRY_OURS | ENTRY_LARGE);

    (void)count, (void)size;
    if (kind == (ENTRY_PRESENT | ENTRY_OURS) && table_is_empty(table_at(*entry))) {
        *entry = (*entry & ENTRY_FRAME) | ENTRY_OURS | job->bits;
        job->offset++;
    }
    return KMEM_OK;
}

static int free_if_retired(struct page_job *job, uint64_t *entry, size_t count, size_t size)
{
    (void)count, (void)size;
    if ((*entry & ~ENTRY_FRAME) == (ENTRY_OURS | job->bits)) {
        frame_give(*entry & ENTRY_FRAME);
        *entry = 0;
    }
    return KMEM_OK;
}

/*
 * A CPU may have cached the entry that leads to a table. So the table stays in its slot until the
 * flush is over: a new one there would be invisible to that CPU.
 */
OUT_OF_LINE void tables_prune(const struct kmem_tables *tables, uintptr_t start, size_t len)
{
    static uint64_t tickets;
    uint64_t ticket = __atomic_add_fetch(&tickets, 1, __ATOMIC_RELAXED) << TICKET_SHIFT;
    struct page_job job = page_job_for(tables, 0, ticket & ENTRY_TICKET);

    for (job.depth = 1; job.depth <= TOP_LEVEL && may_flush(); job.depth++) {
        job.offset = 0;
        pages_visit(&job, start, len, retire_if_empty);
        if (job.offset) {
            KMEM_FLUSH(start, len);
            pages_visit(&job, start, len, free_if_retired);
        }
    }
}
