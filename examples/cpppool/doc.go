// Package cpppool shows a C++ allocator whose hooks report to a gpumemtest.Pool.
package cpppool
