// Driver calls from places where a thread must not enter Go.

#define _GNU_SOURCE
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

typedef uintptr_t word;
typedef int (*function)(word, word, word, word, word, word, word, word, word, word, word);

static int (*set_context)(word);
static word context;
static pthread_key_t key;
static _Atomic int calls;

// A driver function, and its arguments.
struct call {
	function f;
	word a[11];
	word result;
};

static void *make(void *argument) {
	struct call *c = argument;
	word *a = c->a;
	set_context(context);
	c->result = c->f(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10]);
	calls++;
	return NULL;
}

static void destroy(void *c) { make(c); }

int threads_start(void *setter, word ctx) {
	set_context = setter, context = ctx;
	return pthread_key_create(&key, destroy);
}

int threads_calls(void) { return calls; }
int at_thread_exit(struct call *c) { return pthread_setspecific(key, c); }

int on_thread(struct call *c) {
	pthread_t thread;
	return pthread_create(&thread, NULL, make, c) || pthread_join(thread, NULL);
}

static struct call *fiber_call;
static void fiber_main(void) { make(fiber_call); }

int on_fiber(struct call *c) {
	enum { STACK = 1 << 20 };
	ucontext_t fiber, caller;
	getcontext(&fiber);
	fiber.uc_stack = (stack_t){.ss_sp = malloc(STACK), .ss_size = STACK};
	fiber.uc_link = &caller;
	fiber_call = c;
	makecontext(&fiber, fiber_main, 0);
	int failed = swapcontext(&caller, &fiber);
	free(fiber.uc_stack.ss_sp);
	return failed;
}

int in_child(struct call *c) {
	int status;
	pid_t child = fork();
	if (child == 0) {
		alarm(10);
		make(c);
		_exit(0);
	}
	return waitpid(child, &status, 0) != child || status;
}

int directly(struct call *c) { return make(c) != NULL; }
