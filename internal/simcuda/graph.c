//go:build linux && cgo

// Graphs. Only their memory nodes do anything.

#include "sim.h"

enum { AUTO_FREE = 1, NODE_ALLOC = 10, NODE_FREE = 11 };

// A graph's addresses stay reserved for good, so a step's range is always valid.
struct step {
	struct object *range;
	int frees;
};

static int append(struct object *graph, struct step step) {
	struct step *steps = realloc(graph->data, (graph->graph.steps + 1) * sizeof step);
	if (!steps) return OUT_OF_MEMORY;
	steps[graph->graph.steps++] = step;
	graph->data = steps;
	return OK;
}

static int set_live(struct object *range, int live) {
	struct device *d = &sim_devices[range->device];
	if (range->graphed.live == live) return INVALID_VALUE;
	range->graphed.live = live;
	d->graph_live += live ? range->size : -range->size;
	if (d->graph_live > d->graph_reserved) d->graph_reserved = round_up(d->graph_live, POOL_STEP);
	return OK;
}

int sim_graph_alloc(word *out, struct object *graph, int device, size_t size) {
	struct object *range;
	TRY(sim_take(out, GRAPHED, NULL, device, size, &range));
	return append(graph, (struct step){range, 0});
}

// Without a graph, the free happens now.
int sim_graph_free(struct object *graph, word address) {
	struct object *range = sim_find(address, GRAPHED);
	if (!range) return INVALID_VALUE;
	return graph ? append(graph, (struct step){range, 1}) : set_live(range, 0);
}

int sim_graph_create(word *out) {
	*out = sim_new_handle(GRAPH, NULL)->base;
	return OK;
}

int sim_graph_clone(word *out, word original) {
	return sim_find(original, GRAPH) ? sim_graph_create(out) : INVALID_VALUE;
}

int sim_graph_destroy(word graph) { return sim_delete(sim_find(graph, GRAPH)) ? INVALID_VALUE : OK; }
int sim_exec_destroy(word exec) { return sim_delete(sim_find(exec, EXEC)) ? INVALID_VALUE : OK; }
int sim_graph_edit(word target) { return target ? OK : INVALID_VALUE; }

int sim_node_other(word *node, word graph) {
	static word nodes;
	if (!sim_find(graph, GRAPH)) return INVALID_VALUE;
	*node = ++nodes;
	return OK;
}

struct alloc_node {
	unsigned properties[22];
	word access, access_count;
	size_t size;
	word address;
};

int sim_node_alloc(word *node, word graph, word after, size_t count, struct alloc_node *p) {
	if ((count && !after) || p->properties[3] >= DEVICES) return INVALID_VALUE;
	TRY(sim_node_other(node, graph));
	return sim_graph_alloc(&p->address, sim_find(graph, GRAPH), p->properties[3], p->size);
}

int sim_node_free(word *node, word graph, word after, size_t count, word address) {
	if (count && !after) return INVALID_VALUE;
	TRY(sim_node_other(node, graph));
	return sim_graph_free(sim_find(graph, GRAPH), address);
}

struct any_node {
	int type, unused[3];
	union {
		struct alloc_node alloc;
		word address;
	};
};

int sim_node_any(word *node, word graph, word after, word edges, size_t count, struct any_node *p) {
	(void)edges;
	if (p->type == NODE_ALLOC) return sim_node_alloc(node, graph, after, count, &p->alloc);
	if (p->type == NODE_FREE) return sim_node_free(node, graph, after, count, p->address);
	return sim_node_other(node, graph);
}

int sim_graph_instantiate(word *out, word handle, word flags) {
	struct object *graph = sim_find(handle, GRAPH);
	if (!graph) return INVALID_VALUE;
	struct object *exec = sim_new_handle(EXEC, NULL);
	exec->graph.auto_free = flags & AUTO_FREE;
	for (size_t i = 0; i < graph->graph.steps; i++) TRY(append(exec, ((struct step *)graph->data)[i]));
	*out = exec->base;
	return OK;
}

int sim_graph_launch(word handle, word stream) {
	struct object *exec = sim_find(handle, EXEC), *s;
	TRY(sim_stream(stream, &s));
	if (!exec) return INVALID_VALUE;
	struct step *steps = exec->data;
	for (size_t i = 0; i < exec->graph.steps; i++) {
		if (steps[i].frees || !steps[i].range->graphed.live) continue;
		if (!exec->graph.auto_free) return INVALID_VALUE;
		set_live(steps[i].range, 0);
	}
	for (size_t i = 0; i < exec->graph.steps; i++) set_live(steps[i].range, !steps[i].frees);
	sim_devices[s->device].graph_running = 1;
	return OK;
}

// The driver counts graph memory as used until it is trimmed, live or not.
int sim_graph_memory(unsigned device, int attribute, uint64_t *out) {
	if (device >= DEVICES || attribute > 3) return INVALID_VALUE;
	*out = sim_devices[device].graph_reserved;
	return OK;
}

int sim_graph_trim(unsigned device) {
	if (device >= DEVICES) return INVALID_DEVICE;
	sim_devices[device].graph_reserved = round_up(sim_devices[device].graph_live, POOL_STEP);
	return OK;
}
