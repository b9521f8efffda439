package trace

// The tests of the table are outside the package, because cudatest imports it.

// Row is a row of the table for those tests.
type Row struct {
	Name   string
	Params []Param
}

// Param is a parameter that a row reads.
type Param struct {
	Name          string
	Offset, Width uintptr
}

func Rows() (rows []Row) {
	for _, r := range table {
		row := Row{Name: r.name}
		for each := range roles {
			if r.has(each) {
				row.Params = append(row.Params, Param{r.params[each].name, r.params[each].offset, each.width()})
			}
		}
		rows = append(rows, row)
	}
	return rows
}

const LastKnownID, TotalInProperties = lastKnownID, totalInProperties
