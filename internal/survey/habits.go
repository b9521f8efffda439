package survey

import (
	"bytes"
	"regexp"
	"slices"
)

// habits is what some code may do that the hooks must not get in the way of. Its text tells, and may say too much.
type habits struct {
	hasCoroutines bool // Go ends a program in which one passes between a goroutine that is held and one that is not
	setsVariable  bool // of the environment
	namesSetting  bool // it has the name of one that is read only once, when CUDA or gpumem starts
}

var setsVariable = regexp.MustCompile(`\b(os|syscall|C)\.(Set|Unset|set|unset|put)env\b`)

func (b *build) habitsOfBinary(tested *goPackage) (all habits) {
	binary := b.byPath[tested.ImportPath+".test"]
	if binary == nil {
		return all // it does not build
	}
	for _, path := range binary.Deps {
		p := b.byPath[path]
		if p == nil || p.Standard || slices.Contains(b.library, path) {
			continue
		}
		h, isKnown := b.habitsOf[p]
		if !isKnown {
			h = b.readHabits(p)
			b.habitsOf[p] = h
		}
		all.hasCoroutines = all.hasCoroutines || h.hasCoroutines
		all.setsVariable = all.setsVariable || h.setsVariable
		all.namesSetting = all.namesSetting || h.namesSetting
	}
	return all
}

func (b *build) readHabits(p *goPackage) (h habits) {
	b.anyMatches(p, func(text []byte) bool {
		has := func(word string) bool { return bytes.Contains(text, []byte(word)) }
		h.hasCoroutines = h.hasCoroutines || has(`"iter"`) && has("Pull")
		h.setsVariable = h.setsVariable || has("env") && setsVariable.Match(text)
		count := func(word string) int { return bytes.Count(text, []byte(word)) }
		results := count(`"CUDA_ERROR`) + count(`"CUDA_SUCCESS`)
		h.namesSetting = h.namesSetting || has(`"GPUMEM_`) || count(`"CUDA_`) > results
		return false
	})
	return h
}
