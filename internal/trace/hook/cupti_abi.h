// The few parts of CUPTI's ABI that the callback reads. TestRowsMatchHeaders holds them against NVIDIA's headers.

#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
	GPUMEM_DRIVER_DOMAIN = 1,
	GPUMEM_RUNTIME_DOMAIN = 2,
	GPUMEM_RESOURCE_DOMAIN = 3,
	GPUMEM_MODULE_LOADED = 6,    // an id in the resource domain
	GPUMEM_MODULE_UNLOADING = 7, // likewise
	GPUMEM_ENTER = 0,            // the site of a callback that comes before its call
	GPUMEM_OUT_OF_MEMORY = 2,
	GPUMEM_IDS = 2048, // more than the driver domain has
};

// The start of CUpti_CallbackData.
typedef struct {
	int site;
	const char *name;
	void *params;
	int *result;
	const char *symbol;
	uintptr_t context;
	uint32_t context_id;
	uint64_t *correlation; // a word of ours that lasts from a call's entry to its return
} gpumem_cupti_call;

// CUpti_ModuleResourceData.
typedef struct {
	uint32_t id;
	size_t size;
	const char *cubin;
} gpumem_cupti_module;

// CUpti_ResourceData.
typedef struct {
	uintptr_t context, handle;
	gpumem_cupti_module *module;
} gpumem_cupti_resource;

// CUpti_StateData.
typedef struct {
	int result;
	const char *message;
} gpumem_cupti_state;
