#include "flight.h"

static struct {
    uint64_t begun, ended; /* bytes, ever */
    size_t news;
    void (*outwait)(size_t turns); /* outwait_flights, which is linked only with the first */
} flights;

static void outwait_flights(size_t turns);

void flights_add(size_t bytes)
{
    flights.begun += bytes;
    flights.outwait = outwait_flights;
}

void flights_land(size_t bytes, bool is_news)
{
    __atomic_store_n(&flights.ended, flights.ended + bytes, __ATOMIC_RELAXED);
    flights.news += is_news;
}

SELDOM void flight_begin(struct flight *flight, struct extent *owner, size_t bytes)
{
    ASSERT(bytes && may_call_out());
    flight->owner = owner;
    flight->bytes = bytes;
    if (owner)
        owner->in_flight++;
    flights_add(bytes);
    callout_begin(&flight->callout);
}

/* Even one that fails may hold frames for a moment, and so make another fail. */
SELDOM bool flight_end(const struct flight *flight, bool succeeded)
{
    callout_end(&flight->callout);
    if (flight->owner)
        flight->owner->in_flight--;
    flights_land(flight->bytes, !flight->callout.nested &&
                                    (succeeded || flights.begun - flights.ended > flight->bytes));
    return succeeded;
}

bool flights_are_under_way(void)
{
    return flights.begun != flights.ended;
}

size_t flights_news(void)
{
    return flights.news;
}

/* It counts bytes, so later flights cannot hold it up, nor small ones pass for a large one. */
SELDOM static void outwait_flights(size_t turns)
{
    uint64_t begun = flights.begun;

    if (callout_depth())
        return;
    drop_lock();
    if (KMEM_MAY_WAIT() && KMEM_INTERRUPTS_ARE_ON())
        while (turns-- && (int64_t)(__atomic_load_n(&flights.ended, __ATOMIC_RELAXED) - begun) < 0)
            KMEM_RELAX();
    take_lock();
}

void flights_wait(size_t turns)
{
    if (flights_are_under_way())
        flights.outwait(turns);
}
