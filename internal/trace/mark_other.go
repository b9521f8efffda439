//go:build !linux

package trace

const noMark = 0

func markOf(int) int       { return noMark }
func setMark(int, int) int { return noMark }
