/* The ways in which native libraries treat a signal handler that they find. */
#include <signal.h>
#include <unistd.h>

static struct sigaction found;

static void chain(int number, siginfo_t *info, void *context) {
    write(1, "library\n", 8);
    if (found.sa_handler == SIG_DFL || found.sa_handler == SIG_IGN) return;
    if (found.sa_flags & SA_SIGINFO) found.sa_sigaction(number, info, context);
    else found.sa_handler(number);
}

static void chain_without_info(int number, siginfo_t *info, void *context) {
    write(1, "library\n", 8);
    if (found.sa_handler != SIG_DFL && found.sa_handler != SIG_IGN) found.sa_handler(number);
}

static void restore_and_raise(int number, siginfo_t *info, void *context) {
    write(1, "library\n", 8);
    sigaction(number, &found, NULL);
    raise(number);
}

static void chain_or_die(int number, siginfo_t *info, void *context) {
    if (found.sa_handler == SIG_DFL) restore_and_raise(number, info, context);
    else chain(number, info, context);
}

void install(int number, int style) {
    void (*styles[])(int, siginfo_t *, void *) = {chain, chain_without_info, restore_and_raise, chain_or_die};
    struct sigaction own = {.sa_sigaction = styles[style], .sa_flags = SA_SIGINFO};
    sigaction(number, &own, &found);
}

void take_if_free(int number) {
    sigaction(number, NULL, &found);
    if (found.sa_handler == SIG_DFL) install(number, 0);
}

void borrow(int number) { signal(number, signal(number, SIG_IGN)); }
