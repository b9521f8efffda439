// Package stack says who made a driver call, and from where.
//
// A [Site] is a driver function with the stack that called it: Go frames, and beneath them native ones.
// Finding a site runs at every call, so it is one look in a table. Names and lines are read only for a report,
// and then folded, so that the user's own frames stand out from those of their libraries.
//
// A [Who] is the goroutine behind a call. All that Go does not promise about either comes from package goruntime.
package stack
