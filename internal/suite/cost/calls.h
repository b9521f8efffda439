#include <stdint.h>

typedef uintptr_t word;

static inline word cost_allocate(word function, word bytes, word stream) {
	word address;
	return ((int (*)(word *, word, word))function)(&address, bytes, stream) ? 0 : address;
}

static inline int cost_release(word function, word address, word stream) {
	return ((int (*)(word, word))function)(address, stream);
}

static inline int cost_launch(word function, word kernel, word stream) {
	typedef int (*launcher)(word, word, word, word, word, word, word, word, word, word, word);
	return ((launcher)function)(kernel, 1, 1, 1, 1, 1, 1, 0, stream, 0, 0);
}

static inline int cost_copy(word function, word buffer, word stream) {
	return ((int (*)(word, word, word, word))function)(buffer, buffer + 8, 8, stream);
}

static inline int cost_read_free(word function) {
	word available, total;
	return ((int (*)(word *, word *))function)(&available, &total);
}

static inline void cost_nothing(void) {}
static inline word cost_empty_callback(void) { return (word)cost_nothing; }

void costEnteredGo(void);

static inline void cost_enter_go(void *unused, int domain, int id, const int *returning) {
	if (*returning) costEnteredGo();
}

static inline word cost_go_callback(void) { return (word)cost_enter_go; }
