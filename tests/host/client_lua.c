/* Lua on a heap of fixed size: real work, running out, recovering, and nothing left. */
#include "../suite/test.h"
#include <lauxlib.h>
#include <lualib.h>

static char memory[2 * MIB];

static void *lua_allocator(void *heap, void *p, size_t, size_t size)
{
    return size || p ? kmem_heap_realloc(heap, p, size) : nullptr;
}

static lua_Integer evaluate(lua_State *lua, const char *program, int expected_status)
{
    lua_settop(lua, 0);
    CHECK_EQ(luaL_loadstring(lua, program), LUA_OK);
    CHECK_EQ(lua_pcall(lua, 0, 1, 0), expected_status);
    return lua_tointeger(lua, -1);
}

TEST(client_lua)
{
    static const char work[] = "local total = 0\n"
                               "for round = 1, 100 do\n"
                               "  local words = {}\n"
                               "  for i = 1, 1000 do words[i] = ('x'):rep(i % 50) .. i end\n"
                               "  table.sort(words)\n"
                               "  total = total + #table.concat(words)\n"
                               "end\n"
                               "return total";
    const lua_Integer answer = (lua_Integer)100 * (20 * (49 * 50 / 2) + 9 + 90 * 2 + 900 * 3 + 4);
    struct kmem_heap *heap;
    lua_State *lua;

    CHECK_EQ(kmem_heap_create(&heap, memory, sizeof memory, KMEM_BINS), KMEM_OK);
    lua = MUST(lua_newstate(lua_allocator, heap));
    luaL_openlibs(lua);
    CHECK_EQ(evaluate(lua, work, LUA_OK), answer);
    evaluate(lua, "local list for i = 1, 1e9 do list = {list, i .. ''} end", LUA_ERRMEM);
    CHECK_EQ(evaluate(lua, work, LUA_OK), answer);
    CHECK_EQ(kmem_heap_check(heap), KMEM_OK);
    lua_close(lua);
    CHECK_EQ(kmem_heap_stats(heap).in_use, 0);
}
