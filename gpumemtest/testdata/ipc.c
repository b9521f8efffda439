// cuIpcOpenMemHandle takes its handle by value, which Go's caller of the driver cannot pass.

typedef struct {
	char bytes[64];
} handle;

int ipc_open(int (*open)(void *, handle, unsigned), void *out, const handle *h) { return open(out, *h, 1); }
