package trace

// The tests of the table are outside the package, because cudatest imports it.

// Row is a row of the table for those tests.
type Row struct {
	Name    string
	Offsets map[string]uintptr
	Narrow  string
}

func Rows() (rows []Row) {
	for _, r := range table {
		row := Row{r.name, map[string]uintptr{}, r.params[narrow].name}
		for _, p := range r.params {
			if p.name != "" {
				row.Offsets[p.name] = p.offset
			}
		}
		rows = append(rows, row)
	}
	return rows
}

const LastKnownID = lastKnownID
