// A C main program that starts MPI before any Go code is loaded, and has signal handlers of its own.
#include <dlfcn.h>
#include <mpi.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>

static const int before_load[] = {SIGTERM, SIGUSR1, SIGABRT, SIGSEGV, 0}, before_init[] = {SIGINT, SIGALRM, 0}, after_init[] = {SIGHUP, SIGUSR2, 0};
static volatile sig_atomic_t got;
static sigjmp_buf before_fault;

static void note(int sig) {
	got = sig;
	if (sig == SIGSEGV) siglongjmp(before_fault, 1);
}

static void handle(const int *signals) {
	for (; *signals; signals++) signal(*signals, note);
}

static int arrives(int sig) {
	if (sig != SIGSEGV) raise(sig);
	else if (sigsetjmp(before_fault, 1) == 0) *(volatile int *)8 = 1; // Go's runtime passes on only a real fault.
	return got == sig;
}

static int arrive(const int *signals) {
	int count = 0;
	for (; *signals; signals++) count += arrives(*signals);
	return count;
}

static void check(const char *when) { printf("%s, the host gets %d signals\n", when, arrive(before_load) + arrive(before_init) + arrive(after_init)); }

int main(int argc, char **argv) {
	int provided;
	MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
	handle(before_load);
	void *plugin = dlopen(argv[1], RTLD_NOW);
	int (*count)(int) = (int (*)(int))dlsym(plugin, "count_ranks");
	handle(before_init);
	printf("Go counts %d\n", count(MPI_Comm_c2f(MPI_COMM_WORLD)));
	handle(after_init);
	check("while Go runs");
	((void (*)(void))dlsym(plugin, "finalize"))();
	check("after Finalize");
	return MPI_Finalize();
}
