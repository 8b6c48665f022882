/* SQLite on a heap of fixed size: real work, running out, recovering, and nothing left. */
#include "../suite/test.h"
#include <sqlite3.h>
#include <stdlib.h>

static void *sqlite_malloc(int size)
{
    return kmalloc((size_t)size);
}

static void *sqlite_realloc(void *p, int size)
{
    return krealloc(p, (size_t)size);
}

static int sqlite_size(void *p)
{
    return (int)ksize(p);
}

static int sqlite_round(int size)
{
    return (int)kmem_round_size((size_t)(size + 7) / 8 * 8);
}

static int sqlite_init(void *)
{
    return SQLITE_OK;
}

static int keep_number(void *number, int, char **values, char **)
{
    *(long *)number = strtol(values[0], nullptr, 10);
    return 0;
}

static long evaluate(sqlite3 *db, const char *sql, int expected_status)
{
    long number = 0;

    CHECK_EQ(sqlite3_exec(db, sql, keep_number, &number, nullptr), expected_status);
    return number;
}

#define COUNT_TO(n)                                                                                \
    "with recursive n(i) as (select 1 union all select i + 1 from n where i < " #n ") "

TEST(client_sqlite)
{
    static const char join[] = "select sum(a.id) from t a join t b on a.name = 'n' || (b.id * 2)";
    sqlite3_mem_methods methods = {sqlite_malloc, kfree,       sqlite_realloc, sqlite_size,
                                   sqlite_round,  sqlite_init, nullptr,        nullptr};
    sqlite3 *db;

    leave_only(4 * MIB);
    CHECK_EQ(sqlite3_config(SQLITE_CONFIG_MALLOC, &methods), SQLITE_OK);
    CHECK_EQ(sqlite3_open(":memory:", &db), SQLITE_OK);
    evaluate(
        db,
        "create table t(id integer primary key, name); create index by_name on t(name);" COUNT_TO(
            10000) "insert into t select i, 'n' || i from n",
        SQLITE_OK);
    CHECK_EQ(evaluate(db, join, SQLITE_OK), 5000 * 5001);
    evaluate(db, COUNT_TO(1e6) "insert into t(name) select zeroblob(500) from n", SQLITE_NOMEM);
    CHECK_EQ(evaluate(db, "select count(*) from t", SQLITE_OK), 10000);
    CHECK_EQ(evaluate(db, join, SQLITE_OK), 5000 * 5001);
    CHECK(sqlite3_close(db) == SQLITE_OK && sqlite3_shutdown() == SQLITE_OK);
    CHECK_EQ(kmem_count_live().blocks, 0);
}
