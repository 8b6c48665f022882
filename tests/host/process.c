/* Usage: PROGRAM [FILTER [SEED]] */
#include "process.h"
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define OUTCOME_STATUS 100 /* plus the outcome; any other exit is a crash */

static thread_local sigjmp_buf *expecting_fault;

static void on_fault(int number, siginfo_t *info, void *context)
{
    const ucontext_t *state = context;

    if (platform_handle_fault((uintptr_t)info->si_addr,
                              (uint64_t)state->uc_mcontext.gregs[REG_ERR]))
        return;
    if (expecting_fault)
        siglongjmp(*expecting_fault, 1);
    (void)signal(number, SIG_DFL);
}

bool platform_faults(void *address, enum access access)
{
    sigjmp_buf landing;
    bool faulted = sigsetjmp(landing, 1);

    expecting_fault = &landing;
    if (!faulted && access == EXECUTES)
        __asm__ volatile("lea -128(%%rsp), %%rsp; call *%0; lea 128(%%rsp), %%rsp"
                         :
                         : "r"(address)
                         : "memory");
    else if (!faulted && access == WRITES)
        __asm__ volatile("lock orb $0, (%0)" : : "r"(address) : "memory", "cc");
    else if (!faulted)
        __asm__ volatile("cmpb $0, (%0)" : : "r"(address) : "memory", "cc");
    expecting_fault = nullptr;
    return faulted;
}

void platform_write(const char *text, size_t len, void *)
{
    if (write(STDOUT_FILENO, text, len) < 0)
        abort();
}

/* The host registers none. */
void platform_drop_roots(void)
{
}

enum outcome platform_isolate(const struct test *test, unsigned number)
{
    int status = 0;

    if (fork() == 0) {
        alarm(300);
        if (test->kind != TEST_BARE)
            platform_start();
        exit(OUTCOME_STATUS + (int)test_run_one(test, number));
    }
    wait(&status);
    if (WIFEXITED(status) && (unsigned)(WEXITSTATUS(status) - OUTCOME_STATUS) <= SKIPPED)
        return (enum outcome)(WEXITSTATUS(status) - OUTCOME_STATUS);
    test_print("not ok %u - %s\n# it crashed: wait status 0x%x\n", number, test->name, status);
    return FAILED;
}

int main(int argc, char **argv)
{
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_NODEFER};

    sigaction(SIGSEGV, &action, nullptr);
    return !tests_run(argc > 1 ? argv[1] : "", argc > 2 ? strtoull(argv[2], nullptr, 0) : 1);
}
