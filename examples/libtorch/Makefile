# TORCH is libtorch's folder, or the folder of Python's package torch.
CUDA ?= /usr/local/cuda

libshim.so: shim/shim.cpp
	$(CXX) -std=c++17 -g1 -O1 -shared -fPIC -isystem $(TORCH)/include -isystem $(CUDA)/include -o $@ $< \
		-L$(TORCH)/lib -Wl,-rpath,$(TORCH)/lib -Wl,--no-as-needed -ltorch -ltorch_cpu -ltorch_cuda -lc10 -lc10_cuda
