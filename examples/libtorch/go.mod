module github.com/gpumem/gpumem/examples/libtorch

go 1.26.0

require github.com/gpumem/gpumem v0.0.0

require (
	github.com/google/go-cmp v0.7.0 // indirect
	github.com/google/pprof v0.0.0-20261118010117-084b33a85f63 // indirect
	github.com/ianlancetaylor/demangle v0.0.0-20260724033716-83e58baca724 // indirect
)

replace github.com/gpumem/gpumem => ../..
